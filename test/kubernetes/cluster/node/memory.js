// Containers' memory limits, as cgroups of version 1 beneath this process's own. Under version 2 a cgroup that has
// processes cannot give its children limits, so there they are not enforced.
import * as fs from "node:fs";
import { join } from "node:path";
import { until } from "../programs.js";

// Version 1 has no memory.oom.group, and tells of a kill only through an eventfd, which Node cannot make.
const POLL_MS = 20;
const WRITABLE = "/dev/shm/cgroup";
// A hook is given the container's state, as JSON.
const JOIN = `/bin/sed -E 's/.*"pid":([0-9]+).*/\\1/' > "$0"`;
const UNITS = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40 };

function ownCgroup() {
  const path = /^\d+:memory:(.*)$/m.exec(fs.readFileSync("/proc/self/cgroup", "utf8"))?.[1];
  return path && join("/sys/fs/cgroup/memory", path);
}

export function canLimitMemory() {
  try {
    fs.accessSync(ownCgroup(), fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * What starts the node in a mount namespace where cgroups are read-only, since runc would make one for each container
 * in every hierarchy. Only the node's own memory cgroup can be written to, at a path that runc does not know.
 */
export function withReadOnlyCgroups() {
  const script = `
    hierarchies=$(findmnt --list --noheadings --output TARGET --types cgroup,cgroup2 || true)
    [ -z "$0" ] || mount -n --bind --mkdir "$0" ${WRITABLE}
    for point in $hierarchies; do mount -n -o remount,bind,ro "$point"; done
    exec "$@"`;
  return ["unshare", "--mount", "sh", "-ec", script, canLimitMemory() ? ownCgroup() : ""];
}

function bytesOf(quantity) {
  const [, number, unit] = /^(.*\d)(\D*)$/.exec(quantity);
  return Math.ceil(number * (UNITS[unit] ?? 1));
}

/** Calls `onKill` once the kernel has killed something in it. Gives null where memory cannot be limited. */
export function limitMemory(name, quantity, onKill) {
  if (!fs.existsSync(WRITABLE)) return null;
  const folder = join(WRITABLE, `pod-${name}`);
  fs.mkdirSync(folder);
  for (const file of ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"].map((name) => join(folder, name)))
    if (fs.existsSync(file)) fs.writeFileSync(file, `${bytesOf(quantity)}`);
  const hasKilled = () => /^oom_kill [1-9]/m.test(fs.readFileSync(join(folder, "memory.oom_control"), "utf8"));
  const timer = setInterval(() => hasKilled() && onKill(), POLL_MS);
  return {
    folder,
    /** An OCI hook that moves the container in, and leaves runc out. */
    hook: { path: "/bin/sh", args: ["sh", "-c", JOIN, join(folder, "cgroup.procs")] },
    hasKilled,
    async remove() {
      clearInterval(timer);
      await until(`${folder} was empty`, () =>
        fs.promises.rmdir(folder).then(
          () => true,
          () => false,
        ),
      );
    },
  };
}
