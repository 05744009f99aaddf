// Reads a file's unified diff into rows.

export interface Line {
  kind: "kept" | "added" | "deleted";
  text: string;
  /** Its number on each side that has it. */
  before?: number;
  after?: number;
  /** Where it differs from the line that it replaces, or that replaces it. */
  marked?: [number, number];
}

/** A hunk's heading, or a remark of git's. */
export interface Aside {
  kind: "aside";
  text: string;
}

export interface Pair {
  kind: "pair";
  left: Line | undefined;
  right: Line | undefined;
}

const HEADING = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const WORD = /[\p{L}\p{N}_]+|./gsu;
// Lines with less in common than this are different lines, and marking nearly all of each would tell nothing.
const LEAST_SHARED = 0.3;
const MAX_COMPARED_CHARACTERS = 1000;

/** Marks the words between what the two start with and end with. */
function markChange(left: Line, right: Line): void {
  const longest = Math.max(left.text.length, right.text.length);
  if (longest > MAX_COMPARED_CHARACTERS) return;
  const [old, now] = [left.text.match(WORD) ?? [], right.text.match(WORD) ?? []] as [string[], string[]];
  let [start, tail] = [0, 0];
  for (; old.length > 0 && old[0] === now[0]; now.shift()) start += old.shift()?.length ?? 0;
  for (; old.length > 0 && old.at(-1) === now.at(-1); now.pop()) tail += old.pop()?.length ?? 0;
  if (start + tail < longest * LEAST_SHARED) return;
  for (const line of [left, right]) line.marked = [start, line.text.length - tail];
}

/** Each added line goes beside the first deleted one of its run that has none. */
export function sideBySide(rows: (Line | Aside)[]): (Pair | Aside)[] {
  const paired: (Pair | Aside)[] = [];
  let vacant = 0;
  for (const row of rows) {
    const pair = paired[vacant];
    if (row.kind === "deleted") paired.push({ kind: "pair", left: row, right: undefined });
    else if (row.kind === "added" && pair?.kind === "pair") {
      pair.right = row;
      vacant++;
    } else if (row.kind === "aside") vacant = paired.push(row);
    else vacant = paired.push({ kind: "pair", left: row.kind === "kept" ? row : undefined, right: row });
  }
  return paired;
}

export function readHunks(hunks: string): (Line | Aside)[] {
  let [before, after] = [0, 0];
  const rows = (hunks.match(/[^\n]+/g) ?? []).map((line): Line | Aside => {
    const text = line.slice(1);
    if (line.startsWith("+")) return { kind: "added", text, after: after++ };
    if (line.startsWith("-")) return { kind: "deleted", text, before: before++ };
    if (line.startsWith(" ")) return { kind: "kept", text, before: before++, after: after++ };
    const [, old, now] = HEADING.exec(line) ?? [];
    if (old) [before, after] = [Number(old), Number(now)];
    return { kind: "aside", text: line };
  });
  // A carriage return is worth showing only where some lines have one and others do not.
  const lines = rows.filter(({ kind }) => kind !== "aside");
  if (lines.every(({ text }) => text.endsWith("\r"))) for (const line of lines) line.text = line.text.slice(0, -1);
  for (const row of sideBySide(rows)) {
    if (row.kind === "pair" && row.left && row.right && row.left !== row.right) markChange(row.left, row.right);
  }
  return rows;
}
