// Makes a booting box's cgroups, and tells its keeper where they are. keeper/limits/cgroups.h is the twin.

import { appendFileSync, mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { posix } from "node:path";
import type { LimitsInfo } from "../../../../api/limits.ts";
import { Writer } from "../../../../keeper/wire.ts";
import { errorCode, errorMessage, explained, unless } from "../../../../support/failures.ts";
import { readSetting } from "../../../../support/machine.ts";
import { isWithin } from "../../../../support/paths.ts";
import { quoted, randomId } from "../../../../support/text.ts";
import { type CgroupChoice, cannotLimit, requireSwapLimit } from "./choice.ts";
import { type Machine, type Position, positionOf, REST } from "./hierarchies.ts";
import { moveToScope } from "./scope.ts";

/** In the box's folder. The keeper removes the cgroups that it lists. */
const LIST_FILE = "cgroups";
// The kernel's default.
const CPU_PERIOD_US = 100_000;
// Each try again is for a process that was forked during the last.
const MAX_CLEARINGS = 20;

const MEMORY_FILES = {
  1: ["memory.usage_in_bytes", "memory.stat", "memory.oom_control", "cgroup.event_control"],
  2: ["memory.current", "memory.stat", "memory.events", null],
};

export interface BootingBox {
  id: string;
  folder: string;
  limits: LimitsInfo;
  /** Of the keeper's inner half. */
  pid: number;
}

function set(folder: string, name: string, value: string | number): void {
  try {
    writeFileSync(`${folder}/${name}`, String(value), { flag: "r+" });
  } catch (error) {
    throw explained(`write ${value} to ${quoted(`${folder}/${name}`)}`, error);
  }
}

/** Lets the children of a cgroup of version 2 have a controller. Unless it is the root, it may then hold no process. */
function shareOut(machine: Machine, { folder, controller }: Position): void {
  for (let tries = 1; ; tries++) {
    const pids = machine.exists(`${folder}/cgroup.type`) ? machine.read(`${folder}/cgroup.procs`) : "";
    if (pids) unless(["EEXIST"], () => mkdirSync(`${folder}/${REST}`));
    // One in another PID namespace shows as 0, which would mean this process.
    for (const pid of pids?.match(/^[1-9]\d*/gm) ?? []) {
      unless(["ESRCH"], () => writeFileSync(`${folder}/${REST}/cgroup.procs`, pid));
    }
    try {
      set(folder, "cgroup.subtree_control", `+${controller}`);
      return;
    } catch (error) {
      if (errorCode((error as Error).cause) !== "EBUSY" || tries === MAX_CLEARINGS) throw error;
    }
  }
}

/** Version 1 refuses a quota above an ancestor's, which holds the box to less anyway. */
function quotaWithin(machine: Machine, { folder, top }: Position, wantedUs: number): number {
  let quota = wantedUs;
  for (let each = folder; isWithin(each, top) && each !== "/"; each = posix.dirname(each)) {
    const share = Number(machine.read(`${each}/cpu.cfs_quota_us`)) / Number(machine.read(`${each}/cpu.cfs_period_us`));
    if (share > 0) quota = Math.min(quota, Math.floor(share * CPU_PERIOD_US));
  }
  return quota;
}

/** As cpu.max takes it. */
export function cpuQuota(cpus: number): string {
  return `${Math.round(cpus * CPU_PERIOD_US)} ${CPU_PERIOD_US}`;
}

function settingsOf(
  machine: Machine,
  position: Position,
  own: string,
  limits: LimitsInfo,
): [string, string | number][] {
  const { controller, version } = position;
  const ifThere = (name: string, value: number): [string, number][] =>
    machine.exists(`${own}/${name}`) ? [[name, value]] : [];
  if (controller === "pids") return [["pids.max", Number(limits.pids)]];
  if (controller === "cpu") {
    const quota = Math.round(Number(limits.cpus) * CPU_PERIOD_US);
    if (version === 2) return [["cpu.max", cpuQuota(Number(limits.cpus))]];
    return [["cpu.cfs_quota_us", quotaWithin(machine, position, quota)]];
  }
  const bytes = Number(limits.memory);
  if (version === 2) return [["memory.max", bytes], ...ifThere("memory.swap.max", 0)];
  // With a swappiness of 0 the limit never swaps, even where swap is not counted. A 0 in oom_control lets it kill.
  return [
    ["memory.limit_in_bytes", bytes],
    ...ifThere("memory.memsw.limit_in_bytes", bytes),
    ["memory.swappiness", 0],
    ["memory.oom_control", 0],
  ];
}

type MemoryCgroup = { folder: string; version: Position["version"] };

/** `entries` are the files that a command is moved in by. */
export function writeCgroups(writer: Writer, entries: string[], memory: MemoryCgroup | undefined): Writer {
  writer.blobs(entries);
  for (const file of MEMORY_FILES[memory?.version ?? 2]) writer.blob(memory && file ? `${memory.folder}/${file}` : "");
  return writer;
}

/** Each folder is added to `made` as soon as it exists. */
function makeEach(machine: Machine, choice: CgroupChoice, box: BootingBox, name: string, made: string[]): Buffer {
  const entries = new Set<string>();
  let memory: MemoryCgroup | undefined;
  for (const controller of choice.controllers) {
    const position = positionOf(machine, box.pid, controller);
    if (!position) throw cannotLimit([controller], "its keeper went while it started", "Start it again.");
    const own = `${position.folder}/${choice.parent === "caller" ? name : "box"}`;
    // In version 1, moving one thread spares a lock that the whole machine shares.
    const entry = `${own}/${position.version === 1 ? "tasks" : "cgroup.procs"}`;
    try {
      if (position.version === 2) shareOut(machine, position);
      if (!entries.has(entry)) {
        appendFileSync(`${box.folder}/${LIST_FILE}`, `${own}\n`, { mode: 0o600 });
        mkdirSync(own);
        made.push(own);
      }
      for (const [file, value] of settingsOf(machine, position, own, box.limits)) set(own, file, value);
    } catch (error) {
      const why = errorMessage(explained(`make the cgroup ${quoted(own)}`, error));
      const fix = `Check that the kernel has the whole ${controller} controller, and that this cgroup is yours alone.`;
      throw cannotLimit([controller], `its cgroup could not be set up. ${why.replace(/\.$/, "")}`, fix);
    }
    entries.add(entry);
    if (controller !== "memory") continue;
    requireSwapLimit(machine, own);
    memory = { folder: own, version: position.version };
  }
  return writeCgroups(new Writer(), [...entries], memory).frame(0, 0);
}

/** Resolves to the frame that the keeper waits for. It holds the box's lock meanwhile, and tidies up after a failure. */
export async function makeCgroups(machine: Machine, choice: CgroupChoice, box: BootingBox): Promise<Buffer> {
  // A copy of a home has boxes with the same ids, and systemd may still have the last boot's scope.
  const name = `holdfast-${box.id}-${randomId().slice(0, 6)}`;
  if (choice.parent !== "caller") await moveToScope(machine, choice, name, box.pid);
  const made: string[] = [];
  try {
    return makeEach(machine, choice, box, name, made);
  } finally {
    // Whoever tidies up after a keeper that was killed meanwhile may have read the list before these were made.
    if (!readSetting(`/proc/${box.pid}/cmdline`))
      for (const own of made) unless(["ENOENT", "EBUSY"], () => rmdirSync(own));
  }
}
