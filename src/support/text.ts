// Control characters, those that reorder text, and those that cannot be seen, less the joiners that scripts need.
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029\u200b\u2060\ufeff\u{e0000}-\u{e007f}]/gu;

/** Makes someone else's text safe to show on one line of a terminal. */
export function printable(text: string): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(UNPRINTABLE, (character) => character.split("").map(escaped).join(""));
}

/** Someone else's text, quoted for a message. */
export function quoted(text: string): string {
  return printable(JSON.stringify(text.length > 300 ? `${text.slice(0, 300)}…` : text));
}

/** What a word processor or a chat makes of an opening quote. */
export const CURLY_QUOTE = /^[“”„‘’]/;

/** UTF-8, or UTF-16 with a byte order mark, as editors save files. Throws at anything else. */
export function decodeText(bytes: Uint8Array): string {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  // UTF-16 with no mark is valid UTF-8, and so is UTF-32 valid UTF-16.
  if (text.includes("\0")) throw new TypeError("It has a NUL.");
  return text;
}

/** For prose, in which a stray byte is no reason to refuse the rest. */
export function decodeProse(bytes: Buffer): string {
  try {
    return decodeText(bytes);
  } catch {
    return bytes.toString();
  }
}

/** One word for a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** As in a URL: an IPv6 address is in brackets. */
export function hostAndPort(host: string, port: number): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/**
 * Twelve hex digits. Ids only have to differ, never to be secret, and loading node:crypto would cost the CLI
 * a tenth of its start-up time.
 */
export function randomId(): string {
  return randomInteger().toString(16).padStart(12, "0");
}

/** Likewise, for an id that others must not be able to work out from their own. */
export function unforeseeableId(): string {
  return Buffer.from(crypto.getRandomValues(new Uint8Array(6))).toString("hex");
}

export function randomInteger(): number {
  return Math.floor(Math.random() * 2 ** 48);
}

/** FNV-1a, for names. Anyone can make two texts share one, so whatever matters must be compared in full. */
export function shortHash(text: string): string {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash >>> 0).toString(16);
}

/** As much of a text as can go into the name of a box or a volume. */
export function slug(text: string): string {
  return (
    text
      .slice(0, 32)
      .replace(/[^a-z\d]+/gi, "-")
      .replace(/^-|-$/g, "") || "x"
  );
}
