// A gateway's own lease, among several. Work that others would finish if it died is done under that, and cannot touch
// the database once they have been entitled to: not even after a freeze, in which it saw no time pass.
import { HoldfastError } from "../../api/errors.ts";
import { clock, freshLease } from "../../store/clock.ts";
import type { GatewayRow } from "../../store/pool-tables.ts";
import { guarded, unguarded } from "../../store/postgres.ts";
import type { Queries } from "../../store/tables.ts";
import { coalesced } from "../../support/async.ts";
import { log } from "../../support/log.ts";

/** What the database's server knows the connections of that gateway by, or of the run whose presence that is. */
export function connectionName(id: string): string {
  return `holdfast ${id.split("-")[0]}`;
}

export class Presence {
  /** Renews the lease. If that was lost, it takes another under a new id. */
  readonly renew = coalesced(() => unguarded(() => this.#renew()));
  /** How many ids it has had. */
  comings = 0;
  readonly #database: Queries;
  readonly #leaseMs: number;
  readonly #identity: Pick<GatewayRow, "name" | "home_key"> & { run: string };
  #id: string | null = null;
  /** By this process's own clock, which need only keep the same pace as the database's. */
  #sureUntil = 0;
  #hasResigned = false;

  constructor(database: Queries, leaseMs: number, identity: Pick<GatewayRow, "name" | "home_key"> & { run: string }) {
    this.#database = database;
    this.#leaseMs = leaseMs;
    this.#identity = identity;
  }

  /** `work` is given the id that it is done under. */
  async fenced<T>(work: (id: string) => Promise<T>): Promise<T> {
    const id = await this.#confirm();
    const guard = async () => {
      if ((await this.#confirm()) === id) return;
      throw new HoldfastError("unavailable", "The gateway was away, and another has taken its work over. Try again.");
    };
    return guarded(guard, () => work(id));
  }

  /** Whether what was taken under that id may still be held. */
  isStill(id: string): boolean {
    return this.#id === id;
  }

  /** The others need not wait for its lease to run out. */
  async resign(): Promise<void> {
    const id = this.#id;
    [this.#hasResigned, this.#id] = [true, null];
    await this.#database
      .updateTable("gateways")
      .set({ is_revoked: 1, lease_expires_at: 0 })
      .where("id", "=", id)
      .execute();
  }

  async #confirm(): Promise<string> {
    if (performance.now() >= this.#sureUntil) await this.renew();
    if (this.#id === null) throw new HoldfastError("closed", "The gateway is stopping. Try again.");
    return this.#id;
  }

  async #renew(): Promise<void> {
    if (this.#hasResigned) return;
    const [database, askedAt] = [this.#database, performance.now()];
    const own = database.updateTable("gateways").where("id", "=", this.#id).where("is_revoked", "=", 0);
    const { numUpdatedRows } = await own.set(freshLease(database, this.#leaseMs)).executeTakeFirst();
    if (!numUpdatedRows && !this.#hasResigned) await this.#come();
    this.#sureUntil = askedAt + this.#leaseMs / 2;
  }

  async #come(): Promise<void> {
    if (this.#id !== null) log("warn", "gateway_lease_lost", { message: "Others have taken over what it was doing." });
    this.#id = null;
    const [database, { run, ...identity }] = [this.#database, this.#identity];
    const id = `${run}-${++this.comings}`;
    await database
      .insertInto("gateways")
      .values({ id, ...identity, created_at: clock(database), is_revoked: 0, ...freshLease(database, this.#leaseMs) })
      .execute();
    if (!this.#hasResigned) this.#id = id;
  }
}
