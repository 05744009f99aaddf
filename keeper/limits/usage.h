// What the box's processes use, the keeper aside.
#pragma once

#include "../base/util.h"

struct usage {
  uint64_t memory_bytes, cpu_ms;
  uint32_t threads;
};

struct usage usage_measure(void);

// Whether a process has a file mapped so that it can write to it with no system call. In doubt, true.
bool usage_maps_files(void);
