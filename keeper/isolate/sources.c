#include "sources.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "../base/kernel.h"

static bool set_attributes(int tree, const struct mount_request *request) {
  return syscall(NR_MOUNT_SETATTR, tree, "", AT_EMPTY_PATH | TREE_RECURSIVE, request, sizeof *request) == 0;
}

static int copy_source(const struct planned_mount *mount) {
  if (*mount->source.disk) return disk_open(mount->source.disk);
  // The launcher resolved every link. One that is there now was planted since, perhaps by this very box.
  int flags = O_PATH | (mount->flags & MOUNT_LINK ? O_NOFOLLOW : 0);
  SCOPED_FD source = open_resolving(AT_FDCWD, mount->source.folder, flags, 0, NO_SYMLINKS);
  if (source < 0 && mount->flags & MOUNT_OPTIONAL) return -1;
  MUST(source, "open the mount source %s", mount->source.folder);
  return (int)MUST(syscall(NR_OPEN_TREE, source, "", AT_EMPTY_PATH | TREE_CLONE | TREE_RECURSIVE | O_CLOEXEC),
                   "copy the mount %s", mount->source.folder);
}

static int open_source(const struct planned_mount *mount) {
  int tree = copy_source(mount);
  if (tree < 0) return -1;

  // Were the copy not private, what is mounted on it would appear on the host too.
  bool read_only = mount->flags & MOUNT_READ_ONLY;
  bool for_review = *mount->changes;
  struct mount_request plain = {.set = ATTR_NO_SUID | ATTR_NO_DEVICES | (read_only || for_review ? ATTR_READ_ONLY : 0U),
                                .propagation = MS_PRIVATE};
  if (!set_attributes(tree, &plain)) die("restrict the mount %s", mount->source.folder);
  if (!*mount->maps.uids) return tree;

  SCOPED_FD namespace = ids_open_namespace(&mount->maps);
  struct mount_request mapped = {.set = ATTR_ID_MAPPED, .user_namespace_fd = (uint64_t) namespace};
  // Unmapped, a read-only mount still shows whatever everyone may read.
  if (!set_attributes(tree, &mapped) && !read_only) die("id-map the mount %s", mount->source.folder);
  return tree;
}

void sources_open(struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++) {
    struct planned_mount *mount = &plan->mounts[i];
    mount->tree = mount->flags & (MOUNT_MASK | MOUNT_PIN | MOUNT_TEXT | MOUNT_MEMORY) ? -1 : open_source(mount);
  }
}

void sources_close(struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++) close_scoped(&plan->mounts[i].tree);
}
