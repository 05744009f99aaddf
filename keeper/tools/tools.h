// The keeper's short modes, for what Node cannot do. Each fails with "failed ERRNO STEP" on stderr.
#pragma once

#include <stdbool.h>

// Locks the file on stdin. It gives up with EINTR after a short wait.
int lock_input(bool exclusive);

// Deletes a tree, with the ids that come in a frame on stdin.
int remove_mapped(const char *path);
