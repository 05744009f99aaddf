// When a lease has run out, as pure logic. Every time here is the database's.
import type { Leased } from "../store/pool-tables.ts";

/** A holder renews this often in each lease, so that a few renewals can be lost in a row. */
export const RENEWALS_PER_LEASE = 5;
/** A gateway looks at least this often in each lease. */
export const LOOKS_PER_LEASE = 8;
// To miss fewer than this is only to be busy.
const MISSED_LOOKS = 3;

/**
 * One gateway's view of leases. Whatever kept it from looking may have kept their holders from renewing, so only
 * silence that it has witnessed counts. If every gateway was away, each of them goes by that.
 */
export class Witness {
  readonly #leaseMs: number;
  readonly #amnestyMs: number;
  #lastLook = Number.NEGATIVE_INFINITY;
  /** The end of its last outage. */
  #returnedAt = 0;
  /** Its shorter absences since, which only stop the clock: a gateway that often stalls still sees leases run out. */
  #stalls: { endedAt: number; ms: number }[] = [];

  /** `amnestyMs` is how long holders have to come back in, after an outage. */
  constructor(leaseMs: number, amnestyMs: number) {
    this.#leaseMs = leaseMs;
    this.#amnestyMs = amnestyMs;
  }

  /** With each reading of the leases, before any is judged. */
  look(now: number): void {
    const absenceMs = now - this.#lastLook;
    const unwitnessedMs = absenceMs - (MISSED_LOOKS * this.#leaseMs) / LOOKS_PER_LEASE;
    this.#lastLook = Math.max(this.#lastLook, now);
    if (absenceMs >= this.#leaseMs) [this.#returnedAt, this.#stalls] = [now, []];
    // With each stall it has witnessed some looks' time too, so this many are more than a lease.
    else if (unwitnessedMs > 0)
      this.#stalls = [...this.#stalls, { endedAt: now, ms: unwitnessedMs }].slice(-LOOKS_PER_LEASE);
  }

  /** The database did not answer, which is an outage however short. */
  fail(): void {
    this.#lastLook = Number.NEGATIVE_INFINITY;
  }

  hasExpired({ renewed_at, lease_expires_at }: Leased, now: number): boolean {
    if (renewed_at < this.#returnedAt && now < this.#returnedAt + this.#amnestyMs) return false;
    const excusedMs = this.#stalls.reduce((sum, { endedAt, ms }) => sum + (endedAt > renewed_at ? ms : 0), 0);
    return lease_expires_at + excusedMs <= now;
  }
}
