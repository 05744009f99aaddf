#include "wire.h"

#include <stdlib.h>
#include <string.h>

// A larger buffer is given back once empty, so that a burst leaves an idle box small.
#define KEPT_CAPACITY_BYTES (16 * KIB)

uint8_t *buffer_reserve(struct buffer *buffer, size_t count) {
  size_t length = buffer_length(buffer);
  if (buffer->capacity - buffer->end >= count && buffer->bytes) return buffer->bytes + buffer->end;
  if (buffer->start > 0) memmove(buffer->bytes, buffer->bytes + buffer->start, length);
  buffer->start = 0;
  buffer->end = length;
  // Leaving as much room as is held keeps the cost of moving bytes linear.
  size_t wanted = MAX(2 * length + count, (size_t)256);
  if (buffer->capacity < wanted) {
    buffer->bytes = reallocate(buffer->bytes, wanted);
    buffer->capacity = wanted;
  }
  return buffer->bytes + buffer->end;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t count) {
  if (count == 0) return;
  memcpy(buffer_reserve(buffer, count), bytes, count);
  buffer->end += count;
}

void buffer_consume(struct buffer *buffer, size_t count) {
  buffer->start += count;
  if (buffer->start < buffer->end) return;
  buffer->start = buffer->end = 0;
  if (buffer->capacity > KEPT_CAPACITY_BYTES) buffer_free(buffer);
}

void buffer_free(struct buffer *buffer) {
  free(buffer->bytes);
  *buffer = (struct buffer){0};
}

// kernel.h admits only little-endian machines, so integers are copied as they are.
void put_u8(struct buffer *out, uint8_t value) { buffer_append(out, &value, sizeof value); }
void put_u32(struct buffer *out, uint32_t value) { buffer_append(out, &value, sizeof value); }
void put_u64(struct buffer *out, uint64_t value) { buffer_append(out, &value, sizeof value); }

void put_blob(struct buffer *out, const void *bytes, size_t count) {
  put_u32(out, (uint32_t)count);
  buffer_append(out, bytes, count);
}

void put_text(struct buffer *out, const char *text) { put_blob(out, text, strlen(text)); }

size_t frame_begin(struct buffer *out, uint32_t channel, uint8_t type) {
  size_t mark = buffer_length(out);
  put_u32(out, 0);
  put_u32(out, channel);
  put_u8(out, type);
  return mark;
}

void frame_end(struct buffer *out, size_t mark, size_t unbuffered) {
  uint32_t length = (uint32_t)(buffer_length(out) - mark - FRAME_HEADER_BYTES + unbuffered);
  memcpy(out->bytes + out->start + mark, &length, sizeof length);
}

struct frame frame_parse(uint8_t *header) {
  struct frame frame = {.next = header, .left = FRAME_HEADER_BYTES};
  uint32_t length = take_u32(&frame);
  frame.channel = take_u32(&frame);
  frame.type = take_u8(&frame);
  frame.left = length;
  return frame;
}

bool frame_receive(int fd, struct buffer *storage, struct frame *frame) {
  uint8_t header[FRAME_HEADER_BYTES];
  if (!read_all(fd, header, sizeof header)) return false;
  *frame = frame_parse(header);
  if (frame->left > MAX_PAYLOAD_BYTES) return false;
  frame->next = buffer_reserve(storage, frame->left);
  return read_all(fd, frame->next, frame->left);
}

static uint8_t *take(struct frame *frame, size_t count) {
  if (count > frame->left) frame->bad = true;
  if (frame->bad) return NULL;
  frame->next += count;
  frame->left -= count;
  return frame->next - count;
}

static uint64_t take_integer(struct frame *frame, size_t width) {
  uint64_t value = 0;
  const uint8_t *bytes = take(frame, width);
  if (bytes) memcpy(&value, bytes, width);
  return value;
}

uint8_t take_u8(struct frame *frame) { return (uint8_t)take_integer(frame, 1); }
uint32_t take_u32(struct frame *frame) { return (uint32_t)take_integer(frame, 4); }
uint64_t take_u64(struct frame *frame) { return take_integer(frame, 8); }

const uint8_t *take_blob(struct frame *frame, size_t *length) {
  *length = take_u32(frame);
  return take(frame, *length);
}

char *take_text(struct frame *frame) {
  static char empty[1];
  size_t length = take_u32(frame);
  uint8_t *bytes = take(frame, length);
  if (!bytes || memchr(bytes, '\0', length)) {
    frame->bad = true;
    return empty;
  }
  // Moving the text one byte back, over its own length, makes room for the terminator.
  char *text = memmove(bytes - 1, bytes, length);
  text[length] = '\0';
  return text;
}

char **take_texts(struct frame *frame) {
  size_t count = take_u32(frame);
  if (count > frame->left / sizeof(uint32_t)) {
    frame->bad = true;
    count = 0;
  }
  char **texts = allocate((count + 1) * sizeof *texts);
  for (size_t i = 0; i < count; i++) texts[i] = take_text(frame);
  return texts;
}
