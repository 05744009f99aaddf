// The most recent output of one stream, addressed by absolute byte offset. It is meant to sit in fresh mapped
// memory, so only the pages that output has reached cost anything.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "../base/util.h"

#define RING_BYTES MIB

struct ring {
  uint64_t start, end;
  uint8_t bytes[RING_BYTES];
};

// Describes up to RING_BYTES from `offset` as two spans; the second is empty unless the range wraps.
void ring_spans(struct ring *ring, uint64_t offset, size_t count, struct iovec spans[2]);

// Where `start` will be once `count` more bytes are added.
uint64_t ring_start_after(const struct ring *ring, size_t count);

// Appends what one read of `fd` gives, up to `most` bytes, over the oldest. Returns as read does.
ssize_t ring_fill(struct ring *ring, int fd, size_t most);
void ring_append(struct ring *ring, const uint8_t *bytes, size_t count);
