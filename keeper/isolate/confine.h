// What a box's processes may do: system calls, capabilities and how many there can be.
#pragma once

#include "../serve/serve.h"
#include "plan.h"

// Applies to the keeper all that its children can simply inherit, and tells the service what each must still do itself.
void confine_box(const struct plan *plan, struct service *service);

// These are the parts of that which a virtual machine's helpers need too.
uint32_t confine_root_capabilities(const struct plan *plan);
// No program that is run from now on can have more than those.
void confine_bound(const struct plan *plan);
// Keeps only these, and has the next program start with them, whoever it runs as.
bool confine_pass_on(uint32_t capabilities);
