// The one byte stream between a virtual machine's two keepers: a socket on the host, and a virtio-serial port in the
// guest. Both are of one release, since the initramfs is made for each, so its frames need no version.
#pragma once

#include "../base/wire.h"

#define MAX_PORT_PAYLOAD_BYTES (64 * KIB)

// A lane's frames have its id for their channel, and the others 0.
enum port_frame {
  LANE_OPEN = 1,    // to the guest: u8 lane_kind, u64 the host's clock in ns
  LANE_DATA = 2,
  LANE_CREDIT = 3,  // u32 more bytes that may be sent
  LANE_END = 4,     // the sender's side has no more to say, but still listens
  LANE_CLOSE = 5,   // it has hung up
  TO_GUEST_SETUP = 16,  // first, and of any size: u64 how many files the host can hold open, and the plan's `guest`
  TO_GUEST_STOP = 17,
  TO_HOST_REPORT = 32,  // lines for the launcher
  TO_HOST_READY = 33,
  TO_HOST_SUMMON = 34,
  TO_HOST_WANT_AGENT = 35,  // a program has connected to the SSH agent's socket
  TO_HOST_ENDED = 36,       // the box has ended, but a reader keeps its keeper there
  TO_HOST_FINISHED = 37,    // nothing more will come
};

enum lane_kind { LANE_TO_KEEPER = 0, LANE_TO_AGENT = 1 };

// `on_frame` returns false for one that breaks the protocol. After that, or at the port's end, it is closed.
void port_open(int fd, bool (*on_frame)(struct frame *frame));
bool port_was_abused(void);

// For `frame_begin`. Whatever is put here is sent by `port_flush`.
struct buffer *port_queue(void);
void port_send(uint32_t channel, enum port_frame type, const void *payload, size_t count);
// While it is, nothing may be queued on the other side's prompting. That is what bounds the queue.
bool port_is_crowded(void);
void port_flush(void);
