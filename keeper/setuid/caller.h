// Standing in for a thread of the box. It is for a child of the keeper, as it cannot be undone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Opens a folder of the thread's, "root" or "cwd", as O_PATH.
int caller_folder(uint32_t thread, const char *name);

// From here on, paths start from the thread's root, and the kernel checks files against the thread's ids, groups
// and capabilities.
bool caller_become(uint32_t thread);
