// The cgroups that hold a box's commands, and never its keeper. The launcher chooses and makes them;
// src/box/drivers/namespace/cgroups/make.ts is the twin.
#pragma once

#include "../base/wire.h"

// One for each controller.
#define MAX_CGROUPS 3

// Each is -1 where there is none.
extern struct cgroup_files {
  int entries[MAX_CGROUPS];  // writing "0" to one moves the writer in
  int memory_used, memory_details;
  int kills;  // has the count of processes that were killed for want of memory
  int alarm;  // in version 1, an eventfd for what may lead to a kill; in version 2, `kills` itself can be polled
} cgroups;
#define CGROUP_FILE_COUNT (sizeof cgroups / sizeof(int))

// Waits for the launcher to say where they are. The kernel judges a move by who opened the file, and in which cgroup
// namespace, so this comes before the box has any of its own.
void cgroups_open(int launcher);
// The same, from the next fields of a frame.
void cgroups_take(struct frame *frame);
// In a child of the keeper's, before it closes the keeper's descriptors.
bool cgroups_join(void);

// Removes those that are listed in the box's folder, if any. The caller holds the box's lock.
void cgroups_remove(int folder);
