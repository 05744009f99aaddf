// One step in the making of a box's view. keeper/isolate/plan.h says what each flag does.
import type { Place } from "../../../keeper/place.ts";
import { isWithin } from "../../../support/paths.ts";

export const MountFlag = {
  readOnly: 1,
  optional: 2,
  mask: 4,
  pin: 8,
  text: 16,
  link: 32,
  guard: 64,
  fileNeeded: 128,
  folderNeeded: 256,
  ownCopy: 512,
  memory: 1024,
  forHelpers: 2048,
  sshAgent: 4096,
};

export const NOWHERE: Place = { folder: "" };

export interface PlannedMount {
  source: Place;
  target: string;
  flags: number;
  /** The earlier mount that the target is found from, with no link followed. */
  holder?: PlannedMount;
  /** For review: the folder, among the box's files, that takes what it writes. */
  changes?: string;
  text?: string;
  maps?: [uids: string, gids: string];
}

export function depthOf({ target }: { target: string }): number {
  return target.split("/").length;
}

/** `mounts` has parents before children. */
export function holderOf(path: string, mounts: readonly PlannedMount[]): PlannedMount | undefined {
  return mounts.findLast(({ target }) => target !== path && isWithin(path, target));
}
