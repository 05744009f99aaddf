// The keeper: one small program that owns a box's processes, their terminals and their recent output.
// docs/architecture.md says how its parts fit.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/kernel.h"
#include "isolate/outer.h"
#include "isolate/seccomp.h"
#include "pod/pod.h"
#include "relay/relay.h"
#include "serve/serve.h"
#include "tools/tools.h"
#include "trees/requests.h"
#include "vm/guest.h"

// Whatever the launcher left ignored would stay ignored in every process of the box. The call is raw because libc
// will not touch the signals that it reserves.
static void reset_signals(void) {
  const unsigned long default_action[4] = {0};
  for (int number = 1; number < NSIG; number++)
    if (number != SIGKILL && number != SIGSTOP)
      MUST(syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t)), "reset signals");
  signal(SIGPIPE, SIG_IGN);
}

// The serving half alone: no isolation, and processes run as whoever started it.
static int serve_at(const char *path) {
  close_from(3);
  struct service service = {
      .ledger = allocate_shared(sizeof(struct ledger)),
      .listener = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"),
      .client = -1,
      .lifeline = -1,
      .notices = -1,
  };
  listen_at(service.listener, path);
  dprintf(STDOUT_FILENO, "ready %d\n", getpid());
  serve(&service);
  unlink(path);
  return 0;
}

int main(int count, char **words) {
  // A command can name the keeper's own file, as /proc/self/exe. A keeper that then served the box would hand it
  // that file, which is the host's.
  if (seccomp_is_confined()) die("run inside a box");
  reset_signals();
  const char *mode = count > 1 ? words[1] : "";
  // A host's shells keep the umask of their login.
  if (count == 4 && strcmp(mode, "relay") == 0) return bridge_to_relay(words[2], words[3]);
  umask(022);
  if (count == 2 && strcmp(mode, "boot") == 0) return boot_box();
  if (count == 2 && strcmp(mode, "guest") == 0 && getpid() == 1) run_guest();
  if (count == 3 && strcmp(mode, "pod") == 0) return run_pod(words[2]);
  if (count == 3 && strcmp(mode, "errand") == 0) return run_errand(words[2]);
  if (count == 3 && strcmp(mode, "serve") == 0) return serve_at(words[2]);
  if (count == 3 && strcmp(mode, "destroy") == 0) return destroy_box(words[2]);
  if (count == 4 && strcmp(mode, "kill") == 0) return kill_box(words[2], strtoull(words[3], NULL, 10));
  if (count == 3 && strcmp(mode, "lock") == 0) return lock_input(strcmp(words[2], "shared") != 0);
  if (count == 3 && strcmp(mode, "remove") == 0) return remove_mapped(words[2]);
  if (count == 2 && strcmp(mode, "tree") == 0) serve_tree();
  fputs("usage: holdfast-keeper boot | serve SOCKET | kill FOLDER GENERATION | destroy FOLDER | lock MODE"
        " | remove PATH | tree | relay FOLDER NAME | pod PLAN | errand FOLDER\n",
        stderr);
  return 125;
}
