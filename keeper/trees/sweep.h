// Deletes from the tree. Unlike `remove_tree` it moves no folder, which an overlay would refuse.
#pragma once

#include "../base/util.h"

// `path` is that of `name` in `folder`, and is used as room to work in. `older` spares what has been unpacked.
bool sweep(int folder, const char *name, char path[static PATH_MAX], bool older);
// The same for all that a folder holds.
bool sweep_within(int folder, char path[static PATH_MAX], bool older);
