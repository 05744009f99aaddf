#include "flows.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/list.h"
#include "../serve/loop.h"
#include "hurry.h"
#include "names.h"

#define MAX_FLOWS 4096
#define CHUNK_BYTES (128 * KIB)
// For the program's socket to arrive, and for the supervisor to vouch for an end. Each takes microseconds.
#define WORD_PATIENCE_MS 2000

struct end {
  struct watch watch;
  struct flow *flow;
  bool drained;  // its end of stream has been passed on
  bool full;     // it took less than it was given
  bool hung_up;
  bool at_end;  // its end of stream has come
};

struct flow {
  struct node in_state;
  struct end program, carrier;
  struct place from, to;  // the program's socket, and where it was connected
  uint64_t id, term;
  uint64_t reset_at_ms;
  bool whole;  // the supervisor has said that it ended its stream on purpose
};

// Oldest first. An `ending` flow has passed on all that its carrier had, but has yet to hear whether that was all.
static struct node arriving = EMPTY_LIST(arriving), open_flows = EMPTY_LIST(open_flows), ending = EMPTY_LIST(ending),
                   closed = EMPTY_LIST(closed);
static struct node *const live_states[] = {&arriving, &open_flows, &ending};
static size_t flow_count;
static struct watch listener = {.fd = -1};
static uint16_t listener_port;
static bool is_in_pod;
static uint64_t accept_again_at_ms;

static void enter(struct flow *flow, struct node *state) {
  list_remove(&flow->in_state);
  list_append(state, &flow->in_state);
  flow->reset_at_ms = monotonic_ms() + WORD_PATIENCE_MS;
}

static void close_flow(struct flow *flow) {
  watch_close(&flow->program.watch);
  watch_close(&flow->carrier.watch);
  enter(flow, &closed);
}

// A program must not take a stream that was cut short for a whole one.
static void reset(struct flow *flow) {
  if (flow->program.watch.fd >= 0)
    setsockopt(flow->program.watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
  close_flow(flow);
}

// A Pod's door may end a stream just before it drops it, so there only the supervisor's word tells the two apart.
static bool awaits_word(const struct end *end) {
  const struct flow *flow = end->flow;
  return is_in_pod && end == &flow->carrier && end->at_end && !flow->whole && !flow->program.drained;
}

// Bytes are only peeked at until the other side has taken them, so a flow needs no buffer of its own.
static bool move(struct end *from, struct end *to, bool may_end) {
  static uint8_t bytes[CHUNK_BYTES];
  if (from->drained || to->full) return true;
  ssize_t count = recv(from->watch.fd, bytes, sizeof bytes, MSG_PEEK);
  if (count < 0) return errno == EAGAIN;
  from->at_end = count == 0;
  if (awaits_word(from)) return true;
  // The second end of stream is passed on by the close.
  if (count == 0) return from->drained = may_end && (to->drained || shutdown(to->watch.fd, SHUT_WR) == 0);
  ssize_t sent = send(to->watch.fd, bytes, (size_t)count, 0);
  to->full = sent < count;
  if (sent < 0) return errno == EAGAIN;
  return recv(from->watch.fd, bytes, (size_t)sent, MSG_TRUNC) == sent;
}

// An end that is neither read nor written is still watched for a failure, until its hang-up would wake the loop for ever.
static void rewatch(struct end *end, const struct end *other) {
  bool reads = !end->drained && !other->full && !awaits_word(end);
  watch_for(&end->watch, (reads ? EPOLLIN : 0U) | (end->full ? EPOLLOUT : 0U) | (end->hung_up ? 0U : EPOLLERR));
}

static void on_ready(struct watch *watch, uint32_t events) {
  struct end *end = OWNER(watch, struct end, watch);
  struct flow *flow = end->flow;
  struct end *other = end == &flow->program ? &flow->carrier : &flow->program;
  end->hung_up |= (events & EPOLLHUP) != 0;
  // A hang-up is in order only after both sides have ended their streams.
  bool broken = events & EPOLLERR || (end->hung_up && !other->drained);
  bool carrier_ended_first = flow->carrier.drained;
  bool sound = flow->program.watch.fd >= 0 && (!(events & EPOLLIN) || move(end, other, !broken));
  if (sound && events & EPOLLOUT) {
    end->full = false;
    sound = move(other, end, true);
  }
  if (broken || !sound) {
    reset(flow);
  } else if (end->drained && other->drained && (carrier_ended_first || flow->whole)) {
    close_flow(flow);
  } else if (end->drained && other->drained) {
    // Once the program has ended its side, a carrier that is dropped looks just like one that is ended.
    watch_close(&flow->carrier.watch);
    watch_for(&flow->program.watch, 0);
    enter(flow, &ending);
  } else {
    rewatch(end, other);
    rewatch(other, end);
  }
}

static struct flow *flow_awaiting(int fd, const union socket_address *peer, socklen_t size) {
  struct place from, to;
  if (!place_read(peer, size, &from) || !place_of_socket(fd, &to)) return NULL;
  FOR_EACH(flow, &arriving, struct flow, in_state) {
    if (places_equal(&flow->from, &from) && places_equal(&flow->to, &to)) return flow;
  }
  return NULL;
}

// Anything in the box can connect here, but only a socket that the keeper connected itself is expected.
static void on_arrival(struct watch *watch, uint32_t events) {
  (void)events;
  // Only this call names the peer of a socket that has been reset, whose flow must not be left for another to claim.
  union socket_address peer;
  socklen_t size = sizeof peer;
  int fd = accept4(watch->fd, &peer.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0 && errno != EAGAIN) accept_again_at_ms = monotonic_ms() + ACCEPT_REST_MS;
  struct flow *flow = fd < 0 ? NULL : flow_awaiting(fd, &peer, size);
  if (!flow) {
    close_scoped(&fd);
    return;
  }
  flow->program.watch.fd = fd;
  enter(flow, &open_flows);
  rewatch(&flow->program, &flow->carrier);
  rewatch(&flow->carrier, &flow->program);
}

static bool listen_on(sa_family_t family, const struct place *place) {
  union socket_address address;
  socklen_t size = place_write(place, family, &address);
  struct place bound;
  int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
      bind(fd, &address.any, size) < 0 || listen(fd, MAX_FLOWS) < 0 || !place_of_socket(fd, &bound)) {
    close_scoped(&fd);
    return false;
  }
  listener = (struct watch){.fd = fd, .ready = on_arrival};
  listener_port = bound.port;
  return true;
}

static bool listen_everywhere(void) {
  const struct place anywhere = {0};
  return listener.fd >= 0 || listen_on(AF_INET6, &anywhere) || listen_on(AF_INET, &anywhere);
}

void flows_open_for_pod(void) {
  if (!listen_on(AF_INET, &(struct place){.address = address_from_v4(INADDR_LOOPBACK)})) die("listen for connections");
  is_in_pod = true;
}

// Where it can be had, the program sees the address that it asked for as its peer's.
static struct place landing_for(const struct place *wanted) {
  if (is_in_pod) return (struct place){address_from_v4(INADDR_LOOPBACK), listener_port};
  if (!IN6_IS_ADDR_V4MAPPED(&wanted->address)) return (struct place){in6addr_loopback, listener_port};
  uint32_t v4 = address_to_v4(&wanted->address);
  uint32_t fallback = address_is_localhost(&wanted->address) ? INADDR_LOOPBACK : BOX_ADDRESS;
  return (struct place){address_from_v4(names_find(&wanted->address) ? v4 : fallback), listener_port};
}

// On the loopback a connection is made within the call, unless the box has seen to it that it never will be.
static int connect_to_listener(int socket, sa_family_t family, struct flow *flow) {
  union socket_address address;
  socklen_t size = place_write(&flow->to, family, &address);
  hurry_begin();
  int error = connect_unwatched(socket, &address, size) == 0 || errno == EINTR ? 0 : errno;
  hurry_end();
  return place_of_socket(socket, &flow->from) ? error : errno;
}

int flow_open(int socket, sa_family_t family, const struct place *wanted, int carrier, uint64_t id, uint64_t term) {
  struct flow *flow = allocate(sizeof *flow);
  flow->program = (struct end){.watch = {.fd = -1, .ready = on_ready}, .flow = flow};
  flow->carrier = (struct end){.watch = {.fd = carrier, .ready = on_ready}, .flow = flow};
  flow->id = id;
  flow->term = term;
  list_init(&flow->in_state);
  enter(flow, &arriving);

  int error = ENOBUFS;
  if (++flow_count <= MAX_FLOWS && listen_everywhere()) {
    flow->to = landing_for(wanted);
    error = connect_to_listener(socket, family, flow);
  }
  if (error && error != EINPROGRESS) close_flow(flow);
  else watch_for(&flow->carrier.watch, EPOLLERR);
  return error;
}

bool flow_holds(int socket) {
  struct place peer;
  return place_of_peer(socket, &peer) && peer.port == listener_port;
}

void flow_closed(uint64_t id, bool whole) {
  for (size_t i = 0; i < COUNT(live_states); i++) {
    FOR_EACH(flow, live_states[i], struct flow, in_state) {
      if (flow->id != id) continue;
      flow->whole = whole;
      if (!whole) reset(flow);
      else if (live_states[i] == &ending) close_flow(flow);
      else if (live_states[i] == &open_flows) rewatch(&flow->carrier, &flow->program);
      return;
    }
  }
}

void flows_reset_through(uint64_t term) {
  for (size_t i = 0; i < COUNT(live_states); i++) {
    FOR_EACH(flow, live_states[i], struct flow, in_state) {
      if (flow->term <= term) reset(flow);
    }
  }
}

static void reset_overdue(struct node *state) {
  FOR_EACH(flow, state, struct flow, in_state) {
    if (!deadline_passed(flow->reset_at_ms)) return;
    reset(flow);
  }
}

bool flows_sending(void) {
  FOR_EACH(flow, &open_flows, struct flow, in_state) {
    if (!flow->program.drained) return true;
  }
  return !list_empty(&arriving);
}

void flows_settle(void) {
  reset_overdue(&arriving);
  reset_overdue(&ending);
  if (deadline_passed(accept_again_at_ms)) accept_again_at_ms = 0;
  watch_for(&listener, accept_again_at_ms ? 0 : EPOLLIN);
  FOR_EACH(flow, &closed, struct flow, in_state) {
    list_remove(&flow->in_state);
    free(flow);
    flow_count--;
  }
}
