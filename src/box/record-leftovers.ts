// Clears away what writers of a FileStore have left when they were killed: drafts, and folders that were half deleted.
import { lstatSync, readdirSync, readFileSync, renameSync, rmdirSync, rmSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { randomId } from "../support/text.ts";

export const DRAFT_PREFIX = ".new-";
export const HEAD = ".head";
// A draft lives for as long as one sync takes. A writer that is slower than this only has to begin again.
const DRAFT_LIFE_MS = 10_000;

function clearDraft(draft: string): void {
  if (Date.now() - lstatSync(draft).mtimeMs < DRAFT_LIFE_MS) return;
  // Its writer may be alive, and must not put a part of it in place.
  const taken = `${dirname(draft)}/${DRAFT_PREFIX}${randomId()}`;
  renameSync(draft, taken);
  rmSync(taken, { recursive: true });
}

/** A record that has only lost its head, as to a careless copy, is left for its owner to mend. */
function finishDeletion(folder: string): void {
  const names = readdirSync(folder);
  if (names.some((name) => name.endsWith(HEAD))) return;
  const isDoomed = (name: string) => readFileSync(`${folder}/${name}`, "utf8").includes('"intent":{"wanted":"removed"');
  if (names.some(isDoomed)) for (const name of names) unlinkSync(`${folder}/${name}`);
  rmdirSync(folder);
}

/** For a name in a scope's folder that has no record. */
export function clearLeftover(scopeFolder: string, name: string): void {
  try {
    if (name.startsWith(DRAFT_PREFIX)) clearDraft(`${scopeFolder}/${name}`);
    else finishDeletion(`${scopeFolder}/${name}`);
  } catch {
    // Someone else got there first, or the home is read-only. Neither is a reason for a list to fail.
  }
}
