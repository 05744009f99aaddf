// The host's keeper of a virtual machine, with the script in the place of QEMU and its guest.
#include <sys/resource.h>

#include "../../../keeper/vm/helpers.h"
#include "../../../keeper/vm/monitor.h"
#include "fuzz.h"

static struct ring console;

int model_landlock_prepare(void) { return -1; }
int model_machine_memory(void) { return -1; }
struct ring *model_machine_console(void) { return &console; }
int model_getrlimit(int resource, struct rlimit *limit) { return (void)resource, *limit = (struct rlimit){0}, 0; }

struct helpers model_helpers_start(void) {
  struct helpers helpers = {.notices = -1};
  helpers.qemu = child_start();
  helpers.files = child_start();
  helpers.port = file_open(PORT);
  helpers.console = file_open(OUTPUT_PIPE);
  return helpers;
}

void run_host(void) {
  CHECK(file_open(OTHER) == LAUNCHER_FD);
  struct service service = service_open();
  struct plan plan = {.generation = GENERATION, .mount_count = 1, .machine = {.boot_timeout_ms = 60000}};
  struct planned_mount agent = {.flags = MOUNT_SSH_AGENT, .tree = file_open(OTHER)};
  plan.mounts = &agent;
  console.start = console.end = 0;
  own_pid = 1;
  run_monitor(&plan, &service, -1);
}
