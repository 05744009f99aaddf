#include "proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/wire.h"

#define READ_BYTES (4 * KIB)
// A box can make its memory maps come to gigabytes, and no limit counts the keeper's memory.
#define MAX_TEXT_BYTES (8 * MIB)

const char *proc_read_from(int fd) {
  static struct buffer text;
  buffer_consume(&text, buffer_length(&text));
  for (;;) {
    uint8_t *room = buffer_reserve(&text, READ_BYTES);
    ssize_t count = pread(fd, room, READ_BYTES, (off_t)text.end);
    if (count < 0 || text.end > MAX_TEXT_BYTES) return "";
    if (count == 0) break;
    text.end += (size_t)count;
  }
  put_u8(&text, '\0');
  return (const char *)text.bytes;
}

// The change would make the keeper as dumpable as the machine's settings say.
static void act_as(uid_t uid, gid_t gid) {
  setfsgid(gid);
  setfsuid(uid);
  MUST(prctl(PR_SET_DUMPABLE, 0), "shield the keeper");
}

int proc_open(pid_t pid, const char *name, int flags) {
  char path[64];
  int folder_length = snprintf(path, sizeof path, "/proc/%d/%s", pid, name) - (int)strlen(name);
  int fd = open(path, flags | O_CLOEXEC);
  if (fd >= 0 || errno != EACCES || getpid() != 1) return fd;

  // Without CAP_SYS_PTRACE, as in a Pod, only a process's own user and group may look into it.
  char folder[sizeof path];
  struct stat owner;
  snprintf(folder, sizeof folder, "%.*s", folder_length, path);
  if (stat(folder, &owner) < 0) return -1;
  act_as(owner.st_uid, owner.st_gid);
  fd = open(path, flags | O_CLOEXEC);
  act_as(geteuid(), getegid());
  return fd;
}

const char *proc_read(pid_t pid, const char *name) {
  SCOPED_FD fd = proc_open(pid, name, O_RDONLY);
  return fd < 0 ? "" : proc_read_from(fd);
}

const char *proc_field(const char *text, const char *label) {
  for (const char *found = strstr(text, label); found; found = strstr(found + 1, label)) {
    const char *value = found + strlen(label);
    if (found == text || found[-1] == '\n') return value + strspn(value, " \t");
  }
  return "";
}

uint64_t proc_number(const char *text, const char *label) { return strtoull(proc_field(text, label), NULL, 10); }

void listing_close(DIR **listing) {
  if (*listing) closedir(*listing);
}

DIR *list_processes(void) { return opendir("/proc"); }

DIR *list_threads(pid_t process) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/task", process);
  return opendir(path);
}

pid_t listing_next(DIR *listing) {
  for (struct dirent *entry; listing && (entry = readdir(listing));) {
    pid_t id = atoi(entry->d_name);
    if (id > 1) return id;
  }
  return 0;
}
