// A backup's bytes: a line with its version, and then frames, each with a checksum of all so far. docs/storage.md has
// the format.
import { createHash } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { HoldfastError } from "../../api/errors.ts";
import { Intake } from "../../image/tar/intake.ts";

const VERSION = 1;
const lineOf = (version: number) => `holdfast-backup ${String(version).padStart(3, "0")}\n`;
const FIRST_LINE = Buffer.from(lineOf(VERSION));
const HEADER_BYTES = 5;
const CHECKSUM_BYTES = 32;
const DEFLATED = 0x80;
// Deflating is most of a backup's time, so a frame is deflated only if this much of its start shrinks by a tenth.
const SAMPLE_BYTES = 4096;

export const MAX_FRAME_BYTES = 1024 * 1024;

export const Kind = { entry: 1, data: 2, whole: 3, abandoned: 4, end: 5 } as const;

export interface Frame {
  kind: number;
  bytes: Buffer;
}

/** `problem` completes "The backup …". */
export function damaged(problem: string): HoldfastError {
  return new HoldfastError("corrupt", `The backup ${problem}. Use another copy, or an earlier backup.`);
}

function checksumOf(...parts: Buffer[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
}

function deflated(bytes: Buffer): Buffer | undefined {
  const shrink = (part: Buffer) => {
    const packed = deflateRawSync(part, { level: 1 });
    return packed.length < part.length * 0.9 ? packed : undefined;
  };
  const middle = bytes.length >> 1;
  const samples = [0, middle].map((start) => bytes.subarray(start, start + SAMPLE_BYTES));
  return samples.some(shrink) ? shrink(bytes) : undefined;
}

export async function* writeFrames(frames: AsyncIterable<Frame>): AsyncGenerator<Buffer, void> {
  let checksum = checksumOf(FIRST_LINE);
  const encode = ({ kind, bytes }: Frame) => {
    const packed = deflated(bytes);
    const [header, payload] = [Buffer.alloc(HEADER_BYTES), packed ?? bytes];
    header.writeUInt32LE(payload.length, header.writeUInt8(packed ? kind | DEFLATED : kind));
    checksum = checksumOf(checksum, header, payload);
    return Buffer.concat([header, payload, checksum]);
  };
  yield FIRST_LINE;
  for await (const frame of frames) yield encode(frame);
  yield encode({ kind: Kind.end, bytes: Buffer.alloc(0) });
}

function checkFirstLine(line: string): void {
  const version = Number(/^holdfast-backup (\d{3})\n$/.exec(line)?.[1]);
  if (version === VERSION) return;
  if (version > VERSION) throw newerBackup();
  throw new HoldfastError("invalid_argument", "That is no file of `holdfast backup`. If it is compressed, undo that.");
}

export function newerBackup(): HoldfastError {
  return new HoldfastError("unsupported", "The backup is from a newer Holdfast. Upgrade.");
}

/** None is given before its checksum has passed, and it ends only at a backup's true end. */
export async function* readFrames(source: AsyncIterable<Buffer>): AsyncGenerator<Frame, void> {
  const intake = new Intake(source);
  const take = async (count: number) => {
    const bytes = await intake.take(count);
    if (bytes.length < count) throw damaged("is cut short");
    return bytes;
  };
  try {
    checkFirstLine((await intake.take(FIRST_LINE.length)).toString("latin1"));
    for (let checksum = checksumOf(FIRST_LINE); ; ) {
      const fault = `is damaged after byte ${intake.position}`;
      const header = await take(HEADER_BYTES);
      const [kind, length] = [header.readUInt8(), header.readUInt32LE(1)];
      if (length > MAX_FRAME_BYTES) throw damaged(fault);
      const payload = await take(length);
      checksum = checksumOf(checksum, header, payload);
      if (!checksum.equals(await take(CHECKSUM_BYTES))) throw damaged(fault);
      if (kind === Kind.end) break;
      yield { kind: kind & ~DEFLATED, bytes: kind & DEFLATED ? inflated(payload, fault) : payload };
    }
    if ((await intake.take(1)).length > 0) throw damaged("has more after its end");
  } finally {
    await intake.close();
  }
}

function inflated(payload: Buffer, fault: string): Buffer {
  try {
    return inflateRawSync(payload, { maxOutputLength: MAX_FRAME_BYTES });
  } catch {
    throw damaged(fault);
  }
}
