import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { ignore } from "../../support/async.ts";

/**
 * What Node's HTTP server or client is given in place of a socket, to parse one message. They then only parse: we
 * choose which bytes they see, write the other direction ourselves, and decide when and how the socket closes.
 */
export class Inlet extends Duplex {
  #source: Socket | null;

  /** Until `detach`, the source is paused whenever the message's reader falls behind. */
  constructor(source: Socket) {
    super();
    this.#source = source;
    this.on("error", ignore);
  }

  /** The bytes have been parsed when it returns. */
  feed(bytes: Buffer): void {
    if (!this.destroyed) this.emit("data", bytes);
  }

  detach(): void {
    this.#source = null;
  }

  override pause(): this {
    this.#source?.pause();
    return this;
  }

  override resume(): this {
    this.#source?.resume();
    return this;
  }

  override _read(): void {}

  override _write(_chunk: unknown, _encoding: unknown, done: () => void): void {
    done();
  }
}
