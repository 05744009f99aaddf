// Everything that the keeper needs to build a box, decided here and sent in one frame. keeper/isolate/plan.h is the twin.
import { statSync } from "node:fs";
import { HOSTNAME, type RootFilesystem } from "../../../image/system/system.ts";
import { Writer } from "../../../keeper/wire.ts";
import { explained } from "../../../support/failures.ts";
import { bootId } from "../../../support/machine.ts";
import { isWithin } from "../../../support/paths.ts";
import { quoted } from "../../../support/text.ts";
import type { BoxSpec } from "../../spec.ts";
import { mountIdMap, SHIFTED_BASE, SHIFTED_COUNT } from "./ids.ts";

export const BOXES_FOLDER = "boxes";

// Threads count too. It is enough for a parallel build or a browser, and an eighth of the smallest usual pid_max.
const MAX_PROCESSES = 4096;

const Flag = { owned: 1, throwaway: 2, helper: 4, shifted: 8, noSetuid: 16 };
const MountFlag = { readOnly: 1, optional: 2, mask: 4 };

export interface Plan {
  /** A real path. */
  home: string;
  id: string;
  spec: BoxSpec;
  root: RootFilesystem;
  shifted: boolean;
  /** Null for a helper. */
  generation: number | null;
  owned: boolean;
}

interface PlannedMount {
  source: string;
  target: string;
  flags: number;
  maps?: [uids: string, gids: string];
}

function idMapsFor(source: string, { user }: BoxSpec): [string, string] {
  try {
    const owner = statSync(source);
    return [mountIdMap(owner.uid, user.uid), mountIdMap(owner.gid, user.gid)];
  } catch (error) {
    throw explained(`mount ${quoted(source)}`, error);
  }
}

function planMounts({ home, spec, root, shifted }: Plan): PlannedMount[] {
  const fromImage = root.shown
    .filter((path) => !isWithin(path, home) && !spec.mounts.some(({ target }) => isWithin(path, target)))
    .map((path) => ({ source: path, target: path, flags: MountFlag.readOnly | MountFlag.optional }));
  const fromUser = spec.mounts.map(({ source, target, mode }) => ({
    source,
    target,
    flags: mode === "ro" ? MountFlag.readOnly : 0,
    maps: shifted ? idMapsFor(source, spec) : undefined,
  }));
  // Whoever can reach the home can talk to every keeper in it, and read every box's environment.
  const masks = [...fromImage, ...fromUser]
    .filter(({ source }) => isWithin(home, source))
    .map(({ source, target }) => ({
      source: "",
      target: target + (source === "/" ? home : home.slice(source.length)),
      flags: MountFlag.mask,
    }));
  const depth = ({ target }: PlannedMount) => target.split("/").length;
  return [...fromImage, ...fromUser, ...masks].sort((a, b) => depth(a) - depth(b));
}

export function encodePlan(plan: Plan): Buffer {
  const { spec, shifted } = plan;
  const flags =
    (plan.owned ? Flag.owned : 0) |
    (spec.autoRemove ? Flag.throwaway : 0) |
    (plan.generation === null ? Flag.helper : 0) |
    (shifted ? Flag.shifted : 0) |
    (shifted && spec.mounts.some(({ mode }) => mode === "rw") ? Flag.noSetuid : 0);
  const hostUid = shifted ? SHIFTED_BASE : (process.geteuid?.() ?? 0);
  const hostGid = shifted ? SHIFTED_BASE : (process.getegid?.() ?? 0);
  const idMap = (inBox: number, onHost: number) => (shifted ? `0 ${onHost} ${SHIFTED_COUNT}` : `${inBox} ${onHost} 1`);

  const mounts = planMounts(plan);
  const writer = new Writer()
    .blob(plan.home)
    .blob(`${BOXES_FOLDER}/${plan.id}`)
    .u64(plan.generation ?? 0)
    .blob(bootId())
    .u32(flags)
    .blob(idMap(spec.user.uid, hostUid))
    .blob(idMap(spec.user.gid, hostGid))
    .u32(hostUid)
    .u32(hostGid)
    .blob(HOSTNAME)
    .u32(MAX_PROCESSES)
    .blobs(plan.root.layers)
    .u32(mounts.length);
  for (const { source, target, flags, maps: [uids, gids] = ["", ""] } of mounts) {
    writer.blob(source).blob(target).u32(flags).blob(uids).blob(gids);
  }
  return writer.frame(0, 0);
}
