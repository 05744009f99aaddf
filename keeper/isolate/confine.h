// What a box's processes may do: system calls, capabilities and how many there can be.
#pragma once

#include "../serve/serve.h"
#include "plan.h"

// Applies to the keeper all that its children can simply inherit, and tells the service what each must still do itself.
void confine_box(const struct plan *plan, struct service *service);
