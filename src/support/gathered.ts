/** Bytes gathered in one buffer, at a cost in time and memory that is linear however small the pieces are. */
export class Gathered {
  #room = Buffer.alloc(0);
  length = 0;

  get bytes(): Buffer {
    return this.#room.subarray(0, this.length);
  }

  add(piece: Buffer): void {
    const length = this.length + piece.length;
    if (length > this.#room.length) this.#room = Buffer.concat([this.bytes], Math.max(length, 2 * this.length));
    piece.copy(this.#room, this.length);
    this.length = length;
  }
}
