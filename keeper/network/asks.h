// Calls of connect() that seccomp has stopped, while they wait for the supervisor's word.
#pragma once

#include "../base/kernel.h"
#include "../serve/connection.h"

#define MAX_HOST_PORTS 256
// How long a program waits for that word, whether or not there is a supervisor.
#define SUPERVISOR_PATIENCE_MS 10000

struct ask;

void asks_take(const struct seccomp_notice *notice);
// The ports of the box's localhost that are asked about too.
void asks_set_host_ports(const uint16_t *ports, size_t count);
bool asks_waiting(void);

// Sends those that have not been sent, as far as the supervisor has room.
void asks_send(struct connection *supervisor, uint32_t channel);
// The supervisor has gone, so the next is asked again.
void asks_take_back(void);
// Fails those that have waited too long.
void asks_expire(void);

// Null unless it has been sent, and is yet to be answered. Either call after it frees the ask.
struct ask *ask_find(uint64_t id);
void ask_deny(struct ask *ask, int error);
// Takes over `carrier`. `pins` has a bit for each program to pin.
void ask_allow(struct ask *ask, uint64_t pins, int carrier, uint64_t term);
