#include "supervision.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "../pod/resolver.h"
#include "../serve/box.h"
#include "../serve/serve.h"
#include "asks.h"
#include "dns.h"
#include "flows.h"
#include "notices.h"
#include "programs.h"

// A supervisor that takes longer over a new revision is frozen. It is dropped, with all that it carries.
#define APPLY_PATIENCE_MS 5000
// Calls for a supervisor that go unanswered are repeated, ever less often.
#define FIRST_SUMMONS_PAUSE_MS 250
#define LONGEST_SUMMONS_PAUSE_MS 4000
#define MAX_REVISERS 1024
#define MAX_PROBLEM_BYTES 1024
#define LAST_ERRNO 4095

// A client that waits for its revision to be in force.
struct reviser {
  struct node in_all;
  struct connection *connection;
  uint32_t channel;
  uint64_t give_up_at_ms;
};

static bool enabled;
static int outer_half;
static uint64_t term, revision;
static bool standing;  // it needs a supervisor even while it makes no connection
static struct buffer links;

static struct connection *supervisor;
static uint32_t supervisor_channel;
static bool applied;
static char problem[MAX_PROBLEM_BYTES];
static uint64_t apply_by_ms, summon_at_ms, summons_pause_ms;

static struct node revisers = EMPTY_LIST(revisers);
static size_t reviser_count;

void supervision_open(int notices, int lifeline) {
  if (notices < 0) return;
  enabled = true;
  outer_half = lifeline;
  dns_open();
  notices_open(notices);
}

static void announce_policy(void) {
  struct buffer *out = &supervisor->out;
  size_t mark = reply_begin(supervisor, supervisor_channel, POLICY);
  put_u64(out, box_generation());
  put_u64(out, term);
  put_u64(out, revision);
  buffer_append(out, links.bytes, buffer_length(&links));
  frame_end(out, mark, 0);
  applied = false;
  if (!apply_by_ms) apply_by_ms = monotonic_ms() + APPLY_PATIENCE_MS;
}

// A supervisor that leaves in the middle of a revision cannot vouch for its flows.
static void drop_supervisor(void) {
  if (!applied) flows_reset_through(term);
  supervisor = NULL;
  applied = false;
  apply_by_ms = 0;
  problem[0] = '\0';
  asks_take_back();
}

// The term tells a supervisor that has a successor from one that was only too slow.
static void reply_stale(struct connection *connection, uint32_t channel) {
  size_t mark = reply_begin(connection, channel, ERROR);
  put_u8(&connection->out, REFUSE_STALE);
  put_u32(&connection->out, 0);
  put_u64(&connection->out, term);
  frame_end(&connection->out, mark, 0);
}

static void fence_supervisor(void) {
  reply_stale(supervisor, supervisor_channel);
  drop_supervisor();
}

enum refusal on_revise(struct connection *connection, struct frame *frame) {
  uint64_t wanted = take_u64(frame);
  bool always = take_u8(frame);
  uint16_t ports[MAX_HOST_PORTS];
  size_t port_count = take_u32(frame);
  if (port_count > MAX_HOST_PORTS) return REFUSE_MALFORMED;
  for (size_t i = 0; i < port_count; i++) ports[i] = (uint16_t)take_u32(frame);
  char **programs = take_texts(frame);
  enum refusal refusal = frame->bad ? REFUSE_MALFORMED : !enabled ? REFUSE_NO_NETWORK : 0;
  if (reviser_count == MAX_REVISERS) refusal = REFUSE_LIMIT;

  if (!refusal && wanted > revision) {
    revision = wanted;
    standing = always;
    asks_set_host_ports(ports, port_count);
    buffer_free(&links);
    put_links(&links, programs);
    // Only the supervisor of the moment can judge its flows anew.
    flows_reset_through(supervisor ? term - 1 : term);
    if (supervisor) announce_policy();
  }
  free(programs);
  if (refusal) return refusal;
  struct reviser *reviser = allocate(sizeof *reviser);
  *reviser = (struct reviser){
      .connection = connection, .channel = frame->channel, .give_up_at_ms = monotonic_ms() + SUPERVISOR_PATIENCE_MS};
  list_append(&revisers, &reviser->in_all);
  reviser_count++;
  return 0;
}

enum refusal on_supervise(struct connection *connection, struct frame *frame) {
  uint64_t wanted = take_u64(frame);
  uint64_t generation = frame->left > 0 ? take_u64(frame) : box_generation();
  if (frame->bad) return REFUSE_MALFORMED;
  if (!enabled) return REFUSE_NO_NETWORK;
  if (generation != box_generation()) return REFUSE_NOT_RUNNING;
  if (wanted == 0) wanted = term + 1;
  if (wanted <= term) {
    reply_stale(connection, frame->channel);
    return 0;
  }
  term = wanted;
  if (supervisor) fence_supervisor();
  supervisor = connection;
  supervisor_channel = frame->channel;
  announce_policy();
  return 0;
}

// Ends a term and all before it, for supervisors that can no longer be told what they may carry.
enum refusal on_fence(struct connection *connection, struct frame *frame) {
  uint64_t last = take_u64(frame), generation = take_u64(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  if (generation != box_generation()) return REFUSE_NOT_RUNNING;
  flows_reset_through(last);
  if (last >= term) {
    term = last;
    if (supervisor) fence_supervisor();
  }
  reply_empty(connection, frame->channel, DONE);
  return 0;
}

enum refusal on_applied(struct connection *connection, struct frame *frame) {
  uint64_t in_force = take_u64(frame);
  const char *text = take_text(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  if (connection != supervisor) return REFUSE_STALE;
  if (in_force < revision) return 0;  // it has yet to hear of the last
  applied = true;
  apply_by_ms = summon_at_ms = summons_pause_ms = 0;
  snprintf(problem, sizeof problem, "%s", text);
  return 0;
}

enum refusal on_deny(struct connection *connection, struct frame *frame) {
  struct ask *ask = ask_find(take_u64(frame));
  uint32_t error = take_u32(frame);
  if (frame->bad || error == 0 || error > LAST_ERRNO) return REFUSE_MALFORMED;
  if (connection != supervisor) return REFUSE_STALE;
  if (ask) ask_deny(ask, (int)error);
  return 0;
}

enum refusal on_carry(struct connection *connection, struct frame *frame) {
  uint64_t generation = take_u64(frame), claimed_term = take_u64(frame);
  struct ask *ask = ask_find(take_u64(frame));
  uint64_t pins = take_u64(frame);
  if (frame->bad || connection == supervisor) return REFUSE_MALFORMED;
  if (generation != box_generation() || claimed_term != term || !supervisor) return REFUSE_STALE;
  if (!ask) return REFUSE_NOT_FOUND;
  reply_empty(connection, frame->channel, DONE);
  int carrier = connection_surrender(connection);
  if (carrier >= 0) ask_allow(ask, pins, carrier, term);
  return 0;
}

// An earlier term may say this too, of the flows that it still carries. It can open nothing.
enum refusal on_closed(struct connection *connection, struct frame *frame) {
  (void)connection;
  uint64_t id = take_u64(frame);
  bool whole = take_u8(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  flow_closed(id, whole);
  return 0;
}

static void dismiss(struct reviser *reviser) {
  list_remove(&reviser->in_all);
  free(reviser);
  reviser_count--;
}

void supervision_forget(struct connection *connection) {
  if (connection == supervisor) drop_supervisor();
  FOR_EACH(reviser, &revisers, struct reviser, in_all) {
    if (reviser->connection == connection) dismiss(reviser);
  }
}

static void answer_revisers(void) {
  FOR_EACH(reviser, &revisers, struct reviser, in_all) {
    struct connection *connection = reviser->connection;
    if (supervisor ? applied : !standing) {
      size_t mark = reply_begin(connection, reviser->channel, REVISED);
      put_text(&connection->out, problem);
      frame_end(&connection->out, mark, 0);
    } else if (deadline_passed(reviser->give_up_at_ms)) {
      reply_error(connection, reviser->channel, REFUSE_UNSUPERVISED, 0);
    } else {
      return;
    }
    dismiss(reviser);
  }
}

static void summon(void) {
  if (summon_at_ms && !deadline_passed(summon_at_ms)) return;
  send(outer_half, &(char){LIFELINE_SUMMON}, 1, MSG_DONTWAIT);  // if it is lost, the next call makes up for it
  summons_pause_ms = MIN(MAX(2 * summons_pause_ms, (uint64_t)FIRST_SUMMONS_PAUSE_MS), (uint64_t)LONGEST_SUMMONS_PAUSE_MS);
  summon_at_ms = monotonic_ms() + summons_pause_ms;
  deadline_passed(summon_at_ms);
}

void supervision_settle(void) {
  if (supervisor && deadline_passed(apply_by_ms)) fence_supervisor();
  asks_expire();
  if (applied) asks_send(supervisor, supervisor_channel);
  if (!supervisor && (asks_waiting() || (standing && box_phase() != PHASE_ENDED))) summon();
  answer_revisers();
  flows_settle();
  resolver_settle();
}
