// Finds the lines that two texts share. Its work is bounded by their length: past that it finds fewer, which makes a
// patch longer and never wrong. Git's own diff would need git, and a process for each file.
import { createHash } from "node:crypto";

const STEPS_A_LINE = 200;
// Myers's method keeps the square of this many numbers.
const MAX_EDITS = 2000;
// V8 hashes a longer string by its length alone, so a map of those is as slow as a list.
const LONGEST_KEY = 16_000;

/** From the first up to the second in the old lines, and likewise in the new. */
export type Span = [oldStart: number, oldEnd: number, newStart: number, newEnd: number];

/** Each keeps its newline, and the last may have none. */
export function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

function numbered(texts: string[][]): Int32Array[] {
  const numbers = new Map<string, number>();
  const numberOf = (line: string) => {
    const key = line.length > LONGEST_KEY ? `\n${createHash("sha256").update(line).digest("hex")}` : line;
    if (!numbers.has(key)) numbers.set(key, numbers.size);
    return numbers.get(key) ?? 0;
  };
  return texts.map((lines) => Int32Array.from(lines, numberOf));
}

/** The fewest edits, by Myers's method. Null if finding them takes too long. */
function shortest(a: Int32Array, b: Int32Array): Span[] | null {
  // For each count of edits, and each way to split it into deletions and additions: how far into `a` that gets.
  const rounds: Int32Array[] = [];
  const reach = (edits: number, deletions: number) => rounds[edits]?.[deletions] ?? -1;
  const byDeletion = (edits: number, deletions: number) =>
    deletions > 0 && reach(edits - 1, deletions - 1) >= reach(edits - 1, deletions);
  const start = (edits: number, deletions: number) =>
    byDeletion(edits, deletions) ? reach(edits - 1, deletions - 1) + 1 : Math.max(0, reach(edits - 1, deletions));

  const retrace = (lastEdits: number, lastDeletions: number) => {
    const spans: Span[] = [];
    for (let [edits, deletions] = [lastEdits, lastDeletions]; edits > 0; edits--) {
      const [x, deleted] = [start(edits, deletions), byDeletion(edits, deletions)];
      const y = x + edits - 2 * deletions;
      spans.push(deleted ? [x - 1, x, y, y] : [x, x, y - 1, y]);
      if (deleted) deletions--;
    }
    return spans.reverse();
  };

  let steps = STEPS_A_LINE * (a.length + b.length);
  for (let edits = 0; edits <= MAX_EDITS; edits++) {
    const round = new Int32Array(edits + 1);
    rounds.push(round);
    for (let deletions = 0; deletions <= edits; deletions++) {
      let x = start(edits, deletions);
      let y = x + edits - 2 * deletions;
      for (steps--; x < a.length && y < b.length && a[x] === b[y]; x++, y++) steps--;
      if (x === a.length && y === b.length) return retrace(edits, deletions);
      if (steps < 0) return null;
      round[deletions] = x;
    }
  }
  return null;
}

/** The longest chain of lines that each side has just once, in the same order. */
function landmarks(a: Int32Array, b: Int32Array): [x: number, y: number][] {
  const placesIn = (lines: Int32Array) => {
    const places = new Int32Array(a.length + b.length);
    for (const [index, line] of lines.entries()) places[line] = places[line] ? -1 : index + 1;
    return (line: number) => (places[line] ?? 0) - 1;
  };
  const [inA, inB] = [placesIn(a), placesIn(b)];
  type Link = { x: number; y: number; before: Link | undefined };
  const ends: Link[] = [];
  for (const line of a) {
    const [x, y] = [inA(line), inB(line)];
    if (x < 0 || y < 0) continue;
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((ends[middle]?.y ?? 0) < y) low = middle + 1;
      else high = middle;
    }
    ends[low] = { x, y, before: ends[low - 1] };
  }
  const chain: [number, number][] = [];
  for (let link = ends.at(-1); link; link = link.before) chain.push([link.x, link.y]);
  return chain.reverse();
}

/** Where the two differ, in order. */
export function differences(before: string[], after: string[]): Span[] {
  if (before.length === 0 || after.length === 0) {
    return before.length === after.length ? [] : [[0, before.length, 0, after.length]];
  }
  const [a = new Int32Array(), b = new Int32Array()] = numbered([before, after]);
  const spans: Span[] = [];
  const add = ([x, xEnd, y, yEnd]: Span) => {
    const last = spans.at(-1);
    if (last?.[1] === x && last[3] === y) [last[1], last[3]] = [xEnd, yEnd];
    else spans.push([x, xEnd, y, yEnd]);
  };
  const compare = ([x, xEnd, y, yEnd]: Span, orElse: (span: Span) => void) => {
    for (; x < xEnd && y < yEnd && a[x] === b[y]; x++) y++;
    for (; x < xEnd && y < yEnd && a[xEnd - 1] === b[yEnd - 1]; xEnd--) yEnd--;
    if (x === xEnd && y === yEnd) return;
    if (x === xEnd || y === yEnd) return add([x, xEnd, y, yEnd]);
    const found = shortest(a.subarray(x, xEnd), b.subarray(y, yEnd));
    if (!found) return orElse([x, xEnd, y, yEnd]);
    for (const span of found) add([x + span[0], x + span[1], y + span[2], y + span[3]]);
  };
  compare([0, a.length, 0, b.length], () => {
    let [x, y] = [0, 0];
    for (const [xEnd, yEnd] of [...landmarks(a, b), [a.length, b.length] as const]) {
      compare([x, xEnd, y, yEnd], add);
      [x, y] = [xEnd + 1, yEnd + 1];
    }
  });
  return spans;
}
