// What must be known of a box after its keeper has gone: how it ended, and its main command's last output.
// In a box this memory is shared with the outer half, which saves it even if the keeper is killed.
#pragma once

#include "protocol.h"
#include "ring.h"

struct exit_status {
  uint8_t code;    // meaningful when `signal` is 0
  uint8_t signal;
  uint8_t timed_out;
};

struct ledger {
  uint64_t generation;
  uint64_t started_at_ms, finished_at_ms;  // wall clock; 0 for not yet
  uint8_t phase, reason;
  struct exit_status exit;
  uint8_t fault;  // of a virtual machine, as vm/machine.h has them
  uint16_t fault_status;
  uint64_t written[STREAM_COUNT];  // by the exit. A ring has less while a paced reader keeps the rest in the pipe.
  struct ring output[STREAM_COUNT];
};
