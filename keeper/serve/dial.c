// The worker that carries one connection to a server inside the box.
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/util.h"
#include "workers.h"

static int connect_to(const void *address, socklen_t size) {
  int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
  if (fd < 0 || connect_unwatched(fd, address, size) == 0) return fd;
  close_scoped(&fd);
  return -1;
}

static int connect_to_loopback(uint16_t port) {
  struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
  int fd = connect_to(&v4, sizeof v4);
  if (fd >= 0) return fd;
  int v4_error = errno;  // the one to report: a machine may have no IPv6 at all
  fd = connect_to(&v6, sizeof v6);
  errno = v4_error;
  return fd;
}

static void copy(int from, int to) {
  uint8_t bytes[64 * KIB];
  for (ssize_t count; (count = read(from, bytes, sizeof bytes)) > 0;)
    if (!write_all(to, bytes, (size_t)count)) return;
}

void relay_port(const char *port) {
  signal(SIGPIPE, SIG_IGN);
  int server = connect_to_loopback((uint16_t)atoi(port));
  // One process for each direction keeps both to plain blocking calls.
  pid_t sender = server < 0 ? -1 : fork();
  if (sender == 0) {
    close(STDOUT_FILENO);
    copy(STDIN_FILENO, server);
    shutdown(server, SHUT_WR);
    _exit(0);
  }
  uint8_t outcome = sender < 0 ? (uint8_t)errno : 0;
  if (!write_all(STDOUT_FILENO, &outcome, 1) || outcome) _exit(1);
  setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  copy(server, STDOUT_FILENO);
  _exit(0);  // the keeper now closes stdin, which ends the sender
}
