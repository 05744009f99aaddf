// Reads a patch in git's form, whether git wrote it or a review did, into the files of a diff.
import type { DiffView } from "../../api/operations/all.ts";
import { textOf } from "../../box/review/names.ts";

// More than anyone reads, and as much as a page draws without stalling.
const MAX_LISTED_FILES = 2000;
const MAX_FILE_CHARACTERS = 512 * 1024;
const MAX_DIFF_CHARACTERS = 4 * 1024 * 1024;
/** No more of a patch is read. It leaves room to pass over some files that are too large. */
export const MAX_PATCH_BYTES = 16 * 1024 * 1024;

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

export type ChangedFile = Omit<DiffView["files"][number], "hunks">;

/** A path as git prints it. A byte that is not UTF-8 becomes the lone surrogate U+DC00 plus that byte. */
export function unquoted(name: string): string {
  if (!name.startsWith('"')) return name;
  const byteOf = (_: string, code: string) =>
    code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code);
  return textOf(name.slice(1, -1).replace(/\\([0-3][0-7]{2}|.)/g, byteOf));
}

/** The last of a header's two labels that names a file. */
function pathIn(header: string): string | undefined {
  const labels = header.split("\n").flatMap((line) => /^(?:---|\+\+\+) ("?[ab]\/[^\t]*)/.exec(line)?.[1] ?? []);
  const label = labels.at(-1);
  return label && unquoted(label).slice("b/".length);
}

function hunksByPath(patch: string, isWhole: boolean): Map<string, string> {
  const hunks = new Map<string, string>();
  // A line of a file cannot be mistaken for this, since each has a mark before it.
  const sections = patch.split(/(?<=\n)(?=diff --git )/);
  for (const [index, section] of sections.entries()) {
    const start = section.indexOf("\n@@ ") + 1;
    const path = pathIn(section.slice(0, start));
    if (path === undefined) continue;
    if (!isWhole && index === sections.length - 1) hunks.delete(path);
    // A file that has become a link has two sections.
    else hunks.set(path, (hunks.get(path) ?? "") + section.slice(start));
  }
  return hunks;
}

/** `isWhole` is false for a patch whose end was cut off. */
export function withHunks(changed: ChangedFile[], patch: string, isWhole: boolean): Omit<DiffView, "id"> {
  const found = hunksByPath(patch, isWhole);
  let room = MAX_DIFF_CHARACTERS;
  const files = changed.slice(0, MAX_LISTED_FILES).map((file) => {
    const { lines, path } = file;
    const hunks = lines && (lines.added + lines.deleted === 0 ? "" : found.get(path));
    if (typeof hunks !== "string" || hunks.length > Math.min(room, MAX_FILE_CHARACTERS))
      return { ...file, hunks: null };
    room -= hunks.length;
    return { ...file, hunks };
  });
  return { files, omitted_files: changed.length - files.length };
}
