// Each kind of leak: how it is found, and how one is planted, to show that it would be.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { namesIn, orElse, processes } from "./processes.js";

// All that a home keeps once it has no boxes or volumes. An org's home is the same, beneath its gateway's.
const LASTING = new RegExp(
  `^(orgs|gateway\\.(lock|postgresql)|admin-token|(orgs/\\w+/?)?(${[
    "",
    "bin(/keeper-[\\w-]+)?",
    "layers(/\\w.*)?",
    "keys(/(secrets|gateway))?",
    "supervisor(/(socket-\\d+|log))?",
    "records(/local)?",
    "boxes",
    "volumes",
  ].join("|")}))$`,
);
// These are kept for a stated time, whatever becomes of their boxes.
const HISTORIES = ["audit", "takeovers", "departures", "idempotency", "sign_ins"];

/** `owners` are the programs that are meant to be running. Only the database may have children. */
export function processLeaks(owners, databasePid) {
  const isExpected = ({ pid, parent }) =>
    [1, process.pid, databasePid, ...owners.map((owner) => owner.pid)].includes(pid) || parent === databasePid;
  return {
    find: () => processes().flatMap((each) => (isExpected(each) ? [] : `${each.pid} ${each.command}`)),
    async plant() {
      const child = spawn("sleep", ["1000"], { stdio: "ignore" });
      return () => child.kill() && once(child, "close");
    },
  };
}

/** A box's own mounts are in a namespace that lasts only as long as a process or a descriptor holds it. */
export function mountLeaks(folder) {
  // Nothing that an ordinary user starts here has the right to mount.
  if (process.geteuid() !== 0) return null;
  const mounts = () => fs.readFileSync("/proc/self/mountinfo", "utf8").split("\n");
  const before = new Set(mounts());
  return {
    find: () => mounts().filter((line) => !before.has(line)),
    plant() {
      execFileSync("mount", ["-t", "tmpfs", "planted", folder]);
      return () => execFileSync("umount", [folder]);
    },
  };
}

function descriptorsOf(pid) {
  const rows = ["tcp", "tcp6"].flatMap((name) =>
    orElse("", () => fs.readFileSync(`/proc/net/${name}`, "utf8")).split("\n"),
  );
  const connections = new Set(rows.map((row) => `socket:[${row.trim().split(/ +/)[9]}]`));
  const counts = new Map();
  for (const fd of namesIn(`/proc/${pid}/fd`)) {
    const target = orElse(null, () => fs.readlinkSync(`/proc/${pid}/fd/${fd}`));
    const kind = connections.has(target) ? "TCP" : target?.replace(/:\[\d+\]$/, "");
    if (kind) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  }
  return counts;
}

/** None may have more of any kind than it has now, but for the `connections` that it may keep to its peers. */
export function descriptorLeaks(spared) {
  const watched = spared.map((each) => ({ ...each, before: descriptorsOf(each.program.pid) }));
  const excessOf = ({ program, connections, before }) =>
    [...descriptorsOf(program.pid)].flatMap(([kind, count]) => {
      const most = kind === "TCP" ? connections : (before.get(kind) ?? 0);
      return count > most ? `${program.name} has ${count} of ${kind}, and not ${most}` : [];
    });
  return {
    find: () => watched.flatMap(excessOf),
    async plant() {
      await watched[0].program.toggleDescriptor();
      return () => watched[0].program.toggleDescriptor();
    },
  };
}

/** Other users of the machine have cgroups too, so these are known by their boxes' ids. */
export function cgroupLeaks(ids, parent) {
  const walk = (folder) =>
    orElse([], () => fs.readdirSync(folder, { withFileTypes: true })).flatMap((entry) => {
      if (!entry.isDirectory()) return [];
      return ids.has(/^holdfast-(\w+)-/.exec(entry.name)?.[1])
        ? join(folder, entry.name)
        : walk(join(folder, entry.name));
    });
  return {
    find: () => walk("/sys/fs/cgroup"),
    plant: () => plantFolder(`${parent}/holdfast-${[...ids.keys()][0]}-planted`),
  };
}

export function fileLeaks(home, temporary) {
  const walk = (folder) =>
    namesIn(join(home, folder)).flatMap((name) =>
      LASTING.test(folder + name) ? walk(`${folder}${name}/`) : folder + name,
    );
  return {
    find: () => [...walk(""), ...namesIn(temporary).map((name) => join(temporary, name))],
    plant: () => plantFolder(join(home, "planted")),
  };
}

function plantFolder(path) {
  fs.mkdirSync(path);
  return () => fs.rmdirSync(path);
}

/** Every table but the histories must have as many rows as it has now. */
export function rowLeaks(sql) {
  const tables = sql("select tablename from pg_tables where schemaname = 'public'").trim().split("\n");
  const counting = tables
    .filter((name) => !HISTORIES.includes(name))
    .map((name) => `select '${name} has ' || count(*) from ${name}`);
  const counts = () => sql(counting.join(" union all ")).trim().split("\n");
  const before = new Set(counts());
  return {
    find: () => counts().filter((line) => !before.has(line)),
    plant() {
      sql("insert into turns (name, gateway_id) select 'planted', min(id) from gateways");
      return () => sql("delete from turns where name = 'planted'");
    },
  };
}
