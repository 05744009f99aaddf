#include "root.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/layers.h"
#include "../base/tree.h"
#include "../vm/kvm.h"
#include "mounts.h"
#include "review.h"

#define LOCKED_DOWN (MS_NOSUID | MS_NODEV | MS_NOEXEC)
// A guest can write to the /dev that it is served, which is in the host's memory.
#define SERVED_DEV_BYTES (16 * MIB)

static void make_own_folder(const struct plan *plan, int folder, const char *name) {
  if (mkdirat(folder, name, 0755) < 0 && errno != EEXIST) die("make the box's folder");
  if (plan->ids.scheme == IDS_SHIFTED)
    MUST(fchownat(folder, name, plan->host_root, plan->host_root, AT_SYMLINK_NOFOLLOW), "give the box its folder");
}

void root_prepare(const struct plan *plan, int files) {
  // A volatile overlay leaves a mark here that forbids mounting it again.
  if (!remove_tree(files, "work", REMOVE_FORCE) && errno != ENOENT) die("clear the overlay's work folder");
  make_own_folder(plan, files, "upper");
  make_own_folder(plan, files, "work");
}

// Whatever fails here is tried again, and reported, when the box is removed.
void root_discard(int folder) {
  static const char *const trees[] = {"upper", "work", "root", "disk"};
  for (size_t i = 0; i < COUNT(trees); i++) remove_tree(folder, trees[i], REMOVE_FORCE | REMOVE_FREE_AT_EXIT);
}

static void mount_root(const struct plan *plan, const char *layers) {
  if (access("root", F_OK) == 0) MUST(mount("root", "work", NULL, MS_BIND, NULL), "mount the root folder");
  else if (!layers_mount(layers, "upper", "work", "work", !(plan->flags & PLAN_THROWAWAY))) die("mount the overlay");
  MUST(chdir("work"), "enter the new root");
}

// These folders are mount points in every generation, so the box has had no way to replace them.
static void mount_fresh(const char *type, const char *path, unsigned long flags, const char *options) {
  SCOPED_FD point = MUST(open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, NO_SYMLINKS), "open /%s", path);
  MUST(mount(type, path, type, flags, options), "mount /%s", path);
}

static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"};

// What a file call writes to these is memory that no cgroup counts.
static void mount_memory(const char *path, const char *mode, uint64_t most_bytes) {
  char options[96];
  int length = snprintf(options, sizeof options, "mode=%s", mode);
  if (most_bytes)
    snprintf(options + length, sizeof options - (size_t)length, ",size=%" PRIu64 ",nr_inodes=%" PRIu64, most_bytes, most_bytes / KIB);
  mount_fresh("tmpfs", path, MS_NOSUID | MS_NODEV, options);
}

static void lay_out_devices(const struct plan *plan) {
  static const char *const links[][2] = {
      {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"},
      {"dev/stderr", "/proc/self/fd/2"}, {"dev/ptmx", "pts/ptmx"},
  };
  mount_memory("dev", "755", plan->flags & PLAN_MACHINE ? SERVED_DEV_BYTES : plan->memory_bytes);
  for (size_t i = 0; i < COUNT(devices); i++) MUST(mknod(devices[i] + 1, S_IFREG, 0), "make %s", devices[i]);
  for (size_t i = 0; i < COUNT(links); i++) MUST(symlink(links[i][1], links[i][0]), "make /%s", links[i][0]);
  if (mkdir("dev/shm", 0) < 0 || chmod("dev/shm", 01777) < 0 || mkdir("dev/pts", 0755) < 0) die("fill /dev");
}

static void mount_devices(void) {
  for (size_t i = 0; i < COUNT(devices); i++) MUST(mount(devices[i], devices[i] + 1, NULL, MS_BIND, NULL), "mount %s", devices[i]);
  // Terminals come from one pool for the whole machine.
  mount_fresh("devpts", "dev/pts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=256");
}

// All of these belong to the box's own namespaces. They are set through its own /proc: in the host's, every box
// would leave an entry of the same name, and each lookup would have to pass all the others.
static void tune(const struct plan *plan) {
  // With TCP Fast Open a send can stand in for a connect, and the keeper would not hear of it.
  if (!write_text("proc/sys/user/max_user_namespaces", "0") || !write_text("proc/sys/net/ipv4/tcp_fastopen", "0") ||
      !write_text("proc/sys/net/ipv4/ip_unprivileged_port_start", "0"))
    die("set the box's kernel settings");
  if (!ids_are_many(&plan->ids)) return;
  // The process cap counts for each user, and this box has many. From Linux 6.14 this bounds their sum. Before
  // that the setting is the machine's, and the kernel refuses the write, as the box is not the machine's root.
  char most[16];
  snprintf(most, sizeof most, "%u", 2 * plan->max_processes);
  write_text("proc/sys/kernel/pid_max", most);
}

// Most of what is dangerous in /proc belongs to the machine's root, which the box never is. These are the rest:
// what anyone may read of the host, and the settings of the box's own namespaces.
static void make_proc(const struct plan *plan) {
  static const char *const hidden[] = {"proc/cmdline", "proc/keys", "proc/sched_debug"};
  mount_fresh("proc", "proc", LOCKED_DOWN, NULL);
  tune(plan);
  for (size_t i = 0; i < COUNT(hidden); i++)
    if (mount("/dev/null", hidden[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT) die("hide /%s", hidden[i]);
  // In a guest, the box's root is the owner of this too.
  if (plan->flags & PLAN_GUEST && mount("/dev/null", "proc/sysrq-trigger", NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
    die("hide /proc/sysrq-trigger");
  MUST(mount("proc/sys", "proc/sys", NULL, MS_BIND, NULL), "protect /proc/sys");
  struct mount_request read_only = {.set = ATTR_READ_ONLY};
  MUST(syscall(NR_MOUNT_SETATTR, AT_FDCWD, "proc/sys", 0, &read_only, sizeof read_only), "protect /proc/sys");
}

// Leaves the box's root, which has no /proc and no device, for one that holds it and what a machine's helpers need.
static void wrap_for_helpers(const struct plan *plan) {
  SCOPED_FD served = MUST(open(".", O_PATH | O_CLOEXEC), "open the box's root");
  MUST(chdir(".."), "enter the box's folder");
  mount_memory("upper", "755", MIB);  // any folder will do, until the pivot
  if (chdir("upper") < 0 || mkdir("dev", 0755) < 0 || mkdir("proc", 0755) < 0 || mkdir("." SERVED_ROOT, 0755) < 0 ||
      syscall(NR_MOVE_MOUNT, served, "", AT_FDCWD, "." SERVED_ROOT, MOVE_FROM_FD) < 0)
    die("make the root of the machine's helpers");
  lay_out_devices(plan);
  mount_devices();
  kvm_attach(plan);
  make_proc(plan);
  mounts_attach(plan, MOUNT_FOR_HELPERS);
}

const char *root_place(const struct plan *plan) { return plan->flags & PLAN_MACHINE ? SERVED_ROOT : "/"; }

void root_enter(const struct plan *plan, const char *layers) {
  reviews_open(plan);
  mount_root(plan, layers);
  if (!(plan->flags & PLAN_GUEST)) lay_out_devices(plan);
  if (plan->flags & PLAN_OWN_SHM) mount_memory("dev/shm", "1777", plan->memory_bytes);
  if (!(plan->flags & PLAN_MACHINE)) {
    mount_devices();
    make_proc(plan);
  }
  mounts_attach(plan, 0);
  if (plan->flags & PLAN_MACHINE) wrap_for_helpers(plan);
  // With both arguments the same, the old root lands on top of the new one, and can be taken off it.
  MUST(syscall(SYS_pivot_root, ".", "."), "switch to the new root");
  MUST(umount2(".", MNT_DETACH), "let go of the host's root");
  MUST(chdir(root_place(plan)), "enter the new root");
}
