#include "ring.h"

#include <string.h>

void ring_spans(struct ring *ring, uint64_t offset, size_t count, struct iovec spans[2]) {
  size_t position = offset % RING_BYTES;
  size_t first = MIN(count, RING_BYTES - position);
  spans[0] = (struct iovec){ring->bytes + position, first};
  spans[1] = (struct iovec){ring->bytes, count - first};
}

uint64_t ring_start_after(const struct ring *ring, size_t count) {
  return ring->end + count > RING_BYTES ? ring->end + count - RING_BYTES : 0;
}

// Both writers give up the oldest bytes before overwriting them: the outer half may save the ring after a kill
// that came at any instruction.
ssize_t ring_fill(struct ring *ring, int fd, size_t most) {
  struct iovec spans[2];
  ring_spans(ring, ring->end, most, spans);
  ring->start = ring_start_after(ring, most);
  ssize_t count = readv(fd, spans, 2);
  if (count > 0) ring->end += (size_t)count;
  ring->start = ring_start_after(ring, 0);
  return count;
}

void ring_append(struct ring *ring, const uint8_t *bytes, size_t count) {
  struct iovec spans[2];
  ring_spans(ring, ring->end, count, spans);
  ring->start = ring_start_after(ring, count);
  memcpy(spans[0].iov_base, bytes, spans[0].iov_len);
  memcpy(spans[1].iov_base, bytes + spans[0].iov_len, spans[1].iov_len);
  ring->end += count;
}
