// Opens the tree, and shuts this process into it.
#pragma once

#include "../base/wire.h"

// What only this side can count of an archive's cost. It starts again at each finish.
struct allowance {
  uint64_t most, spent;
};

struct top {
  int fd;
  int store;        // the folder that takes what is written, under any overlay
  bool privileged;  // whether modes cannot stop this process
  struct allowance entries, copied_bytes;
  struct allowance lookups;  // in proportion to the entries: it bounds the time
};

extern struct top top;

// The frame holds: ids, a u64 each for entries and copied bytes, a place (with no folder for none), u8 create, a work
// folder, and a u32 count of places that are lower layers.
void top_open(struct frame *frame);

// These come before the deed, and die if it would be too much.
void spend_entry(void);
void spend_lookups(uint64_t count);
void spend_copied_bytes(uint64_t count);

// Dies if the frame was too short for what was taken from it.
void check_request(const struct frame *frame);
