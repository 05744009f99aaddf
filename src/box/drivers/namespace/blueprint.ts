// The frame from which a keeper builds a box. keeper/isolate/plan.h is the twin, and says what each field does.
import { HOSTNAME } from "../../../image/system/system.ts";
import { type IdMap, SHIFTED_BASE, writeIdMap } from "../../../keeper/id-map.ts";
import { writePlace } from "../../../keeper/place.ts";
import type { Writer } from "../../../keeper/wire.ts";
import { bootId } from "../../../support/machine.ts";
import type { PlannedMount } from "./planned-mount.ts";

export const PlanFlag = {
  owned: 1,
  throwaway: 2,
  helper: 4,
  noSetuid: 8,
  noNewPrivileges: 16,
  landlockRequired: 32,
  cgroups: 64,
  machine: 128,
  kvm: 256,
  guest: 512,
  ownShm: 1024,
};

export const PathFlag = { write: 1, make: 2, optional: 4, barred: 8 };

export interface PlannedPath {
  path: string;
  flags: number;
}

export interface MachinePlan {
  qemu: string[];
  virtiofsd: string[];
  memoryBytes: number;
  bootTimeoutMs: number;
  /** For the keeper in it. */
  guest: Buffer;
}

export interface Blueprint {
  home: string;
  /** Relative to the home. */
  folder: string;
  generation: number;
  flags: number;
  ids: IdMap;
  /** In place of the maps that `ids` stands for on this machine. */
  idTexts?: [uids: string, gids: string];
  disk: string;
  maxProcesses: number;
  commandProcesses: number;
  memoryBytes: number;
  layers: string[];
  mounts: PlannedMount[];
  paths: PlannedPath[];
  sshAgent: { socket: string; relay: string } | null;
  user: { uid: number; gid: number };
  supervisor: { call: string; socket: string; argv: string[]; env: string[] } | null;
  machine?: MachinePlan;
}

function writeMounts(writer: Writer, mounts: PlannedMount[]): void {
  writer.u32(mounts.length);
  for (const { source, target, changes = "", text = "", holder, flags, maps } of mounts) {
    const [uids, gids] = maps ?? ["", ""];
    writePlace(writer, source).blob(target).blob(changes);
    writer.u32(holder ? mounts.indexOf(holder) + 1 : 0).blob(holder ? target.slice(holder.target.length) : "");
    writer.blob(text).u32(flags).blob(uids).blob(gids);
  }
}

export function writeBlueprint(writer: Writer, plan: Blueprint): Writer {
  const { paths, sshAgent, user, supervisor, machine } = plan;
  writer.blob(plan.home).blob(plan.folder).u64(plan.generation).blob(bootId()).u32(plan.flags);
  writeIdMap(writer, plan.ids, plan.idTexts).u32(SHIFTED_BASE).blob(plan.disk).blob(HOSTNAME);
  writer.u32(plan.maxProcesses).u32(plan.commandProcesses).u64(plan.memoryBytes).blobs(plan.layers);
  writeMounts(writer, plan.mounts);
  writer.u32(paths.length);
  for (const { path, flags } of paths) writer.blob(path).u32(flags);
  writer.blob(sshAgent?.socket ?? "").blob(sshAgent?.relay ?? "");
  writer.u32(user.uid).u32(user.gid);
  writer.blob(supervisor?.call ?? "").blob(supervisor?.socket ?? "");
  writer.blobs(supervisor?.argv ?? []).blobs(supervisor?.env ?? []);
  if (!machine) return writer;
  writer.blobs(machine.qemu).blobs(machine.virtiofsd);
  return writer.u64(machine.memoryBytes).u32(machine.bootTimeoutMs).blob(machine.guest);
}
