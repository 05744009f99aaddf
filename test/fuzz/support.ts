// Arbitrary input that is nearly right, since noise alone gets no further than a parser's first check.
import fc from "fast-check";
import { expect } from "vitest";
import { Writer } from "../../src/keeper/wire.ts";

export const bytes = (maxLength: number) => fc.uint8Array({ maxLength }).map(Buffer.from);
export const oneOf = (words: string) => fc.constantFrom(...words.split(" "));
export const joined = (piece, maxLength: number, minLength = 0) =>
  fc.array(piece, { minLength, maxLength, size: "max" }).map((pieces) => pieces.join(""));

/** `usual`, but for one time in `times`. */
export function mostly(usual, rare, times = 10) {
  return fc.oneof({ arbitrary: usual, weight: times - 1 }, rare);
}

/** Now and then cut short, or with a few bytes changed. */
export function damaged(whole) {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 });
  const damage = fc.tuple(whole, edits, fc.option(fc.nat(), { freq: 2 })).map(([original, changes, end]) => {
    const copy = Buffer.from(original);
    for (const [at, value] of changes) copy[at % copy.length] = value;
    return copy.subarray(0, end === null ? copy.length : end % (copy.length + 1));
  });
  return mostly(whole.map(Buffer.from), damage, 6);
}

/** The sizes to give `cut`. */
export const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.constant(4096)), { minLength: 1 });

export function* cut(whole: Buffer, sizes: number[]) {
  for (let at = 0, turn = 0; at < whole.length; turn++) {
    const start = at;
    at += sizes[turn % sizes.length];
    yield whole.subarray(start, at);
  }
}

function integer(width: number) {
  const top = 2n ** BigInt(8 * width);
  const value = mostly(fc.bigInt(0n, 2n), fc.oneof(fc.constantFrom(top - 1n, top / 2n), fc.bigInt(0n, top - 1n)), 3);
  return value.map((number) => Buffer.from(BigUint64Array.of(number).buffer, 0, width));
}

const withLength = (value: Buffer) => Buffer.concat([Buffer.from(Uint32Array.of(value.length).buffer), value]);
const FIELDS = {
  u8: integer(1),
  u32: integer(4),
  u64: integer(8),
  text: fc.oneof(oneOf("a a.test .. a/b \0 \x1b[2J").map(Buffer.from), bytes(30)).map(withLength),
  rest: bytes(40),
};

/** By its fields, as docs/protocol.md has them. A number is that byte. */
export function payload(layout: string) {
  const fields = (layout.match(/\S+/g) ?? []).map((name) => FIELDS[name] ?? fc.constant(Buffer.of(Number(name))));
  return damaged(fc.tuple(...fields).map((parts) => Buffer.concat(parts)));
}

export function frame(channel: number, type: number, body: Buffer = Buffer.alloc(0)) {
  return new Writer().raw(body).frame(channel, type);
}

/** The work must give a value, or fail in Holdfast's own words, which are safe to print. */
export async function valueOrRefusal(work: () => unknown) {
  try {
    return await work();
  } catch (error) {
    if (error?.name !== "HoldfastError") throw error;
    expect(error.message).not.toMatch(/\p{Cc}/u);
    return undefined;
  }
}

/** For a property whose runs are costly. `npm run fuzz` goes by the time alone. */
export const fewRuns = (numRuns: number) => (process.env.HOLDFAST_FUZZ ? {} : { numRuns });
