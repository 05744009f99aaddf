#include "relay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../serve/linger.h"
#include "../serve/serve.h"

// Whoever has the lock is about to listen or about to leave, and either takes far less than this.
#define LOCK_PATIENCE_MS 5000
#define LOCK_PAUSE_US 10000

static int connect_to(const struct sockaddr_un *address) {
  int fd = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  if (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0) return fd;
  if (errno != ENOENT && errno != ECONNREFUSED) die("connect to the relay");
  close(fd);
  return -1;
}

// It keeps nothing of the login that started it, so sshd does not wait for it, and no hang-up reaches it.
__attribute__((noreturn)) static void become_relay(const char *path, int lock, int listener, int client) {
  MUST(setsid(), "leave the session");
  if (MUST(fork(), "start the relay") > 0) _exit(0);
  int nothing = MUST(open("/dev/null", O_RDWR), "open /dev/null");
  for (int fd = 0; fd < 3; fd++) MUST(dup2(nothing, fd), "leave the login's streams");
  const int kept[] = {lock, listener, client};
  close_from_but(3, kept, COUNT(kept));
  if (ftruncate(lock, 0) == 0) dprintf(lock, "%d\n", getpid());  // for people; nothing goes by it
  allow_plain_opens();
  linger_open();
  serve(&(struct service){
      .ledger = allocate_shared(sizeof(struct ledger)), .listener = listener, .client = client, .lifeline = -1, .notices = -1});
  unlink(path);
  _exit(0);  // this closes the terminals, and the kernel hangs up on their sessions
}

// The first connection is made before the relay is, or it would find itself unwanted and leave.
static int start_relay(const char *path, int lock) {
  int ends[2], status;
  int listener = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  listen_at(listener, path);
  MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make a socket");
  pid_t child = MUST(fork(), "start the relay");
  if (child == 0) become_relay(path, lock, listener, ends[1]);
  close(listener);
  close(ends[1]);
  MUST(waitpid(child, &status, 0), "start the relay");
  return ends[0];
}

int relay_reach(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  char lock_path[sizeof address.sun_path];
  snprintf(address.sun_path, sizeof address.sun_path, "%.64s.socket", name);
  snprintf(lock_path, sizeof lock_path, "%.64s.lock", name);
  SCOPED_FD lock = MUST(open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600), "open the relay's lock");

  // Only the lock says that there is no relay. One that merely does not answer still has its terminals.
  for (uint64_t deadline = monotonic_ms() + LOCK_PATIENCE_MS; monotonic_ms() < deadline; usleep(LOCK_PAUSE_US)) {
    int fd = connect_to(&address);
    if (fd >= 0) return fd;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0) return start_relay(address.sun_path, lock);
    if (errno != EWOULDBLOCK) die("take the relay's lock");
  }
  errno = EBUSY;
  die("reach the relay that has the lock");
}
