// The `state` file in a box's folder: one line of JSON, padded to a fixed size, and then the main command's last
// output. Its locks say who is alive. docs/storage.md has the format.
#pragma once

#include "../serve/ledger.h"
#include "plan.h"

#define STATE_FILE "state"
#define SOCKET_FILE "socket"

// Each half locks one byte. These are POSIX locks, because they can say which process holds them.
enum half { OUTER_HALF = 0, INNER_HALF = 1 };

// Returns false if another process holds the lock.
bool state_lock(int state, enum half half);
// 0 if nobody holds it, and -1 if the holder is in a PID namespace that cannot be seen from here.
pid_t state_holder(int state, enum half half);
// The last generation that booted, or 0.
uint64_t state_generation(int state);

// Sets disk space aside, so that the end can be recorded on a full disk.
void state_reserve(int state);
void state_write_up(int state, const struct plan *plan, pid_t keeper);
// For the inner half, so that an exit which it tells of is known even if the outer half is killed before it records the end.
void state_write_exited(int state, const struct plan *plan, const struct ledger *ledger);
void state_write_ended(int state, const struct plan *plan, struct ledger *ledger);
