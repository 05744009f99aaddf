#include "inner.h"

#include <arpa/inet.h>
#include <errno.h>
#include <grp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../network/names.h"
#include "confine.h"
#include "ids.h"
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

static void become_box_root(void) {
  if (setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0) die("become the box's root");
}

// This process has every capability in its new user namespace, and none outside. Nothing of the box runs until
// `serve`, and any step that fails ends the boot.
void run_inner(struct plan *plan, struct service *service, int state) {
  bool shifted = plan->flags & PLAN_SHIFTED;
  if (!state_lock(state, INNER_HALF)) die("lock the box");
  if (!shifted) ids_map_own(&plan->maps);
  MUST(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP), "create namespaces");
  MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make mounts private");
  MUST(sethostname(plan->hostname, strlen(plan->hostname)), "set the host name");
  raise_loopback();
  if (!shifted) sources_open(plan);

  char go;
  if (read(service->lifeline, &go, 1) != 1) _exit(125);
  const char *lower = root_open_layers(plan);
  MUST(chdir(plan->folder), "enter the box's folder");
  if (shifted) become_box_root();
  // A change of ids resets both of these, so they come after it.
  MUST(prctl(PR_SET_DUMPABLE, 0), "shield the keeper");
  MUST(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the box to its outer half");

  root_enter(plan, lower);
  // The host's descriptors go, but for these. Closing `state` would drop the lock.
  const int kept[] = {service->listener, service->lifeline, state};
  close_from_but(LAUNCHER_FD + 1, kept, COUNT(kept));
  confine_box(plan, service);

  if (!write_all(service->lifeline, &(char){LIFELINE_READY}, 1)) _exit(125);
  report_fd = STDERR_FILENO;
  if (service->client != LAUNCHER_FD) close(LAUNCHER_FD);
  serve(service);
  _exit(0);
}
