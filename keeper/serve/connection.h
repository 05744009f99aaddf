// One client's byte stream: frames in, frames out, and the bounds on both.
#pragma once

#include <sys/uio.h>

#include "../base/list.h"
#include "../base/wire.h"
#include "loop.h"
#include "protocol.h"

#define MAX_CONNECTIONS 1024

struct connection {
  struct watch watch;
  struct node in_all, in_touched;
  struct node attachments;
  struct buffer in, out;
  bool greeted;
  bool blocked;  // the socket took less than it was given
  uint32_t rights;
};

extern struct node connections;

// Takes over `fd`. Past MAX_CONNECTIONS it is closed.
void connection_adopt(int fd);
// Hangs up; the memory goes in `connections_settle`.
void connection_close(struct connection *connection);
// Sends what is buffered, and then gives up the descriptor. If the buffer could not be sent, it hangs up and returns -1.
int connection_surrender(struct connection *connection);

// Opens a frame in the connection's `out`; `frame_end` completes it, and `connections_settle` sends it.
size_t reply_begin(struct connection *connection, uint32_t channel, enum reply type);
void reply_empty(struct connection *connection, uint32_t channel, enum reply type);
void reply_error(struct connection *connection, uint32_t channel, enum refusal refusal, int system_error);

// Sends what is buffered and then `spans`, copying only what the socket does not take.
void connection_send(struct connection *connection, const struct iovec spans[2]);

bool connections_touched(void);
// Flushes and frees, outside any event handler.
void connections_settle(void);
