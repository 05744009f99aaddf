// The patterns of gitignore(5). Git cannot be asked, as it reads them only from a work tree and the box's is not on the
// host. The libraries turn them into regular expressions, which a box could make run for ever.

/** A byte, any one byte of a set, or a run of any. */
type Token = string | RegExp | typeof ANY;
type Segment = Token[] | typeof ANY;

interface Rule {
  negated: boolean;
  foldersOnly: boolean;
  /** A pattern with no slash in it is for the last name alone. */
  anchored: boolean;
  segments: Segment[];
}

/** One file's rules, on top of those that it overrides. */
export interface Rules {
  /** How many names of a path lead to the file's folder. */
  depth: number;
  rules: Rule[];
  foldsCase: boolean;
  outer: Rules | undefined;
}

const ANY = Symbol("any");
const NOTHING = /(?!)/;
const TOKEN = /\\.?|\[(?=([!^]?))\1(?=(\]?))\2(?:\[:[a-z]*:\]|\\.|\[(?!:[a-z]*:\])|[^\]\\[])*\]|\*+|./gs;
const MEMBER = /\[:([a-z]*):\]|\\?(.)(?:-\\?(.))?/gs;
// No name is longer than 255 bytes, so no useful pattern is as long as this.
const MAX_PATTERN_BYTES = 1024;
const CLASSES = new Map([
  ["alnum", "0-9A-Za-z"],
  ["alpha", "A-Za-z"],
  ["blank", " \\t"],
  ["cntrl", "\\0-\\x1f\\x7f"],
  ["digit", "0-9"],
  ["graph", "!-~"],
  ["lower", "a-z"],
  ["print", " -~"],
  ["punct", "!-/:-@[-`{-~"],
  ["space", " \\t\\n\\r"],
  ["upper", "A-Z"],
  ["xdigit", "0-9A-Fa-f"],
]);

function lowered(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

function setOf(text: string): RegExp {
  const negated = /^\[[!^]/.test(text);
  const hex = (byte: string) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`;
  const members = [...text.slice(negated ? 2 : 1, -1).matchAll(MEMBER)].map(([, name, first = "", last = first]) =>
    name === undefined ? `${hex(first)}-${hex(last < first ? first : last)}` : CLASSES.get(name),
  );
  return members.includes(undefined) ? NOTHING : new RegExp(`[${negated ? "^" : ""}${members.join("")}]`);
}

function tokenOf(text: string): Token {
  if (text[0] === "*") return ANY;
  if (text[0] === "\\") return text[1] ?? NOTHING;
  if (text[0] === "[") return text.length > 1 ? setOf(text) : NOTHING;
  return text === "?" ? /./s : text;
}

function ruleOf(line: string): Rule {
  const words = [...(line.replace(/^!/, "").match(TOKEN) ?? [])];
  while (words.at(-1) === " ") words.pop();
  const foldersOnly = words.at(-1) === "/";
  if (foldersOnly) words.pop();
  const anchored = words.some((word) => word.includes("/"));
  const parts: string[][] = [[]];
  for (const word of words.slice(words[0] === "/" ? 1 : 0)) {
    if (word === "/" || word === "\\/") parts.push([]);
    else parts.at(-1)?.push(word);
  }
  const segments = parts.map((part): Segment => (anchored && /^\*\*+$/.test(part.join("")) ? ANY : part.map(tokenOf)));
  // At the end, "**" is all that is inside, and not the folder itself.
  if (segments.at(-1) === ANY) segments.push([ANY]);
  return { negated: line[0] === "!", foldersOnly, anchored, segments };
}

/** `text` has a character for each byte. */
export function withRules(outer: Rules | undefined, text: string, depth: number, foldsCase: boolean) {
  const lines = (foldsCase ? lowered(text) : text).replace(/^\xef\xbb\xbf/, "").split(/\r?\n|\r$/);
  const rules = lines.filter((line) => /^[^#]/.test(line) && line.length <= MAX_PATTERN_BYTES).map(ruleOf);
  return rules.length > 0 ? ({ depth, rules: rules.reverse(), foldsCase, outer } satisfies Rules) : outer;
}

/** Only the last run is ever stretched, so the time is at most the product of the two lengths. */
function fits<P>(pattern: (P | typeof ANY)[], items: ArrayLike<string>, same: (part: P, item: string) => boolean) {
  let [part, item, lastRun, runEnd] = [0, 0, -1, 0];
  while (item < items.length) {
    const wanted = pattern[part];
    if (wanted === ANY) {
      lastRun = part++;
      runEnd = item;
    } else if (wanted !== undefined && same(wanted, items[item] ?? "")) {
      part++;
      item++;
    } else if (lastRun >= 0) {
      part = lastRun + 1;
      item = ++runEnd;
    } else {
      return false;
    }
  }
  while (pattern[part] === ANY) part++;
  return part === pattern.length;
}

function sameByte(token: string | RegExp, byte: string): boolean {
  return typeof token === "string" ? token === byte : token.test(byte);
}

function sameName(tokens: Token[], name: string): boolean {
  return fits(tokens, name, sameByte);
}

/** Whether the rules ignore this very path. What lies in an ignored folder is for the caller to know. */
export function ignores(innermost: Rules | undefined, path: string, isFolder: boolean): boolean {
  for (let file = innermost; file; file = file.outer) {
    const names = (file.foldsCase ? lowered(path) : path).split("/").slice(file.depth);
    const last = names.slice(-1);
    const rule = file.rules.find(
      ({ foldersOnly, anchored, segments }) =>
        (isFolder || !foldersOnly) && fits(segments, anchored ? names : last, sameName),
    );
    if (rule) return !rule.negated;
  }
  return false;
}
