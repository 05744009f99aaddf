#include "review.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/tree.h"

// The top of an overlay has its upper folder's owner and mode, so that is made to look like the host's folder.
static void make_upper(const struct plan *plan, const struct planned_mount *planned) {
  struct stat source;
  if (access("upper", F_OK) == 0) return;
  if (fstat(planned->tree, &source) < 0 || (mkdir("draft", 0700) < 0 && errno != EEXIST) ||
      chown("draft", plan->uid, plan->gid) < 0 || chmod("draft", source.st_mode & 07777) < 0 ||
      rename("draft", "upper") < 0)
    die("make the box's folder");
}

static void open_review(const struct plan *plan, struct planned_mount *planned) {
  SCOPED_FD files = MUST(open(".", O_PATH | O_CLOEXEC), "open the box's folder");
  SCOPED_FD folder = MUST(make_folders(files, planned->changes, NO_SYMLINKS), "make the box's folder");
  MUST(fchdir(folder), "enter the box's folder");
  make_upper(plan, planned);
  if ((!remove_tree(folder, "work", REMOVE_FORCE) && errno != ENOENT) || mkdir("work", 0700) < 0 ||
      (mkdir("lower", 0700) < 0 && errno != EEXIST))
    die("make the box's folder");

  // Before Linux 6.15, a layer has to be attached somewhere.
  SCOPED_FD source = planned->tree;
  if (syscall(NR_MOVE_MOUNT, source, "", AT_FDCWD, "lower", MOVE_FROM_FD) < 0 ||
      mount("holdfast", "work", "overlay", MS_NOSUID | MS_NODEV, "lowerdir=lower,upperdir=upper,workdir=work,userxattr") < 0)
    die("lay an overlay on %s", planned->source.folder);
  planned->tree = (int)MUST(syscall(NR_OPEN_TREE, AT_FDCWD, "work", TREE_CLONE | O_CLOEXEC), "copy the mount %s", planned->source.folder);
  MUST(fchdir(files), "enter the box's folder");
}

void reviews_open(const struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++)
    if (*plan->mounts[i].changes) open_review(plan, &plan->mounts[i]);
}
