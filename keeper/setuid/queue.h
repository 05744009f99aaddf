// Calls of chmod() that would set a setuid or setgid bit, while they wait their turn.
#pragma once

#include "../base/kernel.h"

// The call is answered later, and never left to the kernel: its arguments could change behind the keeper's back.
void setuid_enqueue(const struct seccomp_notice *notice);
