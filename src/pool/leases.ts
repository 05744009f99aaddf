// When a lease has run out, as pure logic. Every time here is the database's.
import type { Leased } from "../store/pool-tables.ts";

/** A holder renews this often in each lease, so that a few renewals can be lost in a row. */
export const RENEWALS_PER_LEASE = 5;
/** A gateway looks this often in each lease, which is how late an expiry can be seen. */
export const LOOKS_PER_LEASE = 8;
// To miss fewer than this is only to be busy.
const MISSED_LOOKS = 3;

/**
 * One gateway's view of leases. Whatever kept it from looking may have kept their holders from renewing. So after an
 * absence it lets none expire until those have had time to come back. If every gateway was away, each does that.
 */
export class Witness {
  readonly #leaseMs: number;
  readonly #longestAmnestyMs: number;
  #lastLook = Number.NEGATIVE_INFINITY;
  #returnedAt = 0;
  #amnestyEnd = 0;

  constructor(leaseMs: number, longestAmnestyMs: number) {
    this.#leaseMs = leaseMs;
    this.#longestAmnestyMs = longestAmnestyMs;
  }

  /** With each reading of the leases, before any is judged. */
  look(now: number): void {
    const absenceMs = now - this.#lastLook;
    this.#lastLook = Math.max(this.#lastLook, now);
    if (absenceMs <= (MISSED_LOOKS * this.#leaseMs) / LOOKS_PER_LEASE) return;
    this.#returnedAt = now;
    // In proportion, so that a gateway which often stalls does not put every takeover off for ever.
    this.#amnestyEnd = Math.max(this.#amnestyEnd, now + Math.min(2 * absenceMs, this.#longestAmnestyMs));
  }

  /** The database did not answer. */
  fail(): void {
    this.#lastLook = Number.NEGATIVE_INFINITY;
  }

  hasExpired({ renewed_at, lease_expires_at }: Leased, now: number): boolean {
    return lease_expires_at <= now && (renewed_at >= this.#returnedAt || now >= this.#amnestyEnd);
  }
}
