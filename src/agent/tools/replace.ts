// Finds and replaces pieces of a text, and leaves every other byte of it as it was.
import { badInput } from "./tool.ts";

const BOM = "\ufeff";
const MAX_EDITS = 256;
// Counting all the places of a piece such as "aaaa" could take minutes.
const MAX_COUNTED = 1000;

/** What a fold takes out. The second also takes the blanks that end a line. */
const CARRIAGE_RETURNS = /\r(?=\n)/g;
const LINE_ENDS = /(?<![ \t])[ \t]+\r?(?=\n)|\r(?=\n)/g;
/** Characters that a model cannot tell from plain ones, or does not type. */
const LOOKALIKES: [RegExp, string][] = [
  [/[\u2018-\u201b]/g, "'"],
  [/[\u201c-\u201f]/g, '"'],
  [/[\u2010-\u2015\u2212]/g, "-"],
  [/[\u00a0\u2002-\u200a\u202f\u205f\u3000]/g, " "],
];

export interface Edit {
  oldText: string;
  newText: string;
}

interface Splice {
  start: number;
  end: number;
  text: string;
  /** The whole match, of which the splice is the part that changes. */
  span: [start: number, end: number];
  number: number;
}

/** A text with some characters taken out, which knows where its own lie in the original. */
class Folded {
  readonly text: string;
  readonly #original: string;
  readonly #cuts: { at: number; length: number }[] = [];

  constructor(original: string, dropped: RegExp) {
    let gone = 0;
    this.#original = original;
    this.text = original.replace(dropped, ({ length }, at: number) => {
      this.#cuts.push({ at: at - gone, length });
      gone += length;
      return "";
    });
  }

  /** What was taken out at that very place comes after the offset. */
  offsetOf(index: number): number {
    let offset = index;
    for (const { at, length } of this.#cuts) {
      if (at >= index) break;
      offset += length;
    }
    return offset;
  }

  /** A match that begins with a line's end leaves that line its blanks. */
  startOf(index: number): number {
    let offset = this.offsetOf(index);
    while (this.text[index] === "\n" && /[ \t]/.test(this.#original.charAt(offset))) offset++;
    return offset;
  }
}

function loosely(text: string): Folded {
  const plain = LOOKALIKES.reduce((folded, [pattern, character]) => folded.replace(pattern, character), text);
  return new Folded(plain, LINE_ENDS);
}

/** Places that overlap count too. */
function placesOf(piece: string, text: string): number[] {
  const places: number[] = [];
  for (let at = text.indexOf(piece); at >= 0 && places.length < MAX_COUNTED; at = text.indexOf(piece, at + 1)) {
    places.push(at);
  }
  return places;
}

/** That of the line which the offset is in, or for a last line that has none, of the one before. */
function lineEndingAt(text: string, offset: number): string {
  const next = text.indexOf("\n", offset);
  return text[(next >= 0 ? next : text.lastIndexOf("\n")) - 1] === "\r" ? "\r\n" : "\n";
}

/** How much two texts share at their starts, and then at their ends. */
function sharedEnds(a: string, b: string): [before: number, after: number] {
  const shorter = Math.min(a.length, b.length);
  let [before, after] = [0, 0];
  while (before < shorter && a[before] === b[before]) before++;
  while (before + after < shorter && a.at(-1 - after) === b.at(-1 - after)) after++;
  return [before, after];
}

/** `lines` are where the changes begin, in the text as it was. */
export function applyEdits(whole: string, edits: readonly Edit[]): { text: string; lines: number[] } {
  if (edits.length === 0 || edits.length > MAX_EDITS) throw badInput(`Give from 1 to ${MAX_EDITS} edits.`);
  const mark = whole.startsWith(BOM) ? BOM : "";
  const original = whole.slice(mark.length);
  const exact = new Folded(original, CARRIAGE_RETURNS);
  let loose: Folded | undefined;

  const locate = (edit: Edit, index: number): Splice => {
    const refuse = (why: string) =>
      badInput(`Nothing was changed. ${edits.length > 1 ? `In edit ${index + 1}, ` : ""}${why}`);
    const plain = (text: string) => (mark ? text.replace(/^\ufeff/, "") : text).replace(CARRIAGE_RETURNS, "");
    const [oldText, newText] = [plain(edit.oldText), plain(edit.newText)];
    if (oldText === "") throw refuse("oldText is empty. To make or fill a file, use write.");
    if (oldText === newText) throw refuse("oldText and newText are the same.");

    let [view, piece] = [exact, oldText];
    if (!exact.text.includes(oldText)) {
      loose ??= loosely(original);
      [view, piece] = [loose, loosely(oldText).text];
    }
    const [at, ...others] = placesOf(piece, view.text);
    if (at === undefined)
      throw refuse("oldText was not found. Read the file, and copy it exactly, with its indentation.");
    if (others.length > 0) {
      const count = `${others.length + 1}${others.length + 1 === MAX_COUNTED ? " or more" : ""}`;
      throw refuse(`oldText matches ${count} times. Give more of the lines around it, so that it matches once.`);
    }
    // Lines that only give the context keep their own endings, which may be mixed.
    const [before, after] = view === exact ? sharedEnds(oldText, newText) : [0, 0];
    const [start, end] = [view.startOf(at + before), view.offsetOf(at + piece.length - after)];
    const text = newText.slice(before, newText.length - after).replaceAll("\n", lineEndingAt(original, start));
    return { start, end, text, span: [view.startOf(at), view.offsetOf(at + piece.length)], number: index + 1 };
  };

  const splices = edits.map(locate).sort((a, b) => a.span[0] - b.span[0]);
  const lines: number[] = [];
  let [text, done, line] = [mark, 0, 1];
  for (const [index, splice] of splices.entries()) {
    const last = splices[index - 1];
    if (last && splice.span[0] < last.span[1]) {
      throw badInput(`Nothing was changed. Edits ${last.number} and ${splice.number} overlap. Make them one.`);
    }
    line += original.slice(last?.start ?? 0, splice.start).split("\n").length - 1;
    lines.push(line);
    text += original.slice(done, splice.start) + splice.text;
    done = splice.end;
  }
  text += original.slice(done);
  if (text === whole) throw badInput("Nothing was changed: the file has that text already.");
  return { text, lines };
}
