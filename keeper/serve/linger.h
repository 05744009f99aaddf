// How long a relay stays once it has no client. Any other keeper stays for as long as its box does.
#pragma once

#include "connection.h"

void linger_open(void);
enum refusal on_linger(struct connection *connection, struct frame *frame);
// True with no client, once there is nothing to come back to or the grace period has passed.
bool linger_over(void);
