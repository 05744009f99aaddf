// What is under way on someone's authority, so that it ends when that does.
import { HoldfastError } from "../../api/errors.ts";
import { LONGEST_TIMER_MS, mapLimited } from "../../support/async.ts";

const CHECKS_AT_ONCE = 8;

export interface Watch {
  /** Those whose changes may matter to it. */
  orgIds: string[];
  /** When it is to be checked, even if nothing has changed. */
  expiresAt: number | null;
  /** Throws if it may not go on. */
  check(): Promise<void>;
  end(reason: Error): void;
}

export class Watches {
  /** It rises with every change. Read it before a decision, and give it to `add`. */
  epoch = 0;
  readonly #all = new Set<Watch>();
  readonly #tellOthers: (orgId?: string) => unknown;

  /** `tellOthers` brings a change to the database's other gateways. */
  constructor(tellOthers: (orgId?: string) => unknown) {
    this.#tellOthers = tellOthers;
  }

  /** Returns what stops the watching. */
  add(watch: Watch, decidedAt: number): () => void {
    let timer: NodeJS.Timeout | undefined;
    const awaitExpiry = () => {
      if (watch.expiresAt === null || !this.#all.has(watch)) return;
      // Timers cannot wait longer. The check at the end of one sets the next.
      const waitMs = Math.min(Math.max(1, watch.expiresAt - Date.now()), LONGEST_TIMER_MS);
      timer = setTimeout(() => void this.#check(watch).then(awaitExpiry), waitMs).unref();
    };
    this.#all.add(watch);
    awaitExpiry();
    if (decidedAt !== this.epoch) void this.#check(watch);
    return () => {
      clearTimeout(timer);
      this.#all.delete(watch);
    };
  }

  /** After a change to who may do what, in that org or in any. Resolves when all that it forbids here has been ended. */
  async recheck(orgId?: string): Promise<void> {
    await Promise.all([this.hear(orgId), this.#tellOthers(orgId)]);
  }

  /** Likewise, for another gateway's change. */
  async hear(orgId?: string): Promise<void> {
    this.epoch++;
    const concerned = [...this.#all].filter(({ orgIds }) => orgId === undefined || orgIds.includes(orgId));
    await mapLimited(concerned, CHECKS_AT_ONCE, (watch) => this.#check(watch));
  }

  /** What cannot be checked ends too. */
  async #check(watch: Watch): Promise<void> {
    try {
      await watch.check();
    } catch (error) {
      const unchecked = new HoldfastError("unavailable", "The gateway could not check your access. Try again.");
      if (this.#all.delete(watch)) watch.end(error instanceof HoldfastError ? error : unchecked);
    }
  }
}
