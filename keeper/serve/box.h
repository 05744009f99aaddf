// The life of the box as a whole: prepared, running, stopping, ended.
#pragma once

#include "connection.h"
#include "ledger.h"
#include "spawn.h"

void box_open(struct ledger *ledger);
enum phase box_phase(void);
uint64_t box_generation(void);
void box_send_state(struct connection *connection, uint32_t channel);
// Sends it to every client that observes.
void box_announce(void);

// Runs the main command, unless that has been done. Returns 0, or a refusal with errno set.
enum refusal box_start(struct command *command);
// TERM now, and KILL when the grace period is over. A second call can only shorten it.
void box_stop(uint64_t grace_ms, enum reason reason);
// Kills everything and exits, whoever is still reading. Only for the init of a PID namespace.
__attribute__((noreturn)) void box_abort(void);
// A child has ended.
void box_reap(void);

// Moves to the next phase if it is due.
void box_settle(void);
// Whether the box has ended and no reader is owed anything, so that the keeper may go.
bool box_done(void);
