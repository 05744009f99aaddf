#include "covers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"

#define INERT (ATTR_NO_SUID | ATTR_NO_DEVICES)
#define SCRATCH "dev/.holdfast"
#define SCRATCH_PATH_BYTES 48
// A mount fails if the host replaces its point again meanwhile.
#define MAX_TRIES 16
#define MAX_COPY_BYTES (64 * KIB)

bool mount_onto(int tree, int point) { return syscall(NR_MOVE_MOUNT, tree, "", point, "", MOVE_FROM_FD | MOVE_TO_FD) == 0; }

static int copy_of(int source, uint64_t attributes) {
  int tree = (int)syscall(NR_OPEN_TREE, source, "", AT_EMPTY_PATH | TREE_CLONE | TREE_RECURSIVE | O_CLOEXEC);
  struct mount_request request = {.set = INERT | attributes};
  if (tree < 0 || syscall(NR_MOUNT_SETATTR, tree, "", AT_EMPTY_PATH | TREE_RECURSIVE, &request, sizeof request) == 0) return tree;
  close_scoped(&tree);
  return -1;
}

static bool mount_copy(int source, int point, uint64_t attributes) {
  SCOPED_FD tree = copy_of(source, attributes);
  return tree >= 0 && mount_onto(tree, point);
}

// A new folder. Once the box is up, its root can put links in /dev.
static int make_scratch(char path[static SCRATCH_PATH_BYTES]) {
  static unsigned count;
  snprintf(path, SCRATCH_PATH_BYTES, SCRATCH "/%d-%u", getpid(), count++);
  SCOPED_FD made = make_folders(AT_FDCWD, path, NO_SYMLINKS);
  return made < 0 ? -1 : openat(made, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

// Once its name has gone, the mount is the only way to the file.
bool cover_with_text(int point, const char *text) {
  char path[] = "dev/.text-XXXXXX";
  SCOPED_FD file = mkostemp(path, O_CLOEXEC);
  if (file < 0) return false;
  return write_all(file, text, strlen(text)) && fchmod(file, 0444) == 0 && mount_copy(file, point, ATTR_READ_ONLY) &&
         unlink(path) == 0;
}

bool cover_with_folder(int point, const char *size, uint64_t attributes) {
  const char *const options[][2] = {{"mode", "755"}, {"size", size}, {"nr_inodes", "1024"}};
  SCOPED_FD context = (int)syscall(NR_FSOPEN, "tmpfs", NEW_CLOSE_ON_EXEC);
  if (context < 0) return false;
  for (size_t i = 0; i < COUNT(options); i++)
    if (syscall(NR_FSCONFIG, context, CONFIG_TEXT, options[i][0], options[i][1], 0) < 0) return false;
  if (syscall(NR_FSCONFIG, context, CONFIG_CREATE, NULL, NULL, 0) < 0) return false;
  SCOPED_FD tree = (int)syscall(NR_FSMOUNT, context, NEW_CLOSE_ON_EXEC, INERT | attributes);
  return tree >= 0 && mount_onto(tree, point);
}

// The kernel will not rename or remove a folder that is a mount point anywhere in the namespace. So it is made one in a
// copy that is out of reach. In its own place, that would make every rename into it fail with EXDEV.
static bool pin_unseen(int folder) {
  char path[SCRATCH_PATH_BYTES];
  SCOPED_FD place = make_scratch(path);
  SCOPED_FD lid = place < 0 ? -1 : copy_of(place, ATTR_READ_ONLY);
  SCOPED_FD copy = lid < 0 ? -1 : copy_of(folder, ATTR_READ_ONLY);
  return copy >= 0 && mount_onto(copy, place) && mount_onto(lid, copy);
}

// Git follows the link before it writes a new file, and renames that into place.
static bool cover_with_own_copy(int original, int point) {
  static char text[MAX_COPY_BYTES];
  char path[SCRATCH_PATH_BYTES], target[sizeof path + sizeof "//copy"];
  struct stat status;
  ssize_t size = fstat(original, &status) == 0 && S_ISREG(status.st_mode) ? read(original, text, sizeof text) : -1;
  SCOPED_FD folder = size >= 0 && size == status.st_size ? make_scratch(path) : -1;
  SCOPED_FD copy = openat(folder, "copy", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
  snprintf(target, sizeof target, "/%s/copy", path);
  if (copy < 0 || !write_all(copy, text, (size_t)size) || fchmod(copy, 0444) < 0 || symlinkat(target, folder, "link") < 0) return false;
  SCOPED_FD link = openat(folder, "link", O_PATH | O_NOFOLLOW | O_CLOEXEC);
  return link >= 0 && fchmod(folder, 0777) == 0 && mount_copy(link, point, ATTR_READ_ONLY);
}

// A folder on the way that shuts the box out is covered instead, since its mode may change later.
static int open_deepest(bool make, int start, const char *wanted) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s", wanted);
  for (;;) {
    int point = make ? make_folders(start, path, STAY_IN_ROOT | NO_SYMLINKS)
                     : open_resolving(start, path, O_PATH | O_NOFOLLOW, 0, STAY_IN_ROOT | NO_SYMLINKS);
    char *last_slash = strrchr(path, '/');
    if (point >= 0 || errno != EACCES || !last_slash || last_slash == path) return point;
    *last_slash = '\0';
  }
}

static bool is_mount_root(int point) {
  struct file_status status = {0};
  return syscall(SYS_statx, point, "", AT_EMPTY_PATH, 0, &status) == 0 && status.attributes & IS_MOUNT_ROOT;
}

static bool cover_point(const struct planned_mount *planned, int point) {
  if (planned->flags & MOUNT_OWN_COPY) {
    SCOPED_FD original = open_resolving(planned->holder->tree, planned->path, O_RDONLY | O_NONBLOCK, 0, STAY_IN_ROOT | NO_SYMLINKS);
    if (cover_with_own_copy(original, point)) return true;
  }
  struct stat status;
  uint64_t attributes = planned->flags & MOUNT_READ_ONLY ? ATTR_READ_ONLY : 0;
  if (planned->flags & MOUNT_PIN) return mount_copy(point, point, attributes);
  if (fstat(point, &status) < 0) return false;
  return S_ISDIR(status.st_mode) ? cover_with_folder(point, "4k", attributes) : cover_with_text(point, "");
}

bool cover_is_unseen(const struct planned_mount *planned) {
  return (planned->flags & (MOUNT_PIN | MOUNT_READ_ONLY)) == MOUNT_PIN;
}

bool cover(const struct planned_mount *planned) {
  bool is_guard = planned->flags & MOUNT_GUARD;
  SCOPED_FD point = open_deepest(!is_guard, planned->holder->tree, planned->path);
  struct stat status;
  if (point >= 0 && fstat(point, &status) == 0) {
    bool is_unseen = cover_is_unseen(planned) && S_ISDIR(status.st_mode);
    if (is_unseen ? pin_unseen(point) : cover_point(planned, point)) return true;
  }
  return is_guard && (errno == ENOENT || errno == ENOTDIR);
}

bool cover_again(const struct planned_mount *planned) {
  for (int tries = 0; tries < MAX_TRIES; tries++) {
    SCOPED_FD point = open_deepest(false, planned->holder->tree, planned->path);
    if (point < 0) return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    if (is_mount_root(point) || cover_point(planned, point)) return true;
  }
  return false;
}
