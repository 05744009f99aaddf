/** A stream of bytes, read by count. */
export class Intake {
  readonly #chunks: AsyncIterator<Buffer>;
  #held: Buffer = Buffer.alloc(0);
  /** How many bytes have been given out. */
  position = 0;

  constructor(source: AsyncIterable<Buffer>) {
    this.#chunks = source[Symbol.asyncIterator]();
  }

  /** Up to `count` bytes, never copied. Empty only at the end. */
  async some(count: number): Promise<Buffer> {
    while (this.#held.length === 0) {
      const { done, value } = await this.#chunks.next();
      if (done) break;
      this.#held = value;
    }
    const piece = this.#held.subarray(0, count);
    this.#held = this.#held.subarray(piece.length);
    this.position += piece.length;
    return piece;
  }

  /** Fewer than `count` bytes only at the end. */
  async take(count: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (let lacking = count; lacking > 0; ) {
      const piece = await this.some(lacking);
      if (piece.length === count) return piece;
      if (piece.length === 0) break;
      pieces.push(piece);
      lacking -= piece.length;
    }
    return Buffer.concat(pieces);
  }

  async *rest(): AsyncGenerator<Buffer, void> {
    for (let piece = await this.some(Infinity); piece.length > 0; piece = await this.some(Infinity)) yield piece;
  }

  async close(): Promise<void> {
    await this.#chunks.return?.();
  }
}
