// Puts the planned mounts in their places. The box's earlier generations made its files, so no path here is trusted.
#pragma once

#include "plan.h"

// Inner half, with the new root as the working folder.
void mounts_attach(const struct plan *plan);
