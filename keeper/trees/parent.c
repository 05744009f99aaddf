#include "parent.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "marks.h"
#include "paths.h"
#include "top.h"

struct parent parent = {.fd = -1};
static struct stat as_found;
static bool keeps_times;

void parent_leave(void) {
  SCOPED_FD fd = parent.fd;
  parent.fd = -1;
  if (fd >= 0 && keeps_times)
    MUST(futimens(fd, (struct timespec[]){as_found.st_atim, as_found.st_mtim}), "set the times of /%s", parent.path);
}

// Takes over `fd`, which may be a failure.
static bool move_to(int fd, const char *path, bool unpacking) {
  if (fd < 0) return false;
  parent_leave();
  parent.fd = fd;
  strcpy(parent.path, path);
  parent.passes_on_acl = fgetxattr(fd, "system.posix_acl_default", NULL, 0) > 0;
  keeps_times = (unpacking || mark_is_on(MARK_DATED, path)) && fstat(fd, &as_found) == 0;
  return true;
}

static bool make_and_enter(char *path, bool unpacking) {
  if (!move_to(open_folder(""), "", unpacking)) return false;
  char so_far[PATH_MAX] = "";
  for (const char *name; (name = strsep(&path, "/"));) {
    int fd = open_in(parent.fd, name, O_RDONLY | O_DIRECTORY);
    if (fd < 0 && errno == ENOENT) {
      spend_entry();
      if (mkdirat(parent.fd, name, 0755) == 0 || errno == EEXIST) fd = open_in(parent.fd, name, O_RDONLY | O_DIRECTORY);
    }
    if (!extend_path(so_far, strlen(so_far), name) || !move_to(fd, so_far, unpacking)) return false;
  }
  return true;
}

static bool is_in(const char *folder) { return parent.fd >= 0 && strcmp(parent.path, folder) == 0; }

const char *parent_enter(const char *path, bool unpacking, bool make, char real[static PATH_MAX]) {
  char folder[PATH_MAX];
  const char *name = find_parent(path, false, folder);
  // A way through links is found again each time, since the last change may have been to one of them.
  if (name && !is_in(folder) && unpacking) name = find_parent(path, true, folder);
  if (!name || !extend_path(strcpy(real, folder), strlen(folder), name)) return NULL;
  if (is_in(folder) || move_to(open_folder(folder), folder, unpacking)) return name;
  return make && errno == ENOENT && make_and_enter(folder, unpacking) ? name : NULL;
}
