// A policy's paths, through Landlock. What is not under one of them cannot be opened.
#pragma once

#include "plan.h"

// Call it in the box's root. Returns the ruleset, or -1 if there is none to enforce.
int landlock_prepare(const struct plan *plan);
// Holds the calling process, and all that it starts, to the ruleset.
bool landlock_enforce(int ruleset);
