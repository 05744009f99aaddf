// How a box's user and group ids map to the host's. keeper/base/ids.h is the twin.
import { existsSync } from "node:fs";
import type { Writer } from "./wire.ts";

/** Root's boxes share a range from here. It lies above what useradd, systemd and container tools hand out. */
export const SHIFTED_BASE = 0x70000000;
/** How many ids a box has, unless it has only one. */
export const BOX_IDS = 65536;

/** The box's `uid` and `gid` are the caller's. Any other id is that far into the caller's subordinate range. */
export interface SubordinateIds {
  scheme: "subordinate";
  uid: number;
  gid: number;
  firstUid: number;
  firstGid: number;
}

export type IdMap =
  /** No box's: the machine's ids as they are, with the caller's own rights. */
  | { scheme: "host" }
  /** The box's one user is the caller. */
  | { scheme: "single"; uid: number; gid: number }
  /** Started by root, on a range of unprivileged ids. */
  | { scheme: "shifted" }
  | SubordinateIds;

const SCHEMES: IdMap["scheme"][] = ["host", "single", "shifted", "subordinate"];
// Never the caller's PATH, on which a box may have put a program.
const HELPER_FOLDERS = ["/usr/bin", "/bin", "/usr/local/bin", "/run/wrappers/bin"];

/** Files are owned alike under two maps that have the same key. It can be part of a file's name. */
export function idMapKey(ids: IdMap): string {
  return ids.scheme === "subordinate" ? `u${ids.uid}.${ids.firstUid}g${ids.gid}.${ids.firstGid}` : ids.scheme;
}

/** The setuid programs that map subordinate ids, or null if they are not installed. */
export function mappingPrograms(): [uids: string, gids: string] | null {
  const folder = HELPER_FOLDERS.find((each) => existsSync(`${each}/newuidmap`) && existsSync(`${each}/newgidmap`));
  return folder ? [`${folder}/newuidmap`, `${folder}/newgidmap`] : null;
}

function around(own: number, caller: number, first: number): string {
  const below = Math.min(own, BOX_IDS);
  const ranges = [
    [0, first, below],
    [own, caller, 1],
    [own + 1, first + own + 1, BOX_IDS - below - 1],
  ];
  return ranges.flatMap((range) => (Number(range[2]) > 0 ? [range.join(" ")] : [])).join("\n");
}

/** As /proc/PID/uid_map and gid_map take them. */
function mapTexts(ids: IdMap): [uids: string, gids: string] {
  const [uid, gid] = [process.geteuid?.() ?? 0, process.getegid?.() ?? 0];
  switch (ids.scheme) {
    case "host":
      return ["", ""];
    case "single":
      return [`${ids.uid} ${uid} 1`, `${ids.gid} ${gid} 1`];
    case "shifted":
      return [`0 ${SHIFTED_BASE} ${BOX_IDS}`, `0 ${SHIFTED_BASE} ${BOX_IDS}`];
    case "subordinate":
      return [around(ids.uid, uid, ids.firstUid), around(ids.gid, gid, ids.firstGid)];
  }
}

export function writeIdMap(writer: Writer, ids: IdMap, [uids, gids] = mapTexts(ids)): Writer {
  const [uidProgram = "", gidProgram = ""] = (ids.scheme === "subordinate" && mappingPrograms()) || [];
  return writer.u8(SCHEMES.indexOf(ids.scheme)).blob(uids).blob(gids).blob(uidProgram).blob(gidProgram);
}
