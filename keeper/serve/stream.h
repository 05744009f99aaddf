// One output stream of a process: from its pipe or terminal into a ring.
#pragma once

#include "loop.h"
#include "modes.h"
#include "ring.h"

struct stream {
  struct watch watch;
  struct process *process;
  struct ring *ring;
  struct modes modes;  // at the ring's start; terminals only
  bool terminal;
  bool enlarged;      // its pipe has been given more room
  size_t owed_bytes;  // after the exit: the most that the process itself may have left unread
};

// Reads once, at most `room` bytes. Returns how many came.
size_t stream_read(struct stream *stream, size_t room);

// Notes that the process has exited, which fixes how much more belongs to it.
void stream_mark_exit(struct stream *stream);

// After the exit: reads what is owed, at most `room` bytes, and closes the stream when nothing is.
// Returns how many came.
size_t stream_drain(struct stream *stream, size_t room);

// A terminal's modes at an offset that is in its ring, or before that those at the ring's start.
struct modes stream_modes_at(const struct stream *stream, uint64_t offset);
