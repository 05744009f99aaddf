// What is known of paths since the last finish, at 8 bytes a mark. Only hashes are kept. They are seeded at random,
// and two that clashed would at worst spare a file from its own layer's whiteout.
#pragma once

#include "../base/util.h"

enum mark {
  MARK_UNPACKED,  // it, or something in it, came from the archive
  MARK_SWEPT,     // nothing older is left in it
  MARK_DATED,     // a folder that was given a time
  MARK_MODE_SET,  // a folder that has had its last mode
};

// For the first `length` bytes of the path. Returns whether the mark is new.
bool mark_add(enum mark mark, const char *path, size_t length);
bool mark_is_on(enum mark mark, const char *path);
void marks_clear(void);
