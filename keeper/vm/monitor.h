// The inner half of a box that is a virtual machine. In place of serving, it runs QEMU and virtiofsd, and carries its
// clients to the keeper in the guest. It reads what the guest says, which is why it is this half and not the outer.
#pragma once

#include "../isolate/plan.h"
#include "../serve/serve.h"

// For after the pivot. `state` stays open, as it holds the lock.
__attribute__((noreturn)) void run_monitor(const struct plan *plan, const struct service *service, int state);
