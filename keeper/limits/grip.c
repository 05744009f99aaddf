#include "grip.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "../base/kernel.h"
#include "proc.h"

enum { TRACE_DETACH = 17, TRACE_SEIZE = 0x4206, TRACE_INTERRUPT = 0x4207 };
// Seizing a thread waits for its exec, which may be waiting for the keeper to reap its siblings.
#define SEIZE_PATIENCE_US 20000

struct held {
  pid_t id;
  int signal;  // one that it was about to take
};
struct roll {
  struct held *items;
  size_t count;
};

// Threads that have stopped for the keeper; and processes that were sent SIGSTOP, parents first.
static struct roll traced, signalled;
static bool gripping, may_slip, has_rival;
static sigjmp_buf escape;
static volatile sig_atomic_t seizing;

static void enrol(struct roll *roll, struct held item) {
  roll->items = reallocate(roll->items, (roll->count + 1) * sizeof item);
  roll->items[roll->count++] = item;
}

static bool trace(long request, pid_t thread, long data) { return syscall(SYS_ptrace, request, thread, 0L, data) == 0; }

// The kernel would restart the call after any handler that returns. The box can send this signal too, but not as the kernel.
static void on_alarm(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  if (seizing && info->si_code == SI_KERNEL) siglongjmp(escape, 1);
}

static void set_alarm(suseconds_t every_us) {
  struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER};
  struct itimerval timer = {.it_interval = {.tv_usec = every_us}, .it_value = {.tv_usec = every_us}};
  if (every_us) MUST(sigaction(SIGALRM, &action, NULL), "set an alarm");
  MUST(setitimer(ITIMER_REAL, &timer, NULL), "set an alarm");
  if (!every_us) signal(SIGALRM, SIG_DFL);
}

enum seizure { SEIZED, REFUSED, TIMED_OUT };

static enum seizure seize(pid_t thread) {
  if (sigsetjmp(escape, 0)) {
    seizing = false;
    return TIMED_OUT;
  }
  seizing = true;
  bool seized = trace(TRACE_SEIZE, thread, 0);
  seizing = false;
  return seized ? SEIZED : REFUSED;
}

static bool is_active(char state) { return state == 'R' || state == 'S'; }

// A parent that still ran would see its child stop, and a shell would take that for Ctrl-Z.
static void stop_by_signal(pid_t process, pid_t thread, pid_t parent) {
  if (parent > 1 && is_active(*proc_field(proc_read(parent, "status"), "State:"))) return;
  if (syscall(SYS_tgkill, process, thread, SIGSTOP) < 0) return;
  for (size_t i = 0; i < signalled.count; i++)
    if (signalled.items[i].id == process) return;
  enrol(&signalled, (struct held){.id = process});
}

static bool has_waking_timer(pid_t process) {
  char line[32];
  snprintf(line, sizeof line, "signal: %d/", SIGCONT);
  return strstr(proc_read(process, "timers"), line) != NULL;
}

// The parent of a vfork waits for its child, and a connect() for its verdict. Each stops as soon as its wait is over.
static bool only_waits(pid_t thread) {
  const char *place = proc_read(thread, "wchan");
  return strstr(place, "kernel_clone") || strstr(place, "vfork") || strstr(place, "seccomp");
}

// Returns false if the sweep has to end, so that the keeper can reap.
static bool hold(pid_t process, pid_t thread, struct sweep *sweep) {
  const char *status = proc_read(thread, "status");
  char state = *proc_field(status, "State:");
  pid_t tracer = (pid_t)proc_number(status, "TracerPid:"), parent = (pid_t)proc_number(status, "PPid:");
  uint64_t turns = proc_number(status, "voluntary_ctxt_switches:") + proc_number(status, "nonvoluntary_ctxt_switches:");
  sweep->mark = sweep->mark * 1000003 + ((uint64_t)thread << 32) + turns;
  if (!state) sweep->restless = true;  // it has just gone, and may have left a child
  if (!state || state == 'Z' || state == 'X') return true;

  enum seizure seizure = tracer ? REFUSED : seize(thread);
  if (seizure == TIMED_OUT) return false;
  bool stopped = state == 't' || state == 'T';
  if (seizure == SEIZED) sweep->restless = true;
  if (!((seizure == SEIZED || tracer == 1) && (state == 't' || trace(TRACE_INTERRUPT, thread, 0)))) {
    may_slip = true;
    if (tracer > 1) has_rival = true;
    if (!stopped) stop_by_signal(process, thread, parent);
    else if (!tracer && has_waking_timer(process)) sweep->restless = true;
  }
  if (is_active(state)) sweep->restless = true;
  else if (!stopped && !only_waits(thread)) sweep->blocked = true;
  return true;
}

// The first thread is taken before the others are listed: one that forks and exits, over and over, leaves little time.
static bool hold_process(pid_t process, struct sweep *sweep) {
  if (!hold(process, process, sweep)) return false;
  SCOPED_LISTING threads = list_threads(process);
  if (!threads) sweep->restless = true;
  for (pid_t thread; (thread = listing_next(threads));)
    if (thread != process && !hold(process, thread, sweep)) return false;
  return true;
}

struct sweep grip_tighten(bool (*spares)(pid_t process)) {
  gripping = true;
  SCOPED_LISTING all = list_processes();
  struct sweep sweep = {0};
  bool whole = all != NULL;
  set_alarm(SEIZE_PATIENCE_US);
  for (pid_t process; whole && (process = listing_next(all));) whole = spares(process) || hold_process(process, &sweep);
  set_alarm(0);
  if (!whole) sweep.restless = true;
  return sweep;
}

bool grip_may_slip(void) { return may_slip; }
bool grip_has_rival(void) { return has_rival; }

// Children go first, so that no parent finds one stopped. A thread that has yet to stop is let go when it does.
void grip_release(void) {
  gripping = may_slip = has_rival = false;
  while (signalled.count > 0) kill(signalled.items[--signalled.count].id, SIGCONT);
  while (traced.count > 0) {
    struct held thread = traced.items[--traced.count];
    trace(TRACE_DETACH, thread.id, thread.signal);
  }
}

void grip_take_stop(pid_t thread, int status) {
  bool is_event = status >> 16 != 0;
  struct held held = {.id = thread, .signal = is_event ? 0 : WSTOPSIG(status)};
  if (gripping) enrol(&traced, held);
  else trace(TRACE_DETACH, thread, held.signal);
}
