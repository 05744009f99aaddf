// As much DER as it takes to write a certificate. A certificate library takes longer to load than a box takes to start.

export const Tag = {
  boolean: 0x01,
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  objectId: 0x06,
  utf8String: 0x0c,
  utcTime: 0x17,
  generalizedTime: 0x18,
  sequence: 0x30,
  set: 0x31,
  /** Add the field's number to these two. */
  implicit: 0x80,
  explicit: 0xa0,
} as const;

const LONG_LENGTH = 0x80;
/** RFC 5280 wants two-digit years until then, and four from then on. */
const FIRST_GENERALIZED_YEAR = 2050;

/** The content is shorter than 64 KiB. */
export function element(tag: number, ...content: Uint8Array[]): Buffer {
  const size = content.reduce((sum, part) => sum + part.length, 0);
  const digits = size > 0xff ? [size >> 8, size & 0xff] : [size];
  const length = size < LONG_LENGTH ? digits : [LONG_LENGTH + digits.length, ...digits];
  return Buffer.concat([Buffer.of(tag, ...length), ...content]);
}

export function sequence(...items: Uint8Array[]): Buffer {
  return element(Tag.sequence, ...items);
}

export function smallInteger(value: number): Buffer {
  return element(Tag.integer, Buffer.of(value));
}

export function bitString(bytes: Uint8Array, unusedBits = 0): Buffer {
  return element(Tag.bitString, Buffer.of(unusedBits), bytes);
}

export function objectId(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split(".").map(Number);
  const bytes = [first * 40 + second, ...rest].flatMap((arc) => {
    const digits = [arc & 0x7f];
    for (let high = arc >> 7; high > 0; high >>= 7) digits.unshift(0x80 | (high & 0x7f));
    return digits;
  });
  return element(Tag.objectId, Buffer.from(bytes));
}

export function time(epochMs: number): Buffer {
  const date = new Date(epochMs);
  const text = date.toISOString().replace(/[-:T]|\.\d+/g, "");
  if (date.getUTCFullYear() >= FIRST_GENERALIZED_YEAR) return element(Tag.generalizedTime, Buffer.from(text));
  return element(Tag.utcTime, Buffer.from(text.slice(2)));
}

/** The element at that position in a sequence, whole. Only for what this file wrote. */
export function itemAt(parent: Buffer, position: number): Buffer {
  let rest = parent.subarray(sizesOf(parent).header);
  for (let skipped = 0; skipped < position; skipped++) rest = rest.subarray(sizesOf(rest).whole);
  return rest.subarray(0, sizesOf(rest).whole);
}

function sizesOf(bytes: Buffer): { header: number; whole: number } {
  const first = bytes.readUInt8(1);
  const digits = first < LONG_LENGTH ? 0 : first - LONG_LENGTH;
  const header = 2 + digits;
  return { header, whole: header + (digits ? bytes.readUIntBE(2, digits) : first) };
}

export function toPem(label: string, der: Buffer): string {
  return `-----BEGIN ${label}-----\n${der.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}

export function fromPem(pem: string): Buffer {
  return Buffer.from(pem.replace(/-----[^-]+-----/g, ""), "base64");
}
