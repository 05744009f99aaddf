// Gives QEMU /dev/kvm, if the plan says so. A user's QEMU has that user's id and groups, and gets the device itself.
// Root's has ids with no rights, so it gets a twin that anyone may open, and that nobody else can reach.
#pragma once

#include "../isolate/plan.h"

// For the outer half, as only real root can make a device.
void kvm_prepare(const struct plan *plan);
// For the inner half, in the machine's root and before the pivot.
void kvm_attach(const struct plan *plan);
