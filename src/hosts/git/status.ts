// What is uncommitted in a worktree.
import { setImmediate as nextTurn } from "node:timers/promises";
import { quoted } from "../../support/text.ts";
import { type Git, type Job, linesIn, nonsense } from "./git.ts";
import { unquoted } from "./patch.ts";

export const IGNORE_ADVICE = "If it has build output or large data, add that to its .gitignore.";

// Twice the longest path, with each byte escaped. Decoding is slow, so other callers get a turn after this much too.
const MAX_LINE_CHARACTERS = 32 * 1024;
const CONFLICTS = ["DD", "AU", "UD", "UA", "DU", "AA", "UU"];
// Whatever the user's settings would hide.
const STATUS = ["status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];

export interface Uncommitted {
  path: string;
  /** A "repository" is an untracked folder that has a .git of its own. */
  kind: "changed" | "conflicted" | "untracked" | "repository";
}

export async function uncommitted(git: Git, folder: string, more: Partial<Job> = {}): Promise<Uncommitted[]> {
  const job = { action: `tell what has changed in ${quoted(folder)}`, folder, wayOut: IGNORE_ADVICE, ...more };
  const entries: Uncommitted[] = [];
  let read = 0;
  for (const line of linesIn(await git.output(job, STATUS))) {
    const [, code, name] = (line.length < MAX_LINE_CHARACTERS && /^([ A-Z?]{2}) (.+)$/.exec(line)) || [];
    if (!code || !name) throw nonsense(job);
    const path = unquoted(name);
    if (code === "??") entries.push({ path, kind: path.endsWith("/") ? "repository" : "untracked" });
    else entries.push({ path, kind: CONFLICTS.includes(code) ? "conflicted" : "changed" });
    read += line.length;
    if (read < MAX_LINE_CHARACTERS) continue;
    read = 0;
    await nextTurn();
  }
  return entries;
}

export function pathsOf(entries: Uncommitted[], wanted: Uncommitted["kind"]): string[] {
  return entries.filter(({ kind }) => kind === wanted).map(({ path }) => path);
}
