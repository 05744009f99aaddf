import { HoldfastError } from "../../api/errors.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { MAX_PATH_BYTES, type TreePath } from "./model.ts";

/** For a message. */
export function shownPath(path: TreePath): string {
  return quoted(`/${path}`);
}

/** Refuses what no system call would take. */
export function checkedPath(path: TreePath): Buffer {
  const bytes = typeof path === "string" ? Buffer.from(path) : path;
  if (bytes.includes(0)) throw invalid(`The path ${quoted(String(path))} has a NUL in it, which no file's can.`);
  if (bytes.length <= MAX_PATH_BYTES) return bytes;
  const problem = `The path ${quoted(String(path))} is over ${MAX_PATH_BYTES} bytes long.`;
  throw new HoldfastError("limit_exceeded", `${problem} Give it fewer folders, or shorter names.`);
}

/** As the keeper takes it: from the top, with no "." or "..", and no slash at either end. */
export function plainPath(path: TreePath): Buffer {
  const text = (typeof path === "string" ? Buffer.from(path) : path).toString("latin1");
  // Node's own way takes quadratic time: minutes, for a name that an archive can hold.
  const names: string[] = [];
  for (const name of text.split("/")) {
    if (name === "..") names.pop();
    else if (name !== "" && name !== ".") names.push(name);
  }
  return checkedPath(Buffer.from(names.join("/"), "latin1"));
}
