// What the parts of a merge share.
import { sql } from "kysely";
import { inParts } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import type { Fields } from "../../support/json.ts";
import type { StorageConfig } from "../config.ts";
import type { Census } from "./census.ts";
import type { Keys } from "./keys.ts";
import type { OrgPlan } from "./orgs.ts";
import type { Reporter } from "./report.ts";
import type { TableName } from "./tables.ts";

export interface Merging {
  config: StorageConfig;
  /** The one transaction. */
  queries: Queries;
  plan: OrgPlan;
  census: Census;
  keys: Keys;
  reporter: Reporter;
  /** Whether to add the members that the database lacks, and likewise tokens, invites and a pool's credentials. */
  hasMembers: boolean;
  hasTokens: boolean;
  /** What has been added, as "TABLE ID". */
  added: Set<string>;
}

/** Resolves to those that were added. A row that has the key or the name of one that is there is not. */
export async function addRows<Row extends object>(merging: Merging, table: TableName, rows: Row[]): Promise<Row[]> {
  const { queries, added, reporter } = merging;
  const all: Fields[] = [];
  for (const part of inParts(rows as Fields[])) {
    const columns = Object.keys(part[0] ?? {});
    const values = part.map((row) => sql`(${sql.join(columns.map((column) => row[column] ?? null))})`);
    const query = sql<Fields>`insert into ${sql.table(table)} (${sql.join(columns.map((column) => sql.id(column)))})
      values ${sql.join(values)} on conflict do nothing returning *`;
    all.push(...(await query.execute(queries)).rows);
  }
  for (const { id } of all) if (id) added.add(`${table} ${id}`);
  reporter.countRows(table, all.length);
  return all as Row[];
}
