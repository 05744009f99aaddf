#include "notices.h"

#include "../serve/loop.h"
#include "../setuid/queue.h"
#include "asks.h"
#include "programs.h"

static struct watch watched;

static void on_notice(struct watch *watch, uint32_t events) {
  (void)events;
  struct seccomp_notice notice = {0};
  if (syscall(SYS_ioctl, watch->fd, NOTICE_RECEIVE, &notice) < 0) return;
  if (notice.call == SYS_connect) asks_take(&notice);
  else setuid_enqueue(&notice);
}

void notices_open(int listener) {
  syscall(SYS_ioctl, listener, NOTICE_SET_FLAGS, WAKE_ON_SAME_CPU);  // from Linux 6.6, and only a matter of speed
  watched = (struct watch){.fd = listener, .ready = on_notice};
  watch_for(&watched, EPOLLIN);
}

int notices_listener(void) { return watched.fd; }

void notice_answer(uint64_t id, int error, uint32_t flags) {
  struct seccomp_answer reply = {.id = id, .error = -error, .flags = flags};
  syscall(SYS_ioctl, watched.fd, NOTICE_ANSWER, &reply);
}

bool notice_is_live(uint64_t id) { return syscall(SYS_ioctl, watched.fd, NOTICE_IS_LIVE, &id) == 0; }

int notice_copy_fd(const struct seccomp_notice *notice, int fd) {
  SCOPED_FD thread = (int)syscall(NR_PIDFD_OPEN, notice->thread, PIDFD_OF_THREAD);
  // Before Linux 6.9 only a whole process can be named.
  if (thread < 0) thread = (int)syscall(NR_PIDFD_OPEN, process_of((pid_t)notice->thread), 0);
  return (int)syscall(NR_PIDFD_GETFD, thread, fd, 0);
}
