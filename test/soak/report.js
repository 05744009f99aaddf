// What a part did and measured, and the promises that it saw broken.
const MAX_SHOWN_OF_EACH = 10;

export class Report {
  #counts = new Map();
  #notes = new Map();
  #broken = new Map();

  get isClean() {
    return this.#broken.size === 0;
  }

  count(row, what, amount = 1) {
    const counts = this.#counts.get(row) ?? {};
    this.#counts.set(row, { ...counts, [what]: (counts[what] ?? 0) + amount });
  }

  note(row, text) {
    this.#notes.set(row, text);
  }

  fail(promise, detail) {
    if (!this.#broken.has(promise)) this.#broken.set(promise, []);
    this.#broken.get(promise).push(detail);
  }

  toString() {
    const listed = (counts) =>
      Object.keys(counts)
        .sort()
        .map((what) => `${what} ${Math.ceil(counts[what])}`);
    const counted = [...this.#counts].map(([row, counts]) => [row, listed(counts).join(", ")]);
    const rows = [...counted.sort(), ...this.#notes].map(([row, text]) => `${row.padEnd(22)}${text}`);
    const broken = [...this.#broken].flatMap(([promise, details]) => [
      `BROKEN: ${promise} (${details.length})`,
      ...details.slice(0, MAX_SHOWN_OF_EACH).map((detail) => `  ${detail}`),
    ]);
    return [...rows, ...(this.isClean ? ["Every promise was kept."] : broken)].join("\n");
  }
}

/** Nothing excuses one of these. */
export class Broken extends Error {
  constructor(promise, detail) {
    super(detail);
    this.promise = promise;
  }
}
