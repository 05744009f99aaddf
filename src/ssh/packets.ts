// SSH's encoding (RFC 4251, section 5): integers are big-endian, and a string is a u32 length and bytes.
import { invalid } from "../support/failures.ts";

export class PacketWriter {
  readonly #parts: Buffer[] = [];

  u8(value: number): this {
    return this.raw(Buffer.of(value));
  }

  u32(value: number): this {
    const bytes = Buffer.allocUnsafe(4);
    bytes.writeUInt32BE(value);
    return this.raw(bytes);
  }

  u64(value: number): this {
    return this.u32(Math.min(Math.floor(value / 2 ** 32), 2 ** 32 - 1)).u32(value % 2 ** 32);
  }

  raw(bytes: Buffer): this {
    this.#parts.push(bytes);
    return this;
  }

  string(value: string | Buffer): this {
    const bytes = typeof value === "string" ? Buffer.from(value) : value;
    return this.u32(bytes.length).raw(bytes);
  }

  bytes(): Buffer {
    return Buffer.concat(this.#parts);
  }

  /** With its length in front. */
  packet(): Buffer {
    const length = this.#parts.reduce((sum, part) => sum + part.length, 0);
    return Buffer.concat([new PacketWriter().u32(length).bytes(), ...this.#parts]);
  }
}

export class PacketReader {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  #take(count: number): Buffer {
    if (count > this.#rest.length) throw invalid("The client sent a packet that is too short.");
    const taken = this.#rest.subarray(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }

  u8(): number {
    return this.#take(1).readUInt8();
  }

  u32(): number {
    return this.#take(4).readUInt32BE();
  }

  /** A size or an offset, which must be exact. */
  u64(): number {
    const value = this.u32() * 2 ** 32 + this.u32();
    if (!Number.isSafeInteger(value)) throw invalid("The client sent an offset or a size over 8 PiB.");
    return value;
  }

  string(): Buffer {
    return this.#take(this.u32());
  }
}

/** Cuts a stream into packets that each have their length in front. */
export async function* packetsOf(chunks: AsyncIterable<Buffer>, maxBytes: number): AsyncGenerator<PacketReader> {
  let held: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    while (held.length >= 4) {
      const length = held.readUInt32BE();
      if (length > maxBytes)
        throw invalid(`The client sent a packet over ${maxBytes} bytes. Give it a smaller buffer.`);
      if (held.length < 4 + length) break;
      yield new PacketReader(held.subarray(4, 4 + length));
      held = held.subarray(4 + length);
    }
  }
}
