#include "modes.h"

#include <stdio.h>
#include <string.h>

#define ESCAPE 0x1b

// DEC private modes. The first two (wrapping, a visible cursor) are on by default.
static const unsigned tracked[] = {7, 25, 1, 47, 1047, 1049, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 2004};
#define ON_BY_DEFAULT 0x3U

static void finish_parameter(struct modes *modes) {
  for (size_t i = 0; i < COUNT(tracked); i++)
    if (tracked[i] == modes->number) modes->named |= 1U << i;
  modes->number = 0;
}

static void feed_private_mode(struct modes *modes, uint8_t byte) {
  if (byte >= '0' && byte <= '9') {
    modes->number = MIN(modes->number * 10 + (unsigned)(byte - '0'), 99999U);
    return;
  }
  finish_parameter(modes);
  if (byte == ';') return;
  if (byte == 'h' || byte == 'l') {
    uint32_t changed = byte == 'h' ? ~ON_BY_DEFAULT : ON_BY_DEFAULT;
    modes->changed = (modes->changed & ~modes->named) | (changed & modes->named);
  }
  modes->parser = IN_TEXT;
}

void modes_feed(struct modes *modes, const uint8_t *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (modes->parser == IN_TEXT) {
      const uint8_t *next = memchr(bytes + i, ESCAPE, count - i);
      if (!next) return;
      i = (size_t)(next - bytes);
    }
    uint8_t byte = bytes[i];
    if (byte == ESCAPE) {
      modes->parser = AFTER_ESCAPE;
    } else if (modes->parser == AFTER_ESCAPE) {
      if (byte == 'c') *modes = (struct modes){0};
      if (byte == '=' || byte == '>') modes->application_keypad = byte == '=';
      modes->parser = byte == '[' ? AFTER_BRACKET : IN_TEXT;
    } else if (modes->parser == AFTER_BRACKET) {
      modes->named = modes->number = 0;
      modes->parser = byte == '?' ? IN_PRIVATE_MODES : IN_TEXT;
    } else if (modes->parser == IN_PRIVATE_MODES) {
      feed_private_mode(modes, byte);
    }
  }
}

void modes_put(const struct modes *modes, struct buffer *out) {
  char text[COUNT(tracked) * sizeof "\033[?9999h" + sizeof "\033="];
  size_t length = 0;
  for (size_t i = 0; i < COUNT(tracked); i++)
    if (modes->changed >> i & 1)
      length += (size_t)snprintf(text + length, sizeof text - length, "\033[?%u%c", tracked[i],
                                 ON_BY_DEFAULT >> i & 1 ? 'l' : 'h');
  if (modes->application_keypad) length += (size_t)snprintf(text + length, sizeof text - length, "\033=");
  put_blob(out, text, length);
}
