// The profile for RuntimeDefault. containerd's lists what it allows; this lists what matters of the rest. It also
// refuses process_vm_readv and process_vm_writev, as older runtimes do.
import { constants } from "node:os";

const { EPERM, ENOSYS } = constants.errno;

const REFUSED = `
  pidfd_getfd process_vm_readv process_vm_writev process_madvise kcmp
  unshare setns mount umount umount2 pivot_root mount_setattr move_mount open_tree fsopen fsconfig fsmount fspick
  bpf perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register fanotify_init open_by_handle_at
  add_key request_key keyctl sethostname setdomainname syslog acct quotactl quotactl_fd swapon swapoff reboot vhangup
  init_module finit_module delete_module kexec_load kexec_file_load iopl ioperm settimeofday clock_settime
  get_mempolicy set_mempolicy mbind migrate_pages move_pages`;
// CLONE_NEWNS, and CLONE_NEWCGROUP to CLONE_NEWNET.
const NAMESPACE_FLAGS = [17, 25, 26, 27, 28, 29, 30].map((bit) => 2 ** bit);
const AF_VSOCK = 40;

function refuse(names, errnoRet, firstArgument) {
  return { names, action: "SCMP_ACT_ERRNO", errnoRet, args: firstArgument && [{ index: 0, ...firstArgument }] };
}

export const RUNTIME_DEFAULT = {
  defaultAction: "SCMP_ACT_ALLOW",
  architectures: process.arch === "x64" ? ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"] : undefined,
  syscalls: [
    refuse(REFUSED.trim().split(/\s+/), EPERM),
    refuse(["socket"], EPERM, { op: "SCMP_CMP_EQ", value: AF_VSOCK }),
    ...NAMESPACE_FLAGS.map((flag) =>
      refuse(["clone"], EPERM, { op: "SCMP_CMP_MASKED_EQ", value: flag, valueTwo: flag }),
    ),
    // Its flags are out of a filter's sight. With this error, libc falls back on clone.
    refuse(["clone3"], ENOSYS),
  ],
};
