#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEADER_BYTES 512
// What is kept of each stream when the disk has no room for the whole ring.
#define RESERVED_OUTPUT_BYTES (16 * KIB)
#define HEADER_START "{\"version\":1,\"generation\":"
#define PID_FIELD "\"pid\":"

static struct flock lock_of(enum half half) {
  return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = half, .l_len = 1};
}

bool state_lock(int state, enum half half) {
  struct flock lock = lock_of(half);
  if (fcntl(state, F_SETLK, &lock) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) die("lock the box");
  return false;
}

pid_t state_holder(int state, enum half half) {
  struct flock lock = lock_of(half);
  MUST(fcntl(state, F_GETLK, &lock), "look at the box's lock");
  return lock.l_type == F_UNLCK ? 0 : lock.l_pid > 0 ? lock.l_pid : -1;
}

uint64_t state_generation(int state) {
  char header[64] = {0};
  MUST(pread(state, header, sizeof header - 1, 0), "read the box's state");
  size_t prefix = strlen(HEADER_START);
  return strncmp(header, HEADER_START, prefix) == 0 ? strtoull(header + prefix, NULL, 10) : 0;
}

void state_reserve(int state) {
  if (fallocate(state, 0, 0, HEADER_BYTES + STREAM_COUNT * RESERVED_OUTPUT_BYTES) < 0 && errno != EOPNOTSUPP)
    die("reserve space for the box's state");
}

// One small write, so that a crash leaves the old line or the new one.
static bool write_header(int state, const struct plan *plan, const char *fields) {
  char header[HEADER_BYTES + 1];
  int length = snprintf(header, sizeof header, HEADER_START "%" PRIu64 ",\"bootId\":\"%.64s\",%.360s}",
                        plan->generation, plan->boot_id, fields);
  memset(header + length, ' ', HEADER_BYTES - (size_t)length);
  header[HEADER_BYTES - 1] = '\n';
  return pwrite(state, header, HEADER_BYTES, 0) == HEADER_BYTES;
}

void state_write_up(int state, const struct plan *plan, pid_t keeper) {
  char fields[32];
  snprintf(fields, sizeof fields, PID_FIELD "%d", keeper);
  if (!write_header(state, plan, fields)) die("write the box's state");
}

static const char *ending_of(const struct ledger *ledger) {
  static char text[160];
  snprintf(text, sizeof text,
           "{\"reason\":%u,\"code\":%u,\"signal\":%u,\"timedOut\":%s,\"startedAt\":%" PRIu64 ",\"finishedAt\":%" PRIu64 "}",
           ledger->reason, ledger->exit.code, ledger->exit.signal, ledger->exit.timed_out ? "true" : "false",
           ledger->started_at_ms, ledger->finished_at_ms);
  return text;
}

// None of the output is kept here, so all of it is a gap to whoever finds no more than this.
void state_write_exited(int state, const struct plan *plan, const struct ledger *ledger) {
  const uint64_t *written = ledger->written;
  char header[HEADER_BYTES + 1] = {0}, fields[HEADER_BYTES];
  const char *pid = pread(state, header, HEADER_BYTES, 0) > 0 ? strstr(header, PID_FIELD) : NULL;
  if (!pid) return;
  snprintf(fields, sizeof fields,
           PID_FIELD "%d,\"exited\":%s,\"output\":[[%" PRIu64 ",%" PRIu64 "],[%" PRIu64 ",%" PRIu64 "]]",
           atoi(pid + strlen(PID_FIELD)), ending_of(ledger), written[STDOUT], written[STDOUT], written[STDERR],
           written[STDERR]);
  write_header(state, plan, fields);
}

struct tail {
  uint64_t start, end;
};

static bool write_tails(int state, struct ledger *ledger, size_t most, struct tail tails[STREAM_COUNT]) {
  off_t position = HEADER_BYTES;
  for (int i = 0; i < STREAM_COUNT; i++) {
    struct ring *ring = &ledger->output[i];
    // A tail reaches to the stream's end, so one whose last bytes never left the pipe is empty, and all a gap.
    uint64_t end = MAX(ring->end, ledger->written[i]);
    size_t count = end > ring->end ? 0 : MIN(end - MIN(ring->start, end), most);
    struct iovec spans[2];
    ring_spans(ring, end - count, count, spans);
    if (count > 0 && pwritev(state, spans, 2, position) != (ssize_t)count) return false;
    position += (off_t)count;
    tails[i] = (struct tail){end - count, end};
  }
  return true;
}

void state_write_ended(int state, const struct plan *plan, struct ledger *ledger) {
  struct tail tails[STREAM_COUNT];
  if (!write_tails(state, ledger, RING_BYTES, tails) && !write_tails(state, ledger, RESERVED_OUTPUT_BYTES, tails))
    write_tails(state, ledger, 0, tails);

  char fault[32] = "", fields[HEADER_BYTES];
  if (ledger->fault) snprintf(fault, sizeof fault, ",\"fault\":[%u,%u]", ledger->fault, ledger->fault_status);
  snprintf(fields, sizeof fields,
           "\"end\":%s,\"output\":[[%" PRIu64 ",%" PRIu64 "],[%" PRIu64 ",%" PRIu64 "]]%s", ending_of(ledger),
           tails[STDOUT].start, tails[STDOUT].end, tails[STDERR].start, tails[STDERR].end, fault);
  // There is nobody to tell of a failure here: readers then find a box that ended without a record.
  if (write_header(state, plan, fields) && !(plan->flags & PLAN_THROWAWAY)) fdatasync(state);
}
