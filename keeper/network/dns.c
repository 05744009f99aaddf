#include "dns.h"

#include <string.h>
#include <sys/socket.h>

#include "../base/util.h"
#include "../serve/loop.h"
#include "names.h"

// As in the box's /etc/resolv.conf.
#define SERVER_ADDRESS 0x7f000035U
#define SERVER_PORT 53
#define HEADER_BYTES 12
#define MAX_NAME_BYTES 253
#define MAX_LABEL_BYTES 63
#define TTL_SECONDS 60

enum { IS_RESPONSE = 0x80, OPERATION_BITS = 0x78, AUTHORITATIVE = 0x04, WANTS_RECURSION = 0x01, HAS_RECURSION = 0x80 };
enum { NO_ERROR = 0, FORMAT_ERROR = 1, NO_SUCH_NAME = 3 };
enum { TYPE_A = 1, TYPE_AAAA = 28, CLASS_INTERNET = 1, POINTER = 0xc0 };

struct question {
  char name[MAX_NAME_BYTES + 1];
  bool is_host_name;
  unsigned type, class;
  size_t end;
};

static struct watch server;
static bool has_ipv6 = true;

static bool read_question(const uint8_t *packet, size_t size, struct question *question) {
  size_t at = HEADER_BYTES, length = 0;
  question->is_host_name = true;
  while (at < size && packet[at]) {
    size_t label = packet[at++];
    if (label > MAX_LABEL_BYTES || at + label > size || length + (length > 0) + label > MAX_NAME_BYTES) return false;
    if (length > 0) question->name[length++] = '.';
    for (size_t end = at + label; at < end; at++) {
      char letter = (char)(packet[at] >= 'A' && packet[at] <= 'Z' ? packet[at] | 0x20 : packet[at]);
      if (!letter || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-_", letter)) question->is_host_name = false;
      question->name[length++] = letter;
    }
  }
  question->name[length] = '\0';
  question->is_host_name &= length > 0;
  question->end = at + 5;
  if (question->end > size) return false;
  question->type = (unsigned)packet[at + 1] << 8 | packet[at + 2];
  question->class = (unsigned)packet[at + 3] << 8 | packet[at + 4];
  return true;
}

// RFC 6761 keeps these for the machine itself.
static bool is_localhost(const char *name) {
  const char *last_dot = strrchr(name, '.');
  return strcmp(last_dot ? last_dot + 1 : name, "localhost") == 0;
}

static size_t add_address(uint8_t *packet, const struct question *question) {
  bool local = is_localhost(question->name);
  bool has_address = question->type == TYPE_A || (question->type == TYPE_AAAA && has_ipv6 && !local);
  if (question->class != CLASS_INTERNET || !has_address) return question->end;
  struct in6_addr address = names_widen(local ? INADDR_LOOPBACK : names_address_of(question->name));
  uint8_t bytes = question->type == TYPE_A ? 4 : 16;
  const uint8_t record[] = {POINTER, HEADER_BYTES, 0, (uint8_t)question->type, 0, CLASS_INTERNET, 0, 0, 0, TTL_SECONDS, 0, bytes};
  memcpy(packet + question->end, record, sizeof record);
  memcpy(packet + question->end + sizeof record, address.s6_addr + 16 - bytes, bytes);
  packet[7] = 1;
  return question->end + sizeof record + bytes;
}

size_t dns_answer(uint8_t packet[static MAX_DNS_BYTES], size_t size) {
  if (size < HEADER_BYTES || packet[2] & IS_RESPONSE) return 0;
  struct question question;
  bool sound = !(packet[2] & OPERATION_BITS) && packet[4] == 0 && packet[5] == 1 && read_question(packet, size, &question);
  packet[2] = IS_RESPONSE | AUTHORITATIVE | (packet[2] & (OPERATION_BITS | WANTS_RECURSION));
  packet[3] = HAS_RECURSION | (!sound ? FORMAT_ERROR : question.is_host_name ? NO_ERROR : NO_SUCH_NAME);
  memset(packet + 4, 0, HEADER_BYTES - 4);
  if (!sound) return HEADER_BYTES;
  packet[5] = 1;
  return question.is_host_name ? add_address(packet, &question) : question.end;
}

void dns_reply(uint8_t packet[static MAX_DNS_BYTES], size_t size, const struct place *client) {
  union socket_address address;
  struct iovec answer = {packet, dns_answer(packet, size)};
  struct msghdr message = {.msg_name = &address, .msg_iov = &answer, .msg_iovlen = 1};
  message.msg_namelen = place_write(client, AF_INET, &address);
  // Not sendto(), which a Pod's filter stops. If it is lost, the client asks again.
  if (answer.iov_len > 0) sendmsg(server.fd, &message, 0);
}

static void on_query(struct watch *watch, uint32_t events) {
  (void)events;
  uint8_t packet[MAX_DNS_BYTES];
  union socket_address address;
  socklen_t address_size = sizeof address;
  struct place client;
  ssize_t size = recvfrom(watch->fd, packet, sizeof packet, 0, &address.any, &address_size);
  if (size >= 0 && place_read(&address, address_size, &client)) dns_reply(packet, (size_t)size, &client);
}

static struct place server_place(void) { return (struct place){address_from_v4(SERVER_ADDRESS), SERVER_PORT}; }

bool dns_is_at(const struct place *place) {
  struct place own = server_place();
  return places_equal(place, &own);
}

void dns_withhold_ipv6(void) { has_ipv6 = false; }

int dns_bind(int type) {
  int fd = MUST(socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "start the box's name server");
  union socket_address address;
  struct place own = server_place();
  socklen_t size = place_write(&own, AF_INET, &address);
  // So that the box can run a name server of its own on every address.
  MUST(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), "start the box's name server");
  MUST(bind(fd, &address.any, size), "start the box's name server");
  return fd;
}

void dns_open(void) {
  if (server.ready) return;
  server = (struct watch){.fd = dns_bind(SOCK_DGRAM), .ready = on_query};
  watch_for(&server, EPOLLIN);
}
