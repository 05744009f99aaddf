// Output in which every byte depends on its position, and the check of what a reader got of it.
import { Broken } from "./report.js";

const LINE_BYTES = 16;
const LOWEST_OF_15_DIGITS = 1e14;
const EXACT = "every stream's bytes are exact, or its gap is reported";

export class Pattern {
  #first;
  #lines;

  constructor(random, mostBytes) {
    this.#first = LOWEST_OF_15_DIGITS + random.below(LOWEST_OF_15_DIGITS);
    this.#lines = 1 + random.below(mostBytes / LINE_BYTES);
    this.length = this.#lines * LINE_BYTES;
  }

  /** A shell's script that prints it, in that many bursts with a pause between. */
  script(bursts = 1) {
    const edge = (burst) => this.#first + Math.floor((this.#lines * burst) / bursts);
    return Array.from({ length: bursts }, (_, burst) => `seq ${edge(burst)} ${edge(burst + 1) - 1}`).join(
      "; sleep 0.1; ",
    );
  }

  slice(start = 0, end = this.length) {
    const [from, to] = [Math.floor(start / LINE_BYTES), Math.min(Math.ceil(end / LINE_BYTES), this.#lines)];
    const lines = [];
    for (let line = from; line < to; line++) lines.push(`${this.#first + line}\n`);
    return Buffer.from(lines.join(""), "latin1").subarray(start % LINE_BYTES, end - from * LINE_BYTES);
  }
}

/** Follows one reader through a pattern. */
export class Reading {
  #pattern;
  #isPaced;
  position = 0;
  missed = 0;

  constructor(pattern, { isPaced }) {
    this.#pattern = pattern;
    this.#isPaced = isPaced;
  }

  /** What a keeper held goes with it, and even a paced reader is then told of a gap. */
  skip(count, { wasKeeperKilled = false } = {}) {
    if (count > 0 && this.#isPaced && !wasKeeperKilled)
      throw new Broken(EXACT, `a paced reader missed ${count} at ${this.position}`);
    this.position += count;
    this.missed += count;
  }

  take(bytes) {
    const [start, end] = [this.position, this.position + bytes.length];
    if (!this.#pattern.slice(start, end).equals(bytes)) throw new Broken(EXACT, `wrong bytes in ${start} to ${end}`);
    this.position = end;
  }

  /** For a process that is said to have run to its end. */
  finish() {
    const { length } = this.#pattern;
    if (this.position !== length) throw new Broken(EXACT, `it ended at ${this.position} of ${length}, with no gap`);
  }
}
