// Globs run as automata that follow every possibility at once, so no text can make them backtrack.
import { quoted } from "../support/text.ts";
import { type Part, parseGlob } from "./glob-syntax.ts";

export type Glob = (text: string) => boolean;
export type Separator = "/" | ".";

const SPECIAL = /[*?[\]{}\\]/g;

interface State {
  /** Null for a fork, which leads on without taking a character. */
  takes: ((character: string) => boolean) | null;
  next: State[];
  /** Set where it takes only that character. */
  literal?: string;
}

const END: State = { takes: () => false, next: [] };

interface Dialect {
  separator: Separator;
  /** Whether "*", "?" and a negated class can stand for that character. */
  isWild(character: string): boolean;
}

function anything(): boolean {
  return true;
}

function repeated(takes: (character: string) => boolean, then: State): State {
  const fork: State = { takes: null, next: [then] };
  fork.next.push({ takes, next: [fork] });
  return fork;
}

function stateFor(part: Part, then: State, startsSegment: boolean, dialect: Dialect): State {
  switch (part.kind) {
    case "literal":
      return { takes: (character) => character === part.character, next: [then], literal: part.character };
    case "choice":
      return { takes: null, next: part.options.map((option) => chain(option, then, startsSegment, dialect)) };
    case "class": {
      const isListed = (code = 0) => part.ranges.some(([low, high]) => low <= code && code <= high);
      const takes = (character: string) =>
        isListed(character.codePointAt(0)) ? !part.negated : part.negated && dialect.isWild(character);
      return { takes, next: [then] };
    }
    case "stars": {
      const endsSegment = then === END || then.literal === dialect.separator;
      if (part.count !== 2 || !startsSegment || !endsSegment) return repeated(dialect.isWild, then);
      // Where it stands for no segment at all, the separator after it goes too.
      return { takes: null, next: [repeated(anything, then), ...then.next] };
    }
  }
}

function chain(parts: Part[], then: State, startsSegment: boolean, dialect: Dialect): State {
  return parts.reduceRight((next, part, index) => {
    const before = parts[index - 1];
    const follows = before ? before.kind === "literal" && before.character === dialect.separator : startsSegment;
    return stateFor(part, next, follows, dialect);
  }, then);
}

/** Adds all that forks lead to. A Set's iteration takes in what is added meanwhile. */
function settled(states: Set<State>): Set<State> {
  for (const { takes, next } of states) {
    if (takes === null) for (const state of next) states.add(state);
  }
  return states;
}

function accepts(start: State, text: string): boolean {
  let states = settled(new Set([start]));
  for (const character of text) {
    const reached = new Set<State>();
    for (const { takes, next } of states) {
      if (takes?.(character)) reached.add(next[0] as State);
    }
    if (reached.size === 0) return false;
    states = settled(reached);
  }
  return states.has(END);
}

function compile(pattern: string, dialect: Dialect): Glob {
  if (pattern === "**") return anything;
  if (!hasGlobSyntax(pattern)) return (text) => text === pattern;
  const stem = pattern.slice(0, -2);
  if (pattern.endsWith(`${dialect.separator}**`) && !hasGlobSyntax(stem)) return (text) => text.startsWith(stem);
  const parts = parseGlob(pattern);
  if ("flaw" in parts) return () => false;
  const start = chain(parts, END, true, dialect);
  return (text) => accepts(start, text);
}

/** Matches whole strings, with case. A malformed glob matches nothing. */
export function compileGlob(pattern: string, separator: Separator): Glob {
  return compile(pattern, { separator, isWild: (character) => character !== separator });
}

/** The looser reading of an endpoint's `path`, which chooses it: "*" crosses "/", and "/v1/**" includes "/v1". */
export function compileScope(pattern: string): Glob {
  const glob = compile(pattern, { separator: "/", isWild: anything });
  return pattern.endsWith("/**") ? (path) => glob(path) || glob(`${path}/`) : glob;
}

/** Of the endpoints whose `path` covers a request, the one with the highest gets it. */
export function specificityOf(scope: string | null): number {
  return (scope ?? "").replaceAll("*", "").length;
}

/** Why a glob can match nothing, and what to write instead. Null if it is well formed. */
export function globProblem(pattern: string): string | null {
  const parts = parseGlob(pattern);
  if (!("flaw" in parts)) return null;
  return `${quoted(pattern)} has ${parts.flaw}, so it matches nothing. For the character itself, put a backslash before it.`;
}

export function hasGlobSyntax(text: string): boolean {
  return text.search(SPECIAL) >= 0;
}

/** The glob that matches that text and no other. */
export function escapeGlob(text: string): string {
  return text.replace(SPECIAL, "\\$&");
}
