// Follows the frames that a WebSocket server sends, to mask a message of any length without holding it.
import type { Mask, MaskStream } from "../secrets/mask.ts";

export const Opcode = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;

const FINAL_BIT = 0x80;
const RESERVED_BITS = 0x70;
const OPCODE_BITS = 0x0f;
const MASKED_BIT = 0x80;
const MAX_SHORT_LENGTH = 125;
const LENGTH_IN_16_BITS = 126;
const NOTHING = Buffer.alloc(0);

/** Is given whole frames, so that one of our own can always go between two of them. */
type Send = (opcode: number, payload: Buffer, isFinal: boolean) => void;

export class ServerFrames {
  readonly #mask: Mask | null;
  readonly #stream: MaskStream | null;
  readonly #send: Send;
  /** The start of a frame's header, or of a control frame. */
  #partial: Buffer = NOTHING;
  /** Of the data frame under way. */
  #bytesLeft = 0;
  #isFinal = false;
  /** For the next piece that is sent. */
  #opcode: number = Opcode.continuation;

  constructor(mask: Mask | null, send: Send) {
    this.#mask = mask;
    this.#stream = mask?.stream() ?? null;
    this.#send = send;
  }

  /** A frame that arrives in pieces goes on as several fragments. Throws at one that no server may send. */
  push(chunk: Buffer): void {
    let rest = this.#partial.length > 0 ? Buffer.concat([this.#partial, chunk]) : chunk;
    while (rest.length > 0) {
      const taken = this.#bytesLeft > 0 ? this.#takePayload(rest) : this.#takeHeader(rest);
      if (taken === 0) break;
      rest = rest.subarray(taken);
    }
    this.#partial = rest.length > 0 ? Buffer.from(rest) : NOTHING;
  }

  /** The number of bytes taken, which is none if more are needed. */
  #takeHeader(bytes: Buffer): number {
    const [first = 0, short] = bytes;
    if (short === undefined) return 0;
    const opcode = first & OPCODE_BITS;
    const isControl = opcode >= Opcode.close;
    if (first & RESERVED_BITS || short & MASKED_BIT || (isControl && short > MAX_SHORT_LENGTH)) {
      throw new Error("a malformed frame");
    }
    const size = 2 + (short <= MAX_SHORT_LENGTH ? 0 : short === LENGTH_IN_16_BITS ? 2 : 8);
    if (bytes.length < size + (isControl ? short : 0)) return 0;
    if (isControl) {
      const payload = bytes.subarray(size, size + short);
      this.#send(opcode, this.#mask?.bytes(payload) ?? payload, true);
      return size + short;
    }
    this.#bytesLeft = size === 2 ? short : size === 4 ? bytes.readUInt16BE(2) : Number(bytes.readBigUInt64BE(2));
    this.#isFinal = (first & FINAL_BIT) !== 0;
    if (opcode !== Opcode.continuation) this.#opcode = opcode;
    if (this.#bytesLeft === 0) this.#takePayload(NOTHING);
    return size;
  }

  #takePayload(bytes: Buffer): number {
    const piece = bytes.subarray(0, this.#bytesLeft);
    this.#bytesLeft -= piece.length;
    const isLast = this.#isFinal && this.#bytesLeft === 0;
    const safe = this.#stream?.push(piece, isLast) ?? piece;
    if (safe.length > 0 || isLast) {
      this.#send(this.#opcode, safe, isLast);
      this.#opcode = Opcode.continuation;
    }
    return piece.length;
  }
}
