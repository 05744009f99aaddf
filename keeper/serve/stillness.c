#include "stillness.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../limits/grip.h"
#include "../limits/usage.h"
#include "box.h"
#include "process.h"
#include "requests.h"

// A box stops within milliseconds, unless its CPU limit makes it wait for its turn to do so.
#define PATIENCE_MS 20000
// A thread that has not left the kernel, nor moved in it, for this long is stuck there. It stops when it comes out.
#define STUCK_MS 1000
#define LONGEST_REST_MS 50
// Between looks at a still box that could start again unnoticed.
#define RECHECK_MS 500
// For all the requests that wait here. It is room for as many commands of 32 KiB as a keeper runs.
#define MAX_WAITING_BYTES (32 * MIB)
#define MAX_WAITING 4096

// A request that has not been answered, or a freeze that is in force.
struct claim {
  struct node in_list;
  struct connection *connection;
  struct frame frame;
  uint8_t payload[];
};

static struct node asked = EMPTY_LIST(asked), freezes = EMPTY_LIST(freezes), postponed = EMPTY_LIST(postponed);
static size_t claim_count, claim_bytes;
static bool pausing, paused, must_sync;

static enum level { MOVING, WORKERS_SPARED, ALL_STILL } level;
// While the box is being brought to a stop. `sweep_at_ms` is 0 otherwise.
static uint64_t sweep_at_ms, began_at_ms, calm_since_ms, last_mark;
static uint64_t recheck_at_ms;

static enum refusal add(struct node *list, struct connection *connection, const struct frame *frame) {
  if (claim_count >= MAX_WAITING || claim_bytes + frame->left > MAX_WAITING_BYTES) return REFUSE_LIMIT;
  struct claim *claim = allocate(sizeof *claim + frame->left);
  claim->connection = connection;
  claim->frame = *frame;
  claim->frame.next = memcpy(claim->payload, frame->next, frame->left);
  list_append(list, &claim->in_list);
  claim_count++;
  claim_bytes += frame->left;
  return 0;
}

static void drop(struct claim *claim) {
  list_remove(&claim->in_list);
  claim_count--;
  claim_bytes -= claim->frame.left;
  free(claim);
}

// A null `channel` stands for all of them. Returns whether there was any.
static bool drop_from(struct node *list, const struct connection *connection, const uint32_t *channel) {
  size_t before = claim_count;
  FOR_EACH(claim, list, struct claim, in_list) {
    if (claim->connection == connection && (!channel || claim->frame.channel == *channel)) drop(claim);
  }
  return claim_count < before;
}

void stillness_open(bool syncs) { must_sync = syncs; }
bool stillness_paused(void) { return paused; }
bool stillness_pausing(void) { return pausing; }

bool stillness_freezing(void) {
  FOR_EACH(claim, &asked, struct claim, in_list) {
    if (claim->frame.type == FREEZE) return true;
  }
  return !list_empty(&freezes);
}

static void set_paused(bool value) {
  bool changed = paused != value;
  pausing = paused = value;
  processes_rest_timeouts(value);
  if (changed) box_announce();
}

static enum refusal ask(struct connection *connection, const struct frame *frame, bool too_early) {
  // Only for the init of a PID namespace is /proc the box.
  if (getpid() != 1) return REFUSE_UNSUPPORTED;
  if (too_early || box_phase() > PHASE_RUNNING || main_process->exited) return REFUSE_NOT_RUNNING;
  return add(&asked, connection, frame);
}

enum refusal on_pause(struct connection *connection, struct frame *frame) {
  enum refusal refusal = ask(connection, frame, box_phase() == PHASE_PREPARED);
  if (!refusal) pausing = true;
  return refusal;
}

enum refusal on_freeze(struct connection *connection, struct frame *frame) { return ask(connection, frame, false); }

static void answer_pauses(void) {
  FOR_EACH(claim, &asked, struct claim, in_list) {
    if (claim->frame.type != PAUSE) continue;
    box_send_state(claim->connection, claim->frame.channel);
    drop(claim);
  }
}

enum refusal on_resume(struct connection *connection, struct frame *frame) {
  set_paused(false);
  answer_pauses();
  box_send_state(connection, frame->channel);
  return 0;
}

static bool spares(pid_t pid) {
  if (level == ALL_STILL) return false;
  FOR_EACH(process, &processes, struct process, in_all) {
    if (process->pid == pid && !process->exited) return process->tends_files;
  }
  return false;
}

// A freeze under which a thread may have got free has not held, and its thaw will say so.
static struct sweep tighten(void) {
  struct sweep sweep = grip_tighten(spares);
  if (grip_has_rival() && (sweep.restless || sweep.mark != last_mark))
    FOR_EACH(claim, &freezes, struct claim, in_list) drop(claim);
  return sweep;
}

enum refusal on_thaw(struct connection *connection, struct frame *frame) {
  uint32_t channel = take_u32(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  if (grip_has_rival() && !list_empty(&freezes)) tighten();
  if (!drop_from(&freezes, connection, &channel)) return REFUSE_NOT_FOUND;
  reply_empty(connection, frame->channel, DONE);
  return 0;
}

enum refusal stillness_postpone(struct connection *connection, const struct frame *frame) {
  return add(&postponed, connection, frame);
}

void stillness_withdraw(struct connection *connection, uint32_t channel) { drop_from(&postponed, connection, &channel); }

void stillness_forget(struct connection *connection) {
  drop_from(&asked, connection, NULL);
  drop_from(&freezes, connection, NULL);
  drop_from(&postponed, connection, NULL);
}

static void begin_sweeps(void) {
  sweep_at_ms = began_at_ms = monotonic_ms();
  calm_since_ms = 0;
}

void stillness_disturb(void) {
  if (!sweep_at_ms && grip_may_slip()) begin_sweeps();
}

static void refuse_all(enum refusal refusal) {
  FOR_EACH(claim, &asked, struct claim, in_list) {
    reply_error(claim->connection, claim->frame.channel, refusal, 0);
    drop(claim);
  }
  FOR_EACH(claim, &freezes, struct claim, in_list) drop(claim);
}

static enum level wanted_level(void) { return stillness_freezing() ? ALL_STILL : pausing ? WORKERS_SPARED : MOVING; }

static void change_level(void) {
  enum level before = level;
  level = wanted_level();
  if (level > before) begin_sweeps();
  if (level >= before) return;
  if (level == MOVING) {
    sweep_at_ms = 0;
    grip_release();
  }
  FOR_EACH(process, &processes, struct process, in_all) {
    if (process->tends_files) process_signal(process, SIGCONT);
  }
}

void stillness_end(void) {
  refuse_all(REFUSE_NOT_RUNNING);
  set_paused(false);
  change_level();
}

static void sweep_once(void) {
  struct sweep sweep = tighten();
  uint64_t now = monotonic_ms();
  bool unchanged = !sweep.restless && calm_since_ms && sweep.mark == last_mark;
  if (!unchanged) calm_since_ms = sweep.restless ? 0 : now;
  last_mark = sweep.mark;
  if (unchanged && (!sweep.blocked || now - calm_since_ms >= STUCK_MS)) {
    sweep_at_ms = 0;
    recheck_at_ms = now + RECHECK_MS;
  } else if (now - began_at_ms < PATIENCE_MS) {
    // At once at first, and then with rests that leave the box the time to stop.
    sweep_at_ms = now + MIN((now - began_at_ms) / 8, LONGEST_REST_MS);
  } else {
    refuse_all(REFUSE_RESTLESS);
    set_paused(false);
    change_level();
  }
}

static void grant(void) {
  if (pausing) set_paused(true);
  answer_pauses();
  bool maps_files = !list_empty(&asked) && usage_maps_files();
  if (maps_files && must_sync) sync();
  FOR_EACH(claim, &asked, struct claim, in_list) {
    size_t mark = reply_begin(claim->connection, claim->frame.channel, FROZEN);
    put_u8(&claim->connection->out, maps_files);
    frame_end(&claim->connection->out, mark, 0);
    list_remove(&claim->in_list);
    list_append(&freezes, &claim->in_list);
  }
}

void stillness_settle(void) {
  change_level();
  if (!sweep_at_ms && grip_has_rival() && deadline_passed(recheck_at_ms)) begin_sweeps();
  if (deadline_passed(sweep_at_ms)) sweep_once();
  if (sweep_at_ms || grip_has_rival()) wake_at(sweep_at_ms ? sweep_at_ms : recheck_at_ms);
  if (!sweep_at_ms && level != MOVING) grant();
  if (level == ALL_STILL) return;
  FOR_EACH(claim, &postponed, struct claim, in_list) {
    struct frame frame = claim->frame;
    if (claim->connection->watch.fd >= 0) handle_request(claim->connection, &frame);
    drop(claim);
  }
}
