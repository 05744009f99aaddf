#include "monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../isolate/landlock.h"
#include "../network/notices.h"
#include "helpers.h"
#include "lanes.h"
#include "machine.h"

// An ended box's readers are served for as long as a keeper holds a lost one's place.
#define LINGER_MS 60000
// For clients to take the last bytes of a guest that has finished.
#define FLUSH_PATIENCE_MS 2000
// Each costs the outer half a process, and an honest guest leaves longer between them.
#define SUMMONS_PAUSE_MS 200
#define MAX_REPORT_BYTES MIB
#define MAX_AGENT_LANES 32
// Each client adds to the port's queue even when that is crowded. Only a guest that has stopped reading gets it this far.
#define MAX_UNREAD_BYTES MIB

static struct helpers helpers;
static struct watch listener, children, lifeline, console;
static enum { BOOTING, UP, ENDED, FINISHED } stage;
static uint64_t leave_at_ms, save_at_ms, accept_again_at_ms, summon_after_ms;
static uint32_t last_lane_id;

static int agent = -1;  // the path of its socket
static uint32_t agent_lanes[MAX_AGENT_LANES];
static bool is_agent_wanted;

static ssize_t read_console(void) { return ring_fill(machine_console(), console.fd, 64 * KIB); }

static void on_console(struct watch *watch, uint32_t events) {
  (void)events;
  if (read_console() == 0) watch_close(watch);
}

// Once the box has ended, nothing that happens to the machine is a fault. The kernel ends the helpers with this process.
__attribute__((noreturn)) static void leave(enum fault fault, int status) {
  if (stage < ENDED) machine_blame(fault, status);
  if (console.fd >= 0 && shutdown(console.fd, SHUT_RD) == 0)
    while (read_console() > 0) continue;
  _exit(0);
}

// The guest has flushed its writes by now. One that only says so must make no more, so its files are taken away.
static void end_box(void) {
  if (stage >= ENDED) return;
  if (stage == UP) save_at_ms = monotonic_ms() + SAVE_DELAY_MS;
  stage = ENDED;
  leave_at_ms = monotonic_ms() + LINGER_MS;
  if (helpers.files && kill(helpers.files, SIGKILL) == 0) waitpid(helpers.files, NULL, 0);
  for (size_t i = 0; i < COUNT(agent_lanes); i++) {
    struct lane *lane = lane_find(agent_lanes[i]);
    if (lane) lane_cut(lane);
  }
  referee_dismiss_supervisors();
}

static void cut_power(void) {
  end_box();
  stage = FINISHED;
  leave_at_ms = MIN(leave_at_ms, monotonic_ms() + FLUSH_PATIENCE_MS);
  if (helpers.qemu) kill(helpers.qemu, SIGKILL);
}

// When QEMU goes, virtiofsd leaves too, with no error. It must not take the blame for being reaped first.
static void on_child(struct watch *watch, uint32_t events) {
  (void)events;
  struct signalfd_siginfo info;
  int status;
  if (read(watch->fd, &info, sizeof info) <= 0) return;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (pid == helpers.qemu && stage != FINISHED) leave(FAULT_QEMU_ENDED, status);
    if (pid == helpers.files && status != 0) leave(FAULT_FILES_ENDED, status);
    // Its pid may be another's from now on.
    if (pid == helpers.qemu) helpers.qemu = 0;
    if (pid == helpers.files) helpers.files = 0;
  }
}

static struct lane *open_lane(int fd, enum lane_kind kind) {
  do last_lane_id++;
  while (last_lane_id == 0 || lane_find(last_lane_id));
  struct buffer *queue = port_queue();
  size_t mark = frame_begin(queue, last_lane_id, LANE_OPEN);
  put_u8(queue, (uint8_t)kind);
  put_u64(queue, clock_ns(CLOCK_REALTIME));
  frame_end(queue, mark, 0);
  return lane_create(last_lane_id, fd);
}

static void on_client(struct watch *watch, uint32_t events) {
  (void)events;
  int fd = accept_client(watch->fd, &accept_again_at_ms);
  bool has_room = lanes_count() < MAX_LANES && buffer_length(port_queue()) < MAX_UNREAD_BYTES;
  if (fd >= 0 && has_room) referee_watch(&open_lane(fd, LANE_TO_KEEPER)->conduct);
  else close_scoped(&fd);
}

// The guest asks for one at a time, and more wait their turn.
static void connect_agent(void) {
  size_t slot = 0;
  while (slot < COUNT(agent_lanes) && lane_find(agent_lanes[slot])) slot++;
  if (slot == COUNT(agent_lanes) || port_is_crowded()) return;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", agent);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  // Out of descriptors, the program waits as a client does.
  if (fd < 0) return wake_at(monotonic_ms() + ACCEPT_REST_MS);
  // A socket that is not connected reads as one that has hung up, which is what the program should see.
  if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) shutdown(fd, SHUT_RDWR);
  agent_lanes[slot] = open_lane(fd, LANE_TO_AGENT)->id;
  is_agent_wanted = false;
}

static void on_lifeline(struct watch *watch, uint32_t events) {
  (void)events;
  char message;
  if (read(watch->fd, &message, 1) != 1) _exit(125);
  if (message == LIFELINE_STOP) port_send(0, TO_GUEST_STOP, NULL, 0);
}

static void become_ready(void) {
  if (!write_all(lifeline.fd, &(char){LIFELINE_READY}, 1)) _exit(125);
  stage = UP;
  leave_at_ms = 0;
  report_fd = STDERR_FILENO;
  close(LAUNCHER_FD);
}

static void summon(void) {
  if (stage != UP || monotonic_ms() < summon_after_ms) return;
  summon_after_ms = monotonic_ms() + SUMMONS_PAUSE_MS;
  send(lifeline.fd, &(char){LIFELINE_SUMMON}, 1, MSG_DONTWAIT);
}

// Until it is ready, a guest has run nothing but its kernel and its keeper.
static bool on_boot_frame(const struct frame *frame) {
  static size_t reported_bytes;
  if (frame->type == TO_HOST_READY) become_ready();
  if (frame->type != TO_HOST_REPORT) return frame->type == TO_HOST_READY;
  return (reported_bytes += frame->left) <= MAX_REPORT_BYTES && write_all(LAUNCHER_FD, frame->next, frame->left);
}

static bool on_frame(struct frame *frame) {
  if (frame->type == TO_HOST_FINISHED) cut_power();
  else if (stage == BOOTING) return on_boot_frame(frame);
  else if (frame->type == TO_HOST_SUMMON) summon();
  else if (frame->type == TO_HOST_WANT_AGENT) is_agent_wanted = agent >= 0;
  else if (frame->type == TO_HOST_ENDED) end_box();
  else return lanes_take(frame);
  return true;
}

static void send_setup(const struct machine_plan *machine) {
  struct rlimit files;
  MUST(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  struct buffer *queue = port_queue();
  size_t mark = frame_begin(queue, 0, TO_GUEST_SETUP);
  put_u64(queue, files.rlim_cur);
  buffer_append(queue, machine->guest, machine->guest_bytes);
  frame_end(queue, mark, 0);
}

static void settle(void) {
  if (port_was_abused()) leave(FAULT_GUEST_LIED, 0);
  if (!referee_settle() && stage == UP) leave(FAULT_OVERDUE, 0);
  if (is_agent_wanted && stage == UP) connect_agent();
  lanes_settle();
  if (deadline_passed(leave_at_ms) || (stage == FINISHED && !lanes_owe())) leave(FAULT_BOOT_HUNG, 0);
  if (deadline_passed(save_at_ms) && write_all(lifeline.fd, &(char){LIFELINE_SAVE}, 1)) save_at_ms = 0;
  if (deadline_passed(accept_again_at_ms)) accept_again_at_ms = 0;
  watch_for(&listener, (stage == UP || stage == ENDED) && !accept_again_at_ms ? EPOLLIN : 0);
}

void run_monitor(const struct plan *plan, const struct service *service, int state) {
  for (size_t i = 0; i < plan->mount_count; i++)
    if (plan->mounts[i].flags & MOUNT_SSH_AGENT) agent = plan->mounts[i].tree;
  int ruleset = landlock_prepare(plan);
  const int kept[] = {service->listener, service->lifeline, state, machine_memory(), agent, ruleset};
  close_from_but(LAUNCHER_FD + 1, kept, COUNT(kept));
  helpers = helpers_start(plan, ruleset);

  loop_open();
  listener = (struct watch){.fd = service->listener, .ready = on_client};
  children = (struct watch){.fd = open_child_signals(), .ready = on_child};
  lifeline = (struct watch){.fd = service->lifeline, .ready = on_lifeline};
  console = (struct watch){.fd = helpers.console, .ready = on_console};
  watch_for(&children, EPOLLIN);
  watch_for(&lifeline, EPOLLIN);
  watch_for(&console, EPOLLIN);
  if (helpers.notices >= 0) notices_open(helpers.notices);
  lanes_open();
  referee_open(plan->generation, end_box);
  port_open(helpers.port, on_frame);
  send_setup(&plan->machine);
  leave_at_ms = monotonic_ms() + plan->machine.boot_timeout_ms;
  raise(SIGCHLD);  // for a helper that has failed already

  for (;;) {
    settle();
    loop_turn();
  }
}
