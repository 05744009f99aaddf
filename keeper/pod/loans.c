#include "loans.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "../base/util.h"
#include "../limits/proc.h"
#include "../network/hurry.h"
#include "../network/notices.h"
#include "socket-maker.h"

// Nothing tells of a socket that is closed unused, so past this many the oldest is forgotten. That one can then only
// connect within the box. It is as many as may wait for a supervisor.
#define MAX_LOANS 4096
#define TYPE_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

// Oldest first. `copy` is -1 for one that has been bound, since a copy would keep its port.
static struct loan {
  ino_t inode;
  int copy;
} loans[MAX_LOANS];
static size_t loan_count;

static struct loan *find(ino_t inode) {
  for (size_t i = loan_count; i-- > 0;)
    if (loans[i].inode == inode) return &loans[i];
  return NULL;
}

static struct loan *find_for(const struct seccomp_notice *notice) {
  return loan_count > 0 ? find(notice_socket_inode(notice)) : NULL;
}

static void end(struct loan *loan) {
  if (!loan) return;
  hurry_close(&loan->copy);
  for (loan_count--; loan < loans + loan_count; loan++) loan[0] = loan[1];
}

void loans_end(ino_t inode) { end(find(inode)); }
void loans_end_for(const struct seccomp_notice *notice) { end(find_for(notice)); }

// Takes over `copy`.
static void record(int copy) {
  struct stat status;
  MUST(fstat(copy, &status), "look at a socket");
  if (loan_count == MAX_LOANS) end(loans);
  loans[loan_count++] = (struct loan){status.st_ino, copy};
}

static bool lend(const struct seccomp_notice *notice, int socket, uint32_t how, int number, bool closes_on_exec) {
  struct seccomp_gift gift = {notice->id, how, (uint32_t)socket, (uint32_t)number, closes_on_exec ? O_CLOEXEC : 0};
  return syscall(SYS_ioctl, notices_listener(), NOTICE_GIVE, &gift) >= 0;
}

// The keeper could not tell what such a one does with a socket. It is a worker, or has made itself undumpable.
static bool is_opaque(const struct seccomp_notice *notice) {
  SCOPED_FD program = proc_open((pid_t)notice->thread, "exe", O_PATH);
  return program < 0;
}

static int make_for(const struct seccomp_notice *notice) {
  int type = (int)notice->arguments[1], protocol = (int)notice->arguments[2], kind = type & ~TYPE_FLAGS;
  if (kind != SOCK_STREAM && kind != SOCK_DGRAM) return EPERM;
  if (protocol != 0 && protocol != (kind == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP)) return EPROTONOSUPPORT;
  bool is_watched = kind == SOCK_STREAM && !is_opaque(notice);
  int socket = socket_make(type);
  int error = socket < 0 || !lend(notice, socket, GIFT_AS_ANSWER, 0, type & SOCK_CLOEXEC) ? errno : 0;
  if (!error && is_watched) record(socket);
  else hurry_close(&socket);
  return error;
}

void loans_take(const struct seccomp_notice *notice) {
  if (notice->call == SYS_socket) {
    int error = make_for(notice);
    if (error) notice_answer(notice->id, error, 0);
    return;
  }
  struct loan *loan = find_for(notice);
  if (loan && notice->call == SYS_bind) {
    hurry_close(&loan->copy);
    loan->copy = -1;
  } else {
    end(loan);
  }
  notice_answer(notice->id, 0, ANSWER_CARRY_ON);
}

// The new one has the old one's number and flags, but not its options or its place in an epoll set.
static struct loan *replace(const struct seccomp_notice *notice, struct loan *old) {
  char name[32];
  int number = (int)notice->arguments[0];
  snprintf(name, sizeof name, "fdinfo/%d", number);
  long flags = strtol(proc_field(proc_read((pid_t)notice->thread, name), "flags:"), NULL, 8);
  int socket = socket_make(SOCK_STREAM | (flags & O_NONBLOCK ? SOCK_NONBLOCK : 0));
  if (socket < 0 || !lend(notice, socket, GIFT_AT_NUMBER, number, flags & O_CLOEXEC)) {
    close_scoped(&socket);
    return NULL;
  }
  end(old);
  record(socket);
  return &loans[loan_count - 1];
}

int loans_copy(const struct seccomp_notice *notice) {
  struct loan *loan = find_for(notice);
  if (loan && loan->copy < 0) loan = replace(notice, loan);
  return loan ? fcntl(loan->copy, F_DUPFD_CLOEXEC, 0) : -1;
}
