// Many sockets over one port. A lane joins a socket on the host to one in the guest, so that each behaves as if it were
// connected to the other. Each direction has credit of its own, so a lane that is not read holds up no other.
#pragma once

#include "../base/list.h"
#include "../serve/loop.h"
#include "port.h"
#include "referee.h"

// A keeper's clients, and the carriers of as many connections as a box can have.
#define MAX_LANES (1024 + 4096)

struct lane {
  struct watch watch;
  struct node in_bucket, in_state;
  uint32_t id;
  struct buffer out;  // what its socket has yet to take
  size_t credit;      // how much may be sent
  size_t window;      // the most that `out` and `granted` come to
  size_t granted;     // how much may yet arrive
  bool drained;       // its socket has no more to say
  bool end_due;       // the other side has no more to say, which its socket is told once `out` is empty
  bool closing;       // the other side has hung up, and so does this once `out` is empty
  struct conduct conduct;  // on the host
};

void lanes_open(void);
// Takes over `fd`, which must not block.
struct lane *lane_create(uint32_t id, int fd);
struct lane *lane_find(uint32_t id);
// Hangs up on both sides, whatever is unsent. The memory goes in `lanes_settle`.
void lane_cut(struct lane *lane);

size_t lanes_count(void);
// Whether any socket has yet to take something.
bool lanes_owe(void);

// For any frame of a lane's but LANE_OPEN. False if it breaks the protocol.
bool lanes_take(struct frame *frame);
// Flushes the port and frees, outside any event handler.
void lanes_settle(void);
