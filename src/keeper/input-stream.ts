import { Writable } from "node:stream";
import { HoldfastError } from "../api/errors.ts";
import { type Deferred, deferred, ignore } from "../support/async.ts";
import { INPUT_WINDOW_BYTES, Request } from "./protocol.ts";
import { Writer } from "./wire.ts";

// A quarter of the window, so that the next piece is on its way while the process reads the last.
const PIECE_BYTES = INPUT_WINDOW_BYTES / 4;

type Done = (error?: Error | null) => void;

function closedError(): HoldfastError {
  return new HoldfastError("closed", "The process's stdin is closed: it has exited, or was not given `stdin: true`.");
}

/**
 * A process's stdin. Each piece carries its offset and is kept until the process has taken it, so it can be sent
 * again after a lost link and still arrive once.
 */
export class InputStream extends Writable {
  readonly #send: (type: number, payload: Writer) => void;
  readonly #isTerminal: () => boolean;
  readonly #unacknowledged: { end: number; type: number; payload: Writer }[] = [];
  #acknowledged = 0;
  #pending: { bytes: Buffer; done: Done } | undefined;
  #closed = false;
  #delivery: Deferred<void> | undefined;
  /** The offset of the next byte to go. */
  sent = 0;

  constructor(send: (type: number, payload: Writer) => void, isTerminal: () => boolean) {
    super();
    this.#send = send;
    this.#isTerminal = isTerminal;
    // A process may exit before it has read everything. Whoever cares has a callback or a listener.
    this.on("error", ignore);
  }

  acknowledge(offset: number): void {
    this.#acknowledged = Math.max(this.#acknowledged, Math.min(offset, this.sent));
    while (this.#unacknowledged[0] && this.#unacknowledged[0].end <= offset) this.#unacknowledged.shift();
    this.#flush();
    if (this.#acknowledged === this.sent) this.#delivery?.resolve();
  }

  /** Resolves once the process has taken these bytes, where a write only waits for room. One call at a time. */
  async deliver(bytes: Buffer): Promise<void> {
    await new Promise<void>((resolve, reject) => this.write(bytes, (error) => (error ? reject(error) : resolve())));
    if (this.#acknowledged === this.sent) return;
    if (this.#closed) throw closedError();
    this.#delivery = deferred();
    await this.#delivery.promise;
  }

  resend(): void {
    for (const { type, payload } of this.#unacknowledged) {
      this.#send(type, payload);
    }
  }

  /** The process takes no more. */
  refuse(): void {
    this.#closed = true;
    this.#unacknowledged.length = 0;
    this.#delivery?.reject(closedError());
    this.#flush();
  }

  override _write(bytes: Buffer, _encoding: string, done: Done): void {
    this.#pending = { bytes, done };
    this.#flush();
  }

  override _final(done: Done): void {
    this.#close();
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    // A terminal's end is a key press, which would run a half-typed line and end the shell for everyone.
    this.#closed ||= this.#isTerminal();
    this.#close();
    done(error);
  }

  #close(): void {
    // The end takes up one offset, so that it too happens once.
    if (!this.#closed) this.#transmit(Request.inputEnd, new Writer().u64(this.sent), 1);
    this.#closed = true;
    this.#flush();
  }

  #transmit(type: number, payload: Writer, count: number): void {
    this.sent += count;
    this.#unacknowledged.push({ end: this.sent, type, payload });
    this.#send(type, payload);
  }

  #flush(): void {
    const pending = this.#pending;
    if (!pending) return;
    while (pending.bytes.length > 0 && !this.#closed) {
      const piece = pending.bytes.subarray(0, PIECE_BYTES);
      if (this.sent + piece.length - this.#acknowledged > INPUT_WINDOW_BYTES) return;
      this.#transmit(Request.input, new Writer().u64(this.sent).raw(piece), piece.length);
      pending.bytes = pending.bytes.subarray(piece.length);
    }
    this.#pending = undefined;
    pending.done(pending.bytes.length === 0 ? null : closedError());
  }
}
