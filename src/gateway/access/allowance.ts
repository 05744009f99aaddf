/** One piece of work's part of its holder's allowance. */
export interface Share {
  /** Says how much it holds now. False, and it holds what it did, if the holder would have too much. */
  hold(amount: number): boolean;
  /** For good. */
  release(): void;
}

/** How much of something in the gateway's memory each holder may have, over all of their calls. */
export class Allowance {
  readonly #most: number;
  readonly #held = new Map<string, number>();

  constructor(most: number) {
    this.#most = most;
  }

  shareFor(holderId: string): Share {
    let [own, isReleased] = [0, false];
    const hold = (amount: number) => {
      const total = (this.#held.get(holderId) ?? 0) - own + amount;
      if (isReleased || total > this.#most) return false;
      if (total > 0) this.#held.set(holderId, total);
      else this.#held.delete(holderId);
      own = amount;
      return true;
    };
    const release = () => {
      hold(0);
      isReleased = true;
    };
    return { hold, release };
  }
}
