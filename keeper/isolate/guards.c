#include "guards.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "covers.h"
#include "root.h"
#include "stand-ins.h"

#define NAME_CHANGES (IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_DONT_FOLLOW)
// For when the user's quota of inotify is used up. Editors use much of it.
#define POLL_NS (250 * 1000 * 1000)
// Whoever has deleted a guarded name may be deleting the whole folder, which a new stand-in would keep from going.
#define DELETION_US (250 * 1000)

struct guard {
  int watch, stand_in;
  int folder;  // for an unseen pin: what was pinned, which is held so that its inode is not used again
};

static struct guard *guards;  // one for each of the plan's mounts
static int user_namespace = -1, mount_namespace = -1, alarm_fd = -1;
static bool is_polling;
enum { OUTER_END, INNER_END };
static int handover[] = {-1, -1};

static bool is_guard(const struct plan *plan, size_t i) { return plan->mounts[i].flags & MOUNT_GUARD; }

// A helper runs nothing of the box's.
bool guards_are_kept(const struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++)
    if (is_guard(plan, i)) return !(plan->flags & PLAN_HELPER);
  return false;
}

static bool holds_guards(const struct plan *plan, size_t holder) {
  for (size_t i = holder; i < plan->mount_count; i++)
    if (is_guard(plan, i) && plan->mounts[i].holder == &plan->mounts[holder]) return true;
  return false;
}

// Sends `*tree`, or receives it.
static bool pass_tree(int *tree, bool sending) {
  char byte = 0, control[CMSG_SPACE(sizeof *tree)] __attribute__((aligned(__alignof__(struct cmsghdr)))) = {0};
  struct msghdr message = {
      .msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *header = (void *)control;
  if (sending) {
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof *tree), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), tree, sizeof *tree);
    return sendmsg(handover[INNER_END], &message, 0) == 1;
  }
  if (recvmsg(handover[OUTER_END], &message, MSG_CMSG_CLOEXEC) != 1 || header->cmsg_type != SCM_RIGHTS) return false;
  memcpy(tree, CMSG_DATA(header), sizeof *tree);
  return true;
}

void guards_open_handover(const struct plan *plan) {
  if (guards_are_kept(plan)) MUST(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, handover), "make a socket");
}

void guards_hand_over(const struct plan *plan) {
  for (size_t i = 0; handover[INNER_END] >= 0 && i < plan->mount_count; i++)
    if (holds_guards(plan, i) && !pass_tree(&plan->mounts[i].tree, true)) die("guard %s", plan->mounts[i].target);
}

// If the inner half has failed, it has said why.
void guards_take_over(struct plan *plan) {
  if (!guards) return;
  close(handover[INNER_END]);
  for (size_t i = 0; i < plan->mount_count; i++) {
    plan->mounts[i].tree = -1;
    if (holds_guards(plan, i)) pass_tree(&plan->mounts[i].tree, false);
  }
  close(handover[OUTER_END]);
}

static bool watch_folders(const struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++) {
    if (!is_guard(plan, i)) continue;
    char path[PATH_MAX];
    const char *name;
    snprintf(path, sizeof path, "%s", plan->mounts[i].source.folder);
    guards[i].watch = inotify_add_watch(alarm_fd, split_path(path, &name), NAME_CHANGES);
    if (guards[i].watch < 0 && (errno == ENOSPC || errno == ENOMEM)) return false;
  }
  return true;
}

static void open_alarm(const struct plan *plan) {
  alarm_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
  if (alarm_fd >= 0 && watch_folders(plan)) return;
  close_scoped(&alarm_fd);
  is_polling = true;
  struct itimerspec often = {.it_interval.tv_nsec = POLL_NS, .it_value.tv_nsec = POLL_NS};
  alarm_fd = MUST(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "watch the guarded files");
  MUST(timerfd_settime(alarm_fd, 0, &often, NULL), "watch the guarded files");
}

// Returns one that cannot be had, or null.
static const struct planned_mount *provide_stand_ins(const struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++)
    if (!stand_in_provide(&plan->mounts[i], &guards[i].stand_in)) return &plan->mounts[i];
  return NULL;
}

void guards_begin(const struct plan *plan, pid_t keeper) {
  if (!guards_are_kept(plan)) return;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/ns/mnt", keeper);
  mount_namespace = MUST(open(path, O_RDONLY | O_CLOEXEC), "open the box's mounts");
  user_namespace = ids_namespace_of(keeper);
  guards = allocate(plan->mount_count * sizeof *guards);
  for (size_t i = 0; i < plan->mount_count; i++) {
    const struct planned_mount *planned = &plan->mounts[i];
    int folder = is_guard(plan, i) && cover_is_unseen(planned) ? open(planned->source.folder, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    guards[i] = (struct guard){.watch = -1, .stand_in = -1, .folder = folder};
  }
  const struct planned_mount *lacking = provide_stand_ins(plan);
  if (lacking) die("guard %s", lacking->source.folder);
  open_alarm(plan);
}

int guards_alarm(void) { return alarm_fd; }

static bool concerns_a_guard(const struct plan *plan, const struct inotify_event *event) {
  for (size_t i = 0; event->len && i < plan->mount_count; i++)
    if (guards[i].watch == event->wd && !strcmp(strrchr(plan->mounts[i].source.folder, '/') + 1, event->name)) return true;
  return event->mask & IN_Q_OVERFLOW;
}

static bool take_alarm(const struct plan *plan) {
  char events[16 * KIB] __attribute__((aligned(__alignof__(struct inotify_event))));
  ssize_t size = read(alarm_fd, events, sizeof events);
  for (ssize_t at = 0; !is_polling && at < size;) {
    const struct inotify_event *event = (const void *)(events + at);
    if (concerns_a_guard(plan, event)) return true;
    at += (ssize_t)(sizeof *event + event->len);
  }
  return is_polling;
}

static void forget_replaced_folders(const struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++) {
    if (guards[i].folder < 0 || is_named(guards[i].folder, AT_FDCWD, plan->mounts[i].source.folder)) continue;
    close(guards[i].folder);
    guards[i].folder = -1;
  }
}

// This child has every capability over the box's mounts, and is outside its PID namespace, so the box cannot touch it.
__attribute__((noreturn)) static void cover_all_again(const struct plan *plan) {
  if (setns(user_namespace, CLONE_NEWUSER) < 0 || setns(mount_namespace, CLONE_NEWNS) < 0) _exit(1);
  ids_become_root(&plan->ids);
  if (chdir(root_place(plan)) < 0) _exit(1);
  for (size_t i = 0; i < plan->mount_count; i++)
    if (is_guard(plan, i) && guards[i].folder < 0 && !cover_again(&plan->mounts[i])) _exit(1);
  _exit(0);
}

static bool cover_in_child(const struct plan *plan) {
  // A full quota is not worth the box's work.
  if (!is_polling) watch_folders(plan);
  forget_replaced_folders(plan);
  pid_t child = fork();
  if (child == 0) cover_all_again(plan);
  int status;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool lacks_a_stand_in(const struct plan *plan) {
  for (size_t i = 0; i < plan->mount_count; i++)
    if (stand_in_is_due(&plan->mounts[i])) return true;
  return false;
}

bool guards_mend(const struct plan *plan) {
  if (!take_alarm(plan)) return true;
  if (!cover_in_child(plan)) return false;
  if (!lacks_a_stand_in(plan)) return true;
  usleep(DELETION_US);
  provide_stand_ins(plan);  // on a full disk, the next alarm tries again
  return cover_in_child(plan);
}

void guards_end(const struct plan *plan) {
  if (!guards) return;
  // The box's root stays mounted for as long as these are open.
  for (size_t i = 0; i < plan->mount_count; i++) close_scoped(&plan->mounts[i].tree);
  close(mount_namespace);
  for (size_t i = 0; i < plan->mount_count; i++) stand_in_release(&plan->mounts[i], guards[i].stand_in);
}
