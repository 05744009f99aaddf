// Makes every internet socket of a box in a Pod, which has a real interface, and by that a way to its node whatever
// NetworkPolicy says. No socket from here can use it, so a box that races the keeper or goes round it gains nothing.
#pragma once

#include <sys/types.h>

// Starts the one thread that stays outside the box's filter. Dies if it cannot make such sockets.
void socket_maker_start(void);
pid_t socket_maker_id(void);
// An IPv4 socket: SOCK_STREAM or SOCK_DGRAM, and any flags. Otherwise -1, with errno set.
int socket_make(int type);
