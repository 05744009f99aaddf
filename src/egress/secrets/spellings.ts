// The ways in which a value is written into a request, and in which a server may give it back.

/** A shorter piece of base64 would turn up by chance in any encoded file. */
const MIN_BASE64_CHARS = 6;

/** The text's UTF-8 with one character for each byte, which is how Node holds a header. */
export function asBytes(text: string): string {
  return Buffer.from(text).toString("latin1");
}

function hex(character: string, digits: number): string {
  return character.charCodeAt(0).toString(16).padStart(digits, "0");
}

/** Unlike encodeURIComponent, it leaves only what is plain everywhere, and never throws. */
export function percentEncoded(text: string): string {
  return asBytes(text).replace(/[^\w.~-]/g, (byte) => `%${hex(byte, 2).toUpperCase()}`);
}

export function jsonEscaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

/** Encoders disagree on what they leave alone, on spaces and on the case of hex digits. */
function percentSpellings(value: string): string[] {
  const strict = percentEncoded(value);
  const usual = strict.replace(/%2[1789A]/g, decodeURIComponent);
  const spellings = [strict, usual, strict.replaceAll("%2F", "/"), strict.replaceAll("%20", "+")];
  return [...spellings, strict.replace(/%../g, (escaped) => escaped.toLowerCase())];
}

/** Plain, and as the encoders of PHP, Python and Go write it. */
function jsonSpellings(value: string): string[] {
  const plain = jsonEscaped(value);
  const escaping = (characters: RegExp) => plain.replace(characters, (character) => `\\u${hex(character, 4)}`);
  return [plain, plain.replaceAll("/", "\\/"), escaping(/[^ -~]/g), escaping(/[<>&]/g)];
}

/** For each of the three alignments, the characters that depend on the value alone. */
function base64Spellings(value: string): string[] {
  const spellings = [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.from("\0".repeat(offset) + value);
    const [start, end] = [Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3)];
    return [bytes.toString("base64").slice(start, end), bytes.toString("base64url").slice(start, end)];
  });
  return spellings.filter((spelling) => spelling.length >= MIN_BASE64_CHARS);
}

/** For most keys, all but the base64 ones are the same. */
export function spellingsOf(value: string): Buffer[] {
  const all = new Set([value, ...percentSpellings(value), ...jsonSpellings(value), ...base64Spellings(value)]);
  all.delete("");
  return [...all].map((spelling) => Buffer.from(spelling));
}
