#include "linger.h"

#include "process.h"

static bool is_relay, is_helper;
static uint64_t grace_ms;  // 0 for ever
static uint64_t leave_at_ms;

void linger_open(void) { is_relay = true; }

void linger_when_idle(uint64_t patience_ms) {
  is_helper = true;
  grace_ms = patience_ms;
}

enum refusal on_linger(struct connection *connection, struct frame *frame) {
  uint64_t wanted = take_u64(frame);
  if (frame->bad || wanted > INT64_MAX) return REFUSE_MALFORMED;
  if (!is_relay) return REFUSE_UNSUPPORTED;
  grace_ms = wanted;
  reply_empty(connection, frame->channel, DONE);
  return 0;
}

static bool holds_anything(void) {
  FOR_EACH(process, &processes, struct process, in_all) {
    if (process != main_process) return true;
  }
  return false;
}

bool linger_over(void) {
  if (!(is_relay || is_helper) || !list_empty(&connections)) {
    leave_at_ms = 0;
    return false;
  }
  if (!leave_at_ms && grace_ms) leave_at_ms = monotonic_ms() + grace_ms;
  return (is_relay && !holds_anything()) || deadline_passed(leave_at_ms);
}
