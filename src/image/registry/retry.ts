// When to try again, and how long to wait first.
import { setTimeout as delay } from "node:timers/promises";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";

export interface Patience {
  /** How many failures in a row, with nothing gained between them, end a transfer. */
  tries: number;
  /** It doubles with each failure. */
  firstDelayMs: number;
  /** A server that says nothing for this long is taken to be gone. */
  stallMs: number;
}

/** About 8 s in all, which sees out a registry's restart. */
export const USUAL_PATIENCE: Patience = { tries: 6, firstDelayMs: 250, stallMs: 60_000 };

/** Someone who is told to wait longer than this would rather be told so. */
const LONGEST_WAIT_MS = 60_000;

/** A failure that may not happen again. */
export class Setback extends HoldfastError {
  /** How long the server asked to be left alone. */
  readonly waitMs: number;

  constructor(message: string, waitMs = 0) {
    super("unavailable", message);
    this.waitMs = waitMs;
  }
}

export class Backoff {
  readonly #patience: Patience;
  readonly #signal: AbortSignal;
  #failures = 0;

  constructor(patience: Patience, signal: AbortSignal) {
    this.#patience = patience;
    this.#signal = signal;
  }

  madeProgress(): void {
    this.#failures = 0;
  }

  /** Waits until it is time for another try, or throws if there is to be none. */
  async after(error: unknown): Promise<void> {
    this.#signal.throwIfAborted();
    if (!(error instanceof Setback) || error.waitMs > LONGEST_WAIT_MS) throw error;
    if (++this.#failures >= this.#patience.tries) throw error;
    // Spread out, so that clients that failed together do not come back together.
    const ms = this.#patience.firstDelayMs * 2 ** (this.#failures - 1) * (0.75 + Math.random() / 2);
    await delay(Math.max(ms, error.waitMs), undefined, { signal: this.#signal }).catch(ignore);
    this.#signal.throwIfAborted();
  }

  async retrying<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        await this.after(error);
      }
    }
  }
}
