#include "landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "root.h"

enum access {
  EXECUTE = 1 << 0,
  WRITE_FILE = 1 << 1,
  READ_FILE = 1 << 2,
  READ_FOLDER = 1 << 3,
  ALL_OF_VERSION_1 = (1 << 13) - 1,
  MOVE_BETWEEN_FOLDERS = 1 << 13,  // version 2
  TRUNCATE = 1 << 14,              // version 3
  READING = EXECUTE | READ_FILE | READ_FOLDER,
  FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE,
};

// The launcher turns the line into a warning.
static void fall_short(const struct plan *plan, const char *step, size_t index) {
  if (plan->flags & PLAN_LANDLOCK_REQUIRED) die("%s %zu", step, index);
  dprintf(LAUNCHER_FD, "skipped %d %s %zu\n", errno, step, index);
}

static bool is_in_usr(const struct plan *plan, int fd) {
  const char *usr = plan->flags & PLAN_MACHINE ? SERVED_ROOT "/usr/" : "/usr/";
  char path[PATH_MAX];
  return path_of(fd, path) && strncmp(path, usr, strlen(usr)) == 0;
}

// A guest mounts what the host has mounted when it is first opened as a folder. A rule for the place under that is void.
static int open_in_root(const char *path, unsigned resolve) {
  int fd = open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, STAY_IN_ROOT | resolve);
  return fd < 0 && errno == ENOTDIR ? open_resolving(AT_FDCWD, path, O_PATH, 0, STAY_IN_ROOT | resolve) : fd;
}

// A link may have come with a mounted folder, or from an earlier generation, and would carry the grant wherever it
// leads. The only ones that are followed are those that let /lib and its like be read.
static int open_path(const struct plan *plan, const struct planned_path *planned) {
  // A failure to make it shows in the open.
  if (planned->flags & PATH_MAKE) make_folder_for(planned->path + 1, plan->uid, plan->gid, NO_SYMLINKS);
  int fd = open_in_root(planned->path, NO_SYMLINKS);
  if (fd >= 0 || errno != ELOOP || planned->flags & PATH_WRITE) return fd;
  fd = open_in_root(planned->path, NO_MAGIC_LINKS);
  if (fd < 0 || is_in_usr(plan, fd)) return fd;
  close(fd);
  errno = ELOOP;
  return -1;
}

static bool grant(int ruleset, uint64_t handled, int fd, uint32_t flags) {
  struct stat status;
  if (fd < 0 || fstat(fd, &status) < 0) return false;
  struct landlock_rule rule = {.allowed = flags & PATH_WRITE ? handled : READING, .fd = fd};
  if (!S_ISDIR(status.st_mode)) rule.allowed &= FOR_FILES;
  return ruleset < 0 || syscall(NR_LANDLOCK_ADD_RULE, ruleset, LANDLOCK_BENEATH_PATH, &rule, 0) == 0;
}

// virtiofsd has to load itself under the rules that it is to hold the guest to.
static void grant_helpers_files(const struct plan *plan, int ruleset, uint64_t handled) {
  SCOPED_FD proc = open("/proc", O_PATH | O_CLOEXEC);
  grant(ruleset, handled, proc, 0);
  for (size_t i = 0; i < plan->mount_count; i++)
    if (plan->mounts[i].flags & MOUNT_FOR_HELPERS) grant(ruleset, handled, plan->mounts[i].tree, 0);
}

int landlock_prepare(const struct plan *plan) {
  if (plan->path_count == 0) return -1;
  long version = syscall(NR_LANDLOCK_CREATE_RULESET, NULL, 0, LANDLOCK_GET_VERSION);
  uint64_t handled = ALL_OF_VERSION_1 | (version >= 2 ? MOVE_BETWEEN_FOLDERS : 0) | (version >= 3 ? TRUNCATE : 0);
  int ruleset = version < 0 ? -1 : (int)syscall(NR_LANDLOCK_CREATE_RULESET, &handled, sizeof handled, 0);
  if (ruleset < 0) fall_short(plan, "use Landlock", 0);

  for (size_t i = 0; i < plan->path_count; i++) {
    const struct planned_path *planned = &plan->paths[i];
    SCOPED_FD fd = open_path(plan, planned);
    if (planned->flags & PATH_BARRED) continue;
    if (!grant(ruleset, handled, fd, planned->flags) && !(planned->flags & PATH_OPTIONAL))
      fall_short(plan, "open the policy's path", i);
  }
  if (plan->flags & PLAN_MACHINE) grant_helpers_files(plan, ruleset, handled);
  return ruleset;
}

bool landlock_enforce(int ruleset) { return syscall(NR_LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0; }
