// How fast the processor's counter runs. An emulated guest reads the host's, and on a busy host its kernel fails to
// measure that, and then hangs. So it is told.
#pragma once

#include <stdint.h>

void ticks_begin(void);
// In kHz, as measured since then.
uint64_t ticks_rate(void);
