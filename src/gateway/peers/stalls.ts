// When this process has stood still. A request that it reads just afterwards may be as old as the stall.
const TICK_MS = 250;
// A busy gateway is late by less.
const STALL_MS = 1000;
// For what has waited in its sockets to be read.
const BACKLOG_MS = 500;

export class Stalls {
  #lastTick = Date.now();
  #last = { from: 0, until: 0 };
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();

  /** For a request that was read at that time. Undefined if it has met no stall, before that or since. */
  earliestSending(receivedAt: number): number | undefined {
    this.#tick();
    return receivedAt <= this.#last.until + BACKLOG_MS ? this.#last.from : undefined;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    const now = Date.now();
    if (now - this.#lastTick > STALL_MS) this.#last = { from: this.#lastTick, until: now };
    this.#lastTick = now;
  }
}
