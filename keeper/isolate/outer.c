#include "outer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/tree.h"
#include "../limits/cgroups.h"
#include "../serve/serve.h"
#include "../vm/machine.h"
#include "guards.h"
#include "inner.h"
#include "root.h"
#include "sources.h"
#include "ssh-agent.h"
#include "state.h"
#include "summons.h"

static void give_to_box(const struct plan *plan, int folder) {
  if (plan->ids.scheme == IDS_SHIFTED)
    MUST(fchownat(folder, "", plan->host_root, plan->host_root, AT_EMPTY_PATH), "give the box its folder");
}

static int open_folder(const struct plan *plan) {
  MUST(chdir(plan->home), "enter the home folder");
  bool made = mkdir(plan->folder, 0700) == 0;
  if (!made && errno != EEXIST) die("make the box's folder");
  // Its launcher's death may have led to the box's removal already, and then nobody would ever delete this.
  if (made && poll(&(struct pollfd){.fd = LAUNCHER_FD, .events = POLLRDHUP}, 1, 0) > 0) {
    rmdir(plan->folder);
    _exit(125);
  }
  int folder = MUST(open(plan->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the box's folder");
  give_to_box(plan, folder);
  return folder;
}

// Returns -1 for a box whose files are in its folder.
static int open_disk(const struct plan *plan) {
  if (!*plan->disk) return -1;
  int disk = disk_open(plan->disk);
  give_to_box(plan, disk);
  return disk;
}

static void tell(int lifeline, char message) { write_all(lifeline, &message, 1); }

static int open_shutdown_signals(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGHUP);
  MUST(sigprocmask(SIG_BLOCK, &set, NULL), "block signals");
  return MUST(signalfd(-1, &set, SFD_CLOEXEC), "watch for signals");
}

static void record_end(const struct plan *plan, struct ledger *ledger, int state) {
  if (!ledger->finished_at_ms) {
    // The keeper did not see the main command end, so it was killed, and the box with it.
    ledger->reason = ledger->reason == REASON_STOPPED ? REASON_STOPPED : REASON_KILLED;
    ledger->exit = (struct exit_status){.signal = SIGKILL, .timed_out = ledger->fault == FAULT_OVERDUE};
    ledger->finished_at_ms = wall_clock_ms();
  }
  state_write_ended(state, plan, ledger);
}

// Sleeps until the inner half has gone. `keeper` is an unreaped child, so its pid cannot be reused. Returns false if it
// was killed for a guard.
static bool watch_over(const struct plan *plan, struct ledger *ledger, int state, int lifeline, int signals,
                       pid_t keeper) {
  enum { LIFELINE, SIGNALS, OWNER_SOCKET, GUARDS };
  struct pollfd watched[] = {
      [LIFELINE] = {.fd = lifeline, .events = POLLIN},
      [SIGNALS] = {.fd = signals, .events = POLLIN},
      [OWNER_SOCKET] = {.fd = plan->flags & PLAN_OWNED ? LAUNCHER_FD : -1, .events = POLLRDHUP},
      [GUARDS] = {.fd = guards_alarm(), .events = POLLIN},
  };
  for (bool guarded = true;;) {
    if (poll(watched, COUNT(watched), -1) < 0 && errno != EINTR) kill(keeper, SIGKILL);
    if (watched[GUARDS].revents && !guards_mend(plan)) {
      kill(keeper, SIGKILL);
      watched[GUARDS].fd = -1;
      guarded = false;
    }
    struct signalfd_siginfo info;
    if (watched[SIGNALS].revents && read(signals, &info, sizeof info) > 0) tell(lifeline, LIFELINE_STOP);
    if (watched[OWNER_SOCKET].revents) {
      kill(keeper, SIGKILL);
      watched[OWNER_SOCKET].fd = -1;
    }
    char message;
    if (!watched[LIFELINE].revents) continue;
    if (read(lifeline, &message, 1) != 1) return guarded;
    if (plan->flags & PLAN_HELPER) continue;
    if (message == LIFELINE_SAVE) {
      machine_recall(ledger);
      record_end(plan, ledger, state);
    }
    if (message == LIFELINE_SUMMON) summon_supervisor(plan);
  }
}

// It goes where whoever is attached, or reads the logs, will see it.
static void tell_of_lost_guard(struct ledger *ledger) {
  static const uint8_t text[] = "[holdfast] killed: a hidden or read-only file could not be covered again after a change on the host.\r\n";
  if (!ledger->finished_at_ms) ring_append(&ledger->output[STDERR], text, sizeof text - 1);
}

// `namespace` is the box's, if only that gives rights over its files.
static void discard_files(const struct plan *plan, const struct ledger *ledger, int folder, int namespace) {
  // A stop may be half of a restart, so then it is for whoever asked to delete the files.
  if (!(plan->flags & PLAN_THROWAWAY) || ledger->reason == REASON_STOPPED) return;
  if (namespace < 0 || setns(namespace, CLONE_NEWUSER) == 0) root_discard(folder);
}

int boot_box(void) {
  report_fd = LAUNCHER_FD;
  close_from(LAUNCHER_FD + 1);
  struct plan *plan = plan_receive();
  bool helper = plan->flags & PLAN_HELPER, subordinate = plan->ids.scheme == IDS_SUBORDINATE;

  int folder = open_folder(plan);
  int state = MUST(openat(folder, STATE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open the box's state");
  if (!state_lock(state, OUTER_HALF) || state_holder(state, INNER_HALF))
    return dprintf(LAUNCHER_FD, "busy\n") < 0;
  if (!helper && state_generation(state) >= plan->generation) return dprintf(LAUNCHER_FD, "stale\n") < 0;

  cgroups_remove(folder);  // those of a boot whose outer half was killed

  ssh_agent_relay(plan);

  // Only real root may id-map a mount or open a disk, so that has to come before the new user namespace.
  if (plan->ids.scheme == IDS_SHIFTED) sources_open(plan);
  int disk = open_disk(plan);
  if (plan->flags & PLAN_MACHINE) machine_prepare(plan);

  int lifeline[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline), "make the lifeline");
  struct service service = {
      .ledger = allocate_shared(sizeof(struct ledger)),
      .listener = helper ? -1 : MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"),
      .client = helper ? LAUNCHER_FD : -1,
      .lifeline = lifeline[1],
  };
  service.ledger->generation = plan->generation;
  guards_open_handover(plan);
  int signals = open_shutdown_signals();

  // The network namespace is the slowest to make, so the inner half makes it while this one prepares the folder.
  pid_t keeper = ids_fork(&plan->ids, CLONE_NEWPID | (guards_are_kept(plan) ? CLONE_NEWNS : 0));
  if (keeper == 0) {
    close(lifeline[0]);
    close(signals);
    close(folder);
    run_inner(plan, &service, state, disk);
  }
  close(lifeline[1]);
  ids_give(keeper, &plan->ids);
  int namespace = subordinate ? ids_namespace_of(keeper) : -1;
  if (plan->ids.scheme == IDS_SHIFTED) sources_close(plan);
  MUST(fchdir(folder), "enter the box's folder");
  if (!subordinate) root_prepare(plan, disk < 0 ? folder : disk);
  close_scoped(&disk);
  guards_begin(plan, keeper);
  tell(lifeline[0], LIFELINE_GO);
  if (plan->flags & PLAN_CGROUPS) dprintf(LAUNCHER_FD, "forked %d\n", keeper);
  if (!helper) listen_at(service.listener, SOCKET_FILE);
  if (!helper && !(plan->flags & PLAN_THROWAWAY)) state_reserve(state);

  guards_take_over(plan);
  char message;
  if (read(lifeline[0], &message, 1) != 1) {
    waitpid(keeper, NULL, 0);  // it has reported why, unless it was killed
    machine_report_boot();
    guards_end(plan);
    cgroups_remove(folder);
    return 125;
  }
  // Removed during the boot, the box could never be found again.
  struct stat status;
  MUST(fstatat(folder, STATE_FILE, &status, 0), "find the box's state");
  if (!helper) state_write_up(state, plan, keeper);
  dprintf(LAUNCHER_FD, "ready %d\n", keeper);
  report_fd = STDERR_FILENO;
  if (!(plan->flags & PLAN_OWNED)) close(LAUNCHER_FD);

  // The listener stays open here, so "connection refused" means that the end has been recorded.
  bool guarded = watch_over(plan, service.ledger, state, lifeline[0], signals, keeper);
  waitpid(keeper, NULL, 0);
  machine_recall(service.ledger);
  if (!guarded) tell_of_lost_guard(service.ledger);
  guards_end(plan);
  ssh_agent_end();
  if (!helper) {
    record_end(plan, service.ledger, state);
    if (plan->flags & PLAN_CGROUPS) cgroups_remove(folder);
    discard_files(plan, service.ledger, folder, namespace);
  }
  // Clients watch these to know that the box has gone, and need not wait for the rest of this exit.
  close(state);
  close_scoped(&service.listener);
  if (plan->flags & PLAN_OWNED) close(LAUNCHER_FD);
  return 0;
}
