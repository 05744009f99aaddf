// Which of a diff's files were asked for.
import { HoldfastError } from "../../api/errors.ts";
import { foldersOver, parentOf } from "../../box/review/names.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";

interface Named {
  path: string;
  from: string | null;
}

/** A rename has two. */
export function namesOf({ path, from }: Named): string[] {
  return from === null ? [path] : [from, path];
}

/** A folder stands for the files in it, and either end of a rename for both. */
export function chosenFiles<File extends Named>(files: File[], paths: string[]): File[] {
  if (paths.length === 0) throw invalid("No path was chosen. Name some, or leave `paths` out for all of them.");
  const wanted = new Set(paths.map((path) => path.replace(/^\.\/|\/$/g, "")));
  const names = files.flatMap(namesOf);
  const known = new Set([...names, ...foldersOver(names)]);
  const stray = [...wanted].find((path) => path === "" || !known.has(path));
  if (stray !== undefined) {
    throw new HoldfastError("not_found", `There is no change to ${quoted(stray)}. Name paths as the diff does.`);
  }
  const isWanted = (name: string) => {
    for (let path = name; path !== ""; path = parentOf(path)) if (wanted.has(path)) return true;
    return false;
  };
  return files.filter((file) => namesOf(file).some(isWanted));
}

/** `outcome` says what was therefore not done. */
export function requireReviewed(id: string, reviewed: string | undefined, outcome: string): void {
  if (reviewed === undefined || reviewed === id) return;
  throw new HoldfastError(
    "conflict",
    `${outcome}. The changes are no longer those of the diff ${quoted(reviewed)}. Look at the diff again.`,
  );
}
