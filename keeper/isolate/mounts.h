// Puts the planned mounts in their places. The box's earlier generations made its files, so no path here is trusted.
#pragma once

#include "plan.h"

// Inner half, with the new root as the working folder. `whose` is 0 for the box's, or MOUNT_FOR_HELPERS.
void mounts_attach(const struct plan *plan, uint32_t whose);
