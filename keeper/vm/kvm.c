#include "kvm.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"

#define DEVICE "/dev/kvm"
#define STEP "give QEMU " DEVICE

static int twins_folder = -1;

void kvm_prepare(const struct plan *plan) {
  if (!(plan->flags & PLAN_KVM) || plan->ids.scheme != IDS_SHIFTED) return;
  struct stat device;
  MUST(stat(DEVICE, &device), STEP);
  SCOPED_FD context = (int)MUST(syscall(NR_FSOPEN, "tmpfs", NEW_CLOSE_ON_EXEC), STEP);
  MUST(syscall(NR_FSCONFIG, context, CONFIG_TEXT, "mode", "755", 0), STEP);
  MUST(syscall(NR_FSCONFIG, context, CONFIG_CREATE, NULL, NULL, 0), STEP);
  twins_folder = (int)MUST(syscall(NR_FSMOUNT, context, NEW_CLOSE_ON_EXEC, ATTR_NO_SUID), STEP);
  MUST(mknodat(twins_folder, "kvm", S_IFCHR, device.st_rdev), STEP);
  MUST(fchmodat(twins_folder, "kvm", 0666, 0), STEP);
}

void kvm_attach(const struct plan *plan) {
  if (!(plan->flags & PLAN_KVM)) return;
  if (twins_folder < 0) {
    MUST(mknod("dev/kvm", S_IFREG, 0), STEP);
    MUST(mount(DEVICE, "dev/kvm", NULL, MS_BIND, NULL), STEP);
  } else {
    MUST(mkdir("dev/twins", 0755), STEP);
    MUST(syscall(NR_MOVE_MOUNT, twins_folder, "", AT_FDCWD, "dev/twins", MOVE_FROM_FD), STEP);
    MUST(symlink("twins/kvm", "dev/kvm"), STEP);
  }
}
