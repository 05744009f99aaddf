// The layers under an overlay.
#pragma once

#include "util.h"

// Opens them (top first) and returns their descriptors' numbers, as "5:6:7". They go by descriptor because a box's ids
// may not cross the home folder, and so that the mount table names no host path. Open them in the mount namespace
// that the overlay is for.
const char *layers_open(char **paths);

// Mounts an overlay of them on `point`, with `upper` and `work` as its own folders. Those three are found from the
// current folder. One that is not `durable` ignores syncs, and cannot be mounted again until `work` is cleared.
bool layers_mount(const char *layers, const char *upper, const char *work, const char *point, bool durable);

// Mounts a read-only overlay of them, which takes two at least.
bool layers_mount_view(const char *layers, const char *point);
