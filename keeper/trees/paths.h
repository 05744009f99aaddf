// Finds things in the tree. Links are never left to the kernel: they are spelled out first, and the result is opened
// with none allowed. So a tree that changes meanwhile can make a call fail, but cannot lead it out.
#pragma once

#include "../base/wire.h"

// These refuse a link or a mount anywhere on the way, and never wait for a FIFO. `open_in` takes a single name.
int open_in(int folder, const char *name, int flags);
int open_folder(const char *path);

// Whether errno, after one of those, says that nothing of the kind is there.
bool is_absent(void);

// Spells out the links in `path`, as if the tree were the root. What is not there is taken as it is written.
bool resolve_links(const char *path, char real[static PATH_MAX]);

// Gives the folder that `path` is in, with its links spelled out if `follow`, and returns the last name. Null on a failure.
const char *find_parent(const char *path, bool follow, char folder[static PATH_MAX]);

// Puts `name` after the first `length` bytes of `path`. False, with the path cut there, if it would be too long.
bool extend_path(char path[static PATH_MAX], size_t length, const char *name);

struct names {
  struct buffer text;
  const char **sorted;
  size_t count;
};

// What a folder that has just been opened holds. Free it even after a failure.
bool names_read(int folder, struct names *names);
void names_free(struct names *names);
