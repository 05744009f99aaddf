#include "cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proc.h"

#define LIST_FILE "cgroups"
// A killed keeper lets go of its lock before the kernel has ended the rest of its box.
#define EMPTYING_PATIENCE_MS 5000

struct cgroup_files cgroups = {{-1, -1, -1}, -1, -1, -1, -1};

static int open_file(const char *path, int flags) {
  return *path ? MUST(open(path, flags | O_CLOEXEC), "open %s", path) : -1;
}

// Some kernels have no such alarm, and the count of kills is then read only when a command ends.
static int set_alarm(const char *control) {
  if (!*control) return -1;
  int alarm = MUST(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "watch the box's memory");
  char request[32];
  snprintf(request, sizeof request, "%d %d", alarm, cgroups.kills);
  write_text(control, request);
  return alarm;
}

// Commands inherit this score, and one that the kernel may never kill would hang at its memory limit.
static void become_killable(void) {
  SCOPED_FD score = open("/proc/self/oom_score_adj", O_RDONLY | O_CLOEXEC);
  if (atoi(proc_read_from(score)) == -1000 && !write_text("/proc/self/oom_score_adj", "0"))
    die("let the memory limit end the box's processes");
}

void cgroups_take(struct frame *frame) {
  char **entries = take_texts(frame);
  for (size_t i = 0; i < MAX_CGROUPS && entries[i]; i++) cgroups.entries[i] = open_file(entries[i], O_WRONLY);
  cgroups.memory_used = open_file(take_text(frame), O_RDONLY);
  cgroups.memory_details = open_file(take_text(frame), O_RDONLY);
  cgroups.kills = open_file(take_text(frame), O_RDONLY);
  cgroups.alarm = set_alarm(take_text(frame));
  if (cgroups.kills >= 0) become_killable();
  free(entries);
}

void cgroups_open(int launcher) {
  struct buffer storage = {0};
  struct frame frame;
  if (!frame_receive(launcher, &storage, &frame)) _exit(125);
  cgroups_take(&frame);
  errno = EINVAL;
  if (frame.bad || frame.left) die("read the plan");
  buffer_free(&storage);
}

bool cgroups_join(void) {
  if (cgroups.entries[0] < 0) return true;
  for (size_t i = 0; i < MAX_CGROUPS; i++)
    if (cgroups.entries[i] >= 0 && !write_all(cgroups.entries[i], "0", 1)) return false;
  // A limit on processor time does not hold real-time processes.
  return setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0}) == 0;
}

static bool remove_once_empty(const char *path) {
  uint64_t give_up_at_ms = monotonic_ms() + EMPTYING_PATIENCE_MS;
  while (rmdir(path) < 0) {
    if (errno != EBUSY || monotonic_ms() > give_up_at_ms) return errno == ENOENT;
    usleep(1000);
  }
  return true;
}

// The list is of paths, each on a line. It is kept for another try if one of them cannot be removed.
void cgroups_remove(int folder) {
  SCOPED_FD list = openat(folder, LIST_FILE, O_RDONLY | O_CLOEXEC);
  if (list < 0) return;
  bool all_gone = true;
  for (const char *line = proc_read_from(list), *end; (end = strchr(line, '\n')); line = end + 1) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(end - line), line);
    all_gone &= remove_once_empty(path);
  }
  if (all_gone) unlinkat(folder, LIST_FILE, 0);
}
