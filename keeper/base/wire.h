// The encoding that the protocol, the file worker and the boot plan share: a frame is
// u32 payload length, u32 channel, u8 type, payload. Integers are little-endian; a blob is a u32 length and bytes.
#pragma once

#include "util.h"

#define FRAME_HEADER_BYTES ((size_t)9)
// Twice what Linux lets one execve carry by default, so a command line meets that limit first.
#define MAX_PAYLOAD_BYTES (4 * MIB)

// A queue of bytes. All zeroes is an empty one.
struct buffer {
  uint8_t *bytes;
  size_t start, end, capacity;
};

static inline size_t buffer_length(const struct buffer *buffer) { return buffer->end - buffer->start; }
// Returns room for `count` more bytes at the end; add to `end` what was filled.
uint8_t *buffer_reserve(struct buffer *buffer, size_t count);
void buffer_append(struct buffer *buffer, const void *bytes, size_t count);
void buffer_consume(struct buffer *buffer, size_t count);
void buffer_free(struct buffer *buffer);

// Opens a frame and returns the mark that `frame_end` takes. Nothing may be consumed in between.
size_t frame_begin(struct buffer *out, uint32_t channel, uint8_t type);
// `unbuffered` counts payload bytes that the caller sends after the buffered ones.
void frame_end(struct buffer *out, size_t mark, size_t unbuffered);
void put_u8(struct buffer *out, uint8_t value);
void put_u32(struct buffer *out, uint32_t value);
void put_u64(struct buffer *out, uint64_t value);
void put_blob(struct buffer *out, const void *bytes, size_t count);
void put_text(struct buffer *out, const char *text);

// A received frame. Reading past its end yields zeroes and sets `bad`, so a parser checks once, when done.
struct frame {
  uint32_t channel;
  uint8_t type;
  uint8_t *next;
  size_t left;
  bool bad;
};

// Reads a header, and sets `left` to the payload's length.
struct frame frame_parse(uint8_t *header);
// Blocks for one whole frame, which lives in `storage` until the next call.
bool frame_receive(int fd, struct buffer *storage, struct frame *frame);
uint8_t take_u8(struct frame *frame);
uint32_t take_u32(struct frame *frame);
uint64_t take_u64(struct frame *frame);
// Points into the frame.
const uint8_t *take_blob(struct frame *frame, size_t *length);
// A blob with no NUL in it, terminated in place: it lives as long as the frame. Never null.
char *take_text(struct frame *frame);
// A u32 count of texts, as a null-terminated array that the caller frees.
char **take_texts(struct frame *frame);
