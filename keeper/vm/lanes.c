#include "lanes.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

// A lane that keeps up has its window doubled, out of a reserve that all share. With the first windows of all the lanes,
// that bounds what the other side can make this one hold: 112 MiB.
#define FIRST_WINDOW_BYTES (16 * KIB)
#define LARGEST_WINDOW_BYTES (512 * KIB)
#define RESERVE_BYTES (32 * MIB)
#define BUCKETS 512

static struct node buckets[BUCKETS];
// Those that wait for room in the port's queue, and those that wait to be freed.
static struct node parked = EMPTY_LIST(parked), closed = EMPTY_LIST(closed);
static size_t lane_count, reserve_bytes = RESERVE_BYTES;

void lanes_open(void) {
  for (size_t i = 0; i < BUCKETS; i++) list_init(&buckets[i]);
}

size_t lanes_count(void) { return lane_count; }

struct lane *lane_find(uint32_t id) {
  FOR_EACH(lane, &buckets[id % BUCKETS], struct lane, in_bucket) {
    if (lane->id == id) return lane;
  }
  return NULL;
}

bool lanes_owe(void) {
  for (size_t i = 0; i < BUCKETS; i++) {
    FOR_EACH(lane, &buckets[i], struct lane, in_bucket) {
      if (buffer_length(&lane->out) > 0) return true;
    }
  }
  return false;
}

void lane_cut(struct lane *lane) {
  if (lane->watch.fd < 0) return;
  if (!lane->closing) port_send(lane->id, LANE_CLOSE, NULL, 0);
  watch_close(&lane->watch);
  referee_forget(&lane->conduct);
  list_remove(&lane->in_bucket);
  list_remove(&lane->in_state);
  list_append(&closed, &lane->in_state);
  reserve_bytes += lane->window - FIRST_WINDOW_BYTES;
  lane_count--;
}

static bool may_read(const struct lane *lane) {
  return !lane->drained && (lane->closing || (lane->credit > 0 && !port_is_crowded()));
}

static void grant_credit(struct lane *lane) {
  size_t room = lane->window - lane->granted - buffer_length(&lane->out);
  if (lane->closing || room < lane->window / 2) return;
  if (buffer_length(&lane->out) == 0 && lane->window < LARGEST_WINDOW_BYTES && lane->window <= reserve_bytes) {
    reserve_bytes -= lane->window;
    room += lane->window;
    lane->window *= 2;
  }
  lane->granted += room;
  port_send(lane->id, LANE_CREDIT, &(uint32_t){(uint32_t)room}, sizeof(uint32_t));
}

// Does what its last change has made due.
static void tend(struct lane *lane) {
  bool owes = buffer_length(&lane->out) > 0;
  if (lane->closing && !owes) lane_cut(lane);
  if (lane->watch.fd < 0) return;
  if (lane->end_due && !owes) shutdown(lane->watch.fd, SHUT_WR);
  lane->end_due &= owes;
  if (!port_is_crowded()) grant_credit(lane);
  if (port_is_crowded() && list_empty(&lane->in_state)) list_append(&parked, &lane->in_state);
  // One that has been drained is still watched for its hang-up.
  watch_for(&lane->watch, (may_read(lane) ? EPOLLIN : 0U) | (owes ? EPOLLOUT : 0U) | (lane->drained ? EPOLLERR : 0U));
}

// Returns how much is dealt with. A socket that has gone may have left last words, so it is the read that finds its end.
static size_t offer(const struct lane *lane, const uint8_t *bytes, size_t count) {
  ssize_t sent = send(lane->watch.fd, bytes, count, 0);
  return sent >= 0 ? (size_t)sent : errno == EAGAIN ? 0 : count;
}

static bool has_hung_up(const struct lane *lane) {
  struct pollfd end = {.fd = lane->watch.fd};
  return poll(&end, 1, 0) != 0;
}

// A hang-up must not pass for an end of stream, or a program would take a connection that was cut for a whole one.
static void take_end(struct lane *lane) {
  lane->drained = true;
  if (has_hung_up(lane)) lane_cut(lane);
  else if (!lane->closing) port_send(lane->id, LANE_END, NULL, 0);
}

static void forward(struct lane *lane) {
  struct buffer *queue = port_queue();
  size_t most = lane->closing ? MAX_PORT_PAYLOAD_BYTES : MIN(lane->credit, MAX_PORT_PAYLOAD_BYTES);
  uint8_t *bytes = buffer_reserve(queue, FRAME_HEADER_BYTES + most) + FRAME_HEADER_BYTES;
  ssize_t count = read(lane->watch.fd, bytes, most);
  if (count == 0 || (count < 0 && errno != EAGAIN)) take_end(lane);
  if (count <= 0) return;
  referee_hear_client(&lane->conduct, bytes, (size_t)count);
  if (lane->closing) return;
  size_t mark = frame_begin(queue, lane->id, LANE_DATA);
  queue->end += (size_t)count;
  frame_end(queue, mark, 0);
  lane->credit -= (size_t)count;
}

static void on_ready(struct watch *watch, uint32_t events) {
  struct lane *lane = OWNER(watch, struct lane, watch);
  struct buffer *out = &lane->out;
  if (buffer_length(out) > 0) buffer_consume(out, offer(lane, out->bytes + out->start, buffer_length(out)));
  if (lane->drained && events & (EPOLLHUP | EPOLLERR)) lane_cut(lane);
  else if (may_read(lane) && events != EPOLLOUT) forward(lane);
  tend(lane);
}

struct lane *lane_create(uint32_t id, int fd) {
  struct lane *lane = allocate(sizeof *lane);
  lane->watch = (struct watch){.fd = fd, .ready = on_ready};
  lane->id = id;
  lane->credit = lane->window = lane->granted = FIRST_WINDOW_BYTES;
  list_init(&lane->in_state);
  list_append(&buckets[id % BUCKETS], &lane->in_bucket);
  lane_count++;
  tend(lane);
  return lane;
}

static bool take_data(struct lane *lane, const uint8_t *bytes, size_t count) {
  if (count > lane->granted || !referee_hear_guest(&lane->conduct, bytes, count)) return false;
  lane->granted -= count;
  size_t taken = buffer_length(&lane->out) > 0 ? 0 : offer(lane, bytes, count);
  buffer_append(&lane->out, bytes + taken, count - taken);
  return true;
}

bool lanes_take(struct frame *frame) {
  if (frame->type < LANE_DATA || frame->type > LANE_CLOSE) return false;
  struct lane *lane = lane_find(frame->channel);
  if (!lane) return true;  // its close has crossed this frame
  if (frame->type == LANE_DATA && !take_data(lane, frame->next, frame->left)) return false;
  if (frame->type == LANE_CREDIT) lane->credit += take_u32(frame);
  lane->end_due |= frame->type == LANE_END;
  lane->closing |= frame->type == LANE_CLOSE;
  tend(lane);
  return !frame->bad && lane->credit <= LARGEST_WINDOW_BYTES;
}

void lanes_settle(void) {
  port_flush();
  while (!list_empty(&parked) && !port_is_crowded()) {
    struct lane *lane = OWNER(parked.next, struct lane, in_state);
    list_remove(&lane->in_state);
    tend(lane);
    if (list_empty(&parked) || port_is_crowded()) port_flush();
  }
  FOR_EACH(lane, &closed, struct lane, in_state) {
    list_remove(&lane->in_state);
    buffer_free(&lane->out);
    free(lane);
  }
}
