// The little that is read of a terminal's output before an emulator has it. Bytes are taken as Latin-1 here.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: they are the subject

const ESCAPE = 0x1b;
// Longer than any query. What is longer still, such as an image, goes on in pieces.
const MAX_HELD_BYTES = 4096;
const QUERY_STARTS = [ESCAPE, 0x05, 0x9b];
const NOTHING = Buffer.alloc(0);

const UNFINISHED_SEQUENCE = /\x1b(?:\[[ -?]*|[\]P][^\x07\x1b\x18\x1a]*\x1b?|[ -/]*)$/;
const UNFINISHED_CHARACTER = /(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})$/;
// What some terminal would answer, by typing into the program.
const QUERY = new RegExp(
  [
    /(?:\x1b\[|\xc2\x9b)(?:[>=]?[\d;]*c|\??[\d;]*n|\??[\d;]*\$[puw]|>\d*q|\?u|\d*x|\?[\d;]*[Sm]|[\d;]*\*y|(?:1[13-9]|2[01])(?:;\d*)*t)/,
    // Looking ahead for the end keeps the cost of a string that has none from growing with its square.
    /\x1b\](?=[^\x07\x1b]*(?:\x07|\x1b\\))(?:\d+;(?:[^\x07\x1b]*;)?\?[^\x07\x1b]*)(?:\x07|\x1b\\)/,
    /\x1bP[$+]q[^\x1b]*\x1b\\|\x1bZ|\x05/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/**
 * Holds back a sequence or a character until it is whole. So a picture of the screen can be taken between any two
 * pieces, and no query is cut in two.
 */
export class Sequencer {
  #held = NOTHING;

  take(bytes: Buffer): Buffer {
    const all = this.#held.length > 0 ? Buffer.concat([this.#held, bytes]) : bytes;
    // An escape at the very end may be the start of what ends a string.
    const last = all.length > 1 ? all.lastIndexOf(ESCAPE, -2) : -1;
    const start = last >= 0 && all.length - last <= MAX_HELD_BYTES ? last : Math.max(0, all.length - 3);
    const tail = all.toString("latin1", start);
    const [unfinished = ""] = UNFINISHED_SEQUENCE.exec(tail) ?? UNFINISHED_CHARACTER.exec(tail.slice(-3)) ?? [];
    const cut = all.length - unfinished.length;
    this.#held = unfinished ? Buffer.from(all.subarray(cut)) : NOTHING;
    return all.subarray(0, cut);
  }

  reset(): void {
    this.#held = NOTHING;
  }
}

/** For those who watch. Each leaves a CAN, which shows nothing, and keeps what was around it from joining into another. */
export function withoutQueries(bytes: Buffer): Buffer {
  if (!QUERY_STARTS.some((byte) => bytes.includes(byte))) return bytes;
  return Buffer.from(bytes.toString("latin1").replace(QUERY, "\x18"), "latin1");
}

/** Takes a terminal in any state to a fresh line in the given modes, and keeps what has scrolled off it. */
export function afterGap(modes: string): Buffer {
  return Buffer.from(`\x18\x1b[?1047l\x1b[!p\x1b[?1000;1006l\r\n${modes}`, "latin1");
}

/** Whether input is the terminal's own word of the mouse or the focus, and no key. */
export function isReport(input: Buffer): boolean {
  return /^\x1b\[[IOM<]/.test(input.toString("latin1", 0, 3));
}
