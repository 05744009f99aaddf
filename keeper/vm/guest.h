// The keeper as a virtual machine's init. It plays the outer half to an inner one that is the same as on any host, and
// carries that one's clients from the port.
#pragma once

__attribute__((noreturn)) void run_guest(void);
