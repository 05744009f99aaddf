// Processes that never run: a fork gives a number, and the script says what they write and when they end.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "../../../keeper/serve/connection.h"
#include "file.h"

#define FIRST_PID 100
#define MAX_CHILDREN 64

static struct {
  enum { ALIVE, DEAD, REAPED } state;
  int status;
} children[MAX_CHILDREN];
static size_t child_count;
pid_t own_pid;

void children_reset(void) { child_count = 0; }
pid_t model_getpid(void) { return own_pid; }

static void end(size_t index, int status) {
  if (children[index].state != ALIVE) return;
  children[index].state = DEAD;
  children[index].status = status;
  file_feed(file_of(SIGNALS, 0), &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo));
}

bool child_end(size_t index, int status) {
  for (size_t i = 0; i < child_count; i++) {
    if (children[(index + i) % child_count].state != ALIVE) continue;
    end((index + i) % child_count, status);
    return true;
  }
  return false;
}

pid_t child_start(void) {
  errno = EAGAIN;
  if (child_count == MAX_CHILDREN) return -1;
  children[child_count].state = ALIVE;
  return FIRST_PID + (pid_t)child_count++;
}

pid_t model_fork(void) {
  uint32_t rights = 0;
  FOR_EACH(connection, &connections, struct connection, in_all) rights |= connection->rights;
  CHECK(rights & (RIGHT_USE | RIGHT_MANAGE));
  return child_start();
}

// Any pid but that of a child which has yet to be reaped could be a stranger's.
int model_kill(pid_t pid, int number) {
  size_t index = (size_t)abs(pid) - FIRST_PID;
  CHECK(pid == -1 ? own_pid == 1 : index < child_count && children[index].state != REAPED);
  for (size_t i = 0; number == SIGKILL && i < child_count; i++)
    if (pid == -1 || i == index) end(i, SIGKILL);
  return 0;
}

pid_t model_waitpid(pid_t pid, int *status) {
  bool has_more = false;
  for (size_t i = 0; pid == -1 && i < child_count; i++) {
    has_more |= children[i].state == ALIVE;
    if (children[i].state != DEAD) continue;
    children[i].state = REAPED;
    if (status) *status = children[i].status;
    return FIRST_PID + (pid_t)i;
  }
  errno = ECHILD;
  return has_more ? 0 : -1;
}

int model_signalfd(void) { return file_open(SIGNALS); }

int model_pipe2(int ends[2]) {
  if ((ends[0] = file_open(OUTPUT_PIPE)) < 0) return -1;
  if ((ends[1] = file_open(INPUT_PIPE)) >= 0) return 0;
  model_close(ends[0]);
  return -1;
}

// Only a terminal's ends are copied.
int model_dup(int fd) { return file_open(file_at(fd)->kind == OUTPUT_PIPE ? INPUT_PIPE : OTHER); }

int model_tcgetattr(int fd, struct termios *settings) {
  *settings = (struct termios){.c_lflag = file_at(fd)->inode % 2 ? ICANON : 0};
  return 0;
}

// A thread's socket N is the one whose inode is N. The rest of /proc is much alike, and lists no process.
int model_open(const char *path) {
  static const char text[] = "sl\n 0: 0100007F:8000 0:0 07 0:0 0:0 0 0 0 1 2\nPPid:\t1\n";
  int fd = file_open(strstr(path, "ptmx") ? OUTPUT_PIPE : OTHER);
  if (fd < 0 || strncmp(path, "/proc/", 6) != 0) return fd;
  file_feed(file_at(fd), text, strlen(text));
  file_at(fd)->ended = true;
  const char *number = strstr(path, "/fd/");
  file_at(fd)->inode = number ? (uint64_t)atoi(number + 4) : 1;
  return fd;
}

ssize_t model_readlink(const char *path, char *target, size_t most) {
  return snprintf(target, most, "/bin/%c", path[strlen(path) - 1]);
}

void *model_opendir(void) {
  int fd = file_open(OTHER);
  return fd >= 0 && model_close(fd) == 0 ? children : NULL;
}

void *model_readdir(void) { return NULL; }
long model_sysconf(void) { return 100; }

int model_getrusage(int who, struct rusage *usage) {
  (void)who;
  *usage = (struct rusage){0};
  return 0;
}
