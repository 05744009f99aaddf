#include "ids.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel.h"

// Three ranges of three numbers, after the program's name and the pid.
#define MAX_MAP_WORDS 11

struct id_maps id_maps_take(struct frame *frame) {
  const char *uids = take_text(frame);
  return (struct id_maps){.uids = uids, .gids = take_text(frame)};
}

struct ids ids_take(struct frame *frame) {
  struct ids ids = {.scheme = take_u8(frame)};
  ids.maps = id_maps_take(frame);
  ids.uid_program = take_text(frame);
  ids.gid_program = take_text(frame);
  if (ids.scheme > IDS_SUBORDINATE) frame->bad = true;
  return ids;
}

static pid_t fork_into(unsigned long namespaces) {
  return (pid_t)MUST(syscall(SYS_clone, CLONE_NEWUSER | namespaces | SIGCHLD, 0, 0, 0, 0), "create namespaces");
}

static void write_maps(const char *process, const struct id_maps *maps) {
  char uid_map[64], gid_map[64];
  snprintf(uid_map, sizeof uid_map, "/proc/%s/uid_map", process);
  snprintf(gid_map, sizeof gid_map, "/proc/%s/gid_map", process);
  if (!write_text(uid_map, maps->uids) || !write_text(gid_map, maps->gids)) die("map user ids");
}

static void map_own(const struct id_maps *maps) {
  if (!write_text("/proc/self/setgroups", "deny")) die("map user ids");
  write_maps("self", maps);
}

// A process's maps belong to root while it is not dumpable, as the keeper is not from its unreadable file.
static void own_the_maps(const struct ids *ids) {
  if (ids->scheme != IDS_SHIFTED) MUST(prctl(PR_SET_DUMPABLE, 1), "map user ids");
}

pid_t ids_fork(const struct ids *ids, unsigned long namespaces) {
  own_the_maps(ids);
  pid_t child = fork_into(namespaces);
  if (child != 0) MUST(prctl(PR_SET_DUMPABLE, 0), "shield the keeper");
  else if (ids->scheme == IDS_SINGLE) map_own(&ids->maps);
  return child;
}

static pid_t start_mapping(const char *program, char *process, const char *map) {
  char name[] = "newidmap", numbers[128], *words[MAX_MAP_WORDS + 1] = {name, process}, *no_variables[] = {NULL};
  snprintf(numbers, sizeof numbers, "%s", map);
  for (size_t i = 2; i < MAX_MAP_WORDS; i++) words[i] = strtok(i == 2 ? numbers : NULL, " \n");
  pid_t mapper = MUST(fork(), "map subordinate ids");
  if (mapper != 0) return mapper;
  // What it says would be taken for this process's own report.
  int silence = open("/dev/null", O_WRONLY);
  if (silence >= 0 && dup2(silence, STDERR_FILENO) >= 0) execve(program, words, no_variables);
  _exit(1);
}

static bool succeeds(pid_t child) {
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

void ids_give(pid_t child, const struct ids *ids) {
  char process[16];
  snprintf(process, sizeof process, "%d", child);
  if (ids->scheme == IDS_SHIFTED) write_maps(process, &ids->maps);
  if (ids->scheme != IDS_SUBORDINATE) return;
  pid_t uids = start_mapping(ids->uid_program, process, ids->maps.uids);
  pid_t gids = start_mapping(ids->gid_program, process, ids->maps.gids);
  if (succeeds(uids) && succeeds(gids)) return;
  kill(child, SIGKILL);
  errno = EPERM;
  die("map subordinate ids");
}

int ids_namespace_of(pid_t child) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/ns/user", child);
  return MUST(open(path, O_RDONLY | O_CLOEXEC), "open a user namespace");
}

// Only a process outside a namespace can give it more than one id, so a child holds it meanwhile.
static int open_mapped_namespace(const struct ids *ids) {
  int hold[2];
  MUST(pipe2(hold, O_CLOEXEC), "create namespaces");
  pid_t child = ids_fork(ids, 0);
  if (child == 0) {
    close(hold[1]);
    _exit(read(hold[0], &(char){0}, 1) < 0);
  }
  ids_give(child, ids);
  int namespace = ids_namespace_of(child);
  close(hold[0]);
  close(hold[1]);
  MUST(waitpid(child, NULL, 0), "reap a helper");
  return namespace;
}

void ids_enter(const struct ids *ids) {
  if (ids_are_many(ids)) {
    SCOPED_FD namespace = open_mapped_namespace(ids);
    MUST(setns(namespace, CLONE_NEWUSER), "enter a user namespace");
  } else if (ids->scheme == IDS_SINGLE) {
    own_the_maps(ids);
    MUST(unshare(CLONE_NEWUSER), "create namespaces");
    map_own(&ids->maps);
  }
}

static void become_root(const struct ids *ids, bool keep_groups) {
  if (!ids_are_many(ids)) return;
  if ((!keep_groups && setgroups(0, NULL) < 0) || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
    die("become the box's root");
}

void ids_become_root(const struct ids *ids) { become_root(ids, false); }
void ids_become_root_in_groups(const struct ids *ids) { become_root(ids, ids->scheme == IDS_SUBORDINATE); }

int ids_open_namespace(const struct id_maps *maps) {
  // A zombie keeps its credentials, and with them its user namespace, until it is reaped.
  pid_t child = fork_into(0);
  if (child == 0) _exit(0);
  ids_give(child, &(struct ids){.scheme = IDS_SHIFTED, .maps = *maps});
  int namespace = ids_namespace_of(child);
  MUST(waitpid(child, NULL, 0), "reap a helper");
  return namespace;
}
