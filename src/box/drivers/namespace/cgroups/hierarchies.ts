// Finds where a process is in the cgroup tree that has a controller: version 1 has a tree for each, version 2 one for
// all, and a machine may have both.
import { accessSync, constants, existsSync } from "node:fs";
import { posix } from "node:path";
import { readSetting } from "../../../../support/machine.ts";
import { isWithin } from "../../../../support/paths.ts";
import { type MountEntry, parseMountTable } from "../mount-table.ts";

export type Controller = "memory" | "cpu" | "pids";

/** In version 2 a cgroup with processes cannot share out controllers, so its processes are moved to this child of it. */
export const REST = "holdfast-rest";

/** All that decisions about cgroups go by. */
export interface Machine {
  uid: number;
  read(path: string): string | undefined;
  exists(path: string): boolean;
  mayWrite(path: string): boolean;
}

export interface Position {
  controller: Controller;
  version: 1 | 2;
  /** Where the tree is mounted. */
  top: string;
  /** The process's cgroup. */
  folder: string;
}

export function thisMachine(): Machine {
  const mayWrite = (path: string) => {
    try {
      accessSync(path, constants.W_OK);
      return true;
    } catch {
      return false;
    }
  };
  return { uid: process.geteuid?.() ?? 0, read: readSetting, exists: existsSync, mayWrite };
}

export function cgroupMounts(machine: Machine): MountEntry[] {
  return parseMountTable(machine.read("/proc/self/mountinfo") ?? "").filter(({ type }) => /^cgroup2?$/.test(type));
}

/** Null if no mounted tree shows the process's cgroup. One of version 2 may still lack the controller. */
export function positionOf(machine: Machine, pid: number | "self", controller: Controller): Position | null {
  const memberships = (machine.read(`/proc/${pid}/cgroup`) ?? "").split("\n").flatMap((line) => {
    const [, names, path] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
    return names === undefined || path === undefined ? [] : [{ names: names.split(","), path }];
  });
  const own = memberships.find(({ names }) => names.includes(controller));
  const path = (own ?? memberships.find(({ names }) => names[0] === ""))?.path;
  // A process outside its cgroup namespace has a path that starts "/..".
  if (path === undefined || path.split("/").includes("..")) return null;
  const mount = cgroupMounts(machine).findLast(
    ({ type, filesystemOptions, root }) =>
      (own ? type === "cgroup" && filesystemOptions.includes(controller) : type === "cgroup2") && isWithin(path, root),
  );
  if (!mount) return null;
  const folder = posix.join(mount.point, posix.relative(mount.root, path));
  const wasMoved = posix.basename(folder) === REST && folder !== mount.point;
  return { controller, version: own ? 1 : 2, top: mount.point, folder: wasMoved ? posix.dirname(folder) : folder };
}

/** For a folder of version 2: whether it can pass the controller on to its children. */
export function offers(machine: Machine, folder: string, controller: Controller): boolean {
  return machine.read(`${folder}/cgroup.controllers`)?.split(" ").includes(controller) ?? false;
}
