#include "confine.h"

#include <errno.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "landlock.h"
#include "seccomp.h"

enum capability {
  CHOWN = 0,
  DAC_OVERRIDE = 1,
  FOWNER = 3,
  FSETID = 4,
  KILL = 5,
  SETGID = 6,
  SETUID = 7,
  SETPCAP = 8,
  NET_BIND_SERVICE = 10,
  SYS_CHROOT = 18,
  AUDIT_WRITE = 29,
  SETFCAP = 31,
};
#define BIT(capability) ((uint32_t)1 << (capability))

static const struct plan *box;
static struct confinement each_child;

// Docker's default set, less raw sockets and device nodes. In a Pod the keeper has no more than that itself, so one is
// withheld, which no_new_privs has made useless anyway.
uint32_t confine_root_capabilities(const struct plan *plan) {
  return BIT(CHOWN) | BIT(DAC_OVERRIDE) | BIT(FOWNER) | BIT(FSETID) | BIT(KILL) | BIT(SETGID) | BIT(SETUID) |
         BIT(SETPCAP) | BIT(NET_BIND_SERVICE) | BIT(SYS_CHROOT) | BIT(AUDIT_WRITE) |
         (plan->flags & (PLAN_NO_SETUID | PLAN_POD) ? 0 : BIT(SETFCAP));
}

void confine_bound(const struct plan *plan) {
  for (unsigned long capability = 0;; capability++) {
    if (capability < 32 && confine_root_capabilities(plan) & BIT(capability)) continue;
    if (prctl(PR_CAPBSET_DROP, capability) == 0) continue;
    if (errno != EINVAL) die("drop capabilities");
    break;
  }
}

bool confine_pass_on(uint32_t capabilities) {
  struct capability_header header = {.version = CAPABILITY_ABI};
  struct capability_words words[2] = {{capabilities, capabilities, capabilities}};
  if (syscall(SYS_capset, &header, words) < 0) return false;
  for (unsigned long each = 0; each < 32; each++)
    if (capabilities & BIT(each) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, each, 0, 0) < 0) return false;
  return true;
}

static bool become(const struct command *command) {
  const struct ids *ids = &box->ids;
  if (ids_are_many(ids) && (setgroups(command->group_count, command->groups) < 0 ||
                            setresgid(command->gid, command->gid, command->gid) < 0 ||
                            setresuid(command->uid, command->uid, command->uid) < 0))
    return false;
  uint32_t permitted = command->uid == 0 ? confine_root_capabilities(box) : 0;
  // A command may name the keeper's own file, as /proc/self/exe. That file cannot be read, so the process is
  // not dumpable and the box gets no handle on it, provided that no capability overrides its mode during the
  // exec. Root gets them all back in the new program.
  bool may_override = ids->scheme == IDS_SHIFTED || command->program != PROGRAM_COMMAND;
  struct capability_header header = {.version = CAPABILITY_ABI};
  struct capability_words words[2] = {{.permitted = permitted, .effective = may_override ? permitted : 0}};
  return syscall(SYS_capset, &header, words) == 0;
}

static bool confine_one(const struct command *command) {
  // Whoever kept the ruleset open could add to it.
  SCOPED_FD ruleset = each_child.fd;
  if (ruleset >= 0 && command->program != PROGRAM_TRUST && !landlock_enforce(ruleset)) return false;
  // The workers need openat2, which this filter has to refuse; they never set those bits.
  if (box->flags & PLAN_NO_SETUID && command->program == PROGRAM_COMMAND && !seccomp_forbid_setuid_files()) return false;
  // The cap comes last, and is not the keeper's, so that a client can still get into a box that has reached it.
  return become(command) &&
         lower_limit(RLIMIT_NPROC, command->program == PROGRAM_COMMAND ? box->command_processes : box->max_processes);
}

// A cluster may have changed what the Pod asked for.
static void check_own_capabilities(const struct plan *plan) {
  struct capability_header header = {.version = CAPABILITY_ABI};
  struct capability_words words[2] = {0};
  uint32_t needed = confine_root_capabilities(plan) | BIT(SETFCAP);
  errno = EPERM;
  if (syscall(SYS_capget, &header, words) < 0 || (words[0].effective & needed) != needed) die("have its capabilities");
}

// The keeper itself keeps its capabilities. Having more than any process in the box is what stops them from
// tracing it or changing its priority.
void confine_box(const struct plan *plan, struct service *service) {
  box = plan;
  if (plan->flags & PLAN_POD) check_own_capabilities(plan);
  confine_bound(plan);
  if (plan->flags & PLAN_NO_NEW_PRIVILEGES) MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
  each_child = (struct confinement){.apply = confine_one, .fd = landlock_prepare(plan)};
  service->confinement = &each_child;
  if (!(plan->flags & PLAN_POD ? seccomp_confine_pod : seccomp_confine)(&service->notices))
    die("install the seccomp filter");
}
