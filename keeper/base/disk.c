#include "disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel.h"

// Another program can take a free device between the asking and the use.
#define MAX_ATTACH_TRIES 64
#define DEVICE_PATH_BYTES 64

struct place place_take(struct frame *frame) {
  const char *disk = take_text(frame);
  return (struct place){.disk = disk, .folder = take_text(frame)};
}

// Two devices on one image would each cache it apart, and ruin it. Being open keeps the device attached.
static int find_device(const struct stat *image, char path[static DEVICE_PATH_BYTES]) {
  DIR *devices = opendir("/sys/block");
  if (!devices) die("list loop devices");
  int found = -1;
  for (struct dirent *entry; found < 0 && (entry = readdir(devices));) {
    snprintf(path, DEVICE_PATH_BYTES, "%.32s/loop", entry->d_name);
    if (faccessat(dirfd(devices), path, F_OK, 0) < 0) continue;
    snprintf(path, DEVICE_PATH_BYTES, "/dev/%.32s", entry->d_name);
    int device = open(path, O_RDONLY | O_CLOEXEC);
    struct loop_status status;
    bool known = device >= 0 && syscall(SYS_ioctl, device, LOOP_READ_STATUS, &status) == 0;
    if (known && status.device == image->st_dev && status.inode == image->st_ino) found = device;
    else close_scoped(&device);
  }
  closedir(devices);
  return found;
}

static int attach_device(int image, char path[static DEVICE_PATH_BYTES]) {
  SCOPED_FD control = MUST(open("/dev/loop-control", O_RDWR | O_CLOEXEC), "get a loop device");
  // Read directly, the image is not cached a second time.
  struct loop_setup setup = {.fd = (uint32_t)image, .status.flags = LOOP_GO_WHEN_UNUSED | LOOP_READ_DIRECTLY};
  for (int tries = 0; tries < MAX_ATTACH_TRIES; tries++) {
    snprintf(path, DEVICE_PATH_BYTES, "/dev/loop%ld", MUST(syscall(SYS_ioctl, control, LOOP_FIND_FREE), "get a loop device"));
    // Some kernels mount no device that is open for writing, so this is not the descriptor that is kept.
    SCOPED_FD device = open(path, O_RDWR | O_CLOEXEC);
    if (device >= 0 && syscall(SYS_ioctl, device, LOOP_SET_UP, &setup) == 0)
      return MUST(open(path, O_RDONLY | O_CLOEXEC), "get a loop device");
    if (errno != EBUSY && errno != ENXIO) break;
  }
  die("get a loop device");
}

int disk_open(const char *path) {
  // The device keeps the descriptor that it is given, so the lock is on another.
  SCOPED_FD lock = MUST(open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC), "open the disk %s", path);
  SCOPED_FD image = MUST(open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC), "open the disk %s", path);
  struct stat status;
  if (flock(lock, LOCK_EX) < 0 || fstat(image, &status) < 0) die("open the disk %s", path);
  char device_path[DEVICE_PATH_BYTES];
  int found = find_device(&status, device_path);
  SCOPED_FD device = found >= 0 ? found : attach_device(image, device_path);

  SCOPED_FD context = (int)MUST(syscall(NR_FSOPEN, "ext4", NEW_CLOSE_ON_EXEC), "mount the disk %s", path);
  // With discards, what is deleted on the disk is given back to the host.
  if (syscall(NR_FSCONFIG, context, CONFIG_TEXT, "source", device_path, 0) < 0 ||
      syscall(NR_FSCONFIG, context, CONFIG_FLAG, "discard", NULL, 0) < 0 ||
      syscall(NR_FSCONFIG, context, CONFIG_CREATE, NULL, NULL, 0) < 0)
    die("mount the disk %s", path);
  return (int)MUST(syscall(NR_FSMOUNT, context, NEW_CLOSE_ON_EXEC, ATTR_NO_DEVICES), "mount the disk %s", path);
}
