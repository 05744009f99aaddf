#include "layers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

// A mount's options fit in one page. As bare numbers, so do all the 500 layers that an overlay may have.
#define MAX_OPTION_BYTES 4000

const char *layers_open(char **paths) {
  static char numbers[MAX_OPTION_BYTES - 100];
  size_t length = 0;
  for (; *paths; paths++) {
    int fd = MUST(open(*paths, O_PATH | O_DIRECTORY | O_CLOEXEC), "open the image layer %s", *paths);
    length += (size_t)snprintf(numbers + length, sizeof numbers - length, "%s%d", length ? ":" : "", fd);
    errno = E2BIG;
    if (length >= sizeof numbers) die("list the image's layers");
  }
  return numbers;
}

static int open_folder(const char *path) { return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC); }

static bool mount_overlay(const char *options, const char *point, unsigned long flags) {
  SCOPED_FD here = open_folder(".");
  SCOPED_FD point_fd = open_folder(point);
  if (here < 0 || point_fd < 0 || chdir("/proc/self/fd") < 0) return false;
  char target[16];
  snprintf(target, sizeof target, "%d", point_fd);
  return mount("holdfast", target, "overlay", MS_NODEV | flags, options) == 0 && fchdir(here) == 0;
}

bool layers_mount(const char *layers, const char *upper, const char *work, const char *point, bool durable) {
  SCOPED_FD upper_fd = open_folder(upper);
  SCOPED_FD work_fd = open_folder(work);
  char options[MAX_OPTION_BYTES];
  // Unmounting an overlay syncs the whole disk under it, unless it is volatile.
  snprintf(options, sizeof options, "lowerdir=%s,upperdir=%d,workdir=%d,userxattr%s", layers, upper_fd, work_fd,
           durable ? "" : ",volatile");
  return upper_fd >= 0 && work_fd >= 0 && mount_overlay(options, point, 0);
}

bool layers_mount_view(const char *layers, const char *point) {
  char options[MAX_OPTION_BYTES];
  snprintf(options, sizeof options, "lowerdir=%s,userxattr", layers);
  return mount_overlay(options, point, MS_RDONLY);
}
