// Deletes a tree that someone hostile may have built: any depth, any modes, links to anywhere.
#pragma once

#include <stdbool.h>

// Never follows a link or enters another mount. `force` opens up folders whose mode forbids the deletion; it
// is for trees that nobody can change meanwhile. Returns false with errno set.
bool remove_tree(int parent, const char *name, bool force);
