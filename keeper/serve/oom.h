// Tells which commands the memory limit ended. The kernel counts its kills but does not say whose they were, so each is
// matched, as soon as it is counted, with a command that is dying just then.
#pragma once

#include "process.h"

void oom_open(void);
// Sets `oom` for a process that has just been reaped, if that is how it ended.
void oom_judge(struct process *process, struct exit_status exit);
// Does what is due, outside any event handler.
void oom_settle(void);
