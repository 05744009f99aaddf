// Overwrites secrets in what a server sends, and keeps its length.
import { spellingsOf } from "./spellings.ts";

const STAR = 0x2a;
const NOTHING = Buffer.alloc(0);
/**
 * How much of a tail is compared with a secret, to choose whether to hold it back. The box can see what is held, so
 * comparing it all would let it guess a secret byte by byte off any server that echoes. Comparing less would delay
 * streams for nothing.
 */
const COMPARED_BYTES = 2;
/** Coarse for the same reason: a spelling gets the first of these that fits it. */
const ALPHABETS = [/^[\w.~%+/=-]*$/, /^[^\n]*$/, /^/];

interface Spelling {
  bytes: Buffer;
  alphabet: RegExp;
}

/** Where the longest tail begins that could grow into the spelling. The window's length if there is none. */
function openingAt(window: Buffer, { bytes, alphabet }: Spelling): number {
  const first = bytes[0] as number;
  const from = Math.max(0, window.length - bytes.length + 1);
  for (let at = window.indexOf(first, from); at >= 0; at = window.indexOf(first, at + 1)) {
    const compared = Math.min(COMPARED_BYTES, window.length - at);
    const opens = window.compare(bytes, 0, compared, at, at + compared) === 0;
    if (opens && alphabet.test(window.toString("latin1", at))) return at;
  }
  return window.length;
}

/** Masks one run of bytes, however it is cut up. The chunks that it is given are left as they are. */
export class MaskStream {
  readonly #spellings: readonly Spelling[];
  /** The held tail as it came, since matches may overlap, and as it is to go. */
  #held: Buffer = NOTHING;
  #heldMasked: Buffer = NOTHING;

  constructor(spellings: readonly Spelling[]) {
    this.#spellings = spellings;
  }

  /** Gives what is safe to send. After the last chunk that is everything, and a new run may begin. */
  push(chunk: Buffer, isLast = false): Buffer {
    const window = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    let masked = window;
    if (!this.#held.equals(this.#heldMasked)) masked = Buffer.concat([this.#heldMasked, chunk]);
    let safe = window.length;
    for (const spelling of this.#spellings) {
      const { bytes } = spelling;
      for (let at = window.indexOf(bytes); at >= 0; at = window.indexOf(bytes, at + 1)) {
        if (masked === window) masked = Buffer.from(window);
        masked.fill(STAR, at, at + bytes.length);
      }
      if (!isLast) safe = Math.min(safe, openingAt(window, spelling));
    }
    this.#held = window.subarray(safe);
    this.#heldMasked = masked.subarray(safe);
    return masked.subarray(0, safe);
  }
}

export class Mask {
  readonly #spellings: Spelling[];

  constructor(values: readonly string[]) {
    this.#spellings = values.flatMap(spellingsOf).map((bytes) => ({
      bytes,
      alphabet: ALPHABETS.find((alphabet) => alphabet.test(bytes.toString("latin1"))) as RegExp,
    }));
  }

  stream(): MaskStream {
    return new MaskStream(this.#spellings);
  }

  bytes(whole: Buffer): Buffer {
    return this.stream().push(whole, true);
  }

  /** For text with one character for each byte, such as a header. */
  text(whole: string): string {
    return this.bytes(Buffer.from(whole, "latin1")).toString("latin1");
  }
}
