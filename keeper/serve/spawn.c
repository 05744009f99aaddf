#include "spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../limits/cgroups.h"
#include "workers.h"

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

const struct confinement *confinement;

struct command command_take(struct frame *frame) {
  struct command command = {0};
  command.program = take_u8(frame);
  command.input = take_u8(frame);
  command.terminal = take_u8(frame);
  command.size.ws_col = (unsigned short)take_u32(frame);
  command.size.ws_row = (unsigned short)take_u32(frame);
  command.timeout_ms = take_u64(frame);
  command.uid = take_u32(frame);
  command.gid = take_u32(frame);
  command.cwd = take_text(frame);
  command.make_cwd = take_u8(frame);
  command.argv = take_texts(frame);
  command.envp = take_texts(frame);
  // Clients from before there were groups end here.
  size_t group_count = frame->left ? take_u32(frame) : 0;
  if (group_count > frame->left / sizeof(uint32_t)) frame->bad = true;
  else command.group_count = group_count;
  command.groups = allocate((command.group_count + 1) * sizeof *command.groups);
  for (size_t i = 0; i < command.group_count; i++) command.groups[i] = take_u32(frame);
  command.tethered = frame->left && take_u8(frame);
  if (frame->left) take_text(frame);  // the user's name, which is for a gateway
  command.timeout_rests = frame->left && take_u8(frame);
  // An id of -1 would mean "stay as you are" to the kernel.
  if (command.program > PROGRAM_SOCKET || command.input > STDIN_IF_ATTACHED || command.timeout_ms > INT64_MAX ||
      command.uid == (uid_t)-1 || command.gid == (gid_t)-1)
    frame->bad = true;
  return command;
}

void command_free(struct command *command) {
  free(command->argv);
  free(command->envp);
  free(command->groups);
}

static bool open_terminal(const struct command *command, struct child *child, int stdio[3]) {
  // A box could point the usual name, which is a link, anywhere.
  const char *maker = confinement ? "/dev/pts/ptmx" : "/dev/ptmx";
  int master = child->output[STDOUT] = open(maker, O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
  if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &command->size) < 0) return false;
  // Asking the master avoids a path, which the box could have redirected.
  stdio[0] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
  struct termios settings;
  if (stdio[0] < 0 || tcgetattr(stdio[0], &settings) < 0) return false;
  settings.c_iflag |= IUTF8;
  return tcsetattr(stdio[0], TCSANOW, &settings) == 0 && (stdio[1] = dup(stdio[0])) >= 0 &&
         (stdio[2] = dup(stdio[0])) >= 0 && (child->input = dup(master)) >= 0;
}

static bool open_pipe(int *read_end, int *write_end, const int *keepers_end) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return false;
  *read_end = ends[0];
  *write_end = ends[1];
  return fcntl(*keepers_end, F_SETFL, O_NONBLOCK) == 0;
}

static bool open_pipes(const struct command *command, struct child *child, int stdio[3]) {
  for (int i = 0; i < STREAM_COUNT; i++)
    if (!open_pipe(&child->output[i], &stdio[1 + i], &child->output[i])) return false;
  if (command->input == STDIN_CLOSED) return (stdio[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;
  return open_pipe(&stdio[0], &child->input, &child->input);
}

// A program can reopen /dev/stdout only if the pipe or terminal is its user's. This is also where a user that
// the box does not have comes to light.
static bool hand_over(const struct command *command, const struct child *child, const int stdio[3]) {
  for (int i = child->input < 0 ? 1 : 0; i < 3; i++)
    if (fchown(stdio[i], command->uid, command->gid) < 0) return false;
  return true;
}

__attribute__((noreturn)) static void give_up(int status, const char *what, const char *subject) {
  dprintf(STDERR_FILENO, "holdfast: %s %s: %s\n", what, subject,
          status == NOT_FOUND ? "command not found" : strerror(errno));
  _exit(status);
}

static bool make_working_folder(const struct command *command) {
  if (!confinement) return make_folder_for(command->cwd, (uid_t)-1, (gid_t)-1, NO_MAGIC_LINKS);
  return make_folder_for(command->cwd, command->uid, command->gid, NO_MAGIC_LINKS);
}

// Root may enter any folder, but may have to do without that capability from its confinement until its exec.
static bool enter_as_root(const struct command *command) {
  // O_PATH alone stops beneath an automount, which is how a guest sees each of the box's mounts.
  const int flags = O_PATH | O_DIRECTORY;
  SCOPED_FD folder = command->uid == 0 ? open_resolving(AT_FDCWD, command->cwd, flags, 0, NO_MAGIC_LINKS) : -1;
  return folder >= 0 && fchdir(folder) == 0;
}

// Until the exec this is a copy of the keeper, so its descriptors go first: with one left open, a working
// folder of /proc/self/fd/N would lead out of the box.
__attribute__((noreturn)) static void run_child(const struct command *command, const int stdio[3]) {
  for (int i = 0; i < 3; i++)
    if (dup2(stdio[i], i) < 0) _exit(CANNOT_EXECUTE);
  // Workers stay out, so that the files of a box at its limits can still be rescued.
  if (command->program == PROGRAM_COMMAND && !cgroups_join()) give_up(CANNOT_EXECUTE, "cannot limit", "the process");
  close_from_but(3, confinement ? &confinement->fd : NULL, confinement ? 1 : 0);

  sigset_t none;
  sigemptyset(&none);
  if (setsid() < 0 || (command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) ||
      signal(SIGPIPE, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
    give_up(CANNOT_EXECUTE, "cannot start", "a session");
  if (command->make_cwd && !make_working_folder(command))
    give_up(CANNOT_EXECUTE, "cannot make the working folder", command->cwd);
  bool entered = enter_as_root(command);
  if (confinement && !confinement->apply(command)) give_up(CANNOT_EXECUTE, "cannot confine", "the process");

  if (!entered && chdir(command->cwd) < 0) give_up(CANNOT_EXECUTE, "cannot enter the working folder", command->cwd);

  if (command->program == PROGRAM_FILES) serve_files();
  if (command->program == PROGRAM_TRUST) install_trust(command->argv);
  if (command->program == PROGRAM_DIAL) relay_port(command->argv[0]);
  if (command->program == PROGRAM_SOCKET) serve_socket(command->argv);
  environ = command->envp;  // so that the search uses the command's own PATH
  execvp(command->argv[0], command->argv);
  give_up(errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE, "cannot run", command->argv[0]);
}

enum refusal spawn(const struct command *command, struct child *child) {
  *child = (struct child){.pid = -1, .input = -1, .output = {-1, -1}};
  int stdio[3] = {-1, -1, -1};
  enum refusal refusal = 0;
  if (!(command->terminal ? open_terminal : open_pipes)(command, child, stdio)) refusal = REFUSE_SYSTEM;
  else if (confinement && !hand_over(command, child, stdio)) refusal = REFUSE_BAD_USER;
  // Not vfork: the box could stop the child before its exec, and the keeper would wait for ever.
  else if ((child->pid = fork()) < 0) refusal = REFUSE_SYSTEM;
  else if (child->pid == 0) run_child(command, stdio);

  for (size_t i = 0; i < COUNT(stdio); i++) close_scoped(&stdio[i]);
  if (refusal) {
    close_scoped(&child->input);
    for (int i = 0; i < STREAM_COUNT; i++) close_scoped(&child->output[i]);
  }
  return refusal;
}
