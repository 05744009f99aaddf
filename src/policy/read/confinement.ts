// The sections that hold a box's processes in: their files, and who they run as.
import { posix } from "node:path";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { Policy } from "../model.ts";
import type { Spot } from "./findings.ts";
import type { WrittenPolicy } from "./format.ts";
import { type Items, valuesOf } from "./shape.ts";

const MAX_PATH_BYTES = 4096;
const MAX_PATHS = 256;
/** The next one is -1, which system calls read as "no change". */
const MAX_ID = 2 ** 32 - 2;

function pathProblem(path: string): string | null {
  if (!path.startsWith("/")) return 'is not absolute. Begin it with "/"; "~" and variables are not expanded.';
  if (path.split("/").includes("..")) return 'has ".." in it. Write the path that it leads to.';
  if (path.includes("\0")) return "has a NUL character. Remove that.";
  return Buffer.byteLength(path) > MAX_PATH_BYTES ? `is over ${MAX_PATH_BYTES} bytes. List a folder above it.` : null;
}

function readPaths(written: Items<string> = []): Items<string> {
  const paths: Items<string> = [];
  for (const [path, at] of written) {
    const problem = pathProblem(path);
    if (problem) at.error(`The path ${quoted(path)} ${problem}`);
    else paths.push([posix.resolve(path), at]);
    if (problem || !path.includes("*")) continue;
    at.warn(`${quoted(path)} is taken as a file's name, not as a pattern. List a folder, which covers all under it.`);
  }
  return paths;
}

function readFiles(written: NonNullable<WrittenPolicy["filesystem_policy"]>, at: Spot): Policy["files"] {
  const count = (written.read_only?.length ?? 0) + (written.read_write?.length ?? 0);
  if (count > MAX_PATHS) {
    at.error(`There are ${count} paths, and ${MAX_PATHS} is the most. List folders, which cover all under them.`);
    return null;
  }
  const readOnly = readPaths(written.read_only);
  const readWrite = readPaths(written.read_write);
  for (const [path, spot] of readWrite) {
    if (path === "/") spot.error('"/" cannot be in "read_write". List the folders that are written to.');
  }
  for (const [path, spot] of readOnly) {
    const [folder] = readWrite.find(([writable]) => writable !== "/" && isWithin(path, writable)) ?? [];
    if (!folder) continue;
    spot.warn(`${quoted(path)} can still be written to, as "read_write" has ${quoted(folder)}. Narrow that.`);
  }
  return {
    readOnly: valuesOf(readOnly),
    readWrite: valuesOf(readWrite),
    includeWorkdir: written.include_workdir ?? false,
  };
}

function readId(written: string | undefined, at: Spot): string | null {
  if (written === undefined || written === "sandbox") return written ?? null;
  const id = /^\d+$/.test(written) ? Number(written) : 0;
  if (id < 1 || id > MAX_ID) {
    at.error(`${at.subject} cannot be ${quoted(written)}. Use "sandbox", or a number from 1 to ${MAX_ID}.`);
  }
  return String(id);
}

export function readConfinement(written: WrittenPolicy, root: Spot): Omit<Policy, "entries"> {
  const landlock = written.landlock?.compatibility ?? "best_effort";
  if (landlock === "hard_requirement" && !written.filesystem_policy && root.isWhole) {
    const at = root.in("landlock").in("compatibility");
    at.warn('This has no effect, as Landlock is used only with a "filesystem_policy". Add one.');
  }
  return {
    files: written.filesystem_policy ? readFiles(written.filesystem_policy, root.in("filesystem_policy")) : null,
    landlock,
    user: readId(written.process?.run_as_user, root.in("process").in("run_as_user")),
    group: readId(written.process?.run_as_group, root.in("process").in("run_as_group")),
  };
}
