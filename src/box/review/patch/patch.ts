// Tells of edits, as changes and as a patch in git's form.
import { HoldfastError } from "../../../api/errors.ts";
import type { Change, FileVersion } from "../../../api/review.ts";
import { formatSize } from "../../../support/sizes.ts";
import { fullPath, worthTelling } from "../examine.ts";
import { bytesOf, inQuotes, shown, textOf } from "../names.ts";
import type { Pace } from "../pace.ts";
import { type Difference, hashOf, sameContents, type Version } from "../versions.ts";
import { binaryHunk, textHunks } from "./hunks.ts";
import { differences, linesOf } from "./lines.ts";
import { findRenames } from "./renames.ts";
import { textIn } from "./text.ts";

const MAX_PATCH_BYTES = 256 * 1024 * 1024;
// With the old bytes too, a patch can be reversed. That is not worth more than this.
const MAX_REVERSED_BYTES = 16 * 1024 * 1024;
const PIECE_BYTES = 64 * 1024;
const SHORT_ID_DIGITS = 12;
const WAY_OUT = "Name fewer paths, or ask for no patch (--stat, or patch: false). Applying needs none.";

export interface Telling {
  /** In the order of a walk. */
  edits: Difference[];
  /** The hash that the repository names its files by. */
  objectFormat: string;
  pace: Pace;
  /** What to do about a patch that is too large. */
  wayOut?: string;
}

/** One file's part of a patch. Its sides are of one type, and are no folders. */
interface Section {
  from: string;
  to: string;
  before: Version | null;
  after: Version | null;
  similarity: number | undefined;
}

/** Git keeps no more of a file's mode than whether it can be run. */
function gitMode({ type, mode }: Version): string {
  return type === "symlink" ? "120000" : mode & 0o100 ? "100755" : "100644";
}

/** For a mode that an apply would set, of which no bit may go unseen. Git reads this as it does the other. */
function wholeMode(version: Version): string {
  return version.type === "symlink" ? gitMode(version) : (0o100000 | version.mode).toString(8);
}

/** Git leaves a name that starts or ends with a space unquoted, and then cannot always read it back. */
function gitQuoted(path: string): string {
  return /[^ -~]|["\\]|(^|\/) | (\/|$)/.test(path) ? inQuotes(path) : path;
}

function headerOf({ from, to, before, after, similarity }: Section): string {
  const lines = [`diff --git ${gitQuoted(`a/${from}`)} ${gitQuoted(`b/${to}`)}`];
  if (after && !before) lines.push(`new file mode ${wholeMode(after)}`);
  if (before && !after) lines.push(`deleted file mode ${gitMode(before)}`);
  if (before && after && before.mode !== after.mode) {
    lines.push(`old mode ${wholeMode(before)}`, `new mode ${wholeMode(after)}`);
  }
  if (similarity) {
    lines.push(`similarity index ${similarity}%`, `rename from ${gitQuoted(from)}`, `rename to ${gitQuoted(to)}`);
  }
  return `${lines.join("\n")}\n`;
}

function labelOf(side: string, path: string, version: Version | null): string {
  return version ? gitQuoted(`${side}/${path}`) + (path.includes(" ") ? "\t" : "") : "/dev/null";
}

class Patch {
  readonly #telling: Telling;
  readonly #wanted: boolean;
  readonly #pieces: Buffer[] = [];
  #text = "";
  #bytes = 0;

  constructor(telling: Telling, wanted: boolean) {
    this.#telling = telling;
    this.#wanted = wanted;
  }

  #write(text: string, { to }: Section): void {
    this.#bytes += text.length;
    if (this.#bytes > MAX_PATCH_BYTES) {
      throw new HoldfastError(
        "limit_exceeded",
        `With ${shown(to)}, the patch is over ${formatSize(MAX_PATCH_BYTES)}. ${this.#telling.wayOut ?? WAY_OUT}`,
      );
    }
    this.#text += text;
    if (this.#text.length < PIECE_BYTES) return;
    this.#pieces.push(bytesOf(this.#text));
    this.#text = "";
  }

  async #writeIndex(section: Section, digits?: number): Promise<void> {
    const { objectFormat, pace } = this.#telling;
    const { before, after } = section;
    const idOf = async (version: Version | null) => {
      const id = await hashOf(objectFormat, `blob ${version?.size}\0`, version?.read() ?? [], pace);
      return (version ? id : "0".repeat(id.length)).slice(0, digits);
    };
    const mode = before && before.mode === after?.mode ? ` ${gitMode(before)}` : "";
    this.#write(`index ${await idOf(before)}..${await idOf(after)}${mode}\n`, section);
  }

  async #writeBinary(section: Section): Promise<void> {
    const { before, after } = section;
    await this.#writeIndex(section);
    this.#write("GIT binary patch\n", section);
    for (const version of (before?.size ?? 0) > MAX_REVERSED_BYTES ? [after] : [after, before]) {
      for await (const text of binaryHunk(version?.size ?? 0, version?.read() ?? [])) this.#write(text, section);
    }
  }

  async add(section: Section): Promise<Change["lines"]> {
    const { from, to, before, after } = section;
    const lines = { added: 0, deleted: 0 };
    if (this.#wanted) this.#write(headerOf(section), section);
    if (before && after && (await sameContents(before, after))) return lines;
    const [oldText, newText] = [textIn(before), textIn(after)];
    if (oldText === null || newText === null) {
      if (this.#wanted) await this.#writeBinary(section);
      return null;
    }
    const [oldLines, newLines] = [linesOf(oldText), linesOf(newText)];
    const spans = differences(oldLines, newLines);
    for (const [x, xEnd, y, yEnd] of spans) {
      lines.deleted += xEnd - x;
      lines.added += yEnd - y;
    }
    if (!this.#wanted) return lines;
    await this.#writeIndex(section, SHORT_ID_DIGITS);
    if (spans.length > 0) this.#write(`--- ${labelOf("a", from, before)}\n+++ ${labelOf("b", to, after)}\n`, section);
    for (const text of textHunks(oldLines, newLines, spans)) this.#write(text, section);
    return lines;
  }

  bytes(): Buffer {
    return Buffer.concat([...this.#pieces, bytesOf(this.#text)]);
  }
}

/** Git has no folders, and gives a change of type as a deletion and an addition. */
function sectionsOf(whole: Section): Section[] {
  const [before = null, after = null] = [whole.before, whole.after].map((side) =>
    side?.type === "directory" ? null : side,
  );
  if (!before && !after) return [];
  if (!before || !after || before.type === after.type) return [{ ...whole, before, after }];
  return [
    { ...whole, after: null },
    { ...whole, before: null },
  ];
}

function publicVersion(version: Version | null): FileVersion | null {
  return version && { type: version.type, mode: version.mode, size: version.size };
}

export async function tell(telling: Telling, wantsPatch: boolean): Promise<{ changes: Change[]; patch: Buffer }> {
  const edits = worthTelling(telling.edits);
  const renames = await findRenames(edits, telling.pace);
  const moved = new Set([...renames.values()].map(({ from }) => from));
  const [patch, changes]: [Patch, Change[]] = [new Patch(telling, wantsPatch), []];
  for (const edit of edits.filter((each) => !moved.has(each))) {
    await telling.pace();
    const { from: origin = edit, similarity } = renames.get(edit) ?? {};
    const [from, to, before, after] = [fullPath(origin), fullPath(edit), origin.real, edit.box];
    const counts: Change["lines"][] = [];
    for (const section of sectionsOf({ from, to, before, after, similarity })) counts.push(await patch.add(section));
    const sum = (kind: "added" | "deleted") => counts.reduce((total, count) => total + (count?.[kind] ?? 0), 0);
    changes.push({
      path: textOf(to),
      status: similarity ? "renamed" : !before ? "added" : after ? "modified" : "deleted",
      from: similarity ? textOf(from) : null,
      before: publicVersion(before),
      after: publicVersion(after),
      lines: counts.length === 0 || counts.includes(null) ? null : { added: sum("added"), deleted: sum("deleted") },
      conflict: Boolean(edit.conflict ?? origin.conflict),
    });
  }
  return { changes, patch: patch.bytes() };
}
