#include "attachment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

// The credit of each stream: bytes sent and not yet acknowledged. A client must be able to hold this much.
#define OUTPUT_WINDOW_BYTES RING_BYTES
// A viewer shares its link with others' keystrokes, so little of its output is ever on the way. Once it cannot keep up
// it is given only the newest, so that it shows the end of a flood as soon as there is one.
#define VIEWING_WINDOW_BYTES (64 * KIB)
#define VIEWING_LAG_BYTES (256 * KIB)
#define INPUT_WINDOW_BYTES (256 * KIB)
#define MAX_HOLD_MS 60000U
#define MAX_CHUNK_BYTES (256 * KIB)
// Behind another channel's bulk, each stream may still queue this much, so a keystroke's echo is not starved.
#define SMALL_CHUNK_BYTES (4 * KIB)
#define SMALL_CHUNK_BACKLOG_BYTES (512 * KIB)

struct cursor {
  uint64_t sent, acknowledged;
  uint64_t last;  // where a snapshot ends
};

struct attachment {
  struct node in_process, in_connection;
  struct process *process;
  struct connection *connection;  // null while held for a resume, or while its last input drains
  uint32_t channel, hold_ms, rights;
  uint64_t key, expires_at_ms;
  enum pacing pacing;
  struct cursor cursors[STREAM_COUNT];
  struct buffer input;
  uint64_t input_received;
  bool input_ends, detached;
  bool mid_line;  // the last byte that the process was given did not end a line
  struct {
    uint64_t input_taken;
    bool input_closed, output, exit, end;
    bool flooded;  // it has fallen a whole ring behind, and not caught up since
  } told;  // what the present connection has been told
};

static size_t attachment_count;

struct attach_request attach_request_take(struct frame *frame) {
  struct attach_request request = {0};
  request.process_id = take_text(frame);
  request.key = take_u64(frame);
  request.pacing = take_u8(frame);
  request.hold_ms = take_u32(frame);
  for (int i = 0; i < STREAM_COUNT; i++) request.output_offsets[i] = take_u64(frame);
  request.input_offset = take_u64(frame);
  if (request.pacing > VIEWING || request.hold_ms > MAX_HOLD_MS || request.input_offset > INT64_MAX ||
      !*request.process_id || strlen(request.process_id) > MAX_ID_BYTES)
    frame->bad = true;
  return request;
}

bool attachments_full(void) { return attachment_count >= MAX_ATTACHMENTS; }

static struct attachment *create(struct process *process, const struct attach_request *request, uint32_t rights) {
  struct attachment *attachment = allocate(sizeof *attachment);
  attachment->process = process;
  attachment->key = request->key;
  attachment->rights = rights;
  attachment->input_received = request->input_offset;
  attachment->pacing = request->pacing;
  if (request->pacing == PACED_IF_UNSTARTED) attachment->pacing = process->started ? FOLLOWING : PACED;
  for (int i = 0; i < STREAM_COUNT; i++)
    attachment->cursors[i].last = request->pacing == SNAPSHOT ? process->output[i].ring->end : UINT64_MAX;
  list_init(&attachment->in_connection);
  list_append(&process->attachments, &attachment->in_process);
  attachment_count++;
  return attachment;
}

static void disconnect(struct attachment *attachment) {
  list_remove(&attachment->in_connection);
  attachment->connection = NULL;
  process_touch(attachment->process);
}

static struct attachment *find_by_key(struct process *process, uint64_t key) {
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (attachment->key == key && !attachment->detached) return attachment;
  }
  return NULL;
}

void attachment_open(struct connection *connection, uint32_t channel, struct process *process,
                     const struct attach_request *request) {
  struct attachment *attachment = find_by_key(process, request->key);
  bool needs_use = request->pacing == PACED || request->pacing == PACED_IF_UNSTARTED || process->worker ||
                   (attachment && attachment->rights & RIGHT_USE);
  if (needs_use && !(connection->rights & RIGHT_USE)) return reply_error(connection, channel, REFUSE_FORBIDDEN, 0);
  // Those who only watch must not use up the room that commands need.
  size_t most = connection->rights & RIGHT_USE ? MAX_ATTACHMENTS : MAX_ATTACHMENTS / 2;
  if (!attachment && attachment_count >= most) return reply_error(connection, channel, REFUSE_LIMIT, 0);
  if (!attachment) attachment = create(process, request, connection->rights);

  disconnect(attachment);
  list_append(&connection->attachments, &attachment->in_connection);
  attachment->connection = connection;
  attachment->channel = channel;
  attachment->hold_ms = request->hold_ms;
  memset(&attachment->told, 0, sizeof attachment->told);
  for (int i = 0; i < STREAM_COUNT; i++) {
    struct cursor *cursor = &attachment->cursors[i];
    cursor->sent = cursor->acknowledged = MIN(request->output_offsets[i], process->output[i].ring->end);
  }

  size_t mark = reply_begin(connection, channel, ATTACHED);
  put_u32(&connection->out, (uint32_t)process->pid);
  put_u8(&connection->out, process->terminal);
  for (int i = 0; i < STREAM_COUNT; i++) put_u64(&connection->out, process->output[i].ring->end);
  frame_end(&connection->out, mark, 0);
}

struct attachment *attachment_find(struct connection *connection, uint32_t channel) {
  FOR_EACH(attachment, &connection->attachments, struct attachment, in_connection) {
    if (attachment->channel == channel) return attachment;
  }
  return NULL;
}

void attachment_detach(struct attachment *attachment, bool saw_end) {
  if (saw_end && attachment->told.end && attachment->pacing != SNAPSHOT && attachment->rights & RIGHT_USE)
    attachment->process->seen = true;
  attachment->detached = true;
  disconnect(attachment);
}

bool attachment_acknowledge(struct attachment *attachment, uint8_t stream, uint64_t offset) {
  if (stream >= STREAM_COUNT || offset > attachment->cursors[stream].sent) return false;
  struct cursor *cursor = &attachment->cursors[stream];
  cursor->acknowledged = MAX(cursor->acknowledged, offset);
  process_touch(attachment->process);
  return true;
}

bool attachment_input(struct attachment *attachment, uint64_t offset, const uint8_t *bytes, size_t count) {
  if (offset > attachment->input_received) return false;
  size_t repeated = MIN(attachment->input_received - offset, count);
  if (buffer_length(&attachment->input) + count - repeated > INPUT_WINDOW_BYTES) return false;
  buffer_append(&attachment->input, bytes + repeated, count - repeated);
  attachment->input_received += count - repeated;
  process_touch(attachment->process);
  return true;
}

// The end takes up one offset, so that it too happens once.
bool attachment_end_input(struct attachment *attachment, uint64_t offset) {
  if (offset != attachment->input_received) return offset < attachment->input_received;
  attachment->input_received++;
  attachment->input_ends = true;
  process_touch(attachment->process);
  return true;
}

void attachments_wake(struct connection *connection) {
  FOR_EACH(attachment, &connection->attachments, struct attachment, in_connection) {
    process_touch(attachment->process);
  }
}

void attachments_orphan(struct connection *connection) {
  FOR_EACH(attachment, &connection->attachments, struct attachment, in_connection) {
    attachment->expires_at_ms = monotonic_ms() + attachment->hold_ms;
    disconnect(attachment);
  }
}

static bool paces(const struct attachment *attachment) {
  return attachment->pacing == PACED && !attachment->detached;
}

bool attachments_any_paced(const struct process *process) {
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (paces(attachment)) return true;
  }
  return false;
}

size_t attachments_room(const struct process *process, int stream) {
  uint64_t end = process->output[stream].ring->end, unacknowledged = 0;
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (paces(attachment)) unacknowledged = MAX(unacknowledged, end - attachment->cursors[stream].acknowledged);
  }
  return RING_BYTES - MIN(unacknowledged, RING_BYTES);
}

static bool has_input(const struct attachment *attachment) {
  return buffer_length(&attachment->input) > 0 || attachment->input_ends;
}

// A detached attachment stays only until the input that it left has been delivered.
static void destroy_if_done(struct attachment *attachment) {
  if (!attachment->detached || has_input(attachment)) return;
  list_remove(&attachment->in_process);
  buffer_free(&attachment->input);
  free(attachment);
  attachment_count--;
}

void attachments_expire(struct process *process) {
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (!attachment->connection && deadline_passed(attachment->expires_at_ms)) attachment->detached = true;
  }
}

static bool input_closed(const struct process *process) {
  return process->exited || (process->started && process->input.fd < 0);
}

// A terminal has no end but the key that says so. Within a line, the first press only sends that line.
static bool type_end(struct attachment *attachment, int terminal) {
  struct termios settings;
  if (tcgetattr(terminal, &settings) < 0) return true;
  if (attachment->mid_line && settings.c_lflag & ICANON && write(terminal, &settings.c_cc[VEOF], 1) < 0) return false;
  attachment->mid_line = false;
  return write(terminal, &settings.c_cc[VEOF], 1) > 0;
}

// Returns false when the process takes no more for now.
static bool feed(struct attachment *attachment, struct watch *input) {
  struct buffer *queue = &attachment->input;
  if (buffer_length(queue) > 0) {
    ssize_t count = write(input->fd, queue->bytes + queue->start, buffer_length(queue));
    if (count > 0) {
      uint8_t last = queue->bytes[queue->start + (size_t)count - 1];
      attachment->mid_line = last != '\n' && last != '\r';
      buffer_consume(queue, (size_t)count);
    } else if (errno != EAGAIN) {
      watch_close(input);
    }
    if (buffer_length(queue) > 0) return false;
  }
  if (!attachment->input_ends) return true;
  if (!attachment->process->terminal) watch_close(input);
  else if (!type_end(attachment, input->fd)) return false;
  attachment->input_ends = false;
  return true;
}

void attachments_feed_input(struct process *process) {
  bool waiting = false;
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (process->input.fd >= 0 && !waiting) waiting = !feed(attachment, &process->input);
  }
  watch_for(&process->input, waiting ? EPOLLOUT : 0);
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (input_closed(process)) {
      buffer_free(&attachment->input);
      attachment->input_ends = false;
    }
    destroy_if_done(attachment);
  }
}

static size_t begin_stream_frame(struct attachment *attachment, enum reply type, int stream) {
  size_t mark = reply_begin(attachment->connection, attachment->channel, type);
  put_u8(&attachment->connection->out, (uint8_t)stream);
  return mark;
}

static void send_gap(struct attachment *attachment, int index, uint64_t until) {
  struct cursor *cursor = &attachment->cursors[index];
  struct buffer *out = &attachment->connection->out;
  uint64_t missed = until - cursor->sent;
  struct modes modes = stream_modes_at(&attachment->process->output[index], until);
  size_t mark = begin_stream_frame(attachment, GAP, index);
  put_u64(out, missed);
  modes_put(&modes, out);
  frame_end(out, mark, 0);
  cursor->sent += missed;
  cursor->acknowledged += missed;  // missed bytes use no credit
}

// Returns whether the client now has all that there is.
static bool send_output(struct attachment *attachment, int index) {
  struct connection *connection = attachment->connection;
  struct stream *stream = &attachment->process->output[index];
  struct cursor *cursor = &attachment->cursors[index];
  uint64_t last = MIN(stream->ring->end, cursor->last);
  bool viewing = attachment->pacing == VIEWING;
  if (cursor->sent >= last) return true;

  for (bool first = true; cursor->sent < last; first = false) {
    uint64_t credit = (viewing ? VIEWING_WINDOW_BYTES : OUTPUT_WINDOW_BYTES) - (cursor->sent - cursor->acknowledged);
    bool crowded = buffer_length(&connection->out) >= SMALL_CHUNK_BACKLOG_BYTES;
    if (credit == 0 || (connection->blocked && (!first || crowded))) return false;

    uint64_t oldest = stream->ring->start;
    attachment->told.flooded |= viewing && attachment->told.output && cursor->sent < oldest;
    if (attachment->told.flooded && last > VIEWING_LAG_BYTES) oldest = MAX(oldest, last - VIEWING_LAG_BYTES);
    if (cursor->sent < oldest) {
      send_gap(attachment, index, MIN(oldest, last));
      continue;
    }
    size_t count = MIN(MIN(last - cursor->sent, credit), connection->blocked ? SMALL_CHUNK_BYTES : MAX_CHUNK_BYTES);
    struct iovec spans[2];
    ring_spans(stream->ring, cursor->sent, count, spans);
    frame_end(&connection->out, begin_stream_frame(attachment, OUTPUT, index), count);
    connection_send(connection, spans);
    cursor->sent += count;
    attachment->told.output = true;
  }
  attachment->told.flooded = false;
  return true;
}

static void send_input_state(struct attachment *attachment) {
  struct connection *connection = attachment->connection;
  uint64_t taken = attachment->input_received - buffer_length(&attachment->input) - attachment->input_ends;
  if (input_closed(attachment->process)) {
    if (!attachment->told.input_closed) reply_empty(connection, attachment->channel, INPUT_CLOSED);
    attachment->told.input_closed = true;
  } else if (taken > attachment->told.input_taken) {
    size_t mark = reply_begin(connection, attachment->channel, INPUT_ACK);
    put_u64(&connection->out, taken);
    frame_end(&connection->out, mark, 0);
    attachment->told.input_taken = taken;
  }
}

static void send_all(struct attachment *attachment) {
  struct process *process = attachment->process;
  struct connection *connection = attachment->connection;
  send_input_state(attachment);
  // The exit goes ahead of the last output. It tells the client that the rest is bounded and can be taken at
  // once, so that a slow reader does not keep an ended box waiting.
  if (process->exited && !attachment->told.exit) {
    size_t mark = reply_begin(connection, attachment->channel, EXIT);
    buffer_append(&connection->out, &process->exit, sizeof process->exit);
    put_u8(&connection->out, process->oom);
    frame_end(&connection->out, mark, 0);
    attachment->told.exit = true;
  }
  bool caught_up = true;
  for (int i = 0; i < STREAM_COUNT; i++) caught_up &= send_output(attachment, i);
  if (caught_up && (process_finished(process) || attachment->pacing == SNAPSHOT)) {
    reply_empty(connection, attachment->channel, END);
    attachment->told.end = true;
  }
}

void attachments_send(struct process *process) {
  FOR_EACH(attachment, &process->attachments, struct attachment, in_process) {
    if (attachment->connection && !attachment->told.end) send_all(attachment);
  }
}
