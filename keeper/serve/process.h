// The processes that the keeper runs for its clients, from before their start until their exit has been seen.
#pragma once

#include "../base/list.h"
#include "ledger.h"
#include "spawn.h"
#include "stream.h"

#define MAX_PROCESSES 1024
#define MAX_ID_BYTES 64

struct process {
  struct node in_all, in_touched;
  struct node attachments;
  char id[MAX_ID_BYTES + 1];
  pid_t pid;  // 0 before the start, and for a main process with no command
  bool started, exited;
  bool seen;    // a client has received everything, so nothing needs keeping
  bool worker;  // one of the keeper's own programs: unlisted, and ended with its client
  bool tends_files;  // a worker that a pause leaves running
  bool tethered;     // hung up on once it has no client
  bool terminal;
  struct winsize size;
  struct exit_status exit;
  bool oom;  // the memory limit has ended it, or is doing so
  uint64_t started_at_ms, timeout_at_ms, presumed_dead_at_ms;
  bool timeout_rests;
  uint64_t timeout_left_ms;  // in place of `timeout_at_ms`, while that rests
  struct buffer label;  // the command's first words, each ended by NUL
  struct watch input;
  struct stream output[STREAM_COUNT];
};

extern struct node processes;
// Exists from boot, so that a client can attach before the start.
extern struct process *main_process;

void processes_open(struct ledger *ledger);
struct process *process_find(const char *id);
// Null, with errno set, past MAX_PROCESSES or out of memory.
struct process *process_create(const char *id);
// An empty command only marks the process started. Returns 0, or a refusal with errno set.
enum refusal process_start(struct process *process, struct command *command);
// Signals its whole group.
void process_signal(struct process *process, int number);
void process_resize(struct process *process, struct winsize size);
void process_exited(struct process *process, struct exit_status exit);

static inline bool process_finished(const struct process *process) {
  return process->exited && process->output[STDOUT].watch.fd < 0 && process->output[STDERR].watch.fd < 0;
}

// Stops the timeouts that rest while the box is paused, or lets them go on.
void processes_rest_timeouts(bool paused);

// Collects every child that has ended, orphans too. Returns whether any child is left.
bool processes_reap(void);

// Handlers only note that a process needs attention. `processes_settle` moves its bytes and frees what is done.
void process_touch(struct process *process);
bool processes_touched(void);
void processes_settle(void);
