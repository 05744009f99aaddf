import { Readable } from "node:stream";
import { RING_BYTES } from "./protocol.ts";
import { protocolError } from "./wire.ts";

// Often enough that the keeper never runs out of credit under a fast reader, and seldom enough to cost nothing.
const ACKNOWLEDGE_EVERY_BYTES = RING_BYTES / 4;
// An honest keeper stays under half of this: a kept tail, a window, and a ring and a pipe after the exit.
const MAX_QUEUED_BYTES = 8 * RING_BYTES;
// Smaller pieces are joined while they wait, so that a trickle of single bytes costs no more than its size.
const SMALL_PIECE_BYTES = 2048;
const MAX_QUEUED_PIECES = 16384;

interface Missed {
  missed: number;
  modes: string;
}

export interface OutputOwner {
  acknowledge(offset: number): void;
  onFirstRead(): void;
  onGap(bytes: number, modes: string): void;
}

/**
 * One output stream of a process. It acknowledges bytes as its reader takes them, which is what paces the process.
 * Once told to `follow`, a stream that nobody has ever read keeps only its tail, and holds nothing up.
 */
export class OutputStream extends Readable {
  readonly #owner: OutputOwner;
  readonly #queue: (Buffer | Missed)[] = [];
  #queuedBytes = 0;
  #taken = 0;
  #acknowledged = 0;
  #wanted = false;
  #everRead = false;
  #follows = false;
  #exited = false;
  #finished = false;
  #announcement: NodeJS.Immediate | undefined;
  /** The offset of the next byte to arrive. */
  received = 0;
  dropped = 0;

  constructor(owner: OutputOwner) {
    // With no read-ahead, a gap is announced exactly between the bytes on either side of it.
    super({ highWaterMark: 0 });
    this.#owner = owner;
  }

  receive(bytes: Buffer): void {
    this.received += bytes.length;
    if (!this.destroyed && bytes.length > 0) this.#enqueue(bytes);
    this.#advance();
  }

  receiveGap(missed: number, modes: string): void {
    this.received += missed;
    this.dropped += missed;
    if (!this.destroyed) this.#queue.push({ missed, modes });
    this.#advance();
  }

  /** Before any byte has arrived. */
  skipTo(offset: number): void {
    [this.received, this.#taken, this.#acknowledged] = [offset, offset, offset];
  }

  follow(): void {
    this.#follows = true;
    this.#advance();
  }

  /** The process has exited, so what is still to come is bounded and can be taken at once. */
  expectEnd(): void {
    this.#exited = true;
    this.#advance();
  }

  finish(): void {
    this.#finished = true;
    this.#advance();
  }

  override _read(): void {
    this.#wanted = true;
    if (!this.#everRead) {
      this.#everRead = true;
      this.#owner.onFirstRead();
    }
    this.#advance();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#queue.length = 0;
    this.#queuedBytes = 0;
    this.#advance();
    done(error);
  }

  #enqueue(bytes: Buffer): void {
    const last = this.#queue.at(-1);
    if (Buffer.isBuffer(last) && last.length + bytes.length <= SMALL_PIECE_BYTES) {
      this.#queue[this.#queue.length - 1] = Buffer.concat([last, bytes]);
    } else {
      this.#queue.push(bytes);
    }
    this.#queuedBytes += bytes.length;
  }

  #advance(): void {
    const unread = this.#follows && !this.#everRead;
    if (unread) this.#keepTail();
    if (this.#queuedBytes > MAX_QUEUED_BYTES || this.#queue.length > MAX_QUEUED_PIECES) {
      this.#queue.length = 0;
      this.#queuedBytes = 0;
      throw protocolError("more output than it had credit for");
    }
    this.#deliver();
    // With no reader there is no order to keep, but the caller needs a turn in which to add a listener.
    if (!this.#everRead && this.#gapIsNext()) {
      this.#announcement ??= setImmediate(() => {
        this.#announcement = undefined;
        if (!this.#everRead) this.#announceGap();
      });
    }
    const offset = unread || this.#exited || this.destroyed ? this.received : this.#taken;
    if (offset - this.#acknowledged >= ACKNOWLEDGE_EVERY_BYTES && !this.#finished) {
      this.#acknowledged = offset;
      this.#owner.acknowledge(offset);
    }
  }

  #gapIsNext(): boolean {
    return this.#queue.length > 0 && !Buffer.isBuffer(this.#queue[0]);
  }

  #announceGap(): void {
    if (!this.#gapIsNext()) return;
    const { missed, modes } = this.#queue.shift() as Missed;
    this.#taken += missed;
    this.#owner.onGap(missed, modes);
  }

  #deliver(): void {
    while (this.#wanted && (this.#queue.length > 0 || this.#finished)) {
      if (this.#gapIsNext()) {
        this.#announceGap();
        continue;
      }
      const bytes = this.#queue.shift() as Buffer | undefined;
      this.#queuedBytes -= bytes?.length ?? 0;
      this.#taken += bytes?.length ?? 0;
      this.#wanted = false;
      this.push(bytes ?? null);
      // A decoder that holds back half a character asks for no more.
      if (bytes && this.readableEncoding && this.readableLength === 0) this.read(0);
    }
  }

  #keepTail(): void {
    if (this.#queuedBytes <= RING_BYTES) return;
    const gap: Missed = { missed: 0, modes: "" };
    while (this.#queuedBytes > RING_BYTES) {
      const oldest = this.#queue.shift() as Buffer | Missed;
      if (!Buffer.isBuffer(oldest)) {
        gap.missed += oldest.missed;
        gap.modes = oldest.modes;
        continue;
      }
      const count = Math.min(oldest.length, this.#queuedBytes - RING_BYTES);
      if (count < oldest.length) this.#queue.unshift(oldest.subarray(count));
      this.#queuedBytes -= count;
      this.dropped += count;
      gap.missed += count;
    }
    this.#queue.unshift(gap);
  }
}
