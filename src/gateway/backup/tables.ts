// Which tables a backup has, and their rows as lines of JSON, which are the same for SQLite and PostgreSQL.
import { type Selectable, sql } from "kysely";
import { HoldfastError } from "../../api/errors.ts";
import { MIGRATIONS } from "../../store/migrations.ts";
import type { Queries, Tables } from "../../store/tables.ts";
import { type Fields, isFields, parseJson } from "../../support/json.ts";
import type { Body } from "./entries.ts";
import { damaged } from "./frames.ts";

// The rows of some tables can be a megabyte each.
const ROWS_AT_ONCE = { large: 32, small: 500 };
// No org's records come to more in all.
const MAX_ROW_BYTES = 128 * 1024 * 1024;
const NEWLINE = 10;

/** Each table's key, with parents before their children. Null for what only matters while gateways run, or in a cluster. */
const KEYS = {
  orgs: ["id"],
  members: ["id"],
  workspaces: ["id"],
  boxes: ["id"],
  labels: ["box_id", "hash"],
  tokens: ["id"],
  invites: ["id"],
  pool_tokens: ["id"],
  secrets: ["org_id", "name"],
  host_homes: ["folder"],
  hostnames: ["hostname"],
  hosts: ["id"],
  terminals: ["id"],
  layouts: ["org_id", "member_id"],
  bindings: ["org_id", "member_id", "pane"],
  repositories: ["id"],
  e2b_sandboxes: ["box_id"],
  e2b_grants: ["box_id", "token_id"],
  e2b_snapshots: ["org_id", "name"],
  audit: ["position"],
  migrations: null,
  idempotency: null,
  sign_ins: null,
  pool: null,
  routes: null,
  supervisors: null,
  takeovers: null,
  gateways: null,
  turns: null,
  departures: null,
  cluster: null,
  pods: null,
  network_events: null,
} as const satisfies { [Name in keyof Tables]: readonly (keyof Tables[Name])[] | null };

const LARGE: TableName[] = ["workspaces", "boxes", "secrets", "layouts"];

export type TableName = { [Name in keyof Tables]: (typeof KEYS)[Name] extends null ? never : Name }[keyof Tables];
export type Row<Name extends TableName> = Selectable<Tables[Name]>;

export function isTableName(name: unknown): name is TableName {
  return typeof name === "string" && Object.hasOwn(KEYS, name) && KEYS[name as keyof Tables] !== null;
}

function hasTable(schema: number, name: keyof Tables): boolean {
  const statements = MIGRATIONS.slice(0, schema).flatMap(({ statements }) => statements);
  return statements.some((statement) => statement.startsWith(`create table ${name} `));
}

export function tablesOf(schema: number): TableName[] {
  return Object.keys(KEYS).filter((name): name is TableName => isTableName(name) && hasTable(schema, name));
}

/** Its version. It refuses a database that has more than a backup of this release would hold. */
export async function checkSchema(queries: Queries): Promise<number> {
  const { length: schema } = await queries.selectFrom("migrations").select("version").execute();
  if (schema > MIGRATIONS.length) {
    throw new HoldfastError("unsupported", "The gateway's database is from a newer Holdfast. Use that one.");
  }
  if (hasTable(schema, "cluster") && (await queries.selectFrom("cluster").select("id").executeTakeFirst())) {
    throw new HoldfastError(
      "unsupported",
      "This is the database of a gateway in Kubernetes, whose keys and volumes are the cluster's. " +
        "docs/backup.md says how to keep those.",
    );
  }
  return schema;
}

/** By pages. */
export async function* rowsOf<Name extends TableName>(queries: Queries, name: Name): AsyncGenerator<Row<Name>[], void> {
  const columns: readonly string[] = KEYS[name];
  const [key, limit] = [sql.join(columns.map(sql.ref)), ROWS_AT_ONCE[LARGE.includes(name) ? "large" : "small"]];
  for (let after = sql``; ; ) {
    const query = sql<Fields>`select * from ${sql.table(name)} ${after} order by ${key} limit ${sql.lit(limit)}`;
    const { rows } = await query.execute(queries);
    if (rows.length > 0) yield rows as Row<Name>[];
    const last = rows[limit - 1];
    if (!last) return;
    after = sql`where (${key}) > (${sql.join(columns.map((column) => last[column]))})`;
  }
}

export function linesOf(rows: object[]): Buffer {
  return Buffer.from(rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
}

/** In batches, each small enough for one statement. */
export async function* rowsIn<Name extends TableName>(body: Body, name: Name): AsyncGenerator<Row<Name>[], void> {
  const fault = () => damaged(`has a row of ${name} that cannot be one`);
  let [pieces, heldBytes] = [[] as Buffer[], 0];
  for await (const chunk of body) {
    const rows: Fields[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; start = end + 1, end = chunk.indexOf(NEWLINE, start)) {
      const row = parseJson(Buffer.concat([...pieces, chunk.subarray(start, end)]).toString());
      if (!isFields(row)) throw fault();
      [pieces, heldBytes] = [[], 0];
      if (rows.push(row) === ROWS_AT_ONCE.small) yield rows.splice(0) as Row<Name>[];
    }
    pieces.push(chunk.subarray(start));
    heldBytes += chunk.length - start;
    if (heldBytes > MAX_ROW_BYTES) throw fault();
    if (rows.length > 0) yield rows as Row<Name>[];
  }
  if (heldBytes > 0) throw fault();
}
