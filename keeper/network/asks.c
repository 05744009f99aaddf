// Nothing here keeps a box in: it has no route out, or in a Pod no socket that can take one. So a call that cannot be
// made sense of is left to the kernel, and a program that changes its arguments behind the keeper's back reaches only
// the box.
#include "asks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../pod/loans.h"
#include "../serve/serve.h"
#include "flows.h"
#include "hurry.h"
#include "names.h"
#include "notices.h"
#include "programs.h"

// Each holds up a thread, and a box has about this many.
#define MAX_ASKS 4096
// The rest wait here, so that one box cannot crowd a supervisor that others share.
#define MAX_SENT 256
#define MAX_HOST_BYTES 256

struct ask {
  struct node in_state;
  uint64_t id, notice, fail_at_ms;
  int socket;  // the keeper's copy of the program's
  ino_t inode;
  sa_family_t family;
  struct place wanted;
  enum destination destination;
  char host[MAX_HOST_BYTES];
  struct lineage lineage;
  bool sent;
};

// Oldest first.
static struct node asks = EMPTY_LIST(asks);
static size_t ask_count, sent_count;
static uint64_t last_id;
static uint16_t host_ports[MAX_HOST_PORTS];
static size_t host_port_count;

static void finish(struct ask *ask, int error) {
  // The copy goes first, or the program could close its own and find the socket still there.
  loans_end(ask->inode);
  hurry_close(&ask->socket);
  notice_answer(ask->notice, error, 0);
  sent_count -= ask->sent;
  ask_count--;
  list_remove(&ask->in_state);
  lineage_free(&ask->lineage);
  free(ask);
}

static bool read_destination(const struct seccomp_notice *notice, struct ask *ask) {
  union socket_address address;
  size_t size = MIN((uint32_t)notice->arguments[2], sizeof address);
  if (!notice_read(notice, notice->arguments[1], &address, size) || !place_read(&address, size, &ask->wanted)) return false;
  ask->family = address.any.sa_family;
  return true;
}

static bool leaves_the_box(const struct place *wanted) {
  if (!address_is_localhost(&wanted->address)) return address_to_v4(&wanted->address) != box_address;
  for (size_t i = 0; i < host_port_count; i++)
    if (host_ports[i] == wanted->port) return true;
  return false;
}

static bool has_option(int socket, int option, int wanted) {
  int value;
  return getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){sizeof value}) == 0 && value == wanted;
}

// The name is taken now, since the table may forget it during the wait.
static void name_destination(struct ask *ask) {
  const struct in6_addr *address = &ask->wanted.address;
  const char *name = names_find(address);
  ask->destination = name ? TO_NAME : address_is_localhost(address) ? TO_HOST_PORT : TO_ADDRESS;
  if (name) snprintf(ask->host, sizeof ask->host, "%s", name);
  else if (IN6_IS_ADDR_V4MAPPED(address)) inet_ntop(AF_INET, address->s6_addr + 12, ask->host, sizeof ask->host);
  else inet_ntop(AF_INET6, address, ask->host, sizeof ask->host);
}

// A signal makes a program call again. Its socket is then connected already, or being asked about.
static bool is_repeat(const struct ask *again) {
  if (flow_holds(again->socket)) {
    notice_answer(again->notice, 0, 0);
    return true;
  }
  FOR_EACH(ask, &asks, struct ask, in_state) {
    if (ask->inode != again->inode) continue;
    notice_answer(ask->notice, EALREADY, 0);
    ask->notice = again->notice;
    return true;
  }
  return false;
}

static void enqueue(struct ask *draft, pid_t thread) {
  struct ask *ask = allocate(sizeof *ask);
  *ask = *draft;
  draft->socket = -1;
  name_destination(ask);
  ask->lineage = lineage_of(thread);
  ask->id = ++last_id;
  ask->fail_at_ms = monotonic_ms() + SUPERVISOR_PATIENCE_MS;
  list_append(&asks, &ask->in_state);
  ask_count++;
  if (!notice_is_live(ask->notice)) finish(ask, EINTR);
}

void asks_take(const struct seccomp_notice *notice) {
  struct ask draft = {.notice = notice->id, .socket = -1};
  if (read_destination(notice, &draft) && leaves_the_box(&draft.wanted))
    draft.socket = is_serving_pod() ? loans_copy(notice) : notice_copy_fd(notice, (int)notice->arguments[0]);

  struct stat status;
  if (draft.socket < 0 || !has_option(draft.socket, SO_PROTOCOL, IPPROTO_TCP) ||
      !has_option(draft.socket, SO_DOMAIN, draft.family) || fstat(draft.socket, &status) < 0) {
    loans_end_for(notice);
    notice_answer(notice->id, 0, ANSWER_CARRY_ON);
  } else {
    draft.inode = status.st_ino;
    if (ask_count == MAX_ASKS) notice_answer(notice->id, EAGAIN, 0);
    else if (!is_repeat(&draft)) enqueue(&draft, (pid_t)notice->thread);
  }
  hurry_close(&draft.socket);
}

void asks_set_host_ports(const uint16_t *ports, size_t count) {
  for (host_port_count = 0; host_port_count < count; host_port_count++)
    host_ports[host_port_count] = ports[host_port_count];
}

bool asks_waiting(void) { return ask_count > 0; }

void asks_send(struct connection *supervisor, uint32_t channel) {
  FOR_EACH(ask, &asks, struct ask, in_state) {
    // A supervisor that has stopped reading is not sent more.
    if (sent_count == MIN(ask_count, (size_t)MAX_SENT) || supervisor->blocked) return;
    if (ask->sent) continue;
    ask->sent = true;
    sent_count++;
    struct buffer *out = &supervisor->out;
    size_t mark = reply_begin(supervisor, channel, ASK);
    put_u64(out, ask->id);
    put_u8(out, (uint8_t)ask->destination);
    put_text(out, ask->host);
    put_u32(out, ask->wanted.port);
    put_u8(out, !(fcntl(ask->socket, F_GETFL) & O_NONBLOCK));
    lineage_put(out, &ask->lineage);
    frame_end(out, mark, 0);
  }
}

void asks_take_back(void) {
  FOR_EACH(ask, &asks, struct ask, in_state) ask->sent = false;
  sent_count = 0;
}

void asks_expire(void) {
  FOR_EACH(ask, &asks, struct ask, in_state) {
    if (!deadline_passed(ask->fail_at_ms)) return;
    finish(ask, ENETUNREACH);
  }
}

struct ask *ask_find(uint64_t id) {
  FOR_EACH(ask, &asks, struct ask, in_state) {
    if (ask->id >= id) return ask->id == id && ask->sent ? ask : NULL;
  }
  return NULL;
}

void ask_deny(struct ask *ask, int error) { finish(ask, error); }

void ask_allow(struct ask *ask, uint64_t pins, int carrier, uint64_t term) {
  bool pinned = lineage_pin(&ask->lineage, pins);
  if (!pinned) close(carrier);
  finish(ask, pinned ? flow_open(ask->socket, ask->family, &ask->wanted, carrier, ask->id, term) : EACCES);
}
