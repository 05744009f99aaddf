#include "notices.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "../limits/proc.h"
#include "../pod/loans.h"
#include "../pod/resolver.h"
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
  else if (notice.call == SYS_socket || notice.call == SYS_bind || notice.call == SYS_listen) loans_take(&notice);
  else if (notice.call == SYS_sendto) resolver_take(&notice);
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

void notice_return(uint64_t id, int64_t value) {
  syscall(SYS_ioctl, watched.fd, NOTICE_ANSWER, &(struct seccomp_answer){.id = id, .value = value});
}

bool notice_is_live(uint64_t id) { return syscall(SYS_ioctl, watched.fd, NOTICE_IS_LIVE, &id) == 0; }

bool notice_read(const struct seccomp_notice *notice, uint64_t address, void *bytes, size_t count) {
  struct iovec here = {bytes, count}, there = {(void *)(uintptr_t)address, count};
  long got = syscall(SYS_process_vm_readv, notice->thread, &here, 1, &there, 1, 0);
  if (got >= 0 || (errno != EPERM && errno != ENOSYS)) return got == (long)count;
  // A Pod's runtime may refuse that call, and the kernel does for another user's thread.
  SCOPED_FD memory = proc_open((pid_t)notice->thread, "mem", O_RDONLY);
  return memory >= 0 && pread(memory, bytes, count, (off_t)address) == (ssize_t)count;
}

ino_t notice_socket_inode(const struct seccomp_notice *notice) {
  char name[24];
  snprintf(name, sizeof name, "fd/%d", (int)notice->arguments[0]);
  SCOPED_FD socket = proc_open((pid_t)notice->thread, name, O_PATH);
  struct stat status;
  return socket >= 0 && fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

int notice_copy_fd(const struct seccomp_notice *notice, int fd) {
  SCOPED_FD thread = (int)syscall(NR_PIDFD_OPEN, notice->thread, PIDFD_OF_THREAD);
  // Before Linux 6.9 only a whole process can be named.
  if (thread < 0) thread = (int)syscall(NR_PIDFD_OPEN, process_of((pid_t)notice->thread), 0);
  return (int)syscall(NR_PIDFD_GETFD, thread, fd, 0);
}
