// What is uncommitted in a worktree.
import { quoted } from "../../support/text.ts";
import { type Git, type Job, linesIn, nonsense } from "./git.ts";
import { unquoted } from "./patch.ts";

export const IGNORE_ADVICE = "If it has build output or large data, add that to its .gitignore.";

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
  return linesIn(await git.output(job, STATUS)).map((line) => {
    const [, code, name] = /^([ A-Z?]{2}) (.+)$/.exec(line) ?? [];
    if (!code || !name) throw nonsense(job);
    const path = unquoted(name);
    if (code === "??") return { path, kind: path.endsWith("/") ? "repository" : "untracked" };
    return { path, kind: CONFLICTS.includes(code) ? "conflicted" : "changed" };
  });
}

export function pathsOf(entries: Uncommitted[], wanted: Uncommitted["kind"]): string[] {
  return entries.filter(({ kind }) => kind === wanted).map(({ path }) => path);
}
