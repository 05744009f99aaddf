// Allowed connections. Each joins a program's socket to a carrier: a stream of its own from the supervisor.
#pragma once

#include <stdint.h>

#include "place.h"

// Its loopback has no made-up addresses, and its carriers come through its door. Any other box needs no opening.
void flows_open_for_pod(void);
// Connects the program's socket to the keeper, and takes over `carrier`. Returns what connect() should: 0 or an errno.
int flow_open(int socket, sa_family_t family, const struct place *wanted, int carrier, uint64_t id, uint64_t term);
// The supervisor has closed that carrier: after both streams had ended, or else to cut the connection. To a Pod
// it also says `whole` as soon as it has ended its own.
void flow_closed(uint64_t id, bool whole);
// Whether the socket is the program's end of a flow.
bool flow_holds(int socket);
// Resets every flow that this term or an earlier one allowed.
void flows_reset_through(uint64_t term);
// Whether something that a program sent may not yet have been passed on.
bool flows_sending(void);
void flows_settle(void);
