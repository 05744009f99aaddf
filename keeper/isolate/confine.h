// What a box's processes may do: system calls, capabilities and how many there can be.
#pragma once

#include "../serve/spawn.h"
#include "plan.h"

// Applies to the keeper all that its children can simply inherit, and returns what each must still do itself.
confine_function *confine_box(const struct plan *plan);
