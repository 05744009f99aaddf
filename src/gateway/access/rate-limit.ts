import { addressBytes, canonicalAddress } from "../../policy/addresses.ts";
import { sleep } from "../../support/async.ts";
import { RecentMap } from "../../support/recent-map.ts";

// Whoever is forgotten starts with a full bucket, as they would have had after a few quiet seconds.
const MAX_BUCKETS = 100_000;
const BURST_SECONDS = 4;
const IPV6_NETWORK_BYTES = 8;

/** The key for a client that is known only by its address. Whoever has an IPv6 address has all of its /64. */
export function networkOf(address: string): string {
  const plain = canonicalAddress(address) ?? address;
  return plain.includes(":") ? addressBytes(plain).toString("hex", 0, IPV6_NETWORK_BYTES) : plain;
}

/** A bucket for each key, which fills at a steady rate. */
export class RateLimit {
  readonly #perMs: number;
  readonly #burst: number;
  readonly #buckets = new RecentMap<string, { left: number; at: number }>(MAX_BUCKETS);

  constructor(perSecond: number) {
    this.#perMs = perSecond / 1000;
    this.#burst = Math.max(1, perSecond * BURST_SECONDS);
  }

  /** Takes one and gives 0, or else gives how many ms it is until there is one. */
  take(key: string, now = performance.now()): number {
    const left = this.#left(key, now);
    this.#buckets.set(key, { left: left >= 1 ? left - 1 : left, at: now });
    return left >= 1 ? 0 : Math.ceil((1 - left) / this.#perMs);
  }

  /** Whether there is one to take. */
  hasRoom(key: string): boolean {
    return this.#left(key, performance.now()) >= 1;
  }

  #left(key: string, now: number): number {
    const { left, at } = this.#buckets.get(key) ?? { left: this.#burst, at: now };
    return Math.min(this.#burst, left + (now - at) * this.#perMs);
  }

  /** For a client that has no way to try again: it is slowed, and not refused. */
  async wait(key: string): Promise<void> {
    for (let waitMs = this.take(key); waitMs > 0; waitMs = this.take(key)) await sleep(waitMs);
  }
}
