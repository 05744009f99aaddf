// Boxes that were removed as they ended, for the client that asks one gateway about what another has swept.
import type { Farewell } from "../box/store.ts";
import { readDocument, writeDocument } from "./documents.ts";
import type { BoxRow, Queries } from "./tables.ts";

// Enough for the summary of denials at the end of a run.
const MAX_EVENTS = 1000;

export class Departures {
  readonly #database: Queries;

  constructor(database: Queries) {
    this.#database = database;
  }

  /** Before the box's row is deleted. */
  async keep({ info, events }: Farewell): Promise<void> {
    const row = await this.#database.selectFrom("boxes").selectAll().where("id", "=", info.id).executeTakeFirst();
    if (!row) return;
    const farewell = writeDocument({ info, events: events.slice(-MAX_EVENTS) });
    const departure = { box_id: info.id, time: Date.now(), box: writeDocument(row), farewell };
    await this.#database
      .insertInto("departures")
      .values(departure)
      .onConflict((conflict) => conflict.column("box_id").doUpdateSet(departure))
      .execute();
  }

  find(id: string): Promise<Farewell | undefined> {
    return this.#read(id, "farewell");
  }

  rowOf(id: string): Promise<BoxRow | undefined> {
    return this.#read(id, "box");
  }

  async #read<T>(id: string, column: "box" | "farewell"): Promise<T | undefined> {
    const row = await this.#database
      .selectFrom("departures")
      .select(column)
      .where("box_id", "=", id)
      .executeTakeFirst();
    return row && readDocument<T>(row[column], "What was kept of a removed box", () => true);
  }
}
