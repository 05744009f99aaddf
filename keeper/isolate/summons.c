#include "summons.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../serve/serve.h"

#define SUPERVISOR_FOLDER "supervisor"
#define LISTENER_FD 3
#define MAX_LOG_BYTES ((off_t)MIB)

static bool tell_supervisor(const struct plan *plan) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", plan->supervisor_socket);
  SCOPED_FD link = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  // Any other failure means that one is there, but is not listening for now.
  if (connect(link, (struct sockaddr *)&address, sizeof address) < 0) return errno != ENOENT && errno != ECONNREFUSED;
  dprintf(link, "%s\n", plan->call);
  return true;
}

// It is handed its socket ready made, so the boxes that ask while it starts are not lost, and start no second one.
static void start_supervisor(const struct plan *plan) {
  int listener = MUST(socket(AF_UNIX, SOCK_STREAM, 0), "make a socket");
  listen_at(listener, plan->supervisor_socket);
  if (MUST(fork(), "start the supervisor") > 0) return;

  struct stat status;
  bool is_long = stat("log", &status) == 0 && status.st_size > MAX_LOG_BYTES;
  int log = open("log", O_WRONLY | O_CREAT | O_APPEND | (is_long ? O_TRUNC : 0), 0600);
  if (log >= 0) dup2(log, STDERR_FILENO);
  sigset_t none;
  sigemptyset(&none);
  if (dup2(listener, LISTENER_FD) < 0 || setsid() < 0 || chdir("/") < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
    die("start the supervisor");
  close_from(LISTENER_FD + 1);
  execve(plan->supervisor_argv[0], plan->supervisor_argv, plan->supervisor_envp);
  die("run %s", plan->supervisor_argv[0]);
}

// The lock is on the folder, and lasts until this process exits.
__attribute__((noreturn)) static void reach_supervisor(const struct plan *plan) {
  close_from(3);
  MUST(chdir(plan->home), "enter the home folder");
  if ((mkdir(SUPERVISOR_FOLDER, 0700) < 0 && errno != EEXIST) || chdir(SUPERVISOR_FOLDER) < 0)
    die("enter the supervisor's folder");
  MUST(flock(open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), LOCK_EX), "lock the supervisor's folder");
  if (tell_supervisor(plan) || !plan->supervisor_argv[0]) _exit(0);
  start_supervisor(plan);
  _exit(!tell_supervisor(plan));
}

void summon_supervisor(const struct plan *plan) {
  if (plan->flags & PLAN_OWNED) {
    send(LAUNCHER_FD, "\n", 1, MSG_DONTWAIT);
    return;
  }
  // A grandchild is not this process's to wait for.
  pid_t child = fork();
  if (child == 0 && fork() == 0) reach_supervisor(plan);
  if (child == 0) _exit(0);
  if (child > 0) waitpid(child, NULL, 0);
}
