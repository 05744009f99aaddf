#include "pod.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../isolate/confine.h"
#include "../isolate/state.h"
#include "../limits/cgroups.h"
#include "../serve/linger.h"
#include "network.h"

// A helper whose gateway has died would otherwise hold its claims for ever.
#define HELPER_PATIENCE_MS 60000
#define DRAFT_SOCKET ".socket"

// In a PID namespace that it shared with the door, the box could reach the door's key.
static void check_place(void) {
  errno = EINVAL;
  if (getpid() != 1 || geteuid() != 0) die("be root and process 1 of the container");
}

static struct frame decode(char *hex) {
  size_t size = strlen(hex) / 2;
  uint8_t *bytes = allocate(size + FRAME_HEADER_BYTES);
  for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
  struct frame frame = frame_parse(bytes);
  errno = EINVAL;
  if (FRAME_HEADER_BYTES + frame.left != size) die("read the plan");
  return frame;
}

static const struct plan *take_plan(struct frame *frame, uid_t *door) {
  static struct plan plan = {.ids.scheme = IDS_SHIFTED, .max_processes = UINT32_MAX, .command_processes = UINT32_MAX};
  plan.folder = take_text(frame);
  plan.generation = take_u64(frame);
  plan.flags = take_u32(frame) | PLAN_POD | PLAN_NO_NEW_PRIVILEGES;
  *door = take_u32(frame);
  plan.uid = take_u32(frame);
  plan.gid = take_u32(frame);
  plan_take_paths(frame, &plan);
  if (frame->bad || frame->left) die("read the plan");
  return &plan;
}

static int make_file(int folder, const char *name, uid_t owner) {
  int fd = MUST(openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "make the keeper's %s", name);
  MUST(fchown(fd, owner, (gid_t)-1), "give the door the keeper's %s", name);
  return fd;
}

// It is a file so that the door can read it when the keeper has been killed. Its lock says that it has not.
static struct ledger *open_ledger(int folder, uid_t door) {
  int fd = make_file(folder, POD_LEDGER, door);
  // Whole, since the box can fill that file system, and a page that could not be had would then kill the keeper.
  if (fallocate(fd, 0, 0, sizeof(struct ledger)) < 0 || !state_lock(fd, INNER_HALF)) die("make the ledger");
  void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (ledger == MAP_FAILED) die("map the ledger");
  return ledger;
}

// The report is of what could not be had, a line each, and then of the variables that the image has set.
static void end_report(void) {
  bool written = write_all(LAUNCHER_FD, "", 1);
  for (char **variable = environ; written && *variable; variable++)
    written = write_all(LAUNCHER_FD, *variable, strlen(*variable) + 1);
  if (!written) die("write the keeper's report");
  close(LAUNCHER_FD);
}

static void find_count_of_kills(void) {
  cgroups.kills = open("/sys/fs/cgroup/memory.events", O_RDONLY | O_CLOEXEC);
  if (cgroups.kills < 0) cgroups.kills = open("/sys/fs/cgroup/memory/memory.oom_control", O_RDONLY | O_CLOEXEC);
}

// Some runtimes leave 1,024, and the keeper needs a few for each connection and command.
static void raise_descriptor_limit(void) {
  struct rlimit limit;
  MUST(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on descriptors");
  limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, (rlim_t)65536));
  MUST(setrlimit(RLIMIT_NOFILE, &limit), "raise the limit on descriptors");
}

static int open_listener(const struct plan *plan, int folder, uid_t door) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/" DRAFT_SOCKET, plan->folder);
  int listener = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  listen_at(listener, path);
  MUST(fchownat(folder, DRAFT_SOCKET, door, (gid_t)-1, AT_SYMLINK_NOFOLLOW), "give the door the keeper's socket");
  return listener;
}

int run_pod(char *hex) {
  close_from(LAUNCHER_FD);
  // This keeps the report's number for it.
  MUST(dup2(STDERR_FILENO, LAUNCHER_FD), "reserve a descriptor");
  // Kubernetes puts what is written there in the container's status.
  int last_words = open("/dev/termination-log", O_WRONLY | O_CLOEXEC);
  if (last_words >= 0) report_fd = last_words;
  check_place();
  MUST(prctl(PR_SET_DUMPABLE, 0), "shield the keeper");
  raise_descriptor_limit();

  struct frame frame = decode(hex);
  struct service service = {.client = -1, .lifeline = -1, .is_pod = true};
  const struct plan *plan = take_plan(&frame, &service.door);
  int folder = MUST(open(plan->folder, O_PATH | O_DIRECTORY | O_CLOEXEC), "open the door's folder");
  int report = make_file(folder, POD_REPORT, service.door);
  MUST(dup3(report, LAUNCHER_FD, O_CLOEXEC), "open the keeper's report");
  close(report);
  service.ledger = open_ledger(folder, service.door);
  service.ledger->generation = plan->generation;
  find_count_of_kills();
  service.listener = open_listener(plan, folder, service.door);
  pod_network_open();
  confine_box(plan, &service);
  if (plan->flags & PLAN_HELPER) linger_when_idle(HELPER_PATIENCE_MS);

  end_report();
  MUST(chdir("/"), "leave the working folder");
  // The door waits for this name.
  MUST(renameat(folder, DRAFT_SOCKET, folder, POD_SOCKET), "offer the keeper's socket");
  close(folder);
  serve(&service);
  // So that the Pod's status has it too, should the door be lost.
  struct exit_status exit = service.ledger->exit;
  return exit.signal ? 128 + exit.signal : exit.code;
}
