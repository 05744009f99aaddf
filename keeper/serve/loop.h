// The event loop's primitives. With no deadline set the keeper sleeps until a descriptor wakes it.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

// Out of descriptors, a listener stays readable. Resting this long keeps that from spinning.
#define ACCEPT_REST_MS 50

// A handler may close any watch, but must not free one: it may be later in the same batch.
struct watch {
  int fd;  // -1 when closed
  uint32_t events;
  void (*ready)(struct watch *watch, uint32_t events);
};

void loop_open(void);
// Waits for one batch of events and runs their handlers. Returns true if a deadline has passed.
bool loop_turn(void);
// Ends the next turn by then (monotonic), even if that has passed.
void wake_at(uint64_t deadline_ms);
// True once `deadline_ms` (monotonic; 0 for never) has passed. Until then, it makes the loop wake for it.
bool deadline_passed(uint64_t deadline_ms);

// With no events, not even a hang-up wakes the loop.
void watch_for(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch);
