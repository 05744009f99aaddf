import { constants, openSync } from "node:fs";
import { unless } from "./failures.ts";

const O_TMPFILE = 0o20000000 | constants.O_DIRECTORY;

/** A new file that no kill can leave behind. Undefined on a filesystem that has no such files. */
export function openNameless(folder: string): number | undefined {
  return unless(["ENOTSUP", "EISDIR"], () => openSync(folder, O_TMPFILE | constants.O_RDWR, 0o600));
}
