#include "mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "covers.h"

// Room for the most secrets that a workspace can have.
#define MEMORY_FOLDER_SIZE "16m"

static int make_point(int start, const char *path, unsigned resolve, bool folder) {
  if (folder) return make_folders(start, path, resolve);
  int point = open_resolving(start, path, O_PATH, 0, resolve);
  if (point >= 0 || errno != ENOENT) return point;
  char name[PATH_MAX];
  SCOPED_FD parent = make_parent(start, path, resolve, name);
  if (parent < 0 || mknodat(parent, name, S_IFREG | 0644, 0) < 0) return -1;
  return open_resolving(start, path, O_PATH, 0, resolve);
}

static bool is_at(const struct stat *status, const char *path) {
  struct stat other;
  MUST(stat(path, &other), "look at /%s", path);
  return status->st_dev == other.st_dev && status->st_ino == other.st_ino;
}

// The keeper itself goes on using these, so a link must not lead a mount onto them.
static bool is_reserved(int point) {
  struct stat status;
  struct statfs filesystem;
  if (fstat(point, &status) < 0 || fstatfs(point, &filesystem) < 0) return true;
  errno = ELOOP;
  return filesystem.f_type == PROC_FILESYSTEM || filesystem.f_type == TERMINAL_FILESYSTEM || is_at(&status, ".") ||
         is_at(&status, "dev") || is_at(&status, "dev/null");
}

static int open_point(const struct planned_mount *planned, bool folder) {
  if (planned->holder) return make_point(planned->holder->tree, planned->path, STAY_IN_ROOT | NO_SYMLINKS, folder);
  int point = make_point(AT_FDCWD, planned->target, STAY_IN_ROOT | NO_MAGIC_LINKS, folder);
  if (point < 0 || !is_reserved(point)) return point;
  close_scoped(&point);
  return -1;
}

static bool attach(const struct planned_mount *planned) {
  struct stat status;
  MUST(fstat(planned->tree, &status), "look at the mount source %s", planned->source.folder);
  SCOPED_FD point = open_point(planned, S_ISDIR(status.st_mode));
  return point >= 0 && mount_onto(planned->tree, point);
}

static bool attach_made(const struct planned_mount *planned) {
  bool is_folder = planned->flags & MOUNT_MEMORY;
  SCOPED_FD point = open_point(planned, is_folder);
  return point >= 0 && (is_folder ? cover_with_folder(point, MEMORY_FOLDER_SIZE, 0) : cover_with_text(point, planned->text));
}

static void leave_out(struct planned_mount *planned) {
  close_scoped(&planned->tree);
  planned->tree = -1;
}

void mounts_attach(const struct plan *plan, uint32_t whose) {
  for (size_t i = 0; i < plan->mount_count; i++) {
    struct planned_mount *planned = &plan->mounts[i];
    if ((planned->flags & MOUNT_FOR_HELPERS) != whose) continue;
    if (planned->holder && planned->holder->tree < 0) {
      leave_out(planned);
    } else if (planned->flags & (MOUNT_MASK | MOUNT_PIN)) {
      if (!cover(planned)) die("mount on %s", planned->target);
    } else if (planned->flags & (MOUNT_TEXT | MOUNT_MEMORY) ? !attach_made(planned) : planned->tree >= 0 && !attach(planned)) {
      // A box can block the way to a mount in its own root, and its files must still be within reach. A mount that
      // is inside another may be guarding something there, so it is left out only if the plan allows that.
      bool dispensable = planned->holder ? planned->flags & MOUNT_OPTIONAL : plan->flags & PLAN_HELPER;
      if (!dispensable) die("mount on %s", planned->target);
      leave_out(planned);
    }
  }
}
