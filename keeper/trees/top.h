// Opens the tree, and shuts this process into it.
#pragma once

#include "../base/wire.h"

struct top {
  int fd;
  int store;           // the folder that takes what is written, under any overlay
  bool privileged;     // whether modes cannot stop this process
  uint64_t allowance;  // how many entries may be made before each finish
  uint64_t spent;
};

extern struct top top;

// The frame holds: ids, u64 allowance, a place (with no folder for none), u8 create, a work folder, and a u32 count of
// places that are lower layers.
void top_open(struct frame *frame);

// Dies if the frame was too short for what was taken from it.
void check_request(const struct frame *frame);
