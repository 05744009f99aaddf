// Stops every thread of the box, with no cgroup. The keeper becomes each one's tracer: unlike SIGSTOP, that is hidden
// from parents, outlasts any SIGCONT, and leaves a stopped job stopped. Only a thread that cannot be traced, as it has a
// tracer already or the machine forbids it, gets SIGSTOP.
#pragma once

#include "../base/util.h"

// What one pass over the box saw. Nothing runs if two in a row have the same mark, and neither is restless.
struct sweep {
  bool restless;  // a thread was running, or may yet
  bool blocked;   // one is in a system call that no signal ends, and that may still have work to do
  uint64_t mark;  // differs if any thread has come, gone or run
};

// Tells all that runs to stop, but for the processes that `spares` picks. It never waits for long.
struct sweep grip_tighten(bool (*spares)(pid_t process));
// Whether a signal or a death in the box could set something going again.
bool grip_may_slip(void);
// Whether a thread has a tracer in the box. It runs again if that dies, of which the keeper may never be told.
bool grip_has_rival(void);
void grip_release(void);

// For a thread that `waitpid` reports as stopped, which it does only for those that the keeper traces.
void grip_take_stop(pid_t thread, int status);
