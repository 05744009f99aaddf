// Finds what stands for a secret in the box's text.
import type { BoundSecret } from "../tunnel.ts";

const NAME = String.raw`(\w{1,256})`;
const COLON = "(?::|%3[Aa])";
const OPENSHELL_REFERENCE = `openshell${COLON}resolve${COLON}env${COLON}${NAME}`;
// A whole token, which may follow an escape such as %20 or \n but takes in no part of one.
const TOKEN_START = String.raw`(?<=^|[^\w%\\-]|%[\dA-Fa-f]{2}|\\[nrt])`;
const OPENSHELL_TOKEN = String.raw`${TOKEN_START}[\w-]{1,64}?-OPENSHELL-RESOLVE-ENV-${NAME}`;
const OPENSHELL_WORD = /openshell/i;
const REVISION_PREFIX = /^(?:v\d+|s[\da-zA-Z]+)_/;
const BASIC_AUTH = /^(basic[ \t]+)([\w+/=-]+)$/i;

/** The scheme and the decoded "user:password" of a Basic header, with one character for each byte. */
export function basicAuthOf(headerValue: string): { scheme: string; credentials: string } | null {
  const [, scheme, encoded] = BASIC_AUTH.exec(headerValue) ?? [];
  return scheme && encoded ? { scheme, credentials: Buffer.from(encoded, "base64").toString("latin1") } : null;
}

export class Placeholders {
  readonly #secrets: readonly BoundSecret[];
  readonly #pattern: RegExp;

  constructor(secrets: readonly BoundSecret[]) {
    this.#secrets = secrets;
    // The longest come first, in case one begins with another.
    const own = secrets.map(({ placeholder }) => placeholder).sort((a, b) => b.length - a.length);
    const literals = own.map((placeholder) => placeholder.replace(/[^\w-]/g, "\\$&"));
    this.#pattern = new RegExp([...literals, OPENSHELL_REFERENCE, OPENSHELL_TOKEN].join("|"), "g");
  }

  areIn(text: string): boolean {
    return this.#mayBeIn(text) && text.search(this.#pattern) >= 0;
  }

  /** `replacement` is given the secrets that each one names, which may be none, and its variable's name. */
  replace(text: string, replacement: (secrets: BoundSecret[], name: string) => string): string {
    if (!this.#mayBeIn(text)) return text;
    return text.replace(this.#pattern, (found: string, reference?: string, token?: string) => {
      const own = this.#secrets.filter(({ placeholder }) => placeholder === found);
      const name = own[0]?.names[0] ?? reference ?? token ?? found;
      return replacement(own.length > 0 ? own : this.#named(name), name);
    });
  }

  /** Far quicker than the pattern on long text, nearly all of which has none. */
  #mayBeIn(text: string): boolean {
    return OPENSHELL_WORD.test(text) || this.#secrets.some(({ placeholder }) => text.includes(placeholder));
  }

  #named(name: string): BoundSecret[] {
    const having = (wanted: string) => this.#secrets.filter(({ names }) => names.includes(wanted));
    const exact = having(name);
    return exact.length > 0 ? exact : having(name.replace(REVISION_PREFIX, ""));
  }
}
