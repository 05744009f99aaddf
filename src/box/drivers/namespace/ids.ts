// How a box's user and group ids map to the host's.
import { statSync } from "node:fs";
import { BOX_IDS, SHIFTED_BASE } from "../../../keeper/id-map.ts";
import { readSetting } from "../../../support/machine.ts";

/**
 * - shifted: started by root, on a range of unprivileged ids.
 * - single: the box's one user is the caller.
 * - none: the caller is the machine's root and has no other ids to give, so a box could not be made safe.
 */
export type IdScheme = "shifted" | "single" | "none";

// How an id shows that the caller's user namespace does not map.
const UNMAPPED = 65534;

export interface Caller {
  uid: number;
  /** The machine's root, as the caller's user namespace shows it. */
  machineRoot: number;
  /** As /proc/self gives them. */
  uidMap: string;
  gidMap: string;
}

export function chooseIdScheme({ uid, machineRoot, uidMap, gidMap }: Caller): IdScheme {
  const ranges = (map: string) => map.split("\n").map((line) => line.trim().split(/\s+/).map(Number));
  const hasRange = (map: string) =>
    ranges(map).some(([first = 0, , count = 0]) => first <= SHIFTED_BASE && first + count >= SHIFTED_BASE + BOX_IDS);
  if (uid === 0 && hasRange(uidMap) && hasRange(gidMap)) return "shifted";
  if (uid !== machineRoot) return "single";
  return uid === UNMAPPED && ranges(uidMap).every(([, outside]) => outside) ? "single" : "none";
}

export function idScheme(): IdScheme {
  const [uid, machineRoot] = [process.geteuid?.() ?? 0, statSync("/proc").uid];
  if (uid !== 0 && uid !== machineRoot) return "single";
  const [uidMap = "", gidMap = ""] = ["/proc/self/uid_map", "/proc/self/gid_map"].map((path) => readSetting(path));
  return chooseIdScheme({ uid, machineRoot, uidMap, gidMap });
}

/**
 * The id map for a mount in a shifted box. The host folder's owner shows as the box's user, and the other way
 * round; every other id in the range shows as itself.
 */
export function mountIdMap(owner: number, user: number): string {
  const line = (onDisk: number, inBox: number, count: number) => `${onDisk} ${SHIFTED_BASE + inBox} ${count}\n`;
  let map = line(owner, user, 1);
  if (owner !== user && owner < BOX_IDS) map += line(user, owner, 1);
  let next = 0;
  for (const swapped of [Math.min(owner, user), Math.max(owner, user), BOX_IDS]) {
    const end = Math.min(swapped, BOX_IDS);
    if (end > next) map += line(next, next, end - next);
    next = end + 1;
  }
  return map;
}
