// Deletes a tree that someone hostile may have built: any depth, any modes, links to anywhere.
#pragma once

#include <stdbool.h>

enum removal_flag {
  // Opens up folders whose mode forbids the deletion. For trees that nobody can change meanwhile.
  REMOVE_FORCE = 1,
  // Leaves the first few folders open until the process exits. Giving a folder's blocks back can cost a disk
  // discard, which then comes after whoever waits has been told.
  REMOVE_FREE_AT_EXIT = 2,
};

// Never follows a link or enters another mount. Returns false with errno set.
bool remove_tree(int parent, const char *name, unsigned flags);
