#include "hardware.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../limits/proc.h"
#include "../serve/loop.h"
#include "machine.h"

#define PORT_POLL_US 500
#define CONSOLE_AND_DEFAULT_LEVELS "3 2"
// More than virtiofsd can look up.
#define FILES_PER_MS 60
#define SHORTEST_LOOK_MS 20

// A box's keeper pivots, and that cannot be done from the kernel's first root.
static void leave_first_root(void) {
  if (mount("/", "/box", NULL, MS_BIND, NULL) < 0 || chdir("/box") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 ||
      chroot(".") < 0)
    die("leave the initramfs");
}

static void mount_kernels(const char *type, const char *path) { MUST(mount(type, path, type, 0, NULL), "mount %s", path); }

// The console would still be sending init's last words when the kernel panics, and the kernel's own log is sent at once.
static void report_through_kernel(void) {
  int log = open("/dev/kmsg", O_WRONLY | O_CLOEXEC);
  if (log >= 0 && write_text("/proc/sys/kernel/printk", CONSOLE_AND_DEFAULT_LEVELS)) report_fd = log;
}

// They are numbered in the order that they need each other.
static void load_modules(void) {
  for (int number = 0;; number++) {
    char path[32];
    snprintf(path, sizeof path, "/modules/%d", number);
    SCOPED_FD module = open(path, O_RDONLY | O_CLOEXEC);
    if (module < 0) return;
    if (syscall(SYS_finit_module, module, "", 0) < 0 && errno != EEXIST) die("load the kernel's module %d", number);
    unlink(path);
  }
}

// Its name depends on the order of the devices.
static int try_port(void) {
  glob_t found;
  if (glob("/dev/vport*p1", 0, NULL, &found) != 0) return -1;
  int port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
  globfree(&found);
  return port;
}

// The port appears, and then finds the host connected, each a moment later. The host times a boot that hangs here out.
static int open_port(void) {
  struct pollfd port = {.fd = -1};
  while ((port.fd = try_port()) < 0) usleep(PORT_POLL_US);
  while (poll(&port, 1, 0) != 0) usleep(PORT_POLL_US);
  return port.fd;
}

int hardware_open(void) {
  leave_first_root();
  mount_kernels("devtmpfs", "/dev");
  mount_kernels("proc", "/proc");
  mount_kernels("cgroup2", "/cgroup");
  report_through_kernel();
  load_modules();
  MUST(mount("holdfast", GUEST_ROOT, "virtiofs", MS_NODEV, NULL), "mount the box's files");
  return open_port();
}

struct ledger *hardware_ledger(void) {
  SCOPED_FD memory = MUST(open("/dev/mem", O_RDWR | O_CLOEXEC), "open /dev/mem");
  struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, memory, LEDGER_ADDRESS);
  if (ledger == MAP_FAILED) die("map /dev/mem");
  return ledger;
}

void hardware_catch_up(uint64_t host_ns) {
  struct timespec now = {.tv_sec = (time_t)(host_ns / NS_PER_SECOND), .tv_nsec = (long)(host_ns % NS_PER_SECOND)};
  if (host_ns > clock_ns(CLOCK_REALTIME)) MUST(clock_settime(CLOCK_REALTIME, &now), "set the clock");
}

void hardware_shed_files(uint64_t most) {
  static uint64_t look_at_ms = 1;
  if (!deadline_passed(look_at_ms)) return;
  SCOPED_FD counts = open("/proc/sys/fs/inode-nr", O_RDONLY | O_CLOEXEC);
  uint64_t remembered = strtoull(proc_read_from(counts), NULL, 10);
  if (remembered > most / 2) write_text("/proc/sys/vm/drop_caches", "2");
  look_at_ms = monotonic_ms() + MAX((most - MIN(remembered, most)) / FILES_PER_MS, (uint64_t)SHORTEST_LOOK_MS);
  wake_at(look_at_ms);
}
