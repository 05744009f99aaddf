// A frame is u32 payload length, u32 channel, u8 type, payload. Integers are little-endian; a blob is a u32
// length and bytes.
import { HoldfastError } from "../api/errors.ts";

export const HEADER_BYTES = 9;
export const MAX_PAYLOAD_BYTES = 4 * 1024 * 1024;
const NOTHING = Buffer.alloc(0);

export function protocolError(what: string): HoldfastError {
  return new HoldfastError("protocol", `The box's keeper sent ${what}. Restart the box.`);
}

/** Builds one frame's payload, leaving room for the header. */
export class Writer {
  #bytes = Buffer.allocUnsafe(256);
  #length = HEADER_BYTES;

  /** Returns where the new bytes go. It may replace `#bytes`, so call it before reading that. */
  #grow(count: number): number {
    const position = this.#length;
    this.#length += count;
    if (this.#length > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.#length, this.#bytes.length * 2));
      this.#bytes.copy(larger, 0, 0, position);
      this.#bytes = larger;
    }
    return position;
  }

  u8(value: number | boolean): this {
    const position = this.#grow(1);
    this.#bytes.writeUInt8(Number(value), position);
    return this;
  }

  u32(value: number): this {
    const position = this.#grow(4);
    this.#bytes.writeUInt32LE(value, position);
    return this;
  }

  /** It saturates: the largest that a peer can send is read as 2^64, and may be added to and sent back. */
  u64(value: number): this {
    if (value >= 2 ** 64) return this.u32(2 ** 32 - 1).u32(2 ** 32 - 1);
    return this.u32(value % 2 ** 32).u32(Math.floor(value / 2 ** 32));
  }

  raw(bytes: Uint8Array): this {
    const position = this.#grow(bytes.length);
    this.#bytes.set(bytes, position);
    return this;
  }

  blob(value: string | Uint8Array): this {
    const bytes = typeof value === "string" ? Buffer.from(value) : value;
    return this.u32(bytes.length).raw(bytes);
  }

  blobs(values: readonly string[]): this {
    this.u32(values.length);
    for (const value of values) this.blob(value);
    return this;
  }

  /** The whole frame. It shares this writer's memory. */
  frame(channel: number, type: number): Buffer {
    const length = this.#length - HEADER_BYTES;
    if (length > MAX_PAYLOAD_BYTES) {
      throw new HoldfastError("limit_exceeded", "The request is over 4 MiB. Pass large data in a file or on stdin.");
    }
    this.#bytes.writeUInt32LE(length, 0);
    this.#bytes.writeUInt32LE(channel, 4);
    this.#bytes.writeUInt8(type, 8);
    return this.#bytes.subarray(0, this.#length);
  }
}

/** Reads a payload, throwing a protocol error if it is too short. */
export class Reader {
  readonly #bytes: Buffer;
  #position = 0;

  constructor(parts: readonly Buffer[]) {
    this.#bytes = parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
  }

  get done(): boolean {
    return this.#position >= this.#bytes.length;
  }

  #take(count: number): number {
    if (this.#position + count > this.#bytes.length) throw protocolError("a frame that is too short");
    this.#position += count;
    return this.#position - count;
  }

  u8(): number {
    return this.#bytes.readUInt8(this.#take(1));
  }

  u32(): number {
    return this.#bytes.readUInt32LE(this.#take(4));
  }

  /** Inexact above 2^53, which no honest count reaches. */
  u64(): number {
    return this.u32() + this.u32() * 2 ** 32;
  }

  raw(count: number): Buffer {
    const start = this.#take(count);
    return this.#bytes.subarray(start, this.#position);
  }

  rest(): Buffer {
    return this.raw(this.#bytes.length - this.#position);
  }

  blob(): Buffer {
    return this.raw(this.u32());
  }

  /** Copied, so that one that is kept does not keep all that it came with. */
  ownBlob(): Buffer {
    const bytes = this.blob();
    return bytes.length > 0 ? Buffer.from(bytes) : NOTHING;
  }

  /** One at a time, so that a false count costs no more than the bytes that there are. */
  list<T>(read: () => T): T[] {
    const items: T[] = [];
    for (let count = this.u32(); count > 0; count--) items.push(read());
    return items;
  }

  text(): string {
    return this.blob().toString();
  }
}

export interface Frame {
  channel: number;
  type: number;
  /** The payload, in the pieces that it arrived in, so that bulk output is never copied. None is empty. */
  parts: Buffer[];
}

// A payload that trickles in is joined now and then, so that its pieces cannot cost more than its bytes.
const MAX_PARTS = 4096;

export class FrameDecoder {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  #headerBytes = 0;
  #lacking = 0;
  #parts: Buffer[] = [];

  /** Returns the frames that `chunk` completes. */
  decode(chunk: Buffer): Frame[] {
    const frames: Frame[] = [];
    for (let position = 0; position < chunk.length; ) {
      if (this.#headerBytes < HEADER_BYTES) {
        const copied = chunk.copy(this.#header, this.#headerBytes, position);
        position += copied;
        this.#headerBytes += copied;
        if (this.#headerBytes < HEADER_BYTES) break;
        this.#lacking = this.#header.readUInt32LE(0);
        if (this.#lacking > MAX_PAYLOAD_BYTES) throw protocolError("a frame that is too large");
      }
      const count = Math.min(this.#lacking, chunk.length - position);
      if (count > 0) this.#parts.push(chunk.subarray(position, position + count));
      if (this.#parts.length > MAX_PARTS) this.#parts = [Buffer.concat(this.#parts)];
      position += count;
      this.#lacking -= count;
      if (this.#lacking > 0) break;
      frames.push({ channel: this.#header.readUInt32LE(4), type: this.#header.readUInt8(8), parts: this.#parts });
      this.#headerBytes = 0;
      this.#parts = [];
    }
    return frames;
  }
}
