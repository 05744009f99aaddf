// Which programs a connection comes from, and whether they are still the files that they were.
#pragma once

#include <sys/types.h>

#include "../base/wire.h"

#define MAX_LINEAGE 64

// Enough to tell that a file has been replaced or written to. In an overlay, the first two alone are not.
struct stamp {
  uint64_t device, inode, size, changed_seconds, changed_nanoseconds;
};

// A thread's executable, and then those of its ancestors, as far as they can be told.
struct lineage {
  size_t count;
  struct executable {
    char *path;
    struct stamp stamp;
  } *executables;
};

// The process that a thread belongs to, or 0.
pid_t process_of(pid_t thread);

struct lineage lineage_of(pid_t thread);
void lineage_free(struct lineage *lineage);
// For each: its path, and whether another file is pinned there.
void lineage_put(struct buffer *out, const struct lineage *lineage);
// Pins those whose bit is set. False if one of them has changed, or there is no room for it.
bool lineage_pin(const struct lineage *lineage, uint64_t chosen);

// For each of `paths` that is reached through a link: the path, and where it led when it was first found.
void put_links(struct buffer *out, char **paths);
