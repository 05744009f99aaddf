// Starts the two programs that make a machine. The guest may take either over, so each has less than a box's root.
#pragma once

#include "../isolate/plan.h"

struct helpers {
  pid_t qemu, files;
  int port, console;  // the keeper's ends
  int notices;        // where seccomp reports virtiofsd's changes of mode, or -1
};

// It confines the caller too, which is in the box's root. `ruleset` is the policy's, or -1, and is closed.
struct helpers helpers_start(const struct plan *plan, int ruleset);
