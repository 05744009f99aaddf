#include "guest.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../isolate/inner.h"
#include "../isolate/sources.h"
#include "../limits/cgroups.h"
#include "hardware.h"
#include "lanes.h"

#define KEEPER_SOCKET "/box/socket"
#define AGENT_SOCKET "/box/agent"
// What systemd gives a login.
#define MAX_OPEN_FILES 524288

static struct watch lifeline, reports, agent = {.fd = -1};
static int listener;

static void raise_limits(void) {
  MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_OPEN_FILES, MAX_OPEN_FILES}), "raise a limit");
  MUST(setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}), "raise a limit");
}

// Files of /proc/sys and /cgroup, each with its text.
static void apply_settings(struct frame *setup) {
  for (uint32_t count = take_u32(setup); count > 0 && !setup->bad; count--) {
    const char *path = take_text(setup), *text = take_text(setup);
    if (!write_text(path, text)) die("write %s to %s", text, path);
  }
}

static int open_listener(const char *path) {
  int fd = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  listen_at(fd, path);
  return fd;
}

// The caller stays in the queue until the host has a lane for it.
static void on_agent_caller(struct watch *watch, uint32_t events) {
  (void)events;
  port_send(0, TO_HOST_WANT_AGENT, NULL, 0);
  watch_for(watch, 0);
}

static void offer_agent(void) {
  agent = (struct watch){.fd = open_listener(AGENT_SOCKET), .ready = on_agent_caller};
  MUST(chmod(AGENT_SOCKET, 0666), "open the SSH agent to the box");
}

// A box with one id has it from whoever starts it.
static void become_user(const struct plan *plan) {
  if (prctl(PR_SET_SECUREBITS, KEEP_CAPABILITIES_OVER_SETUID) < 0 || setresgid(plan->gid, plan->gid, plan->gid) < 0 ||
      setresuid(plan->uid, plan->uid, plan->uid) < 0)
    die("become the box's user");
}

static void on_report(struct watch *watch, uint32_t events) {
  (void)events;
  uint8_t lines[4 * KIB];
  for (ssize_t count; (count = recv(watch->fd, lines, sizeof lines, MSG_DONTWAIT)) != 0;) {
    if (count < 0) return;
    port_send(0, TO_HOST_REPORT, lines, (size_t)count);
  }
  watch_close(watch);
}

static void on_lifeline(struct watch *watch, uint32_t events) {
  char message = 0;
  if (read(watch->fd, &message, 1) != 1) {
    watch_close(watch);
    close(listener);  // which hangs up on those that the keeper never took
  }
  if (reports.fd >= 0) on_report(&reports, events);
  if (message == LIFELINE_READY) port_send(0, TO_HOST_READY, NULL, 0);
  if (message == LIFELINE_SUMMON) port_send(0, TO_HOST_SUMMON, NULL, 0);
  if (message == LIFELINE_SAVE) port_send(0, TO_HOST_ENDED, NULL, 0);
}

static void start_box(struct plan *plan, int reports_end) {
  int ends[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make the lifeline");
  listener = open_listener(KEEPER_SOCKET);
  struct service service = {
      .ledger = hardware_ledger(), .listener = listener, .client = -1, .lifeline = ends[1], .caches_files = true};
  service.ledger->generation = plan->generation;
  if (plan->ids.scheme == IDS_SHIFTED) sources_open(plan);
  else become_user(plan);

  pid_t keeper = ids_fork(&plan->ids, CLONE_NEWPID);
  if (keeper == 0) {
    report_fd = LAUNCHER_FD;
    run_inner(plan, &service, -1, -1);
  }
  close(ends[1]);
  close(LAUNCHER_FD);
  ids_give(keeper, &plan->ids);
  write_all(ends[0], &(char){LIFELINE_GO}, 1);
  lifeline = (struct watch){.fd = ends[0], .ready = on_lifeline};
  reports = (struct watch){.fd = reports_end, .ready = on_report};
}

static int connect_to_keeper(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = KEEPER_SOCKET};
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0) return fd;
  close(fd);
  return -1;
}

static void open_lane(struct frame *frame) {
  bool to_agent = take_u8(frame) == LANE_TO_AGENT;
  hardware_catch_up(take_u64(frame));
  int fd = to_agent ? accept4(agent.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK) : connect_to_keeper();
  if (to_agent) watch_for(&agent, EPOLLIN);
  if (fd < 0) port_send(frame->channel, LANE_CLOSE, NULL, 0);
  else lane_create(frame->channel, fd);
}

static bool on_frame(struct frame *frame) {
  if (frame->type == LANE_OPEN) open_lane(frame);
  else if (frame->type == TO_GUEST_STOP) write_all(lifeline.fd, &(char){LIFELINE_STOP}, 1);
  else return lanes_take(frame);
  return true;
}

// Any failure here ends init, so the kernel panics, and the host reports that with the console's last lines.
void run_guest(void) {
  int launcher[2];  // first, so that one end is LAUNCHER_FD
  MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, launcher), "make a socket");
  raise_limits();
  int port = hardware_open();
  static struct buffer storage;
  struct frame setup;
  if (!frame_receive(port, &storage, &setup)) die("receive the plan");
  uint64_t host_files = take_u64(&setup);
  MUST(mkdir("/cgroup/box", 0755), "make the box's cgroup");
  apply_settings(&setup);
  cgroups_take(&setup);
  struct plan *plan = plan_take(&setup);
  if (*plan->ssh_agent) offer_agent();
  start_box(plan, launcher[1]);

  loop_open();
  lanes_open();
  port_open(port, on_frame);
  watch_for(&lifeline, EPOLLIN);
  watch_for(&reports, EPOLLIN);
  watch_for(&agent, EPOLLIN);
  // Nothing is left to flush at the end: writes go straight to the host, and a mapped file's go when its process does.
  for (bool finished = false;; loop_turn()) {
    hardware_shed_files(host_files);
    if (!finished && lifeline.fd < 0 && lanes_count() == 0) {
      port_send(0, TO_HOST_FINISHED, NULL, 0);
      finished = true;
    }
    lanes_settle();
  }
}
