#include "tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel.h"
#include "util.h"

// A folder deeper than this is moved to the top and taken in a later pass, so that neither the stack nor the
// descriptor table grows with the depth.
#define MAX_DEPTH 64
#define MAX_LEFT_OPEN 16

struct removal {
  unsigned flags, left_open;
  int top;
  unsigned long hoisted;
};

static bool remove_entry(struct removal *removal, int parent, const char *name, int depth);

static bool hoist(struct removal *removal, int parent, const char *name) {
  for (;;) {
    char new_name[32];
    snprintf(new_name, sizeof new_name, ".deep-%lu", removal->hoisted++);
    if (renameat(parent, name, removal->top, new_name) == 0) return true;
    if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR) return false;
  }
}

// Takes over `fd`.
static bool empty_folder(struct removal *removal, int fd, int depth) {
  DIR *folder = fdopendir(fd);
  if (!folder) {
    close_scoped(&fd);
    return false;
  }
  if (depth == 0) removal->top = fd;
  bool ok = true;
  unsigned long hoisted_before;
  do {
    hoisted_before = removal->hoisted;
    rewinddir(folder);
    for (struct dirent *entry; ok && (entry = readdir(folder));)
      if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
        ok = remove_entry(removal, fd, entry->d_name, depth + 1) || errno == ENOENT;  // another remover has taken it
  } while (ok && depth == 0 && removal->hoisted != hoisted_before);
  int saved = errno;
  closedir(folder);
  errno = saved;
  return ok;
}

static bool remove_entry(struct removal *removal, int parent, const char *name, int depth) {
  if (unlinkat(parent, name, 0) == 0) return true;
  if (errno != EISDIR) return false;
  if (removal->flags & REMOVE_FREE_AT_EXIT && removal->left_open < MAX_LEFT_OPEN)
    removal->left_open += openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) >= 0;
  if (unlinkat(parent, name, AT_REMOVEDIR) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) return false;

  struct stat status;
  if (removal->flags & REMOVE_FORCE && fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      (status.st_mode & S_IRWXU) != S_IRWXU && fchmodat(parent, name, S_IRWXU, 0) < 0)
    return false;
  if (depth > MAX_DEPTH) return hoist(removal, parent, name);
  int fd = open_resolving(parent, name, O_RDONLY | O_DIRECTORY, 0, NO_SYMLINKS | STAY_ON_MOUNT);
  return fd >= 0 && empty_folder(removal, fd, depth) && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool remove_tree(int parent, const char *name, unsigned flags) {
  struct removal removal = {.flags = flags};
  return remove_entry(&removal, parent, name, 0);
}
