// A mount for review: the host's folder lies under an overlay, and what the box changes is kept in the box's folder.
#pragma once

#include "plan.h"

// Inner half, among the box's own files: swaps each such mount's tree for the overlay on it.
void reviews_open(const struct plan *plan);
