// Reads a glob into its parts.

// Parsing and compiling recurse once for each level.
const MAX_BRACE_DEPTH = 16;

export type Part =
  | { kind: "literal"; character: string }
  | { kind: "stars"; count: number }
  /** Ranges of code points. "?" is the negation of none. */
  | { kind: "class"; negated: boolean; ranges: [low: number, high: number][] }
  | { kind: "choice"; options: Part[][] };

class Malformed extends Error {}

class GlobReader {
  /** Last character first, so that taking the next one is a pop. */
  readonly #unread: string[];

  constructor(pattern: string) {
    this.#unread = [...pattern].reverse();
  }

  sequence(depth: number): Part[] {
    const parts: Part[] = [];
    for (let next = this.#unread.at(-1); next !== undefined; next = this.#unread.at(-1)) {
      if (depth > 0 && (next === "," || next === "}")) break;
      parts.push(this.#part(depth));
    }
    return parts;
  }

  #take(character: string): boolean {
    return this.#unread.at(-1) === character && this.#unread.pop() !== undefined;
  }

  #part(depth: number): Part {
    if (this.#take("?")) return { kind: "class", negated: true, ranges: [] };
    if (this.#take("[")) return this.#class();
    if (this.#take("{")) return this.#choice(depth + 1);
    if (this.#take("}")) throw new Malformed('a "}" that no "{" opens');
    let count = 0;
    while (this.#take("*")) count++;
    if (count > 0) return { kind: "stars", count };
    return { kind: "literal", character: this.#character("a backslash at its end") };
  }

  #character(ifMissing: string): string {
    this.#take("\\");
    const character = this.#unread.pop();
    if (character === undefined) throw new Malformed(ifMissing);
    return character;
  }

  #class(): Part {
    const member = () => this.#character('a "[" that no "]" closes').codePointAt(0) as number;
    const negated = this.#take("!") || this.#take("^");
    const ranges: [number, number][] = [];
    do {
      const low = member();
      const high = this.#unread.at(-2) !== "]" && this.#take("-") ? member() : low;
      if (high < low) throw new Malformed("a range that runs backwards");
      ranges.push([low, high]);
    } while (!this.#take("]"));
    return { kind: "class", negated, ranges };
  }

  #choice(depth: number): Part {
    if (depth > MAX_BRACE_DEPTH) throw new Malformed(`braces more than ${MAX_BRACE_DEPTH} deep`);
    const options = [this.sequence(depth)];
    while (this.#take(",")) options.push(this.sequence(depth));
    if (!this.#take("}")) throw new Malformed('a "{" that no "}" closes');
    return { kind: "choice", options };
  }
}

/** `flaw` completes "It has …". */
export function parseGlob(pattern: string): Part[] | { flaw: string } {
  try {
    return new GlobReader(pattern).sequence(0);
  } catch (error) {
    if (error instanceof Malformed) return { flaw: error.message };
    throw error;
  }
}
