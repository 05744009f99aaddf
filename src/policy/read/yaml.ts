// Turns YAML or JSON into data, and remembers where each part of it was written.
import {
  isAlias,
  isMap,
  isScalar,
  LineCounter,
  type ParsedNode,
  parseDocument,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import { errorMessage } from "../../support/failures.ts";
import { CURLY_QUOTE, decodeText, printable, quoted } from "../../support/text.ts";
import type { Part, Report, Spot, Step } from "./findings.ts";
import { isMapping, MAX_DEPTH, MAX_DOCUMENT_BYTES, type Mapping, TOO_DEEP, TOO_LARGE } from "./plain-data.ts";

/** A merge copies keys, so a short file could otherwise ask for a great deal of work. */
const MAX_MERGED_KEYS = 100_000;
const QUOTE_IT = 'Put text that starts with "*", such as a wildcard, in quotes.';

const SYNTAX_ADVICE: Partial<Record<YAMLError["code"], string>> = {
  MULTIPLE_DOCS: 'A second document starts here. Keep one in a file, and remove this "---".',
  BAD_ALIAS: `This is read as an alias or an anchor, and is not a valid one. ${QUOTE_IT}`,
  TAG_RESOLVE_FAILED: 'This is read as a YAML tag, which has no meaning here. Put text that starts with "!" in quotes.',
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

/** In a file that does not parse, one of these is the cause, and the parser's own words would mislead. */
const HAZARDS: [sign: RegExp, message: string][] = [
  [/^```/m, "This is a Markdown code fence. Remove it, and keep only what it encloses."],
  [/^ *\t[ \t]*[^\s#]/m, "This line is indented with a tab, which YAML forbids. Use spaces."],
];

type Placed = Record<Part, number> & { spelling?: string | undefined };
type Offsets = Map<Step, Placed>;
type Complain = (offset: number, message: string, field?: string) => undefined;

function spellingOf(node: ParsedNode | null): string | undefined {
  return isScalar(node) && ["number", "boolean"].includes(typeof node.value) ? node.source : undefined;
}

/**
 * The library's own conversion keeps no positions, takes quadratic time over keys and aliases, and refuses an anchor
 * for being used often. Here an alias shares its anchor's value, and `plainCopy` bounds what that adds up to.
 */
class Converter {
  readonly #offsets = new Map<unknown, Offsets>();
  readonly #anchors = new Map<string, unknown>();
  readonly #complain: Complain;
  #mergedKeys = 0;

  constructor(complain: Complain) {
    this.#complain = complain;
  }

  convert(node: ParsedNode | null, at: Spot, depth: number): unknown {
    if (node === null) return null;
    if (depth > MAX_DEPTH) return this.#complain(node.range[0], TOO_DEEP, at.field);
    if (isAlias(node)) {
      if (this.#anchors.has(node.source)) return this.#anchors.get(node.source);
      const cause = `${quoted(`*${node.source}`)} is read as an alias, but no such anchor is complete before it.`;
      return this.#complain(node.range[0], `${cause} ${QUOTE_IT}`, at.field);
    }
    // They would become part of the text, and a rule that denies “DELETE” would deny nothing.
    if (isScalar(node) && node.type === "PLAIN" && CURLY_QUOTE.test(node.source)) {
      return this.#complain(node.range[0], "This starts with a curly quote. Use straight quotes around it.", at.field);
    }
    let value: unknown;
    if (isScalar(node)) value = node.value;
    else if (isMap(node)) value = this.#convertMap(node, at, depth + 1);
    else {
      value = node.items.map((item, index) => this.convert(item, at.in(index), depth + 1));
      const placed = (item: ParsedNode) => ({ key: item.range[0], value: item.range[0], spelling: spellingOf(item) });
      this.#offsets.set(value, new Map(node.items.map((item, index) => [index, placed(item)])));
    }
    if (node.anchor) this.#anchors.set(node.anchor, value);
    return value;
  }

  /** Where the path leads, or else the key of the last thing on it that exists. */
  follow(data: unknown, path: readonly Step[]): Placed | undefined {
    let last: Placed | undefined;
    let value = data;
    for (const step of path) {
      const next = this.#offsets.get(value)?.get(step);
      if (!next) return last && { ...last, value: last.key };
      last = next;
      value = (value as Mapping)[step];
    }
    return last;
  }

  #convertMap(node: YAMLMap.Parsed, at: Spot, depth: number): Mapping {
    const mapping: Mapping = Object.create(null);
    const offsets: Offsets = new Map();
    const written = new Set<string>();
    this.#offsets.set(mapping, offsets);
    for (const pair of node.items) {
      const start = pair.key.range[0];
      const name = this.convert(pair.key, at, depth);
      if (name === undefined) continue;
      if (typeof name === "object" && name !== null) {
        this.#complain(
          start,
          'A list or a map stands where a key should. Put text with "{" or "[" in quotes.',
          at.field,
        );
        continue;
      }
      const key = isScalar(pair.key) ? pair.key.source : String(name);
      const value = this.convert(pair.value, at.in(key), depth);
      if (key === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
        for (const source of [value].flat()) this.#merge(source, mapping, offsets, start);
        continue;
      }
      if (written.has(key)) {
        this.#complain(start, `The key ${quoted(key)} is here twice. Rename one, or join the two.`, at.in(key).field);
      }
      written.add(key);
      mapping[key] = value;
      // A nested block starts on a later line, where it would be taken for its first item.
      const valueStart = isScalar(pair.value) && value !== null ? pair.value.range[0] : start;
      offsets.set(key, { key: start, value: valueStart, spelling: spellingOf(pair.value) });
    }
    return mapping;
  }

  #merge(source: unknown, mapping: Mapping, offsets: Offsets, start: number): void {
    if (source !== undefined && !isMapping(source)) {
      this.#complain(start, '"<<" merges maps only. Give it the alias of a map, or a list of those.');
      return;
    }
    for (const [key, offset] of this.#offsets.get(source) ?? []) {
      if (++this.#mergedKeys === MAX_MERGED_KEYS) {
        this.#complain(start, `Merges copy ${MAX_MERGED_KEYS} keys or more. Use wildcards, or fewer rules.`);
      }
      if (this.#mergedKeys >= MAX_MERGED_KEYS) return;
      if (offsets.has(key)) continue;
      mapping[key] = source?.[key];
      offsets.set(key, offset);
    }
  }
}

function textOf(content: string | Uint8Array, root: Spot): string | undefined {
  if (Buffer.byteLength(content) > MAX_DOCUMENT_BYTES)
    return root.reject(`${TOO_LARGE}. Use wildcards, or fewer rules.`);
  const notText = "The file is not UTF-8, nor UTF-16 with a byte order mark. Save it as UTF-8.";
  try {
    const text = typeof content === "string" ? content : decodeText(content);
    return text.includes("\0") ? root.reject(notText) : tidy(text);
  } catch {
    return root.reject(notText);
  }
}

/** Text that was copied from a web page has no-break spaces where YAML needs plain ones. */
function tidy(text: string): string {
  const lines = text.replace(/^\ufeff+/, "").replace(/\r{0,2}\n|\r/g, "\n");
  if (!lines.includes("\u00a0")) return lines;
  return lines.replace(/^[ \u00a0-]+|[:,{[]\u00a0/gm, (spacing) => spacing.replaceAll("\u00a0", " "));
}

function syntaxMessage(cause: string): string {
  return `This is not valid YAML: ${printable(cause.slice(0, 200))}. Check the indentation, brackets and quotes here.`;
}

function complainOfSyntax(text: string, errors: YAMLError[], lineCounter: LineCounter, complain: Complain): void {
  for (const [sign, message] of errors.length > 0 ? HAZARDS : []) {
    const offset = text.search(sign);
    if (offset < 0) continue;
    complain(offset, message);
    return;
  }
  // One slip sets off several complaints, of which only the first on a line says anything.
  const lines = new Set<number>();
  for (const { code, message, pos } of errors) {
    const { line } = lineCounter.linePos(pos[0]);
    if (!lines.has(line)) complain(pos[0], SYNTAX_ADVICE[code] ?? syntaxMessage(message));
    lines.add(line);
  }
}

/** The library makes an Error for each slip. In a file of nothing else, their stacks would take most of the time. */
function withoutStacks<T>(parse: () => T): T {
  const { stackTraceLimit } = Error;
  // Unlike an assignment, this does not throw where Error is frozen.
  Reflect.set(Error, "stackTraceLimit", 0);
  try {
    return parse();
  } finally {
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
  }
}

/** The result means nothing if the report has failed. From here on, the report's findings have positions. */
export function parseYaml(content: string | Uint8Array, report: Report): unknown {
  const text = textOf(content, report.root);
  if (text === undefined) return undefined;
  const lineCounter = new LineCounter();
  const positionOf = (offset: number) => {
    const { line, col } = lineCounter.linePos(offset);
    return { line, column: col };
  };
  const complain: Complain = (offset, message, field = "") => {
    report.add("error", () => ({ message, field, ...positionOf(offset) }));
  };
  try {
    const options = { lineCounter, prettyErrors: false, uniqueKeys: false, resolveKnownTags: false, merge: false };
    const { contents, errors, warnings } = withoutStacks(() => parseDocument(text, { ...options, schema: "core" }));
    complainOfSyntax(text, [...errors, ...warnings], lineCounter, complain);
    if (!contents && !report.failed)
      complain(0, "The file is empty, or all comments. Check that it is the one you meant.");
    if (!contents || report.failed) return undefined;
    const converter = new Converter(complain);
    const data = converter.convert(contents, report.root, 0);
    report.locate = (path, part) => positionOf(converter.follow(data, path)?.[part] ?? contents.range[0]);
    report.spell = (path) => converter.follow(data, path)?.spelling;
    return data;
  } catch (error) {
    return report.root.reject(error instanceof RangeError ? TOO_DEEP : syntaxMessage(errorMessage(error)));
  }
}
