#include "ticks.h"

#include <unistd.h>

#include "../base/util.h"

// A reading is good to some 30 ns, so over this long the guest's clock is off by a second a day at most.
#define SPAN_NS 3000000
// The best of these is one that was not interrupted.
#define TRIES 16

struct reading {
  uint64_t ns, ticks;
};
static struct reading first;

static uint64_t count_ticks(void) {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

static struct reading take_reading(void) {
  struct reading best = {0};
  uint64_t least_doubt = UINT64_MAX;
  for (int i = 0; i < TRIES; i++) {
    uint64_t before = count_ticks(), ns = clock_ns(CLOCK_MONOTONIC), doubt = count_ticks() - before;
    if (doubt < least_doubt) best = (struct reading){ns, before + doubt / 2};
    least_doubt = MIN(doubt, least_doubt);
  }
  return best;
}

void ticks_begin(void) { first = take_reading(); }

uint64_t ticks_rate(void) {
  struct reading last;
  while ((last = take_reading()).ns - first.ns < SPAN_NS) usleep(250);
  return (uint64_t)((double)(last.ticks - first.ticks) / (double)(last.ns - first.ns) * 1e6 + 0.5);
}
