// Turns that hold across gateways. Each is a row, which goes with its holder's lease.
import { unguarded } from "../../store/postgres.ts";
import type { Queries } from "../../store/tables.ts";
import { ignore, sleep, Turns } from "../../support/async.ts";
import type { Presence } from "./presence.ts";

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;

/** The turns of requests that have an Idempotency-Key. They are the last of a dead gateway's to be freed. */
export const REQUEST_TURN = "request ";

export class SharedTurns {
  readonly #database: Queries;
  readonly #presence: Presence;
  /** So that only one of this gateway's calls at a time asks the database for each. */
  readonly #local = new Turns();

  constructor(database: Queries, presence: Presence) {
    this.#database = database;
    this.#presence = presence;
  }

  take<T>(name: string, work: () => Promise<T>): Promise<T> {
    return this.#local.take(name, () =>
      this.#presence.fenced(async (id) => {
        try {
          for (let pauseMs = FIRST_PAUSE_MS; !(await this.#claim(name, id)); ) {
            await sleep(pauseMs);
            pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
          }
          return await work();
        } finally {
          await this.#release(name, id);
        }
      }),
    );
  }

  /** One that it holds already is one whose release has yet to succeed. */
  async #claim(name: string, gateway_id: string): Promise<boolean> {
    const claimed = await this.#database
      .insertInto("turns")
      .values({ name, gateway_id })
      .onConflict((conflict) =>
        conflict.column("name").doUpdateSet({ name }).where("turns.gateway_id", "=", gateway_id),
      )
      .returning("name")
      .executeTakeFirst();
    return !!claimed;
  }

  /** Others would wait for as long as this gateway lives, so it is tried until it succeeds. */
  async #release(name: string, id: string): Promise<void> {
    // What a lost lease held is freed by whoever tidies up after it, in the right order.
    if (!this.#presence.isStill(id)) return;
    const own = this.#database.deleteFrom("turns").where("name", "=", name).where("gateway_id", "=", id);
    await unguarded(() => own.execute()).catch(() => {
      setTimeout(() => this.#local.take(name, () => this.#release(name, id)).catch(ignore), LONGEST_PAUSE_MS).unref();
    });
  }
}
