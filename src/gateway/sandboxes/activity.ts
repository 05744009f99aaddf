// What keeps a sandbox from being idle, besides what its keeper can tell.
import { sql } from "kysely";
import type { Queries } from "../../store/tables.ts";
import { LOOKS_PER_IDLE_TIME } from "./deadlines.ts";

// Well within the shortest idle time, which is a minute.
const TERMINALS_SAVED_EVERY_MS = 10_000;
const IDS_PER_STATEMENT = 500;

/** Something has begun in them, which may still be running at the reaper's next look. */
export async function touch(queries: Queries, ...ids: string[]): Promise<void> {
  const now = Date.now();
  const nextLook = sql<number>`cast(${now} as bigint) + idle_ms / ${sql.lit(LOOKS_PER_IDLE_TIME)}`;
  const due_at = sql<number>`case when due_at > ${nextLook} then ${nextLook} else due_at end`;
  await queries.updateTable("boxes").set({ active_at: now, is_busy: 1, due_at }).where("id", "in", ids).execute();
}

/** Bytes pass too often to be written down each time. */
export class Traffic {
  readonly #recent = new Set<string>();
  readonly #terminals = new Map<string, number>();
  #terminalsSavedAt = 0;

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

  /** Terminals are written down too, since it may be another gateway's reaper that looks. */
  async save(database: Queries): Promise<void> {
    if (Date.now() - this.#terminalsSavedAt > TERMINALS_SAVED_EVERY_MS) {
      this.#terminalsSavedAt = Date.now();
      for (const id of this.#terminals.keys()) this.note(id);
    }
    const ids = [...this.#recent];
    for (let at = 0; at < ids.length; at += IDS_PER_STATEMENT)
      await touch(database, ...ids.slice(at, at + IDS_PER_STATEMENT));
    for (const id of ids) this.#recent.delete(id);
  }
}
