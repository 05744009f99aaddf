// What keeps a sandbox from being idle, besides what its keeper can tell.
import { sql } from "kysely";
import { transact } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { LOOKS_PER_IDLE_TIME } from "./deadlines.ts";

/** Something has begun in it, which may still be running at the reaper's next look. */
export async function touch(queries: Queries, id: string): Promise<void> {
  const now = Date.now();
  const nextLook = sql<number>`cast(${now} as bigint) + idle_ms / ${sql.lit(LOOKS_PER_IDLE_TIME)}`;
  const due_at = sql<number>`case when due_at > ${nextLook} then ${nextLook} else due_at end`;
  await queries.updateTable("boxes").set({ active_at: now, is_busy: 1, due_at }).where("id", "=", id).execute();
}

/** Bytes pass too often to be written down each time. */
export class Traffic {
  readonly #recent = new Set<string>();
  readonly #terminals = new Map<string, number>();

  note(id: string): void {
    this.#recent.add(id);
  }

  /** For an attachment to a terminal. Returns what ends it. */
  hold(id: string): () => void {
    this.#terminals.set(id, (this.#terminals.get(id) ?? 0) + 1);
    return () => {
      const left = (this.#terminals.get(id) ?? 1) - 1;
      if (left > 0) this.#terminals.set(id, left);
      else this.#terminals.delete(id);
    };
  }

  isIn(id: string): boolean {
    return this.#recent.has(id) || this.#terminals.has(id);
  }

  async save(database: Queries): Promise<void> {
    const ids = [...this.#recent];
    if (ids.length === 0) return;
    await transact(database, async (queries) => {
      for (const id of ids) await touch(queries, id);
    });
    for (const id of ids) this.#recent.delete(id);
  }
}
