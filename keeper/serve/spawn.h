// Starts one child: its pipes or terminal, its identity, and then its program.
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

#include "../base/wire.h"
#include "protocol.h"

// Points into the frame that it was taken from.
struct command {
  enum program program;
  enum input_mode input;
  bool terminal;
  bool tethered;  // hung up on once it has no client
  struct winsize size;
  uint64_t timeout_ms;  // 0 for none
  bool timeout_rests;   // it does not count while the box is paused
  uid_t uid;
  gid_t gid;
  const char *cwd;
  bool make_cwd;
  char **argv, **envp;
  size_t group_count;
  gid_t *groups;  // besides `gid`
};

static inline bool command_tends_files(const struct command *command) {
  return command->program == PROGRAM_FILES || command->program == PROGRAM_TRUST;
}

struct child {
  pid_t pid;
  int input, output[STREAM_COUNT];  // the keeper's non-blocking ends; -1 where there is none
};

struct confinement {
  // Runs in each child before it does anything for its client.
  bool (*apply)(const struct command *command);
  int fd;  // the one descriptor that `apply` needs, and closes; or -1
};
// Without one, children are whoever the keeper is.
extern const struct confinement *confinement;

// Whether or not the frame turns out bad, the result is given to `command_free`.
struct command command_take(struct frame *frame);
void command_free(struct command *command);

// Returns 0, or a refusal with errno set. A program that cannot be run is no refusal: the child says so on its
// stderr, and exits with 126 or 127 as a shell would.
enum refusal spawn(const struct command *command, struct child *child);
