// A box shares its sockets with the keeper, and can make a connect or a close on one wait for minutes. Between these
// two calls, any such wait is cut short with EINTR.
#pragma once

void hurry_begin(void);
// Leaves errno alone.
void hurry_end(void);
