// The box's root filesystem. Its folder holds either `upper` and `work`, for an overlay on the image's layers, or
// `root`, a plain copy of them that the launcher made because the filesystem takes no overlay. A box with a size
// keeps them in an image there, `disk`.
#pragma once

#include "plan.h"

// Before the boot, and after a throwaway box's end. Both need rights over all of the box's ids.
void root_prepare(const struct plan *plan, int files);
void root_discard(int folder);

// Inner half, among the box's own files: builds the root and moves into it, leaving nothing of the host's.
void root_enter(const struct plan *plan, const char *layers);

// A virtual machine's inner half has the root of its helpers, and the box's is here in that.
#define SERVED_ROOT "/box"
// Where the box's root is, in its mount namespace. `root_enter` leaves that the working folder.
const char *root_place(const struct plan *plan);
