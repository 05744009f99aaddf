// The database's clock, which is the only one that leases go by.
import { PostgresAdapter, type RawBuilder, sql } from "kysely";
import type { Queries } from "./tables.ts";

export function isPostgres(queries: Queries): boolean {
  return queries.getExecutor().adapter instanceof PostgresAdapter;
}

/** In ms. */
export function clock(queries: Queries, laterByMs = 0): RawBuilder<number> {
  const ms = isPostgres(queries)
    ? sql`extract(epoch from clock_timestamp()) * 1000`
    : sql`(julianday('now') - 2440587.5) * 86400000`;
  return sql<number>`cast(${ms} as bigint) + ${sql.lit(Math.round(laterByMs))}`;
}

export function freshLease(queries: Queries, leaseMs: number) {
  return { renewed_at: clock(queries), lease_expires_at: clock(queries, leaseMs) };
}
