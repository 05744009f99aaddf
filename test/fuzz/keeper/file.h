// What the model knows of an open descriptor.
#pragma once

#include "../../../keeper/network/place.h"
#include "fuzz.h"

struct file {
  bool is_open;
  enum kind kind;
  uint64_t inode;
  uint8_t *bytes;  // what there is to read, from `start` to `end`
  size_t start, end;
  size_t room;  // how much more it takes
  bool ended, hung_up;
  uint32_t events;
  void *watch;
  enum kind accepts;  // these are for sockets
  unsigned waiting;
  int family;
  struct place local, peer;
  uint8_t header[FRAME_HEADER_BYTES];  // these follow the frames that a client is sent
  size_t header_bytes, payload_left;
};

// Fails unless it is open.
struct file *file_at(int fd);
// One of the open files of a kind, counted from the oldest, or null if there is none.
struct file *file_of(enum kind kind, size_t index);
void file_feed(struct file *file, const void *bytes, size_t count);
int model_close(int fd);
ssize_t model_read(int fd, void *bytes, size_t most);
ssize_t model_write(int fd, const void *bytes, size_t most);
