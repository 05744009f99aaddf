#include "hurry.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "../base/util.h"

#define LONGEST_WAIT_US 2000

static void on_alarm(int number) { (void)number; }

static void set_alarm(void (*handler)(int)) {
  MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL), "set an alarm");
}

// It repeats, since the first may go off before the call has begun.
static void set_timer(suseconds_t period_us) {
  struct itimerval timer = {.it_interval = {.tv_usec = period_us}, .it_value = {.tv_usec = period_us}};
  MUST(setitimer(ITIMER_REAL, &timer, NULL), "set an alarm");
}

void hurry_begin(void) {
  set_alarm(on_alarm);
  set_timer(LONGEST_WAIT_US);
}

// With a handler left in place, the box could interrupt the keeper anywhere.
void hurry_end(void) {
  int saved = errno;
  set_timer(0);
  set_alarm(SIG_DFL);
  errno = saved;
}

void hurry_close(const int *socket) {
  if (*socket < 0) return;
  hurry_begin();
  close(*socket);
  hurry_end();
}
