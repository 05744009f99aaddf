// Follows the terminal modes set by output that has left the ring, so that a late reader can begin in the state
// that the kept output assumes: on the alternate screen, with the mouse on, and so on.
#pragma once

#include "../base/wire.h"

// All zeroes is a freshly reset terminal.
struct modes {
  uint32_t changed;  // a bit for each tracked mode that is not at its default
  bool application_keypad;
  enum { IN_TEXT, AFTER_ESCAPE, AFTER_BRACKET, IN_PRIVATE_MODES } parser;
  uint32_t named;   // the tracked modes that the sequence at hand has listed so far
  unsigned number;  // the parameter being read
};

void modes_feed(struct modes *modes, const uint8_t *bytes, size_t count);

// Writes, as one blob, the escape sequences that take a reset terminal to these modes.
void modes_put(const struct modes *modes, struct buffer *out);
