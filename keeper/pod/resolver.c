#include "resolver.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "../limits/proc.h"
#include "../network/dns.h"
#include "../network/notices.h"
#include "../serve/loop.h"

// A lookup takes microseconds. Past this many at once, the one that came first is hung up on, and tries again.
#define MAX_ASKERS 1024
#define LENGTH_BYTES 2

static struct asker {
  struct watch watch;
  size_t count;
  uint8_t bytes[LENGTH_BYTES + MAX_DNS_BYTES];
} askers[MAX_ASKERS];
static size_t used, next_to_go;
static struct watch listener = {.fd = -1};
static uint64_t accept_again_at_ms;

static size_t length_in(const struct asker *asker) {
  return asker->count < LENGTH_BYTES ? 0 : (size_t)asker->bytes[0] << 8 | asker->bytes[1];
}

static bool answer(struct asker *asker) {
  size_t size = dns_answer(asker->bytes + LENGTH_BYTES, length_in(asker));
  asker->bytes[0] = (uint8_t)(size >> 8);
  asker->bytes[1] = (uint8_t)size;
  asker->count = 0;
  return size > 0 && write_all(asker->watch.fd, asker->bytes, LENGTH_BYTES + size);
}

// It reads no further than the end of one query, so the next needs no room.
static void on_bytes(struct watch *watch, uint32_t events) {
  (void)events;
  struct asker *asker = OWNER(watch, struct asker, watch);
  ssize_t count = read(watch->fd, asker->bytes + asker->count, LENGTH_BYTES + length_in(asker) - asker->count);
  if (count < 0 && errno == EAGAIN) return;
  if (count > 0) asker->count += (size_t)count;
  bool is_whole = asker->count == LENGTH_BYTES + length_in(asker);
  if (count <= 0 || length_in(asker) > MAX_DNS_BYTES || (is_whole && !answer(asker))) watch_close(watch);
}

static struct asker *vacancy(void) {
  for (size_t i = 0; i < used; i++)
    if (askers[i].watch.fd < 0) return &askers[i];
  if (used < MAX_ASKERS) return &askers[used++];
  struct asker *oldest = &askers[next_to_go++ % MAX_ASKERS];
  watch_close(&oldest->watch);
  return oldest;
}

static void on_asker(struct watch *watch, uint32_t events) {
  (void)events;
  int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0 && errno != EAGAIN) accept_again_at_ms = monotonic_ms() + ACCEPT_REST_MS;
  if (fd < 0) return;
  // The second of two answers would otherwise wait for the first to be acknowledged.
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  struct asker *asker = vacancy();
  asker->watch = (struct watch){.fd = fd, .ready = on_bytes};
  asker->count = 0;
  watch_for(&asker->watch, EPOLLIN);
}

void resolver_open(void) {
  dns_open();
  dns_withhold_ipv6();
  listener = (struct watch){.fd = dns_bind(SOCK_STREAM), .ready = on_asker};
  MUST(listen(listener.fd, MAX_ASKERS), "start the box's name server");
  watch_for(&listener, EPOLLIN);
}

void resolver_settle(void) {
  if (deadline_passed(accept_again_at_ms)) accept_again_at_ms = 0;
  watch_for(&listener, accept_again_at_ms ? 0 : EPOLLIN);
}

// 0 if it is no UDP socket, or has not been bound.
static uint16_t port_of(ino_t inode) {
  for (const char *line = proc_read(1, "net/udp"); (line = strchr(line, '\n')); line++) {
    char start[160];
    unsigned port;
    unsigned long long listed;
    snprintf(start, sizeof start, "%.*s", (int)sizeof start - 1, line + 1);
    if (sscanf(start, "%*s %*x:%x %*s %*s %*s %*s %*s %*s %*s %llu", &port, &listed) == 2 && listed == inode)
      return (uint16_t)port;
  }
  return 0;
}

void resolver_take(const struct seccomp_notice *notice) {
  union socket_address address;
  struct place to;
  uint8_t packet[MAX_DNS_BYTES];
  size_t size = notice->arguments[2];
  bool is_query = size <= sizeof packet && notice_read(notice, notice->arguments[4], &address, sizeof address.v4) &&
                  place_read(&address, sizeof address.v4, &to) && dns_is_at(&to) &&
                  notice_read(notice, notice->arguments[1], packet, size);
  uint16_t port = is_query ? port_of(notice_socket_inode(notice)) : 0;
  if (port) {
    dns_reply(packet, size, &(struct place){address_from_v4(INADDR_LOOPBACK), port});
    notice_return(notice->id, (int64_t)size);
  } else {
    notice_answer(notice->id, 0, ANSWER_CARRY_ON);
  }
}
