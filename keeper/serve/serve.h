// The serving half of the keeper. It needs no isolation, and knows nothing of it.
#pragma once

#include "ledger.h"
#include "spawn.h"

// Single bytes between the two halves.
enum lifeline_message {
  LIFELINE_GO = 'G',      // outer to inner: the ids are mapped and the folder is ready
  LIFELINE_READY = 'R',   // inner to outer: the box is set up
  LIFELINE_STOP = 'S',    // outer to inner: stop gracefully
  LIFELINE_SAVE = 'E',    // inner to outer: the box has ended, but a reader keeps the keeper here
  LIFELINE_SUMMON = 'N',  // inner to outer: the box needs a supervisor
};

struct service {
  struct ledger *ledger;
  int listener;  // a listening socket, or -1
  int client;    // one connected client, or -1
  int lifeline;  // a socket to the outer half, or -1; the keeper leaves when it closes
  int notices;   // where seccomp reports each connect(), or -1
  const struct confinement *confinement;
};

// Fresh zeroed memory that a forked child shares.
struct ledger *ledger_create(void);
// Binds a socket that only its owner can reach, in place of any old one.
void listen_at(int socket, const char *path);

// Returns when the box has ended and its readers are served, or when a relay is no longer wanted.
void serve(const struct service *service);
