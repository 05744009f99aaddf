// Deletes what boxes have written, which Node cannot: a folder of any depth and any modes, with files of any of their ids.
import { describeErrno } from "../support/failures.ts";
import { BOX_IDS, type IdMap, writeIdMap } from "./id-map.ts";
import { type FindKeeper, runTool, StepFailed } from "./program.ts";
import { subordinateRanges } from "./subordinate.ts";
import { Writer } from "./wire.ts";

function removeAs(keeper: string, path: string, ids: IdMap): Promise<void> {
  return runTool(keeper, ["remove", path], writeIdMap(new Writer(), ids).frame(0, 0));
}

/** Finishes a deletion that failed with `error`, if that was for lack of the caller's subordinate ids. */
export async function removeSubordinate(keeper: string, path: string, error: unknown): Promise<void> {
  const refused = error instanceof StepFailed && ["EACCES", "EPERM"].includes(describeErrno(error.errno).name);
  const ranges = refused && subordinateRanges();
  if (!ranges) throw error;
  // With the caller beyond a box's ids, the whole range is mapped.
  await removeAs(keeper, path, { scheme: "subordinate", uid: BOX_IDS, gid: BOX_IDS, ...ranges });
}

/** It never follows a link or enters a mount. A path that is not there is no failure. Throws a StepFailed. */
export async function removeTree(findKeeper: FindKeeper, path: string): Promise<void> {
  const keeper = await findKeeper();
  await removeAs(keeper, path, { scheme: "host" }).catch((error) => removeSubordinate(keeper, path, error));
}
