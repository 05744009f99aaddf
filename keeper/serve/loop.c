#include "loop.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "../base/util.h"

static int epoll = -1;
static uint64_t next_deadline_ms;

void loop_open(void) {
  if (epoll < 0) epoll = MUST(epoll_create1(EPOLL_CLOEXEC), "create the event loop");
}

bool loop_turn(void) {
  int timeout_ms = -1;
  if (next_deadline_ms) {
    uint64_t now = monotonic_ms();
    timeout_ms = next_deadline_ms > now ? (int)MIN(next_deadline_ms - now, (uint64_t)INT_MAX) : 0;
  }
  struct epoll_event events[64];
  int count = epoll_wait(epoll, events, COUNT(events), timeout_ms);
  if (count < 0 && errno != EINTR) die("wait for events");
  for (int i = 0; i < count; i++) {
    struct watch *watch = events[i].data.ptr;
    if (watch->events) watch->ready(watch, events[i].events);
  }
  if (!next_deadline_ms || monotonic_ms() < next_deadline_ms) return false;
  next_deadline_ms = 0;
  return true;
}

void wake_at(uint64_t deadline_ms) {
  if (!next_deadline_ms || deadline_ms < next_deadline_ms) next_deadline_ms = deadline_ms;
}

bool deadline_passed(uint64_t deadline_ms) {
  if (!deadline_ms) return false;
  if (monotonic_ms() >= deadline_ms) return true;
  wake_at(deadline_ms);
  return false;
}

void watch_for(struct watch *watch, uint32_t events) {
  if (watch->fd < 0 || watch->events == events) return;
  int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  struct epoll_event event = {.events = events, .data.ptr = watch};
  MUST(epoll_ctl(epoll, operation, watch->fd, &event), "watch a descriptor");
  watch->events = events;
}

void watch_close(struct watch *watch) {
  if (watch->fd < 0) return;
  // Closing is not enough: a child that has not yet reached exec keeps the registration alive.
  watch_for(watch, 0);
  close(watch->fd);
  watch->fd = -1;
}
