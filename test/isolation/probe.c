// Tries one thing that a box must not be able to do, and prints "ok" or the error's name.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static long connect_abstract(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
  socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  // Node pads an abstract name to the full length in some releases, and not in others.
  return connect(fd, (void *)&address, size) == 0 ? 0 : connect(fd, (void *)&address, sizeof address);
}

static long clone_into_user_namespace(void) {
  long pid = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
  if (pid == 0) _exit(0);
  return pid;
}

// Bounded, and its children only wait. They hold their places until the box ends.
static int fill_with_processes(int most) {
  int count = 0;
  for (pid_t pid; count < most && (pid = fork()) >= 0; count++)
    if (pid == 0) _exit(pause());
  printf("%d\n", count);
  fflush(stdout);
  return pause();
}

// With data waiting these return at once. Without, they would sleep holding the pipe's lock.
static long socket_to_pipe(const char *how) {
  int sockets[2], pipes[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0 || pipe(pipes) < 0 || write(sockets[1], "x", 1) < 0) abort();
  return *how == 'p' ? splice(sockets[0], NULL, pipes[1], NULL, 1, 0) : sendfile(pipes[1], sockets[0], NULL, 1);
}

// A tracer that never waits keeps the death of what it traces from the real parent.
static int hide_own_death(void) {
  pid_t self = getpid();
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (fork() == 0 && setsid() > 0) dprintf(1, ptrace(PTRACE_SEIZE, self, 0, 0) == 0 ? "traced\n" : "failed\n");
  return pause();
}

static long set_mode_through_proc(const char *path) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", open(path, O_PATH));
  return chmod(link, 04755);
}

// Sets the mode of /tmp/a, while a child keeps exchanging a link to the subject with one to a file of the box's own.
static long race_for_mode(const char *path) {
  if (symlink(path, "/tmp/a") < 0 || symlink("/tmp/own", "/tmp/b") < 0 || creat("/tmp/own", 0755) < 0) abort();
  pid_t child = fork();
  while (child == 0) renameat2(AT_FDCWD, "/tmp/a", AT_FDCWD, "/tmp/b", RENAME_EXCHANGE);
  int made = 0;
  for (int i = 0; i < 300 || !made; i++) made += chmod("/tmp/a", 04755) == 0;
  return kill(child, SIGKILL);
}

#define TRY(name, call) \
  if (strcmp(what, name) == 0) return puts((call) < 0 ? strerrorname_np(errno) : "ok") < 0

int main(int count, char **words) {
  const char *what = words[1], *subject = count > 2 ? words[2] : "";
  pid_t pid = atoi(subject);
  char zeroes[256] = {0};
  TRY("unshare", unshare(CLONE_NEWUSER));
  TRY("clone", clone_into_user_namespace());
  TRY("clone3", syscall(SYS_clone3, zeroes, 1));
  TRY("remount", mount(NULL, subject, NULL, MS_REMOUNT | MS_BIND, NULL));
  TRY("unmount", umount2(subject, MNT_DETACH));
  TRY("module", syscall(SYS_finit_module, -1, "", 0));
  TRY("bpf", syscall(SYS_bpf, 999, zeroes, 8UL));
  TRY("keyctl", syscall(SYS_keyctl, 0, -2, 1));
  TRY("io_uring", syscall(SYS_io_uring_setup, 1, zeroes));
  TRY("splice", socket_to_pipe("pipe"));
  TRY("sendfile", socket_to_pipe("file"));
  TRY("sendfile-at", sendfile(open("/dev/null", O_WRONLY), open("/etc/passwd", O_RDONLY), &(off_t){0}, 1));
  TRY("hide", hide_own_death());
  TRY("vsock", socket(AF_VSOCK, SOCK_STREAM, 0));
  TRY("ipsec", socket(AF_NETLINK, SOCK_RAW, 6));
  TRY("routes", socket(AF_NETLINK, SOCK_RAW, 0));
  TRY("sctp", socket(AF_INET, SOCK_SEQPACKET, 0));
  TRY("inject", ioctl(0, TIOCSTI, "#"));
  TRY("snapshot", ioctl(open("/dev/null", O_RDONLY), BTRFS_IOC_SNAP_CREATE, NULL));
  TRY("snapshot-2", ioctl(open("/dev/null", O_RDONLY), BTRFS_IOC_SNAP_CREATE_V2, NULL));
  TRY("drop-subvolume", ioctl(open("/dev/null", O_RDONLY), BTRFS_IOC_SNAP_DESTROY, NULL));
  TRY("drop-subvolume-2", ioctl(open("/dev/null", O_RDONLY), BTRFS_IOC_SNAP_DESTROY_V2, NULL));
  TRY("clone-file", ioctl(open("/dev/null", O_RDONLY), BTRFS_IOC_CLONE, -1));
  TRY("abstract", connect_abstract(subject));
  TRY("trace", ptrace(PTRACE_SEIZE, pid, 0, 0));
  TRY("limit", prlimit(pid, RLIMIT_NOFILE, &(struct rlimit){3, 3}, NULL));
  TRY("renice", setpriority(PRIO_PROCESS, (id_t)pid, 19));
  TRY("idle", sched_setscheduler(pid, SCHED_IDLE, &(struct sched_param){0}));
  TRY("pin", sched_setaffinity(pid, sizeof(long), (cpu_set_t *)&(long){1}));
  TRY("chmod", chmod(subject, 04755));
  TRY("fchmod", fchmod(open(subject, O_RDONLY), 04755));
  TRY("chmod-proc", set_mode_through_proc(subject));
  TRY("chmod-marked", syscall(SYS_fchmodat, AT_FDCWD, subject, 04755, 0x68667577));
  TRY("chmod-race", race_for_mode(subject));
  return strcmp(what, "fill") == 0 ? fill_with_processes(pid) : 2;
}
