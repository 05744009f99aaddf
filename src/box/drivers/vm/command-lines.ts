// What QEMU, the guest's kernel and virtiofsd are told. keeper/vm/helpers.c hands over the descriptors that they name.
import type { Accel } from "../../../api/types.ts";
import type { Board } from "./guest-files.ts";
import { LEDGER_RANGE, type Size } from "./size.ts";

/** In the helpers' root. */
export const KERNEL_PATH = "/guest/kernel";
export const INITRAMFS_PATH = "/guest/initramfs";
const SERVED_ROOT = "/box";

const QemuFd = { memory: 3, port: 4, files: 5, console: 6 };
const LISTENER_FD = 3;

const BOARDS: Record<Board, string> = {
  // Linux leaves this board's PIC as it finds it, and one boot in twenty would take a tick from that for a fault.
  microvm: "microvm,acpi=on,rtc=on,pic=off,pit=off",
  q35: "q35,smbus=off,sata=off,i8042=off",
};
// An emulator is slower with five levels of page tables, and copies a byte at a time for a guest that thinks it fast.
const PROCESSORS: Record<Accel, string> = { kvm: "host", tcg: "max,la57=off,erms=off,fsrm=off" };
const ACCELERATORS: Record<Accel, string> = { kvm: "kvm", tcg: "tcg,tb-size=256" };
const SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

// These prepare for tracing and BPF, which a box may not use, and are a third of a boot.
const NEEDLESS_INITCALLS = [
  "ftrace_check_for_weak_functions",
  "trace_eval_init",
  "tracer_init_tracefs",
  "btf_module_init",
  "cubictcp_register",
  "slab_sysfs_init",
];

export interface Hardware {
  accel: Accel;
  board: Board;
  size: Size;
}

/** A panic resets the machine at once, at which QEMU exits. */
export function kernelWords({ accel, board }: Hardware): string[] {
  return [
    "loglevel=3 console=ttyS0 earlyprintk=ttyS0 panic=-1 oops=panic reboot=t",
    `memmap=${LEDGER_RANGE}`,
    "lsm=landlock audit=0 random.trust_cpu=on cryptomgr.notests no_timer_check",
    `initcall_blacklist=${NEEDLESS_INITCALLS}`,
    ...(board === "microvm" ? ["pci=off"] : []),
    // An emulated processor does not speculate, and its counter is the host's.
    ...(accel === "tcg" ? ["mitigations=off tsc=reliable"] : []),
  ];
}

/** The machine with no device. */
function boardWords({ accel, board, size }: Hardware): string[] {
  return [
    ...["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-sandbox", SANDBOX],
    ...["-machine", BOARDS[board], "-accel", ACCELERATORS[accel], "-cpu", PROCESSORS[accel]],
    ...["-smp", String(size.processors), "-m", `${size.memoryBytes}B`],
  ];
}

/** It has no network device and no disk. The kernel's command line comes last. */
export function qemuWords(hardware: Hardware): string[] {
  const bus = hardware.board === "microvm" ? "device" : "pci";
  const memory = `id=memory,size=${hardware.size.memoryBytes},mem-path=/proc/self/fd/${QemuFd.memory},share=on`;
  const sockets = (["port", "files", "console"] as const).map((name) => `socket,id=${name},fd=${QemuFd[name]}`);
  const devices = [
    `vhost-user-fs-${bus},chardev=files,tag=holdfast`,
    `virtio-serial-${bus},max_ports=2`,
    "virtserialport,chardev=port,nr=1",
    // What the guest frees goes back to the host.
    `virtio-balloon-${bus},free-page-reporting=on`,
  ];
  return [
    ...boardWords(hardware),
    ...["-object", `memory-backend-file,${memory}`, "-machine", "memory-backend=memory"],
    ...["-global", "virtio-mmio.force-legacy=false"],
    ...sockets.flatMap((socket) => ["-chardev", socket]),
    ...devices.flatMap((device) => ["-device", device]),
    ...["-serial", "chardev:console", "-kernel", KERNEL_PATH, "-initrd", INITRAMFS_PATH],
    ...["-append", [...kernelWords(hardware), "-- guest"].join(" ")],
  ];
}

export interface Serving {
  isRust: boolean;
  /** Whether it runs as the box's root. */
  isRoot: boolean;
  /** Whether a file may be given capabilities. */
  setsCapabilities: boolean;
  /** Whether much of what the box may change lies under an overlay: an OCI image, or a mount for review. */
  isLayered: boolean;
}

/** Writes are never cached in the guest, and it believes what it has read for a second. */
export function virtiofsdWords({ isRust, isRoot, setsCapabilities, isLayered }: Serving): string[] {
  const capabilities = `modcaps=-mknod${setsCapabilities ? "" : ":-setfcap"}`;
  const common = [`--fd=${LISTENER_FD}`, "--rlimit-nofile=0"];
  if (isRust) {
    const own = isRoot ? ["--sandbox=chroot", `--${capabilities}`] : ["--sandbox=none"];
    const features = [
      "--xattr",
      "--announce-submounts",
      "--killpriv-v2",
      "--no-readdirplus",
      "--inode-file-handles=never",
    ];
    return [...common, ...own, ...features, `--shared-dir=${SERVED_ROOT}`, "--cache=auto", "--log-level=warn"];
  }
  const features = "xattr,announce_submounts,killpriv_v2,no_readdirplus";
  // A hard link to an overlay's lower file has a new inode number, and this one cannot remove it until the guest has
  // looked it up again. dpkg does that at once.
  const caching = `cache=always,timeout=${isLayered ? 0 : 1}`;
  const options = `source=${SERVED_ROOT},sandbox=chroot,${capabilities},${features},${caching},log_level=warn`;
  return [...common, "-o", options];
}
