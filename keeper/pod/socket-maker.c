#include "socket-maker.h"

#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>

#include "../base/kernel.h"
#include "../base/util.h"

#define LOOPBACK_INDEX 1
#define STACK_BYTES (128 * KIB)

static sem_t ordered, made;
static int wanted_type, outcome;
static pid_t thread_id;

// Disconnecting takes a UDP socket off its device, and any datagram can name another, with IP_PKTINFO. So it may send
// nothing at all, and hear only the loopback.
static bool silence(int fd) {
  static const struct filter_instruction only_loopback[] = {
      {BPF_LOAD, 0, 0, PACKET_INTERFACE},
      {BPF_IF_EQUAL, 0, 1, LOOPBACK_INDEX},
      {BPF_RETURN, 0, 0, UINT32_MAX},
      {BPF_RETURN, 0, 0, 0},
  };
  const struct filter_program program = {COUNT(only_loopback), only_loopback};
  return setsockopt(fd, SOL_SOCKET, SOCKET_ATTACH_FILTER, &program, sizeof program) == 0 &&
         setsockopt(fd, SOL_SOCKET, SOCKET_LOCK_FILTER, &(int){1}, sizeof(int)) == 0 &&
         (shutdown(fd, SHUT_WR) == 0 || errno == ENOTCONN);  // which is said once it has been done
}

// Only CAP_NET_RAW can take a TCP socket off its device again, so it needs no filter, which newer kernels would refuse
// it. There is no IPv6, where bind() can name another device.
static int make(int type) {
  int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
  if (fd < 0) return -errno;
  bool is_stream = (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM;
  if (setsockopt(fd, SOL_SOCKET, SOCKET_BIND_TO_INDEX, &(int){LOOPBACK_INDEX}, sizeof(int)) == 0 &&
      (is_stream || silence(fd)))
    return fd;
  close_scoped(&fd);
  return -errno;
}

static void await(sem_t *semaphore) {
  while (sem_wait(semaphore) < 0) continue;
}

static void *serve_orders(void *unused) {
  thread_id = (pid_t)syscall(SYS_gettid);
  for (;;) {
    await(&ordered);
    outcome = make(wanted_type);
    sem_post(&made);
  }
  return unused;
}

int socket_make(int type) {
  wanted_type = type;
  sem_post(&ordered);
  await(&made);
  if (outcome < 0) errno = -outcome;
  return MAX(outcome, -1);
}

pid_t socket_maker_id(void) { return thread_id; }

static void check_confinement(void) {
  close(MUST(socket_make(SOCK_STREAM), "confine a socket"));
  SCOPED_FD fd = MUST(socket_make(SOCK_DGRAM), "confine a socket");
  struct sockaddr_in nowhere = {.sin_family = AF_INET, .sin_port = htons(9), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (sendto(fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&nowhere, sizeof nowhere) >= 0) errno = EOPNOTSUPP;
  if (errno != EPIPE) die("confine a socket");
}

void socket_maker_start(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_t thread;
  pthread_attr_t attributes;
  MUST(sem_init(&ordered, 0, 0) | sem_init(&made, 0, 0), "start the maker of sockets");
  // It inherits this mask, so every signal is the main thread's.
  if ((errno = pthread_attr_init(&attributes)) || (errno = pthread_attr_setstacksize(&attributes, STACK_BYTES)) ||
      (errno = pthread_sigmask(SIG_SETMASK, &all, &before)) ||
      (errno = pthread_create(&thread, &attributes, serve_orders, NULL)) ||
      (errno = pthread_sigmask(SIG_SETMASK, &before, NULL)))
    die("start the maker of sockets");
  check_confinement();
}
