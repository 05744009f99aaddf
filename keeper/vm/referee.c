#include "referee.h"

#include <string.h>

#include "../serve/protocol.h"
#include "lanes.h"

// Each is a little longer than an honest keeper takes to do the same.
#define SUPERVISOR_GRACE_MS 6000
#define TIMEOUT_GRACE_MS 10000

static uint64_t box_generation;
static void (*announce_end)(void);
static struct node supervisors = EMPTY_LIST(supervisors);
static uint64_t revision, highest_term, fenced_term;
static bool started;
static uint64_t overdue_at_ms;

void referee_open(uint64_t generation, void (*on_end)(void)) {
  box_generation = generation;
  announce_end = on_end;
}

void referee_watch(struct conduct *conduct) { *conduct = (struct conduct){.is_watched = true, .rights = UINT32_MAX}; }

void referee_forget(struct conduct *conduct) {
  if (conduct->is_supervisor) list_remove(&conduct->in_supervisors);
  conduct->is_supervisor = false;
}

static void judge_supervisors(void) {
  FOR_EACH(each, &supervisors, struct conduct, in_supervisors) {
    if (each->applied >= revision && each->term > fenced_term) each->cut_at_ms = 0;
    else if (!each->cut_at_ms) each->cut_at_ms = monotonic_ms() + SUPERVISOR_GRACE_MS;
  }
}

void referee_dismiss_supervisors(void) {
  fenced_term = UINT64_MAX;
  judge_supervisors();
}

static void hear_start(struct frame *frame) {
  // The program, stdin and terminal, and the terminal's size.
  for (size_t i = 0; i < 3 + 2 * sizeof(uint32_t); i++) take_u8(frame);
  uint64_t timeout_ms = take_u64(frame);
  if (!started && timeout_ms && timeout_ms <= INT64_MAX) overdue_at_ms = monotonic_ms() + timeout_ms + TIMEOUT_GRACE_MS;
  started = true;
}

static void hear_manager(struct conduct *conduct, struct frame *frame) {
  if (frame->type == START) hear_start(frame);
  if (frame->type != REVISE) return;
  uint64_t wanted = take_u64(frame);
  revision = MAX(revision, wanted);
  conduct->revisions_below = MAX(conduct->revisions_below, (uint64_t)frame->channel + 1);
  judge_supervisors();
}

static void hear_supervisor(struct conduct *conduct, struct frame *frame) {
  if (frame->type == CARRY) conduct->is_watched = conduct->is_supervisor;  // the rest is a program's own bytes
  if (frame->type != SUPERVISE && frame->type != APPLIED && frame->type != FENCE) return;
  uint64_t number = take_u64(frame);
  bool is_for_this_box = frame->left == 0 || take_u64(frame) == box_generation;
  if (frame->type == APPLIED) conduct->applied = number;
  if (frame->type == FENCE && is_for_this_box) fenced_term = MAX(fenced_term, number);
  if (frame->type == SUPERVISE) {
    referee_forget(conduct);
    list_append(&supervisors, &conduct->in_supervisors);
    conduct->is_supervisor = true;
    conduct->term = number ? number : MAX(highest_term, fenced_term) + 1;
    conduct->applied = revision;  // it has yet to load a policy, and will load no older one
    if (is_for_this_box) highest_term = MAX(highest_term, conduct->term);
  }
  judge_supervisors();
}

static bool judge_request(struct conduct *conduct, struct frame *frame) {
  if (frame->type == HELLO) {
    take_u32(frame);
    conduct->rights &= take_u32(frame);
  }
  if (conduct->rights & RIGHT_MANAGE) hear_manager(conduct, frame);
  if (conduct->rights & RIGHT_SUPERVISE) hear_supervisor(conduct, frame);
  return true;
}

static bool judge_reply(struct conduct *conduct, struct frame *frame) {
  // By giving no credit, a guest could keep a REVISE from being read here, and yet answer it.
  if (frame->type == REVISED) return frame->channel < conduct->revisions_below;
  if (frame->type != STATE) return true;
  if (take_u64(frame) != box_generation) return false;
  if (take_u8(frame) == PHASE_ENDED) announce_end();
  return true;
}

static size_t judged_size(struct frame_scan *scan) {
  if (scan->held < FRAME_HEADER_BYTES) return FRAME_HEADER_BYTES;
  size_t payload_bytes = frame_parse(scan->start).left;
  return FRAME_HEADER_BYTES + MIN(payload_bytes, (size_t)JUDGED_BYTES);
}

static bool scan_frames(struct conduct *conduct, struct frame_scan *scan, const uint8_t *bytes, size_t count,
                        bool (*judge)(struct conduct *conduct, struct frame *frame)) {
  for (const uint8_t *end = bytes + count; conduct->is_watched && bytes < end;) {
    size_t skipped = MIN(scan->to_skip, (size_t)(end - bytes));
    scan->to_skip -= skipped;
    bytes += skipped;
    size_t lacking = judged_size(scan) - scan->held, taken = MIN(lacking, (size_t)(end - bytes));
    memcpy(scan->start + scan->held, bytes, taken);
    scan->held += taken;
    bytes += taken;
    if (scan->held < judged_size(scan)) continue;

    struct frame frame = frame_parse(scan->start);
    scan->to_skip = frame.left - (scan->held - FRAME_HEADER_BYTES);
    frame.left -= scan->to_skip;
    scan->held = 0;
    if (!judge(conduct, &frame)) return false;
  }
  return true;
}

void referee_hear_client(struct conduct *conduct, const uint8_t *bytes, size_t count) {
  scan_frames(conduct, &conduct->from_client, bytes, count, judge_request);
}

bool referee_hear_guest(struct conduct *conduct, const uint8_t *bytes, size_t count) {
  return scan_frames(conduct, &conduct->from_guest, bytes, count, judge_reply);
}

bool referee_settle(void) {
  FOR_EACH(each, &supervisors, struct conduct, in_supervisors) {
    if (deadline_passed(each->cut_at_ms)) lane_cut(OWNER(each, struct lane, conduct));
  }
  return !deadline_passed(overdue_at_ms);
}
