#include "sweep.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/tree.h"
#include "marks.h"
#include "paths.h"
#include "top.h"

bool sweep_within(int folder, char path[static PATH_MAX], bool older) {
  size_t length = strlen(path);
  // However many whiteouts an archive has for one folder, it is looked through once.
  if (older && !mark_add(MARK_SWEPT, path, length)) return true;
  int listed = open_in(folder, ".", O_RDONLY | O_DIRECTORY);
  struct names names = {0};
  bool ok = listed >= 0 && names_read(listed, &names);
  close_scoped(&listed);
  for (size_t i = 0; ok && i < names.count; i++) {
    const char *name = names.sorted[i];
    // No archive can name what is too deep to have a path, so that is in no layer.
    ok = extend_path(path, length, name) ? sweep(folder, name, path, older) : remove_tree(folder, name, 0);
  }
  path[length] = '\0';
  names_free(&names);
  return ok;
}

// It keeps the times that its archive gave it.
static bool sweep_spared(int folder, char path[static PATH_MAX]) {
  struct stat status;
  return fstat(folder, &status) == 0 && sweep_within(folder, path, true) &&
         futimens(folder, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

bool sweep(int folder, const char *name, char path[static PATH_MAX], bool older) {
  bool spared = older && mark_is_on(MARK_UNPACKED, path);
  if (!spared && unlinkat(folder, name, 0) == 0) return true;
  if (!spared && errno != EISDIR) return errno == ENOENT;
  SCOPED_FD fd = open_in(folder, name, O_RDONLY | O_DIRECTORY);
  if (spared) return fd < 0 ? is_absent() : sweep_spared(fd, path);
  if (fd >= 0 && !top.privileged) fchmod(fd, S_IRWXU);
  return fd >= 0 && sweep_within(fd, path, false) && unlinkat(folder, name, AT_REMOVEDIR) == 0;
}
