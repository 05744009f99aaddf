#include "box.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../network/flows.h"
#include "attachment.h"
#include "stillness.h"

// How long an ended box waits for readers that only follow, and for its last bytes to leave by the network. Paced
// readers are waited for as long as they live.
#define FOLLOWER_PATIENCE_MS 2000

static struct ledger *ledger;
static uint64_t kill_at_ms, leave_at_ms;
static bool has_children, others_signalled, killed;

void box_open(struct ledger *shared) {
  ledger = shared;
  processes_open(ledger);
}

enum phase box_phase(void) { return ledger->phase; }
uint64_t box_generation(void) { return ledger->generation; }

void box_send_state(struct connection *connection, uint32_t channel) {
  struct buffer *out = &connection->out;
  size_t mark = reply_begin(connection, channel, STATE);
  put_u64(out, ledger->generation);
  put_u8(out, ledger->phase);
  put_u8(out, ledger->reason);
  buffer_append(out, &ledger->exit, sizeof ledger->exit);
  put_u64(out, ledger->started_at_ms);
  put_u64(out, ledger->finished_at_ms);
  put_u8(out, stillness_paused());
  frame_end(out, mark, 0);
}

void box_announce(void) {
  FOR_EACH(connection, &connections, struct connection, in_all) {
    if (connection->rights & RIGHT_OBSERVE) box_send_state(connection, 0);
  }
}

static void enter(enum phase phase) {
  ledger->phase = (uint8_t)phase;
  if (phase > PHASE_RUNNING) stillness_end();
  box_announce();
}

static void signal_groups(int number) {
  FOR_EACH(process, &processes, struct process, in_all) process_signal(process, number);
}

static void signal_everything(int number) {
  // Only for the init of a PID namespace does -1 mean "the box" rather than "the machine".
  if (getpid() == 1) kill(-1, number);
  else signal_groups(number);
}

enum refusal box_start(struct command *command) {
  if (ledger->phase != PHASE_PREPARED || main_process->exited) return 0;
  enum refusal refusal = process_start(main_process, command);
  if (refusal) return refusal;
  ledger->started_at_ms = wall_clock_ms();
  enter(PHASE_RUNNING);
  return 0;
}

void box_stop(uint64_t grace_ms, enum reason reason) {
  if (ledger->phase == PHASE_ENDED) return;
  uint64_t deadline = monotonic_ms() + grace_ms;
  if (!kill_at_ms || deadline < kill_at_ms) kill_at_ms = deadline;
  if (ledger->phase == PHASE_STOPPING || main_process->exited) return;

  ledger->reason = (uint8_t)reason;
  enter(PHASE_STOPPING);
  // The main command goes first, so that it can wind down its own children in its own order.
  if (main_process->pid == 0) process_exited(main_process, (struct exit_status){0});
  process_signal(main_process, SIGTERM);
  process_signal(main_process, SIGCONT);
}

void box_abort(void) {
  if (!ledger->finished_at_ms) {
    if (ledger->reason != REASON_STOPPED) ledger->reason = REASON_KILLED;
    ledger->exit = (struct exit_status){.signal = SIGKILL};
    ledger->finished_at_ms = wall_clock_ms();
  }
  // The kernel would do this too, but only after the keeper's clients have seen it go.
  kill(-1, SIGKILL);
  while (waitpid(-1, NULL, __WALL) > 0) continue;
  _exit(128 + SIGKILL);
}

void box_reap(void) {
  has_children = processes_reap();
  stillness_disturb();
}

void box_settle(void) {
  if (ledger->phase == PHASE_ENDED) return;
  if (main_process->exited && !others_signalled) {
    others_signalled = true;
    ledger->exit = main_process->exit;
    ledger->finished_at_ms = wall_clock_ms();
    if (ledger->phase == PHASE_STOPPING) {
      signal_everything(SIGTERM);
      signal_everything(SIGCONT);
    } else {
      ledger->reason = main_process->oom ? REASON_OOM : ledger->exit.timed_out ? REASON_KILLED : REASON_EXITED;
      kill_at_ms = monotonic_ms();
    }
    box_reap();
  }
  if (!killed && deadline_passed(kill_at_ms)) {
    killed = true;
    signal_everything(SIGKILL);
  }
  if (others_signalled && !has_children) {
    leave_at_ms = monotonic_ms() + FOLLOWER_PATIENCE_MS;
    enter(PHASE_ENDED);
  } else if (others_signalled && ledger->phase != PHASE_STOPPING) {
    enter(PHASE_STOPPING);
  }
}

bool box_done(void) {
  if (ledger->phase != PHASE_ENDED) return false;
  bool patient = !deadline_passed(leave_at_ms);
  FOR_EACH(process, &processes, struct process, in_all) {
    if (attachments_any_paced(process) || (patient && !list_empty(&process->attachments))) return false;
  }
  return !(patient && flows_sending());
}
