// Sockets that lead nowhere, and the calls of a box's programs that seccomp would stop.
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "../../../keeper/base/kernel.h"
#include "../../../keeper/network/dns.h"
#include "file.h"

#define DNS_PORT 53

static const uint8_t *program_memory;
static size_t program_bytes;

void sockets_notice(uint8_t call, const uint8_t *memory, size_t count) {
  static const uint32_t calls[] = {SYS_connect, SYS_sendto, SYS_socket, SYS_bind};
  const size_t address_bytes = sizeof(struct sockaddr_in);
  const struct file *lent = file_of(PROGRAM, 0);
  struct seccomp_notice notice = {.id = now_ms, .thread = 50, .call = calls[call % COUNT(calls)]};
  notice.arguments[0] = lent && notice.call != SYS_sendto ? lent->inode : 1;
  if (notice.call == SYS_connect) notice.arguments[2] = count;
  if (notice.call == SYS_socket) notice.arguments[1] = SOCK_STREAM + call / COUNT(calls);
  if (notice.call == SYS_sendto) notice.arguments[1] = address_bytes, notice.arguments[2] = count - address_bytes;
  program_memory = memory;
  program_bytes = count;
  file_feed(file_of(NOTICES, 0), &notice, sizeof notice);
}

static int open_socket(enum kind kind, int family) {
  int fd = file_open(kind);
  if (fd < 0) return fd;
  file_at(fd)->family = family;
  file_at(fd)->local = (struct place){address_from_v4(INADDR_LOOPBACK), (uint16_t)(40000 + file_at(fd)->inode)};
  return fd;
}

int model_socket(int family, int type) { return open_socket(type & SOCK_DGRAM ? DATAGRAMS : OTHER, family); }
int model_socket_make(void) { return open_socket(PROGRAM, AF_INET); }

int model_bind(int fd, const union socket_address *address, socklen_t size) {
  struct place place;
  CHECK(place_read(address, size, &place));
  file_at(fd)->accepts = place.port == DNS_PORT ? ASKER : PROGRAM;
  return 0;
}

int model_listen(int fd) {
  file_at(fd)->kind = LISTENER;
  return 0;
}

int model_accept4(int fd, union socket_address *address, socklen_t *size) {
  struct file *listener = file_at(fd);
  errno = EAGAIN;
  int accepted = listener->waiting ? file_open(listener->accepts) : -1;
  if (accepted < 0) return -1;
  listener->waiting--;
  file_at(accepted)->local = listener->local;
  if (address) *size = place_write(&listener->peer, AF_INET6, address);
  return accepted;
}

static long connect_to_listener(const struct file *socket, const union socket_address *address, size_t size) {
  for (size_t i = 0; i < 3; i++) {
    struct file *listener = file_of(LISTENER, i);
    if (listener->accepts != PROGRAM) continue;
    CHECK(place_read(address, size, &listener->local));
    listener->peer = socket->local;
    listener->waiting++;
    return 0;
  }
  fail("the keeper connects a program only to its own listener");
}

int model_getsockname(int fd, union socket_address *address, socklen_t *size) {
  *size = place_write(&file_at(fd)->local, AF_INET6, address);
  return 0;
}

int model_getpeername(void) { return errno = ENOTCONN, -1; }

int model_getsockopt(int fd, int level, int option, int *value, const socklen_t *size) {
  CHECK(level == SOL_SOCKET);
  memset(value, 0, *size);
  if (option != SO_PEERCRED) *value = option == SO_DOMAIN ? file_at(fd)->family : IPPROTO_TCP;
  return 0;
}

int model_poll(const struct pollfd *end) { return file_at(end->fd)->hung_up; }
ssize_t model_send(int fd, const void *bytes, size_t count) { return model_write(fd, bytes, count); }

ssize_t model_sendmsg(int fd, const struct msghdr *message) {
  CHECK(message->msg_iov->iov_len <= MAX_DNS_BYTES);
  return model_write(fd, message->msg_iov->iov_base, message->msg_iov->iov_len);
}

ssize_t model_recvfrom(int fd, void *bytes, size_t most, int flags, union socket_address *address, socklen_t *size) {
  CHECK(flags == 0);
  *size = place_write(&file_at(fd)->local, AF_INET, address);
  return model_read(fd, bytes, most);
}

static long read_program(const struct iovec *here, const struct iovec *there) {
  size_t offset = (size_t)there->iov_base;
  if (offset > program_bytes || here->iov_len > program_bytes - offset) return errno = EFAULT, -1;
  memcpy(here->iov_base, program_memory + offset, here->iov_len);
  return (long)here->iov_len;
}

long model_syscall(long number, long first, long second, long third, long fourth) {
  if (number == SYS_ioctl && (uint32_t)second == NOTICE_RECEIVE)
    return model_read((int)first, (void *)third, sizeof(struct seccomp_notice)) > 0 ? 0 : -1;
  if (number == SYS_ioctl || number == NR_CLOSE_RANGE) return 0;
  if (number == SYS_process_vm_readv) return read_program((void *)second, (void *)fourth);
  if (number == SYS_connect) return connect_to_listener(file_at((int)first), (void *)second, (uint32_t)third);
  if (number == NR_PIDFD_GETFD) return open_socket(OTHER, program_memory[0]);
  CHECK(number == NR_PIDFD_OPEN || number == NR_OPENAT2);
  return file_open(OTHER);
}
