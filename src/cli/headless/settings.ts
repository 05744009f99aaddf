// Reads values out of a TOML or JSON file. An error names the file and the key, and never a value, which may be a secret.

import { letters, likelyWord } from "../../policy/read/spelling.ts";
import { explained, invalid } from "../../support/failures.ts";
import { readBounded } from "../../support/files.ts";
import { isFields } from "../../support/json.ts";
import { formatSize } from "../../support/sizes.ts";
import { decodeText, printable, quoted } from "../../support/text.ts";

export const MAX_FILE_BYTES = 1024 * 1024;

export function readSettingsFile(path: string): string {
  let bytes: Buffer;
  try {
    bytes = readBounded(path, MAX_FILE_BYTES);
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  if (bytes.length > MAX_FILE_BYTES)
    throw invalid(`${quoted(path)} is over ${formatSize(MAX_FILE_BYTES)}. Is it the right file?`);
  try {
    return decodeText(bytes).replace(/\r+\n?/g, "\n");
  } catch {
    throw invalid(`${quoted(path)} is not in UTF-8. Save it as that.`);
  }
}

/** What is likely to be wrong on the line at which a parser has stopped. It follows a sentence. */
export function hintOn(line: string): string {
  if (line.trimStart().startsWith("```")) return " Remove the Markdown code fence, and keep only what it encloses.";
  return /[“”‘’\u00a0]/.test(line) ? " Use straight quotes and plain spaces." : "";
}

/** HOLDFAST_NAME, or what launchers of CodeWhale set. */
export function variable(name: string, prefixes = ["HOLDFAST", "CODEWHALE", "DEEPSEEK"]): string | undefined {
  return prefixes.map((prefix) => process.env[`${prefix}_${name}`]?.trim()).find(Boolean);
}

export function isOn(value: string | undefined): boolean | undefined {
  return value === undefined ? undefined : /^(1|true|yes|on)$/i.test(value);
}

/** Keys go by their letters, so base_url may be written baseUrl, baseURL or base-url. */
export class Settings {
  readonly file: string;
  readonly #values: Record<string, unknown>;
  readonly #prefix: string;

  constructor(file: string, values: Record<string, unknown> = {}, prefix = "") {
    this.file = file;
    this.#values = values;
    this.#prefix = prefix;
  }

  get keys(): string[] {
    return Object.keys(this.#values);
  }

  /** Such as `providers.openai.model in "config.toml"`. */
  place(key: string): string {
    return `${printable(this.#prefix + key)} in ${quoted(this.file)}`;
  }

  /** Those that are none of `known`, each with the known one that may have been meant. */
  strays(known: readonly string[]): [key: string, likely: string | undefined][] {
    const plain = new Set(known.map(letters));
    return this.keys.filter((key) => !plain.has(letters(key))).map((key) => [key, likelyWord(key, known)]);
  }

  /** With `over`'s values in place of these. Tables are merged. */
  with(over: Settings | undefined): Settings {
    const merge = (under: unknown, above: unknown): unknown => {
      if (!isFields(under) || !isFields(above)) return above;
      const merged = new Map(Object.entries(under));
      for (const [key, value] of Object.entries(above)) {
        const same = [...merged.keys()].find((each) => letters(each) === letters(key)) ?? key;
        merged.set(same, merge(merged.get(same), value));
      }
      return Object.fromEntries(merged);
    };
    return over
      ? new Settings(this.file, merge(this.#values, over.#values) as Record<string, unknown>, this.#prefix)
      : this;
  }

  text(key: string): string | undefined {
    return this.#take(key, "text in quotes", (value) => typeof value === "string")?.trim() || undefined;
  }

  flag(key: string): boolean | undefined {
    return this.#take(key, "true or false, with no quotes", (value) => typeof value === "boolean");
  }

  number(key: string, least = 0): number | undefined {
    const isFit = (value: unknown): value is number => typeof value === "number" && value >= least && value < 2 ** 31;
    return this.#take(key, `a number with no quotes, and ${least} or more`, isFit);
  }

  count(key: string, least = 1): number | undefined {
    const isFit = (value: unknown): value is number => Number.isSafeInteger(value) && Number(value) >= least;
    return this.#take(key, `a whole number with no quotes, and ${least} or more`, isFit);
  }

  /** In ms, of a value in seconds. */
  seconds(key: string, least = 0.001): number | undefined {
    const seconds = this.number(key, least);
    return seconds && seconds * 1000;
  }

  list(key: string): string[] | undefined {
    const isFit = (value: unknown): value is string[] =>
      Array.isArray(value) && value.every((item) => typeof item === "string");
    return this.#take(key, "a list of texts in quotes", isFit);
  }

  table(key: string): Settings | undefined {
    const values = this.#take(key, "a table of settings", isFields);
    return values && new Settings(this.file, values, `${this.#prefix}${key}.`);
  }

  /** A table whose keys are the user's own. */
  pairs(key: string): Record<string, string> {
    const table = this.table(key);
    // The parser has made 1.1 of 1.10 by now.
    const isPlain = (value: unknown): value is string =>
      ["string", "boolean"].includes(typeof value) || Number.isSafeInteger(value);
    return Object.fromEntries(
      table?.keys.map((name) => [name, String(table.#exactly(name, "text in quotes", isPlain) ?? "")]) ?? [],
    );
  }

  #take<T>(key: string, wanted: string, isFit: (value: unknown) => value is T): T | undefined {
    const [first, second] = this.keys.filter((each) => letters(each) === letters(key));
    if (first === undefined) return undefined;
    if (second === undefined) return this.#exactly(first, wanted, isFit);
    // Tables have the user's own names, which may be that close.
    if (Object.hasOwn(this.#values, key) && isFields(this.#values[key])) return this.#exactly(key, wanted, isFit);
    throw invalid(`${this.place(first)} is set again as ${printable(second)}. Keep one of them.`);
  }

  #exactly<T>(key: string, wanted: string, isFit: (value: unknown) => value is T): T | undefined {
    const value = this.#values[key] ?? undefined;
    if (value === undefined || isFit(value)) return value;
    throw invalid(`${this.place(key)} must be ${wanted}.`);
  }
}
