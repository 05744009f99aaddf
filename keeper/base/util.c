#include "util.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "kernel.h"

int report_fd = STDERR_FILENO;

void close_scoped(const int *fd) {
  int saved = errno;
  if (*fd >= 0) close(*fd);
  errno = saved;
}

void die(const char *step, ...) {
  char line[PATH_MAX + 128];
  size_t length = (size_t)snprintf(line, sizeof line, "failed %d ", errno);
  va_list arguments;
  va_start(arguments, step);
  vsnprintf(line + length, sizeof line - length - 1, step, arguments);
  va_end(arguments);
  length = strlen(line);
  line[length++] = '\n';
  write_all(report_fd, line, length);
  _exit(125);
}

void *allocate(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (!memory) die("allocate memory");
  return memory;
}

void *reallocate(void *old, size_t bytes) {
  void *memory = realloc(old, bytes);
  if (!memory) die("allocate memory");
  return memory;
}

void *allocate_shared(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) die("allocate memory");
  return memory;
}

// The call is raw, as each libc has its own type for the resource.
bool lower_limit(int resource, rlim_t most) {
  struct rlimit limit;
  if (syscall(SYS_prlimit64, 0, resource, NULL, &limit) < 0) return false;
  limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
  return syscall(SYS_prlimit64, 0, resource, &limit, NULL) == 0;
}

uint64_t clock_ns(clockid_t clock) {
  struct timespec now;
  MUST(clock_gettime(clock, &now), "read the clock");
  return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t monotonic_ms(void) { return clock_ns(CLOCK_MONOTONIC) / 1000000; }
uint64_t wall_clock_ms(void) { return clock_ns(CLOCK_REALTIME) / 1000000; }

bool write_all(int fd, const void *bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    ssize_t written = write(fd, (const char *)bytes + done, count - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += (size_t)written;
  }
  return true;
}

bool read_all(int fd, void *bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    ssize_t got = read(fd, (char *)bytes + done, count - done);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    if (got > 0) done += (size_t)got;
  }
  return true;
}

bool write_text(const char *path, const char *text) {
  SCOPED_FD fd = open(path, O_WRONLY | O_CLOEXEC);
  return fd >= 0 && write_all(fd, text, strlen(text));
}

// An SSH host's kernel may be older than close_range, which is from Linux 5.9.
static void close_between(int first_fd, int last_fd) {
  if (syscall(NR_CLOSE_RANGE, first_fd, last_fd, 0) == 0) return;
  DIR *open_ones = opendir("/proc/self/fd");
  if (!open_ones) die("close descriptors");
  for (const struct dirent *entry; (entry = readdir(open_ones));) {
    int fd = atoi(entry->d_name);  // 0 for "." and ".."
    if (fd >= first_fd && fd <= last_fd && fd != dirfd(open_ones)) close(fd);
  }
  closedir(open_ones);
}

void close_from(int first_fd) { close_between(first_fd, INT_MAX); }

void close_from_but(int first_fd, const int *kept, size_t count) {
  for (;;) {
    int next = INT_MAX;
    for (size_t i = 0; i < count; i++)
      if (kept[i] >= first_fd) next = MIN(next, kept[i]);
    if (next > first_fd) close_between(first_fd, next - 1);
    if (next == INT_MAX) return;
    first_fd = next + 1;
  }
}

static bool may_open_plainly;

void allow_plain_opens(void) { may_open_plainly = true; }

int open_resolving(int dir, const char *path, int flags, unsigned mode, unsigned resolve) {
  struct open_request how = {.flags = (unsigned)(flags | O_CLOEXEC), .mode = mode, .resolve = resolve};
  // A rename anywhere on the machine makes a confined lookup of ".." ask for a retry.
  for (int tries = 0;; tries++) {
    int fd = (int)syscall(NR_OPENAT2, dir, path, &how, sizeof how);
    if (fd < 0 && errno == ENOSYS && may_open_plainly) return openat(dir, path, flags | O_CLOEXEC, mode);
    if (fd >= 0 || errno != EAGAIN || tries == 32) return fd;
  }
}

bool path_of(int fd, char path[static PATH_MAX]) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = fd < 0 ? -1 : readlink(link, path, PATH_MAX);
  if (length <= 0 || length == PATH_MAX) return false;
  path[length] = '\0';
  return true;
}

bool is_named(int file, int folder, const char *name) {
  struct stat held, named;
  return fstat(file, &held) == 0 && fstatat(folder, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

int make_folders(int dir, const char *path, unsigned resolve) {
  const int flags = O_PATH | O_DIRECTORY;
  int folder = open_resolving(dir, path, flags, 0, resolve);
  if (folder >= 0 || errno != ENOENT || !*path) return folder;

  char prefix[PATH_MAX];
  folder = open_resolving(dir, *path == '/' ? "/" : ".", flags, 0, resolve);
  for (size_t start = strspn(path, "/"); folder >= 0 && path[start];) {
    SCOPED_FD parent = folder;
    size_t end = start + strcspn(path + start, "/");
    snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
    folder = open_resolving(dir, prefix, flags, 0, resolve);
    if (folder < 0 && errno == ENOENT && (mkdirat(parent, prefix + start, 0755) == 0 || errno == EEXIST))
      folder = open_resolving(dir, prefix, flags, 0, resolve);
    start = end + strspn(path + end, "/");
  }
  return folder;
}

int make_parent(int dir, const char *path, unsigned resolve, char name[static PATH_MAX]) {
  char copy[PATH_MAX];
  const char *last;
  snprintf(copy, sizeof copy, "%s", path);
  const char *folder = split_path(copy, &last);
  snprintf(name, PATH_MAX, "%s", last);
  return make_folders(dir, folder, resolve);
}

bool make_folder_for(const char *path, uid_t uid, gid_t gid, unsigned resolve) {
  if (access(path, F_OK) == 0 || errno != ENOENT) return true;
  char name[PATH_MAX];
  SCOPED_FD parent = make_parent(AT_FDCWD, path, resolve, name);
  // Only a folder that was made here is given away. Another process may have been quicker.
  if (parent < 0 || mkdirat(parent, name, 0755) < 0) return errno == EEXIST;
  return fchownat(parent, name, uid, gid, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *split_path(char *path, const char **name) {
  size_t length = strlen(path);
  while (length > 1 && path[length - 1] == '/') path[--length] = '\0';
  char *slash = strrchr(path, '/');
  if (!slash) {
    *name = path;
    return ".";
  }
  *name = slash[1] ? slash + 1 : ".";
  *slash = '\0';
  return slash == path ? "/" : path;
}
