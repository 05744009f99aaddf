#include "ids.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../base/kernel.h"

pid_t fork_into(unsigned long namespaces) { return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0); }

static void write_maps(const char *process, const struct id_maps *maps) {
  char uid_map[64], gid_map[64];
  snprintf(uid_map, sizeof uid_map, "/proc/%s/uid_map", process);
  snprintf(gid_map, sizeof gid_map, "/proc/%s/gid_map", process);
  if (!write_text(uid_map, maps->uids) || !write_text(gid_map, maps->gids)) die("map user ids");
}

void ids_map(pid_t child, const struct id_maps *maps) {
  char process[16];
  snprintf(process, sizeof process, "%d", child);
  write_maps(process, maps);
}

void ids_map_own(const struct id_maps *maps) {
  // These files belong to root while the process is not dumpable.
  MUST(prctl(PR_SET_DUMPABLE, 1), "map user ids");
  if (!write_text("/proc/self/setgroups", "deny")) die("map user ids");
  write_maps("self", maps);
}

int ids_open_namespace(const struct id_maps *maps) {
  // A zombie keeps its credentials, and with them its user namespace, until it is reaped.
  pid_t child = MUST(fork_into(CLONE_NEWUSER), "create namespaces");
  if (child == 0) _exit(0);
  ids_map(child, maps);
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/ns/user", child);
  int namespace = MUST(open(path, O_RDONLY | O_CLOEXEC), "open a user namespace");
  MUST(waitpid(child, NULL, 0), "reap a helper");
  return namespace;
}
