#include "inner.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/layers.h"
#include "../limits/cgroups.h"
#include "../network/names.h"
#include "../setuid/change.h"
#include "../vm/monitor.h"
#include "confine.h"
#include "guards.h"
#include "root.h"
#include "sources.h"
#include "state.h"

static void set_address(int control, unsigned long request, uint32_t value) {
  struct ifreq alias = {.ifr_name = "lo:0"};
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(value)}};
  memcpy(&alias.ifr_addr, &address, sizeof address);
  MUST(syscall(SYS_ioctl, control, request, &alias), "address the loopback interface");
}

// With only 127.0.0.1, glibc would decide that the machine has no IPv4, and fail lookups for configured families.
static void raise_loopback(void) {
  SCOPED_FD control = MUST(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "raise the loopback interface");
  struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
  MUST(ioctl(control, SIOCSIFFLAGS, &up), "raise the loopback interface");
  set_address(control, SIOCSIFADDR, BOX_ADDRESS);
  set_address(control, SIOCSIFNETMASK, SYNTHETIC_MASK);
}

static void enter_own_files(const struct plan *plan, int disk) {
  MUST(chdir(plan->folder), "enter the box's folder");
  if (disk >= 0 && (syscall(NR_MOVE_MOUNT, disk, "", AT_FDCWD, ".", MOVE_FROM_FD) < 0 || fchdir(disk) < 0))
    die("mount the disk %s", plan->disk);
}

static const struct plan *own_plan;
static int own_state;

static void note_exit(const struct ledger *ledger) { state_write_exited(own_state, own_plan, ledger); }

// This process has every capability in its new user namespace, and none outside. Nothing of the box runs until
// `serve`, and any step that fails ends the boot.
void run_inner(struct plan *plan, struct service *service, int state, int disk) {
  if (state >= 0 && !state_lock(state, INNER_HALF)) die("lock the box");
  if (plan->flags & PLAN_CGROUPS) cgroups_open(LAUNCHER_FD);
  int namespaces = CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  MUST(unshare(namespaces | (guards_are_kept(plan) ? 0 : CLONE_NEWNS)), "create namespaces");
  MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make mounts private");
  MUST(sethostname(plan->hostname, strlen(plan->hostname)), "set the host name");
  if (!(plan->flags & PLAN_MACHINE)) raise_loopback();
  if (plan->ids.scheme != IDS_SHIFTED) sources_open(plan);

  char go;
  if (read(service->lifeline, &go, 1) != 1) _exit(125);
  const char *layers = layers_open(plan->layers);
  enter_own_files(plan, disk);
  // It is often by a group that a user may open /dev/kvm.
  (plan->flags & PLAN_KVM ? ids_become_root_in_groups : ids_become_root)(&plan->ids);
  // A change of ids resets both of these, so they come after it.
  MUST(prctl(PR_SET_DUMPABLE, 0), "shield the keeper");
  MUST(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the box to its outer half");

  // The outer half has no rights over subordinate ids.
  if (plan->ids.scheme == IDS_SUBORDINATE) root_prepare(plan, AT_FDCWD);
  root_enter(plan, layers);
  guards_hand_over(plan);
  setuid_find_places(plan);
  if (plan->flags & PLAN_MACHINE) run_monitor(plan, service, state);
  // The host's descriptors go, but for these. Closing `state` would drop the lock.
  int kept[3 + CGROUP_FILE_COUNT] = {service->listener, service->lifeline, state};
  memcpy(kept + 3, &cgroups, sizeof cgroups);
  close_from_but(LAUNCHER_FD + 1, kept, COUNT(kept));
  confine_box(plan, service);

  if (!write_all(service->lifeline, &(char){LIFELINE_READY}, 1)) _exit(125);
  report_fd = STDERR_FILENO;
  if (service->client != LAUNCHER_FD) close(LAUNCHER_FD);
  own_plan = plan;
  own_state = state;
  if (state >= 0 && !(plan->flags & PLAN_HELPER)) service->note_exit = note_exit;
  serve(service);
  _exit(0);
}
