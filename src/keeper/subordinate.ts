// The ids that the machine has set aside for the caller, without which an ordinary user's box has only one.
import { userInfo } from "node:os";
import { readSetting } from "../support/machine.ts";
import { shellWord } from "../support/text.ts";
import { BOX_IDS, mappingPrograms, type SubordinateIds } from "./id-map.ts";

export type SubordinateRanges = Pick<SubordinateIds, "firstUid" | "firstGid">;

function callerName(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.geteuid?.());
  }
}

/** The start of the first range in the text of /etc/subuid or /etc/subgid that is one of `owners`' and holds a box. */
function firstIdIn(text: string, owners: readonly string[]): number | undefined {
  const ranges = text.split("\n").map((line) => /^([^:]+):(\d+):(\d+)$/.exec(line.trim()) ?? []);
  const [, , first] =
    ranges.find(([, owner = "", , count]) => owners.includes(owner) && Number(count) >= BOX_IDS) ?? [];
  return first === undefined ? undefined : Number(first);
}

/** Null if there are none, or nothing to map them with. */
export function subordinateRanges(): SubordinateRanges | null {
  if (!mappingPrograms()) return null;
  const owners = [callerName(), String(process.geteuid?.())];
  const [firstUid, firstGid] = ["/etc/subuid", "/etc/subgid"].map((path) => firstIdIn(readSetting(path) ?? "", owners));
  return firstUid === undefined || firstGid === undefined ? null : { firstUid, firstGid };
}

/** A sentence. */
export function howToGetSubordinateIds(): string {
  const range = "1000000-1065535";
  return (
    "Give the host's user subordinate ids (`sudo apt-get install uidmap`, and if /etc/subuid has none for it, " +
    `\`sudo usermod --add-subuids ${range} --add-subgids ${range} ${shellWord(callerName())}\`), or run Holdfast as ` +
    "root, and create the box again."
  );
}
