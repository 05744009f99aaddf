// Keeps the key out of all that the agent shows, stores, sends to the model or hands to a program.
import type { AgentEndpoint } from "../api/agent.ts";
import { spellingsOf } from "../egress/secrets/spellings.ts";
import { isFields } from "../support/json.ts";

// Local servers take any key. Masking one such as "test" would spoil the files that the model reads and writes.
const MIN_SECRET_CHARACTERS = 8;
// Not asterisks, which a shell would expand if the model copied them into a command.
const MASK = "REDACTED";
const STAND_IN =
  /^(sk.?)?(placeholder|anything|whatever|required|password|lm.?studio|(not?|un).?(key.?)?(needed|required|used))$/i;
// Holding back every last "s" of a streamed answer would gain nothing: "sk-" is no secret.
const MIN_HELD_CHARACTERS = 4;
const CREDENTIAL_HEADER = /auth|key|token|secret|cookie|password/i;

/** The values of those headers that look like credentials, less a scheme such as "Bearer". */
export function secretsInHeaders(headers: Readonly<Record<string, string>> = {}): string[] {
  return Object.entries(headers).flatMap(([name, value]) =>
    CREDENTIAL_HEADER.test(name) ? value.trim().replace(/^\w+ +/, "") : [],
  );
}

/** Some servers take their key in the URL's query. */
export function maskFor({ key, headers, url = "", path = "" }: Partial<AgentEndpoint>): SecretMask {
  const queries = [url, path].map((text) => Object.fromEntries(new URLSearchParams(text.split("?")[1])));
  return new SecretMask([key, ...[headers, ...queries].flatMap((values) => secretsInHeaders(values))]);
}

export class SecretMask {
  readonly #spellings: string[];

  constructor(secrets: readonly (string | undefined)[]) {
    const worthMasking = secrets.flatMap((secret = "") =>
      secret.length < MIN_SECRET_CHARACTERS || STAND_IN.test(secret) ? [] : secret,
    );
    this.#spellings = [...new Set(worthMasking.flatMap(spellingsOf).map(String))].sort((a, b) => b.length - a.length);
  }

  finds(text: string): boolean {
    return this.#spellings.some((spelling) => text.includes(spelling));
  }

  /** Whether a text has what may be a masked secret. */
  showsIn(text: string): boolean {
    return this.#spellings.length > 0 && text.includes(MASK);
  }

  /** The length stays as it is. */
  text(text: string): string {
    return this.#spellings.reduce(
      (masked, spelling) => masked.replaceAll(spelling, MASK.padEnd(spelling.length, "_")),
      text,
    );
  }

  bytes(bytes: Buffer): Buffer {
    return Buffer.from(this.text(bytes.toString("latin1")), "latin1");
  }

  /** Masks every string in JSON data. Lone surrogates go too, since servers refuse them. */
  data<T>(value: T): T {
    if (typeof value === "string") return this.text(value).toWellFormed() as T;
    if (Array.isArray(value)) return value.map((item) => this.data(item)) as T;
    if (!isFields(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.data(key), this.data(item)])) as T;
  }

  /** Those of the variables or headers that hold no secret. */
  without(values: Readonly<Record<string, string | undefined>>): Record<string, string> {
    const kept = Object.entries(values).filter(([, value]) => value !== undefined && !this.finds(value));
    return Object.fromEntries(kept) as Record<string, string>;
  }

  /** Masks a text that comes in pieces. Each call gives what is safe to pass on, and the last gives the rest. */
  stream(): (piece: string, isLast?: boolean) => string {
    let opening = "";
    let passed = 0;
    return (piece, isLast = false) => {
      const window = this.text(opening + piece);
      const start = isLast ? window.length : this.#openingIn(window);
      const isHeld = window.length - start >= MIN_HELD_CHARACTERS || /[\ud800-\udbff]/.test(window.slice(-1));
      const end = isHeld ? Math.max(passed, start) : window.length;
      const safe = window.slice(passed, end);
      [opening, passed] = [window.slice(start), end - start];
      return safe;
    };
  }

  /** Where the longest tail begins that could grow into a secret, or into a character. */
  #openingIn(text: string): number {
    let start = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.length - 1 : text.length;
    for (const spelling of this.#spellings) {
      const first = spelling.charAt(0);
      let at = text.indexOf(first, text.length - spelling.length + 1);
      while (at >= 0 && !spelling.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
      if (at >= 0) start = Math.min(start, at);
    }
    return start;
  }
}
