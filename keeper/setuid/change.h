// Setuid and setgid bits in a box that must leave none on the host. A filter cannot tell which file a chmod() is for,
// so the keeper opens the file once, looks at where it is, and changes that very file.
#pragma once

#include "../base/kernel.h"
#include "../isolate/plan.h"

// Notes the mounts that may hold such files: the box's root and its volumes. It is for after the pivot, while the
// plan's mounts are still open, and does nothing without PLAN_NO_SETUID.
void setuid_find_places(const struct plan *plan);
bool setuid_has_places(void);

// Makes the stopped call, with no more rights than its thread has. Only for a child of the keeper. Sets errno.
bool setuid_change(const struct seccomp_notice *notice);
