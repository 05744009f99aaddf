// A path can lead to a slow disk, and a change of mode can copy a whole file up. So each call is made by a child, and
// the keeper waits for none. A box that stops or kills that child holds up only its own such calls.
#include "queue.h"

#include <errno.h>
#include <fcntl.h>

#include "../base/util.h"
#include "../network/notices.h"
#include "../serve/loop.h"
#include "change.h"

// Each holds up a thread, and a box has about this many.
#define MAX_WAITING 4096

// A ring, whose first call is the one at hand. It is allocated when a box first needs it.
static struct seccomp_notice *waiting;
static size_t first, count;

static void on_outcome(struct watch *watch, uint32_t events);
static struct watch outcome = {.fd = -1, .ready = on_outcome};

__attribute__((noreturn)) static void run_child(int report) {
  const int kept[] = {report, notices_listener()};
  close_from_but(3, kept, COUNT(kept));
  uint8_t error = setuid_change(&waiting[first]) ? 0 : (uint8_t)(errno ? errno : EPERM);
  _exit(!write_all(report, &error, 1));
}

static bool start_child(void) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) return false;
  outcome.fd = ends[0];
  pid_t child = fork();
  if (child == 0) run_child(ends[1]);
  close(ends[1]);
  if (child > 0) watch_for(&outcome, EPOLLIN);
  return child > 0;
}

static void finish(int error) {
  watch_close(&outcome);
  notice_answer(waiting[first].id, error, 0);
  first = (first + 1) % MAX_WAITING;
  if (--count == 0) first = 0;
}

static void start_next(void) {
  while (count > 0 && !(notice_is_live(waiting[first].id) && start_child())) finish(EAGAIN);
}

static void on_outcome(struct watch *watch, uint32_t events) {
  (void)events;
  uint8_t error;
  finish(read(watch->fd, &error, 1) == 1 ? error : EPERM);
  start_next();
}

void setuid_enqueue(const struct seccomp_notice *notice) {
  if (count == MAX_WAITING) {
    notice_answer(notice->id, EAGAIN, 0);
    return;
  }
  if (!waiting) waiting = reallocate(NULL, MAX_WAITING * sizeof *waiting);
  waiting[(first + count++) % MAX_WAITING] = *notice;
  if (count == 1) start_next();
}
