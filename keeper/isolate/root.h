// The box's root filesystem. Its folder holds either `upper` and `work`, for an overlay on the image's layers, or
// `root`, a plain copy of them that the launcher made because the filesystem takes no overlay.
#pragma once

#include "plan.h"

// Outer half: before the boot, and after a throwaway box's end.
void root_prepare(const struct plan *plan, int folder);
void root_discard(int folder);

// Inner half, in the home folder and still with the launcher's ids. Returns the overlay's lowerdir option.
char *root_open_layers(const struct plan *plan);
// Inner half, in the box's folder: builds the root and moves into it, leaving nothing of the host's.
void root_enter(const struct plan *plan, const char *lower);
