// The ways to the name server for a box whose UDP sockets cannot send. Its resolv.conf says "use-vc", which most
// resolvers take for TCP. musl does not, so its calls of sendto() are answered in the kernel's place.
#pragma once

#include "../base/kernel.h"

void resolver_open(void);
// It does nothing unless that has been called.
void resolver_settle(void);
// Answers a call of sendto().
void resolver_take(const struct seccomp_notice *notice);
