// The worker that connects or listens inside the box. It carries one connection at most, so that each has the flow
// control of a process. One that listens only holds its socket, and lends it to those that accept.
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/wire.h"
#include "protocol.h"
#include "workers.h"

#define CHUNK_BYTES (64 * KIB)
#define BACKLOG 128

struct address {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
  };
  socklen_t size;
};

static struct buffer out;

static void send_frame(size_t mark) {
  frame_end(&out, mark, 0);
  if (!write_all(STDOUT_FILENO, out.bytes + out.start, buffer_length(&out))) _exit(1);
  out.start = out.end = 0;
}

static void report(int error, uint16_t port) {
  size_t mark = frame_begin(&out, 0, FILE_RESULT);
  put_u32(&out, (uint32_t)error);
  put_u32(&out, port);
  send_frame(mark);
}

__attribute__((noreturn)) static void give_up(int error) {
  report(error, 0);
  _exit(1);
}

static struct address local_address(const char *name, bool abstract) {
  struct address address = {.local = {.sun_family = AF_UNIX}};
  size_t length = strlen(name);
  if (length == 0 || length >= sizeof address.local.sun_path) give_up(length ? ENAMETOOLONG : ENOENT);
  memcpy(address.local.sun_path + abstract, name, length);
  address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + 1);
  return address;
}

// With no port, `place` is a path.
static struct address parse_address(const char *port, const char *place) {
  if (!*port) return local_address(place, false);
  in_port_t number = htons((uint16_t)atoi(port));
  struct address v4 = {.v4 = {.sin_family = AF_INET, .sin_port = number}, .size = sizeof v4.v4};
  struct address v6 = {.v6 = {.sin6_family = AF_INET6, .sin6_port = number}, .size = sizeof v6.v6};
  if (inet_pton(AF_INET, place, &v4.v4.sin_addr) == 1) return v4;
  if (inet_pton(AF_INET6, place, &v6.v6.sin6_addr) == 1) return v6;
  give_up(EINVAL);
}

static uint16_t port_of(const struct address *address) {
  if (address->any.sa_family == AF_UNIX) return 0;
  return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

static int connect_to(struct address address) {
  int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
  if (fd < 0 || connect_unwatched(fd, &address.any, address.size) == 0) return fd;
  close_scoped(&fd);
  return -1;
}

static int listen_at(struct address address) {
  int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
      bind(fd, &address.any, address.size) < 0 || listen(fd, BACKLOG) < 0)
    give_up(errno);
  return fd;
}

// The keeper cannot tell a client that stdout has closed, so what the socket says goes in frames, and an empty one is
// its end. One process for each direction keeps both to plain blocking calls.
__attribute__((noreturn)) static void carry(int fd, uint16_t port) {
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  pid_t sender = fork();
  if (sender < 0) give_up(errno);
  if (sender == 0) {
    uint8_t bytes[CHUNK_BYTES];
    for (ssize_t count; (count = read(STDIN_FILENO, bytes, sizeof bytes)) > 0;)
      if (!write_all(fd, bytes, (size_t)count)) break;
    shutdown(fd, SHUT_WR);
    _exit(0);
  }
  report(0, port);
  for (ssize_t count = 1; count > 0;) {
    size_t mark = frame_begin(&out, 0, FILE_DATA);
    count = read(fd, buffer_reserve(&out, CHUNK_BYTES), CHUNK_BYTES);
    if (count < 0) _exit(1);  // the keeper now closes stdin, which ends the sender
    out.end += (size_t)count;
    send_frame(mark);
  }
  waitpid(sender, NULL, 0);
  _exit(0);
}

__attribute__((noreturn)) static void connect_to_first(const char *port, char **places) {
  int first_error = 0;  // the one to report: a machine may have no IPv6 at all
  for (; *places; places++) {
    int fd = connect_to(parse_address(port, *places));
    if (fd >= 0) carry(fd, 0);
    if (!first_error) first_error = errno;
  }
  give_up(first_error);
}

// A message of one byte, with room for one descriptor.
struct parcel {
  struct msghdr message;
  struct iovec span;
  char byte;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *parcel_init(struct parcel *parcel) {
  *parcel = (struct parcel){.span = {&parcel->byte, 1}};
  parcel->message.msg_iov = &parcel->span;
  parcel->message.msg_iovlen = 1;
  parcel->message.msg_control = parcel->control;
  parcel->message.msg_controllen = sizeof parcel->control;
  return (struct cmsghdr *)(void *)parcel->control;
}

// Anyone in the box can reach an abstract name, and another user must not get to take the connections.
static bool is_same_user(int fd) {
  struct ucred peer;
  return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.uid == geteuid();
}

static void lend(int desk, int listener) {
  SCOPED_FD borrower = accept(desk, NULL, NULL);
  if (borrower < 0 || !is_same_user(borrower)) return;
  struct parcel parcel;
  struct cmsghdr *header = parcel_init(&parcel);
  *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &listener, sizeof listener);
  sendmsg(borrower, &parcel.message, MSG_DONTWAIT);
}

static int borrow(const char *name) {
  SCOPED_FD lender = connect_to(local_address(name, true));
  if (lender < 0) give_up(errno);
  struct parcel parcel;
  struct cmsghdr *header = parcel_init(&parcel);
  if (!is_same_user(lender) || recvmsg(lender, &parcel.message, 0) != 1 || header->cmsg_type != SCM_RIGHTS)
    give_up(ECONNREFUSED);
  int listener;
  memcpy(&listener, CMSG_DATA(header), sizeof listener);
  return listener;
}

// A worker that is killed leaves its socket's file behind.
static void remove_if_stale(struct address address) {
  struct stat status;
  if (lstat(address.local.sun_path, &status) < 0 || !S_ISSOCK(status.st_mode)) return;
  SCOPED_FD fd = connect_to(address);
  if (fd < 0 && errno == ECONNREFUSED) unlink(address.local.sun_path);
}

__attribute__((noreturn)) static void hold_listener(const char *name, struct address address) {
  bool has_file = address.any.sa_family == AF_UNIX;
  if (has_file) remove_if_stale(address);
  umask(0177);
  int desk = listen_at(local_address(name, true));
  int listener = listen_at(address);
  struct address bound = {.size = sizeof bound.local};
  if (getsockname(listener, &bound.any, &bound.size) < 0) give_up(errno);
  report(0, port_of(&bound));

  struct pollfd waits[] = {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = desk, .events = POLLIN}};
  while (!waits[0].revents)
    if (poll(waits, COUNT(waits), -1) > 0 && waits[1].revents) lend(desk, listener);
  if (has_file) unlink(address.local.sun_path);
  shutdown(listener, SHUT_RDWR);  // for the borrowers too
  _exit(0);
}

__attribute__((noreturn)) static void accept_one(const char *name) {
  int listener = borrow(name), fd;
  struct address peer;
  do {
    peer = (struct address){.size = sizeof peer.local};
    fd = accept(listener, &peer.any, &peer.size);
  } while (fd < 0 && (errno == ECONNABORTED || errno == EINTR));
  if (fd < 0) give_up(errno);
  close(listener);
  carry(fd, port_of(&peer));
}

// These block on a socket, where they would never learn that a keeper with no box around it has been killed.
static void end_with_keeper(void) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) give_up(errno);
  if (poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0) _exit(1);  // it has gone already
}

void serve_socket(char **words) {
  signal(SIGPIPE, SIG_IGN);
  size_t count = 0;
  while (words[count]) count++;
  if (count >= 4 && strcmp(words[0], "listen") == 0) hold_listener(words[1], parse_address(words[2], words[3]));
  end_with_keeper();
  if (count >= 3 && strcmp(words[0], "connect") == 0) connect_to_first(words[1], words + 2);
  if (count >= 2 && strcmp(words[0], "accept") == 0) accept_one(words[1]);
  give_up(ENOSYS);
}
