// What can be told about a path glob before any request is seen.
import { quoted } from "../../support/text.ts";
import { compileScope, globProblem, hasGlobSyntax } from "../glob.ts";
import type { Spot } from "./findings.ts";
import { type Outline, outlineOf, outlinesAgree } from "./outline.ts";

const ESCAPE = /%([\dA-F]{2})/g;
const NEVER_ESCAPED = /[\w.~!$&'()*+,;=:@-]/;

const FLAWS: [sign: RegExp, cause: string][] = [
  [/^(?!\/|\*+\/|\*\*$|\**\{)/, 'A path begins with "/", and "*" does not cross one. For every path, write "**".'],
  [/\?[^/?]*=/, 'Paths are matched without their query, and "?" is any one character. Use "query" for that.'],
  [/\/\/|\/\.\.?(\/|$)|;/, 'Paths are matched after "//", ".", ".." and ";…" are resolved. Write what is left.'],
  [/[^!-~]|["#<>^`|]/, 'Paths are matched in encoded form. Write such a character as its escape, as in "%20".'],
  [/%(?![\dA-F]{2}|[\dA-F]?[*?{[])/, 'An escape is "%" and two hex digits in upper case, as in "%2F".'],
];

function whyNoPathMatches(glob: string, allowEncodedSlash: boolean): string | undefined {
  // What a class holds is not written in the path, so it stands in as a character that fits anywhere.
  const outline = glob.replace(/\[[^[\]]+\]/g, "0");
  const flaw = FLAWS.find(([sign]) => sign.test(outline));
  if (flaw) return flaw[1];
  for (const [spelling, hex = ""] of outline.matchAll(ESCAPE)) {
    const character = String.fromCharCode(Number.parseInt(hex, 16));
    if (NEVER_ESCAPED.test(character)) return `Paths are matched with "${spelling}" decoded. Write "${character}".`;
    if (character === "/" && !allowEncodedSlash) return '"%2F" is refused unless "allow_encoded_slash" is true.';
  }
  return undefined;
}

/** Whether it is sound. */
export function checkGlob(glob: string, at: Spot): boolean {
  const problem = globProblem(glob);
  if (problem) at.warn(problem);
  return !problem;
}

export function checkPathGlob(glob: string, allowEncodedSlash: boolean, at: Spot): boolean {
  if (!checkGlob(glob, at)) return false;
  const cause = whyNoPathMatches(glob, allowEncodedSlash);
  if (cause) at.warn(`The path ${quoted(glob)} never matches as it is written. ${cause}`);
  return !cause;
}

/** An endpoint's `path`, made ready to be compared with many others. */
export class Scope {
  readonly #glob: string;
  readonly #isLiteral: boolean;
  readonly #outline: Outline;
  #matches: ((path: string) => boolean) | undefined;

  constructor(glob: string) {
    this.#glob = glob;
    this.#isLiteral = !hasGlobSyntax(glob);
    this.#outline = outlineOf(glob);
  }

  /** Exact where the wildcards are stars. With others, two that only begin and end alike are taken to meet. */
  meets(other: Scope): boolean {
    if (other.#isLiteral) {
      this.#matches ??= compileScope(this.#glob);
      return this.#matches(other.#glob);
    }
    return this.#isLiteral ? other.meets(this) : outlinesAgree(this.#outline, other.#outline);
  }
}
