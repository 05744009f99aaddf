// A container as an OCI runtime's configuration, with the defaults of containerd.
import { RUNTIME_DEFAULT } from "./seccomp.js";

// containerd also gives MKNOD, which only its cgroup for devices makes safe.
const CAPABILITIES =
  "CHOWN DAC_OVERRIDE FSETID FOWNER NET_RAW SETGID SETUID SETFCAP SETPCAP NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE";
const MASKED = ["acpi", "kcore", "keys", "latency_stats", "timer_list", "sched_debug", "scsi"];
const READ_ONLY = ["bus", "fs", "irq", "sys", "sysrq-trigger"];

const mount = (type, destination, options) => ({ type, source: type, destination, options: options.split(" ") });
const SYSTEM_MOUNTS = [
  mount("proc", "/proc", "nosuid noexec nodev"),
  mount("tmpfs", "/dev", "nosuid mode=755 size=65536k"),
  mount("devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
  mount("sysfs", "/sys", "nosuid noexec nodev ro"),
  mount("tmpfs", "/sys/fs/cgroup", "nosuid noexec nodev mode=755"),
];

/** None is given beyond the default ones. */
function capabilitiesOf({ add = [], drop = [] } = {}) {
  const isKept = (name) => add.includes(name) || !(drop.includes("ALL") || drop.includes(name));
  const names = CAPABILITIES.split(" ")
    .filter(isKept)
    .map((name) => `CAP_${name}`);
  return { bounding: names, effective: names, permitted: names };
}

/** Of two at one place the later is kept, and a mount comes after those that it lies in. */
function bindMounts(binds) {
  const depthOf = ({ target }) => target.split("/").length;
  return [...new Map(binds.map((bind) => [bind.target, bind])).values()]
    .sort((a, b) => depthOf(a) - depthOf(b))
    .map(({ source, target, readOnly }) => ({
      ...mount("bind", target, `rbind rprivate ${readOnly ? "ro" : "rw"}`),
      source,
    }));
}

/** `holder` is the pid that has the Pod's namespaces. `usrOverlay` is the options of an overlay for /usr, if any. */
export function configurationOf({ pod, container, invocation, binds, holder, usrOverlay }) {
  const security = { ...pod.spec.securityContext, ...container.securityContext };
  const readonly = !!security.readOnlyRootFilesystem;
  const shared = Object.entries({ network: "net", ipc: "ipc", uts: "uts" });
  return {
    ociVersion: "1.0.2",
    root: { path: "root", readonly },
    process: {
      ...invocation,
      capabilities: capabilitiesOf(security.capabilities),
      rlimits: [{ type: "RLIMIT_NOFILE", soft: 1024, hard: 16_384 }],
      noNewPrivileges: security.allowPrivilegeEscalation === false,
    },
    mounts: [
      ...SYSTEM_MOUNTS,
      ...(usrOverlay ? [mount("overlay", "/usr", `${usrOverlay} nodev`)] : []),
      ...bindMounts(binds),
    ],
    linux: {
      namespaces: [
        { type: "pid" },
        { type: "mount" },
        ...shared.map(([type, name]) => ({ type, path: `/proc/${holder}/ns/${name}` })),
      ],
      maskedPaths: [...MASKED.map((name) => `/proc/${name}`), "/sys/firmware"],
      readonlyPaths: [...READ_ONLY.map((name) => `/proc/${name}`), ...(readonly && usrOverlay ? ["/usr"] : [])],
      seccomp: security.seccompProfile?.type === "RuntimeDefault" ? RUNTIME_DEFAULT : undefined,
    },
  };
}
