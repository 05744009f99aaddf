// Ending a box from outside, whether or not its keeper still answers.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/tree.h"
#include "../limits/cgroups.h"
#include "outer.h"
#include "state.h"

#define MAX_DELETIONS 8

// The lock is looked at again once the process is pinned, so that a reused pid is never signalled.
static void signal_holder(int state, enum half half, int number) {
  pid_t pid = state_holder(state, half);
  errno = EPERM;
  if (pid < 0) die("reach a box that was started in another PID namespace");
  SCOPED_FD process = pid ? (int)syscall(NR_PIDFD_OPEN, pid, 0) : -1;
  if (process >= 0 && state_holder(state, half) == pid &&
      syscall(NR_PIDFD_SEND_SIGNAL, process, number, NULL, 0) < 0 && errno != ESRCH)
    die("signal the box");
}

// Returns true, holding the outer lock, unless a generation after `last` has booted. It looks again and again, because a
// boot under way has no inner half to kill yet.
static bool take_over(int state, uint64_t last) {
  for (useconds_t pause_us = 250; state_generation(state) <= last; pause_us = MIN(pause_us * 2, 50000U)) {
    if (state_lock(state, OUTER_HALF) && !state_holder(state, INNER_HALF)) return true;
    signal_holder(state, INNER_HALF, SIGKILL);
    signal_holder(state, OUTER_HALF, SIGCONT);  // a stopped one could not record the end
    usleep(pause_us);
  }
  return false;
}

int kill_box(const char *folder, uint64_t generation) {
  int state = chdir(folder) < 0 ? -1 : open(STATE_FILE, O_RDWR | O_CLOEXEC);
  if (state < 0 && errno != ENOENT) die("open the box's state");
  if (state >= 0 && take_over(state, generation)) cgroups_remove(AT_FDCWD);
  return 0;
}

int destroy_box(const char *folder) {
  char copy[PATH_MAX];
  const char *name;
  snprintf(copy, sizeof copy, "%s", folder);
  int parent = open(split_path(copy, &name), O_PATH | O_DIRECTORY | O_CLOEXEC);
  // Once the state file has gone, and its lock with it, a boot that was on its way can fill the folder again.
  for (int tries = 0; parent >= 0 && tries < MAX_DELETIONS; tries++) {
    kill_box(folder, UINT64_MAX);
    if (remove_tree(parent, name, REMOVE_FORCE)) return 0;
    if (errno != ENOTEMPTY) break;
  }
  if (errno != ENOENT) die("delete the box's folder");
  return 0;
}
