#include "dns.h"

#include <string.h>
#include <sys/socket.h>

#include "../base/util.h"
#include "../serve/loop.h"
#include "names.h"
#include "place.h"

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
  if (question->class != CLASS_INTERNET || (question->type != TYPE_A && (question->type != TYPE_AAAA || local)))
    return question->end;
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

static void on_query(struct watch *watch, uint32_t events) {
  (void)events;
  uint8_t packet[MAX_DNS_BYTES];
  union socket_address client;
  socklen_t client_size = sizeof client;
  ssize_t size = recvfrom(watch->fd, packet, sizeof packet, 0, &client.any, &client_size);
  size_t answer = size < 0 ? 0 : dns_answer(packet, (size_t)size);
  if (answer > 0) sendto(watch->fd, packet, answer, 0, &client.any, client_size);  // if it is lost, the client asks again
}

void dns_open(void) {
  int fd = MUST(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "start the box's name server");
  union socket_address address;
  socklen_t size = place_write(&(struct place){address_from_v4(SERVER_ADDRESS), SERVER_PORT}, AF_INET, &address);
  // So that the box can run a name server of its own on every address.
  MUST(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), "start the box's name server");
  MUST(bind(fd, &address.any, size), "start the box's name server");
  server = (struct watch){.fd = fd, .ready = on_query};
  watch_for(&server, EPOLLIN);
}
