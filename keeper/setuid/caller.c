#include "caller.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>

#include "../base/kernel.h"
#include "../base/util.h"

#define MAX_GROUPS 65536
// That many groups of five digits, and the other lines.
#define MAX_STATUS_BYTES (400 * KIB)

int caller_folder(uint32_t thread, const char *name) {
  char path[48];
  snprintf(path, sizeof path, "/proc/%u/%s", thread, name);
  return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool read_status(uint32_t thread, char status[static MAX_STATUS_BYTES]) {
  char path[48];
  snprintf(path, sizeof path, "/proc/%u/status", thread);
  SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = read(fd, status, MAX_STATUS_BYTES - 1);
  status[MAX(size, 0)] = '\0';
  return size > 0;
}

// The kernel escapes a newline in a process's name, so no process can forge one of these lines.
static char *field(char *status, const char *line_start) {
  char *line = strstr(status, line_start);
  return line ? line + strlen(line_start) : NULL;
}

// Of the four ids on a line, the last is the one for files.
static uint32_t id_for_files(char *ids) {
  for (int i = 0; i < 3; i++) strtoul(ids, &ids, 10);
  return (uint32_t)strtoul(ids, NULL, 10);
}

static bool take_groups(char *list) {
  static gid_t groups[MAX_GROUPS];
  size_t count = 0;
  for (; count < MAX_GROUPS && *list >= '0' && *list <= '9'; list += *list == ' ')
    groups[count++] = (gid_t)strtoul(list, &list, 10);
  return setgroups(count, groups) == 0;
}

// These calls tell only what the id was before.
static bool take_ids(uid_t uid, gid_t gid) {
  setfsgid(gid);
  setfsuid(uid);
  return (gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid;
}

// The permitted set stays whole: it is what keeps the box from tracing this process.
static bool take_capabilities(uint64_t effective) {
  struct capability_header header = {.version = CAPABILITY_ABI};
  struct capability_words words[2];
  if (syscall(SYS_capget, &header, words) < 0) return false;
  words[0].effective = (uint32_t)effective;
  words[1].effective = (uint32_t)(effective >> 32);
  return syscall(SYS_capset, &header, words) == 0;
}

bool caller_become(uint32_t thread) {
  static char status[MAX_STATUS_BYTES];
  SCOPED_FD root = caller_folder(thread, "root");
  if (root < 0 || !read_status(thread, status) || fchdir(root) < 0 || chroot(".") < 0) return false;
  char *uids = field(status, "\nUid:\t"), *gids = field(status, "\nGid:\t");
  char *groups = field(status, "\nGroups:\t"), *capabilities = field(status, "\nCapEff:\t");
  errno = EPERM;
  return uids && gids && groups && capabilities && take_groups(groups) &&
         take_ids(id_for_files(uids), id_for_files(gids)) && take_capabilities(strtoull(capabilities, NULL, 16));
}
