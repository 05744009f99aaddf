// A box shares its sockets with the keeper, and can make a connect or a close on one wait for minutes. Between these
// two calls, any such wait is cut short with EINTR.
#pragma once

void hurry_begin(void);
// Leaves errno alone.
void hurry_end(void);
// If it is the last copy of a box's socket, a plain close waits for as long as the program has chosen.
void hurry_close(const int *socket);
