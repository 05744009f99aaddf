// How long a relay, or a helper in a Pod, stays once it has no client. Any other keeper stays for as long as its box
// does.
#pragma once

#include "connection.h"

void linger_open(void);
// For a helper: it goes when it has had no client for that long, whatever it holds.
void linger_when_idle(uint64_t patience_ms);
enum refusal on_linger(struct connection *connection, struct frame *frame);
// True with no client, once there is nothing to come back to or the grace period has passed.
bool linger_over(void);
