// The folder that changes are being made in. It stays open while they are, as an archive's entries mostly share one,
// and gets its times back afterwards.
#pragma once

#include "../base/util.h"

struct parent {
  int fd;
  char path[PATH_MAX];  // with no links in it
  bool passes_on_acl;   // what is made in it inherits an ACL
};

extern struct parent parent;

// Enters the folder that `path` is in, and returns the last name, or null on a failure. `real` gets the whole path
// with no links among its folders. `make` makes missing ones.
const char *parent_enter(const char *path, bool unpacking, bool make, char real[static PATH_MAX]);
void parent_leave(void);
