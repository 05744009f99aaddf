// The outer half: it stays outside the box, holds its lock, and records how it ended.
#pragma once

#include <stdint.h>

// Reads a plan from the launcher, boots the box, answers with one line, and stays until the box has ended:
//   ready PID           the box is up
//   busy                another boot holds its lock
//   stale               this generation, or a later one, has already booted
//   failed ERRNO STEP
// Before it may come "forked PID", which asks for the box's cgroups, and lines of "skipped ERRNO STEP".
// After it, an empty line asks the owner to supervise the box.
int boot_box(void);

// Kills the box in `folder`, unless it has a later generation, and waits until it is gone.
int kill_box(const char *folder, uint64_t generation);

// Kills whatever runs in `folder`, and deletes it.
int destroy_box(const char *folder);
