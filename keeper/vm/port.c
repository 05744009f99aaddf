#include "port.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "../serve/loop.h"

// Little enough that a keystroke behind a download waits for a millisecond or two.
#define CROWDED_BYTES (128 * KIB)
#define LARGEST_FRAME_BYTES (FRAME_HEADER_BYTES + MAX_PORT_PAYLOAD_BYTES)

static struct watch port = {.fd = -1};
static bool (*handle)(struct frame *frame);
static bool abused, blocked;
static struct buffer out;
static uint8_t in[4 * LARGEST_FRAME_BYTES];
static size_t in_bytes;

// A guest's port gives one page at a time.
static void fill(void) {
  while (in_bytes < sizeof in) {
    ssize_t count = read(port.fd, in + in_bytes, sizeof in - in_bytes);
    if (count == 0 || (count < 0 && errno != EAGAIN)) watch_close(&port);
    if (count <= 0) return;
    in_bytes += (size_t)count;
  }
}

static void handle_frames(void) {
  size_t start = 0;
  while (!abused && in_bytes - start >= FRAME_HEADER_BYTES) {
    struct frame frame = frame_parse(in + start);
    size_t size = FRAME_HEADER_BYTES + frame.left;
    if (size <= LARGEST_FRAME_BYTES && size > in_bytes - start) break;
    abused = size > LARGEST_FRAME_BYTES || !handle(&frame);
    if (!abused) start += size;
  }
  if (abused) watch_close(&port);
  in_bytes -= start;
  memmove(in, in + start, in_bytes);
}

static void on_ready(struct watch *watch, uint32_t events) {
  (void)watch;
  if (events & EPOLLOUT) blocked = false;
  if (events == EPOLLOUT) return;
  fill();
  handle_frames();
}

void port_open(int fd, bool (*on_frame)(struct frame *frame)) {
  MUST(fcntl(fd, F_SETFL, O_NONBLOCK), "open the machine's port");
  port = (struct watch){.fd = fd, .ready = on_ready};
  handle = on_frame;
  watch_for(&port, EPOLLIN);
}

bool port_was_abused(void) { return abused; }
struct buffer *port_queue(void) { return &out; }
bool port_is_crowded(void) { return buffer_length(&out) >= CROWDED_BYTES; }

void port_send(uint32_t channel, enum port_frame type, const void *payload, size_t count) {
  size_t mark = frame_begin(&out, channel, (uint8_t)type);
  buffer_append(&out, payload, count);
  frame_end(&out, mark, 0);
}

// The queue keeps its memory: under emulation, faulting it in again would cost more than the bytes do.
void port_flush(void) {
  while (!blocked && buffer_length(&out) > 0) {
    ssize_t count = write(port.fd, out.bytes + out.start, buffer_length(&out));
    blocked = count < 0 && errno == EAGAIN;
    if (!blocked) out.start = count < 0 ? out.end : out.start + (size_t)count;
  }
  if (buffer_length(&out) == 0) out.start = out.end = 0;
  watch_for(&port, EPOLLIN | (blocked ? EPOLLOUT : 0U));
}
