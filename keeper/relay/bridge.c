#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/wire.h"
#include "relay.h"

// A client speaks every few seconds. sshd may take hours to notice a link that is dead, and the relay's grace period
// only begins once this has gone.
#define SILENCE_S 20
#define GREETING 1

static void enter_private_folder(const char *folder) {
  struct stat status;
  MUST(chdir(folder), "enter the relay's folder");
  MUST(stat(".", &status), "look at the relay's folder");
  errno = EPERM;
  if (status.st_uid != geteuid() || status.st_mode & 077) die("trust the relay's folder");
}

// The login's environment, from which the client makes that of each command.
static void greet(void) {
  struct buffer out = {0};
  uint32_t count = 0;
  while (environ[count]) count++;
  size_t mark = frame_begin(&out, 0, GREETING);
  put_u32(&out, count);
  for (char **variable = environ; *variable; variable++) put_text(&out, *variable);
  frame_end(&out, mark, 0);
  if (!write_all(STDOUT_FILENO, out.bytes, buffer_length(&out))) die("greet the client");
  buffer_free(&out);
}

// With `patience_s`, the alarm ends the process once nothing has passed for that long.
static void copy(int from, int to, unsigned patience_s) {
  uint8_t bytes[64 * KIB];
  ssize_t count;
  do alarm(patience_s);
  while ((count = read(from, bytes, sizeof bytes)) > 0 && write_all(to, bytes, (size_t)count));
}

int bridge_to_relay(const char *folder, const char *name) {
  sigset_t none;
  sigemptyset(&none);
  MUST(sigprocmask(SIG_SETMASK, &none, NULL), "unblock signals");
  close_from(3);
  enter_private_folder(folder);
  int relay = relay_reach(name);
  greet();

  // One process for each direction keeps both to plain blocking calls. Neither outlasts the other.
  pid_t parent = getpid();
  if (MUST(fork(), "start the bridge") > 0) {
    copy(STDIN_FILENO, relay, SILENCE_S);
    return 0;
  }
  MUST(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the bridge's halves");
  if (getppid() == parent) copy(relay, STDOUT_FILENO, 0);
  if (getppid() == parent) kill(parent, SIGTERM);
  _exit(0);
}
