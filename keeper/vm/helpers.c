#include "helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../isolate/confine.h"
#include "../isolate/landlock.h"
#include "../isolate/root.h"
#include "../isolate/seccomp.h"
#include "machine.h"
#include "ticks.h"

// Their own memory, besides the guest's. QEMU's is mostly stacks and translated code that it has reserved and not used.
#define QEMU_DATA_BYTES (4096 * MIB)
#define FILES_DATA_BYTES (1024 * MIB)
#define MAX_THREADS 1024
// Above those that a helper is handed.
#define SPARE_FD 16

// `given` become its descriptors from 3 up. src/box/drivers/vm/command-lines.ts names them by number.
__attribute__((noreturn)) static void run(char **argv, rlim_t data_bytes, int console, int *given, size_t count) {
  for (size_t i = 0; i < count; i++) given[i] = MUST(fcntl(given[i], F_DUPFD, SPARE_FD), "run %s", argv[0]);
  if (dup2(console, STDOUT_FILENO) < 0 || dup2(console, STDERR_FILENO) < 0) die("run %s", argv[0]);
  report_fd = STDERR_FILENO;
  for (size_t i = 0; i < count; i++) MUST(dup2(given[i], 3 + (int)i), "run %s", argv[0]);
  close_from(3 + (int)count);
  if (!lower_limit(RLIMIT_DATA, data_bytes) || !lower_limit(RLIMIT_NPROC, MAX_THREADS) || !lower_limit(RLIMIT_CORE, 0) ||
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || chdir("/") < 0 || setsid() < 0)
    die("confine %s", argv[0]);
  execve(argv[0], argv, (char *[]){NULL});
  die("run %s", argv[0]);
}

// The last word is the kernel's command line.
static void tell_tick_rate(char **argv) {
  while (argv[1]) argv++;
  const char *rest = *argv;
  MUST(asprintf(argv, "tsc_early_khz=%" PRIu64 " %s", ticks_rate(), rest), "allocate memory");
}

// It sees none of the box's files, can write to no others, and has no capability.
static void confine_qemu(const struct plan *plan) {
  struct mount_request read_only = {.set = ATTR_READ_ONLY};
  if (chdir("/") < 0 || unshare(CLONE_NEWNS) < 0 || umount2(SERVED_ROOT, MNT_DETACH) < 0 ||
      syscall(NR_MOUNT_SETATTR, AT_FDCWD, "/", TREE_RECURSIVE, &read_only, sizeof read_only) < 0 ||
      !seccomp_confine_helper(NULL) || prctl(PR_SET_SECUREBITS, ROOT_IS_NOT_SPECIAL) < 0 ||
      setresgid(plan->gid, plan->gid, plan->gid) < 0 || setresuid(plan->uid, plan->uid, plan->uid) < 0 ||
      !confine_pass_on(0))
    die("confine QEMU");
}

// It has the rights of the box's root, and keeps them while it makes a file as someone else: the guest has judged that
// already, by groups that it does not pass on.
static void confine_files(const struct plan *plan, int ruleset) {
  if ((ids_are_many(&plan->ids) && setgroups(0, NULL) < 0) || (ruleset >= 0 && !landlock_enforce(ruleset)) ||
      (plan->flags & PLAN_NO_SETUID && !seccomp_forbid_setuid_files()) ||
      prctl(PR_SET_SECUREBITS, KEEP_CAPABILITIES_OVER_SETUID) < 0 || !confine_pass_on(confine_root_capabilities(plan)))
    die("confine virtiofsd");
}

static void open_pair(int ends[2]) { MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make a socket"); }

// virtiofsd takes only a listener. QEMU's end is connected here, so neither waits for the other to start.
static void open_vhost(int *listener, int *client) {
  struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "\0files"};
  *listener = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  *client = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  if (bind(*listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(*listener, 1) < 0 ||
      connect(*client, (struct sockaddr *)&address, sizeof address) < 0)
    die("join QEMU to virtiofsd");
}

struct helpers helpers_start(const struct plan *plan, int ruleset) {
  enum { OURS, THEIRS };
  int port[2], console[2], listener, client;
  open_pair(port);
  open_pair(console);
  open_vhost(&listener, &client);
  struct helpers helpers = {.port = port[OURS], .console = console[OURS]};
  confine_bound(plan);

  if ((helpers.qemu = MUST(fork(), "start QEMU")) == 0) {
    if (!(plan->flags & PLAN_KVM)) tell_tick_rate(plan->machine.qemu_argv);
    confine_qemu(plan);
    int given[] = {machine_memory(), port[THEIRS], client, console[THEIRS]};
    run(plan->machine.qemu_argv, QEMU_DATA_BYTES, console[THEIRS], given, COUNT(given));
  }
  if (!seccomp_confine_helper(&helpers.notices)) die("install the seccomp filter");
  if ((helpers.files = MUST(fork(), "start virtiofsd")) == 0) {
    confine_files(plan, ruleset);
    run(plan->machine.files_argv, FILES_DATA_BYTES, console[THEIRS], &listener, 1);
  }
  const int theirs[] = {port[THEIRS], console[THEIRS], listener, client, ruleset, machine_memory()};
  for (size_t i = 0; i < COUNT(theirs); i++) close_scoped(&theirs[i]);
  return helpers;
}
