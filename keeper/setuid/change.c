#include "change.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "../base/kernel.h"
#include "../network/notices.h"
#include "caller.h"

#define SMALLEST_PAGE 4096
#define OWN_DESCRIPTORS "/proc/self/fd/"

// From Linux 6.8 the kernel gives the second, which no later mount can have again.
enum { MOUNT_ID = 0x1000, UNIQUE_MOUNT_ID = 0x4000 };

// Any of the four calls, as fchmodat2() would take it.
struct call {
  int start;
  char path[PATH_MAX];
  mode_t mode;
  int flags;
};

static uint64_t *places;
static size_t place_count;

static bool fail_with(int error) {
  errno = error;
  return false;
}

static bool find_mount(int fd, uint64_t *mount) {
  struct file_status status = {0};
  if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH, MOUNT_ID | UNIQUE_MOUNT_ID, &status) < 0) return false;
  *mount = status.mount;
  return status.known & (MOUNT_ID | UNIQUE_MOUNT_ID);
}

// Where root starts a box, every mount of the host's is id-mapped or read-only.
static bool is_writable_volume(const struct planned_mount *mount) {
  return mount->tree >= 0 && !*mount->maps.uids && !*mount->changes && !(mount->flags & MOUNT_READ_ONLY);
}

void setuid_find_places(const struct plan *plan) {
  if (!(plan->flags & PLAN_NO_SETUID) || plan->ids.scheme != IDS_SHIFTED) return;
  places = allocate((plan->mount_count + 1) * sizeof *places);
  place_count = find_mount(AT_FDCWD, &places[0]);
  for (size_t i = 0; i < plan->mount_count; i++)
    if (is_writable_volume(&plan->mounts[i])) place_count += find_mount(plan->mounts[i].tree, &places[place_count]);
}

bool setuid_has_places(void) { return place_count > 0; }

static bool is_in_a_place(int file) {
  uint64_t mount;
  if (!find_mount(file, &mount)) return false;
  for (size_t i = 0; i < place_count; i++)
    if (places[i] == mount) return true;
  return false;
}

// In two parts, as the page after the path's end may not be there.
static bool read_path(uint32_t thread, uintptr_t address, char path[static PATH_MAX]) {
  size_t head = SMALLEST_PAGE - address % SMALLEST_PAGE;
  struct iovec here = {path, PATH_MAX}, there[] = {{(void *)address, head}, {(void *)(address + head), PATH_MAX - head}};
  long size = syscall(SYS_process_vm_readv, thread, &here, 1, there, COUNT(there), 0);
  if (size < 0) return false;
  return memchr(path, '\0', (size_t)size) || fail_with(size == PATH_MAX ? ENAMETOOLONG : EFAULT);
}

static bool read_call(const struct seccomp_notice *notice, struct call *call) {
  const uint64_t *arguments = notice->arguments;
  if (notice->call == SYS_fchmod) {
    *call = (struct call){.start = (int)arguments[0], .mode = (mode_t)arguments[1], .flags = AT_EMPTY_PATH};
    return call->start >= 0 || fail_with(EBADF);
  }
  bool has_start = notice->call == SYS_fchmodat || notice->call == NR_FCHMODAT2;
  *call = (struct call){.start = has_start ? (int)arguments[0] : AT_FDCWD,
                        .mode = (mode_t)arguments[has_start + 1],
                        .flags = notice->call == NR_FCHMODAT2 ? (int)arguments[3] : 0};
  if (call->flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) return fail_with(EINVAL);
  return read_path(notice->thread, arguments[has_start], call->path);
}

static bool starts_in_proc(const struct seccomp_notice *notice, const struct call *call) {
  SCOPED_FD start = call->start < 0 ? -1 : notice_copy_fd(notice, call->start);
  struct statfs filesystem;
  return start >= 0 && fstatfs(start, &filesystem) == 0 && filesystem.f_type == PROC_FILESYSTEM;
}

// This is how libc changes a mode without following a link, and virtiofsd any mode, from that folder held open. Here
// "self" would be the wrong process.
static void resolve_own_descriptor(const struct seccomp_notice *notice, struct call *call) {
  size_t length = strlen(OWN_DESCRIPTORS);
  bool is_whole = strncmp(call->path, OWN_DESCRIPTORS, length) == 0;
  if (call->flags & AT_SYMLINK_NOFOLLOW || !(is_whole || starts_in_proc(notice, call))) return;
  const char *number = call->path + (is_whole ? length : 0);
  size_t digits = strspn(number, "0123456789");
  if (digits == 0 || digits > 9 || number[digits]) return;
  *call = (struct call){.start = atoi(number), .mode = call->mode, .flags = AT_EMPTY_PATH};
}

static int open_file(const struct call *call, int start) {
  if (!call->path[0] && call->flags & AT_EMPTY_PATH) return dup(start);
  int flags = O_PATH | (call->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
  int file = open_resolving(start, call->path, flags, 0, NO_MAGIC_LINKS);
  if (file < 0 && errno == ELOOP) errno = EPERM;
  return file;
}

// Before Linux 6.6 no call changes the mode of a file that is open only as a path.
static bool set_mode(int own_descriptors, int file, mode_t mode) {
  struct stat status;
  if (fstat(file, &status) < 0) return false;
  if (S_ISLNK(status.st_mode)) return fail_with(EOPNOTSUPP);
  char name[16];
  snprintf(name, sizeof name, "%d", file);
  return syscall(SYS_fchmodat, own_descriptors, name, mode, UNWATCHED) == 0;
}

// Landlock has no say in modes, nor in opening a file as a path, so that this process is under no policy gains nothing.
bool setuid_change(const struct seccomp_notice *notice) {
  struct call call;
  if (!read_call(notice, &call)) return false;
  resolve_own_descriptor(notice, &call);
  bool from_cwd = call.start == AT_FDCWD || call.path[0] == '/';
  SCOPED_FD start = from_cwd ? caller_folder(notice->thread, "cwd") : notice_copy_fd(notice, call.start);
  if (start < 0) return false;
  if (notice->call == SYS_fchmod && fcntl(start, F_GETFL) & O_PATH) return fail_with(EBADF);
  SCOPED_FD own_descriptors = open(OWN_DESCRIPTORS, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (own_descriptors < 0 || !caller_become(notice->thread) || !notice_is_live(notice->id)) return false;

  SCOPED_FD file = open_file(&call, start);
  if (file < 0) return false;
  return is_in_a_place(file) ? set_mode(own_descriptors, file, call.mode) : fail_with(EPERM);
}
