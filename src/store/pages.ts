// Lists go by a key and never by an offset, so a page costs the same however many rows there are.
import type { SelectQueryBuilder } from "kysely";
import { sql } from "kysely";
import { randomId } from "../support/text.ts";

const PER_MS = 1024;

let lastTick = 0;

/** The positions of all that was made before this time are lower. */
export function positionAt(timeMs: number): string {
  return (timeMs * PER_MS).toString(16).padStart(14, "0");
}

/** Later than any that this process has given, and unlike any other's. */
export function nextPosition(): string {
  lastTick = Math.max(lastTick + 1, Date.now() * PER_MS);
  return positionAt(lastTick / PER_MS) + randomId();
}

export interface Paging {
  limit: number;
  after?: string | undefined;
}

export interface RowPage<Row> {
  rows: Row[];
  next: string | null;
}

/** Of rows in order, among which is one more than the limit unless this page is the last. */
export function cutPage<Row extends { position: string }>(rows: Row[], limit: number): RowPage<Row> {
  return { rows: rows.slice(0, limit), next: rows.length > limit ? (rows[limit - 1]?.position ?? null) : null };
}

export function rowsFor<Tables, Table extends keyof Tables, Row>(
  query: SelectQueryBuilder<Tables, Table, Row>,
  { limit, after }: Paging,
  { column = "position", newestFirst = false } = {},
): Promise<Row[]> {
  const position = sql.ref(column);
  const rest = after === undefined ? query : query.where(position, newestFirst ? "<" : ">", after);
  return rest
    .orderBy(position, newestFirst ? "desc" : "asc")
    .limit(limit + 1)
    .execute() as Promise<Row[]>;
}

export async function pageOf<Tables, Table extends keyof Tables, Row extends { position: string }, Item>(
  query: SelectQueryBuilder<Tables, Table, Row>,
  paging: Paging,
  describe: (row: Row) => Item,
  order?: { newestFirst: boolean },
): Promise<{ items: Item[]; next: string | null }> {
  const { rows, next } = cutPage(await rowsFor(query, paging, order), paging.limit);
  return { items: rows.map(describe), next };
}
