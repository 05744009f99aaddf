#include <signal.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

#include "../base/util.h"
#include "tools.h"

#define PATIENCE_US 500000

static void wake(int number) { (void)number; }

int lock_input(bool exclusive) {
  // The timer repeats, in case its first signal comes before the wait has begun.
  struct itimerval timer = {.it_interval.tv_usec = PATIENCE_US, .it_value.tv_usec = PATIENCE_US};
  if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake}, NULL) < 0 || setitimer(ITIMER_REAL, &timer, NULL) < 0 ||
      flock(STDIN_FILENO, exclusive ? LOCK_EX : LOCK_SH) < 0)
    die("take a lock");
  return 0;
}
