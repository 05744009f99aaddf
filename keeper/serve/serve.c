#include "serve.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../network/supervision.h"
#include "box.h"
#include "linger.h"
#include "oom.h"
#include "process.h"
#include "stillness.h"

// For a stop that no client asked for: the machine is shutting down.
#define SHUTDOWN_GRACE_MS 10000

static struct watch listener, children, lifeline, termination;
static uint64_t accept_again_at_ms, save_at_ms;
static bool saved, exit_noted;
static const struct service *serving;

bool is_serving_pod(void) { return serving && serving->is_pod; }

void listen_at(int socket, const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  errno = ENAMETOOLONG;
  if (strlen(path) >= sizeof address.sun_path) die("bind the socket");
  strcpy(address.sun_path, path);
  if (unlink(path) < 0 && errno != ENOENT) die("replace the socket");
  MUST(fchmod(socket, 0600), "protect the socket");  // the file takes its mode from this
  MUST(bind(socket, (struct sockaddr *)&address, sizeof address), "bind the socket");
  MUST(listen(socket, MAX_CONNECTIONS), "listen on the socket");
}

// The socket is outside the box's view, so this is a second fence. A peer outside a PID namespace has no pid in it.
static bool is_admitted(int fd) {
  struct ucred peer;
  socklen_t size = sizeof peer;
  if (getpid() != 1) return true;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.pid != 0) return false;
  return !is_serving_pod() || peer.uid == serving->door;
}

int accept_client(int socket, uint64_t *rest_until_ms) {
  int fd = accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0 && errno != EAGAIN) *rest_until_ms = monotonic_ms() + ACCEPT_REST_MS;
  if (fd < 0 || is_admitted(fd)) return fd;
  close(fd);
  return -1;
}

static void on_client(struct watch *watch, uint32_t events) {
  (void)events;
  int fd = accept_client(watch->fd, &accept_again_at_ms);
  if (fd >= 0) connection_adopt(fd);
}

static void on_child(struct watch *watch, uint32_t events) {
  (void)events;
  struct signalfd_siginfo info;
  if (read(watch->fd, &info, sizeof info) > 0) box_reap();
}

// Only the kernel can say that a signal was sent by kill(), from outside the PID namespace.
static void on_termination(struct watch *watch, uint32_t events) {
  (void)events;
  struct signalfd_siginfo info;
  if (read(watch->fd, &info, sizeof info) > 0 && info.ssi_pid == 0 && info.ssi_code == SI_USER)
    box_stop(SHUTDOWN_GRACE_MS, REASON_LOST);
}

// A runtime sends the image's STOPSIGNAL in place of SIGTERM.
static void heed_termination(void) {
  enum { SYSTEMDS_HALT = 37 };
  static const int stops[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH, SIGPWR, SYSTEMDS_HALT};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < COUNT(stops); i++) sigaddset(&set, stops[i]);
  MUST(sigprocmask(SIG_BLOCK, &set, NULL), "block SIGTERM");
  int fd = MUST(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "watch for SIGTERM");
  termination = (struct watch){.fd = fd, .ready = on_termination};
  watch_for(&termination, EPOLLIN);
}

static void on_lifeline(struct watch *watch, uint32_t events) {
  (void)events;
  char message;
  if (read(watch->fd, &message, 1) != 1) _exit(125);
  if (message == LIFELINE_STOP) box_stop(SHUTDOWN_GRACE_MS, REASON_STOPPED);
}

// The kernel drops any signal that a box sends its init, unless that has a handler or has blocked it.
int open_child_signals(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  MUST(sigprocmask(SIG_SETMASK, &set, NULL), "block SIGCHLD");
  return MUST(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "watch for children");
}

static void save_if_lingering(void) {
  if (box_phase() != PHASE_ENDED || saved || lifeline.fd < 0) return;
  if (!save_at_ms) save_at_ms = monotonic_ms() + SAVE_DELAY_MS;
  if (deadline_passed(save_at_ms)) saved = write_all(lifeline.fd, &(char){LIFELINE_SAVE}, 1);
}

static void note_exit(void) {
  if (exit_noted || !serving->ledger->finished_at_ms) return;
  exit_noted = true;
  for (int i = 0; i < STREAM_COUNT; i++) {
    const struct stream *stream = &main_process->output[i];
    serving->ledger->written[i] = stream->ring->end + (stream->terminal ? 0 : stream->owed_bytes);
  }
  if (serving->note_exit) serving->note_exit(serving->ledger);
}

void serve(const struct service *service) {
  MUST(madvise(service->ledger, sizeof *service->ledger, MADV_DONTFORK), "keep the ledger from children");
  serving = service;
  confinement = service->confinement;
  loop_open();
  box_open(service->ledger);
  listener = (struct watch){.fd = service->listener, .ready = on_client};
  children = (struct watch){.fd = open_child_signals(), .ready = on_child};
  lifeline = (struct watch){.fd = service->lifeline, .ready = on_lifeline};
  watch_for(&children, EPOLLIN);
  watch_for(&lifeline, EPOLLIN);
  if (service->is_pod) heed_termination();
  oom_open();
  stillness_open(service->caches_files);
  supervision_open(service->notices, service->lifeline);
  if (service->client >= 0) connection_adopt(service->client);

  while (!box_done() && !linger_over()) {
    if (deadline_passed(accept_again_at_ms)) accept_again_at_ms = 0;
    watch_for(&listener, accept_again_at_ms ? 0 : EPOLLIN);
    save_if_lingering();
    oom_settle();
    if (loop_turn()) FOR_EACH(process, &processes, struct process, in_all) process_touch(process);
    do {
      processes_settle();
      box_settle();
      note_exit();
      supervision_settle();
      connections_settle();
      stillness_settle();
    } while (processes_touched() || connections_touched());
  }
}
