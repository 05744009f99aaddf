#include "oom.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "../limits/cgroups.h"
#include "../limits/proc.h"

// The alarm of version 1 comes before the kill, which waits for the kernel to write its log. It may not come at all.
#define KILL_PATIENCE_MS 1000
// A shell passes its child's fate on as its own exit code, once the child's memory has been freed.
#define PASSED_ON_CODE (128 + SIGKILL)
#define PASSED_ON_WITHIN_MS 5000

static struct watch alarm_watch;
static uint64_t kills_seen, look_until_ms;
// When the limit last ended a process that is no command of the keeper's, but a descendant of one.
static uint64_t stray_kill_at_ms;

static bool is_dying(const struct process *process) {
  uint64_t pending = strtoull(proc_field(proc_read(process->pid, "status"), "ShdPnd:"), NULL, 16);
  return pending >> (SIGKILL - 1) & 1;
}

// `killed` has been reaped after a SIGKILL, or is null.
static void match_kills(const struct process *killed) {
  uint64_t kills = proc_number(proc_read_from(cgroups.kills), "oom_kill ");
  if (kills <= kills_seen) return;
  uint64_t unmatched = kills - kills_seen;
  kills_seen = kills;
  look_until_ms = 0;
  FOR_EACH(process, &processes, struct process, in_all) {
    bool killed_by_keeper = process->presumed_dead_at_ms != 0;
    if (!unmatched || !process->pid || process->exited || process->worker || process->oom || killed_by_keeper) continue;
    process->oom = process == killed || is_dying(process);
    unmatched -= process->oom;
  }
  if (unmatched) stray_kill_at_ms = monotonic_ms();
}

static void on_alarm(struct watch *watch, uint32_t events) {
  (void)events;
  uint64_t count;
  if (watch->fd == cgroups.alarm && read(watch->fd, &count, sizeof count) > 0)
    look_until_ms = monotonic_ms() + KILL_PATIENCE_MS;
  match_kills(NULL);
}

void oom_open(void) {
  bool has_alarm = cgroups.alarm >= 0;
  alarm_watch = (struct watch){.fd = has_alarm ? cgroups.alarm : cgroups.kills, .ready = on_alarm};
  watch_for(&alarm_watch, has_alarm ? EPOLLIN : EPOLLPRI);
}

void oom_judge(struct process *process, struct exit_status exit) {
  if (cgroups.kills < 0 || process->worker) return;
  match_kills(exit.signal == SIGKILL ? process : NULL);
  if (exit.code == PASSED_ON_CODE && stray_kill_at_ms >= process->started_at_ms &&
      monotonic_ms() - stray_kill_at_ms < PASSED_ON_WITHIN_MS) {
    process->oom = true;
    stray_kill_at_ms = 0;
  }
}

void oom_settle(void) {
  if (!look_until_ms) return;
  match_kills(NULL);
  uint64_t now = monotonic_ms();
  if (now < look_until_ms) wake_at(now + 1);
  else look_until_ms = 0;
}
