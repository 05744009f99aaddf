#include "stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_PIPE_BYTES (64 * KIB)
// A busy writer wakes the keeper a quarter as often with this. Only busy pipes get it: Linux rations pipe
// memory for each user.
#define BUSY_PIPE_BYTES (256 * KIB)
// A terminal cannot say how much it holds, but it is less than this.
#define TERMINAL_BACKLOG_BYTES (128 * KIB)
#define MAX_SINKS 1024

static size_t sink_count;

struct modes stream_modes_at(const struct stream *stream, uint64_t offset) {
  struct modes modes = stream->modes;
  struct ring *ring = stream->ring;
  if (!stream->terminal || offset <= ring->start) return modes;
  struct iovec spans[2];
  ring_spans(ring, ring->start, offset - ring->start, spans);
  for (size_t i = 0; i < COUNT(spans); i++) modes_feed(&modes, spans[i].iov_base, spans[i].iov_len);
  return modes;
}

static ssize_t read_terminal(struct stream *stream, size_t room) {
  uint8_t bytes[8 * KIB];
  ssize_t count = read(stream->watch.fd, bytes, MIN(room, sizeof bytes));
  if (count <= 0) return count;
  stream->modes = stream_modes_at(stream, ring_start_after(stream->ring, (size_t)count));
  ring_append(stream->ring, bytes, (size_t)count);
  return count;
}

size_t stream_read(struct stream *stream, size_t room) {
  if (stream->watch.fd < 0 || room == 0) return 0;
  ssize_t count = stream->terminal ? read_terminal(stream, room)
                                   : ring_fill(stream->ring, stream->watch.fd, MIN(room, BUSY_PIPE_BYTES));
  if (count == 0 || (count < 0 && errno != EAGAIN)) watch_close(&stream->watch);
  if (count <= 0) return 0;
  if ((size_t)count >= DEFAULT_PIPE_BYTES && !stream->enlarged) {
    stream->enlarged = true;
    fcntl(stream->watch.fd, F_SETPIPE_SZ, (int)BUSY_PIPE_BYTES);  // may be refused, which only costs speed
  }
  return (size_t)count;
}

void stream_mark_exit(struct stream *stream) {
  int unread = 0;
  if (stream->terminal) stream->owed_bytes = TERMINAL_BACKLOG_BYTES;
  else if (stream->watch.fd >= 0 && ioctl(stream->watch.fd, FIONREAD, &unread) == 0)
    stream->owed_bytes = (size_t)unread;
}

static bool discard(int fd) {
  uint8_t bytes[16 * KIB];
  ssize_t count = read(fd, bytes, sizeof bytes);
  return count > 0 || (count < 0 && errno == EAGAIN);
}

static void on_sink_ready(struct watch *sink, uint32_t events) {
  (void)events;
  if (discard(sink->fd)) return;
  watch_close(sink);
  free(sink);  // safe here: only its own event, which comes once in a batch, leads to a sink
  sink_count--;
}

// A background child may still hold the pipe. Closing it would kill that child at its next write, so its
// output is read and thrown away for as long as it lives.
static void leave_to_sink(struct stream *stream) {
  if (stream->terminal || sink_count >= MAX_SINKS || !discard(stream->watch.fd)) {
    watch_close(&stream->watch);
    return;
  }
  watch_for(&stream->watch, 0);
  struct watch *sink = allocate(sizeof *sink);
  *sink = (struct watch){.fd = stream->watch.fd, .ready = on_sink_ready};
  stream->watch.fd = -1;
  sink_count++;
  watch_for(sink, EPOLLIN);
}

size_t stream_drain(struct stream *stream, size_t room) {
  size_t total = 0;
  while (stream->owed_bytes > 0 && total < room) {
    size_t count = stream_read(stream, MIN(room - total, stream->owed_bytes));
    stream->owed_bytes = count > 0 ? stream->owed_bytes - count : 0;
    total += count;
  }
  if (stream->owed_bytes == 0 && stream->watch.fd >= 0) leave_to_sink(stream);
  return total;
}
