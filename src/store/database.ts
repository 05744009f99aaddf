// One query layer, over SQLite or PostgreSQL.
import { CompiledQuery, Kysely, sql } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import { errorCode, errorMessage, invalid } from "../support/failures.ts";
import { isPostgres } from "./clock.ts";
import { MIGRATIONS, migrate } from "./migrations.ts";
import { postgresDialect } from "./postgres.ts";
import { LAZY_COMMIT, sqliteDialect } from "./sqlite.ts";
import type { Queries } from "./tables.ts";

// Any number will do that other programs in the same database are unlikely to lock.
const MIGRATION_LOCK = 0x486f6c64;
const FOUNDING_LOCK = MIGRATION_LOCK + 1;
const FOR_CALLS = { most: 10, queryPatienceMs: 60_000 };
// Each of their queries takes a millisecond, so one that takes this long is on a connection that has died in silence.
const FOR_LEASES = { most: 8, queryPatienceMs: 5000 };

/** `name` is what the server knows the connections by. */
export type Location = { file: string } | { url: string; name?: string };

/** With no `migrations` it is left as it is. An error never shows the URL, which may hold a password. */
export async function openDatabase(
  location: Location,
  migrations: typeof MIGRATIONS | null = MIGRATIONS,
): Promise<Queries> {
  if ("url" in location && !/^postgres(ql)?:\/\//.test(location.url)) {
    throw invalid("The database's URL must start with postgres://. Leave it out for SQLite.");
  }
  let database: Queries | undefined;
  try {
    database = new Kysely({
      dialect: await ("url" in location
        ? postgresDialect(location.url, { ...FOR_CALLS, name: location.name ?? "holdfast" })
        : sqliteDialect(location.file)),
    });
    await transact(database, async (queries) => {
      if (!migrations) return;
      if ("url" in location) await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(queries);
      await migrate(queries, migrations);
    });
    return database;
  } catch (caught) {
    await database?.destroy();
    const error = (caught as Error).cause ?? caught;
    if (error instanceof HoldfastError) throw error;
    const wayOut = "url" in location ? "Check its URL, and that it is running" : `Check ${location.file}`;
    const cause = errorMessage(error) || errorCode(error);
    throw new HoldfastError("unavailable", `Cannot open the gateway's database: ${cause}. ${wayOut}.`);
  }
}

/** More connections to a database that is open, so that no lease or takeover has to wait behind a crowd of calls. */
export async function openLeaseLane(url: string): Promise<Queries> {
  return new Kysely({ dialect: await postgresDialect(url, { ...FOR_LEASES, name: "holdfast leases" }) });
}

/** For what only the first of several gateways that start together may do. `work` uses other connections. */
export function founding<T>(database: Queries, work: () => Promise<T>): Promise<T> {
  if (!isPostgres(database)) return work();
  return transact(database, (queries) =>
    sql`select pg_advisory_xact_lock(${FOUNDING_LOCK})`.execute(queries).then(work),
  );
}

/** If the rest of this transaction stalls for that long, the server undoes it, so that others can have its locks. */
export async function limitStall(queries: Queries, ms: number): Promise<void> {
  if (!isPostgres(queries)) return;
  await sql`set local idle_in_transaction_session_timeout = ${sql.lit(Math.ceil(ms))}`.execute(queries);
}

/** Lets the rest of this transaction wait for as long as it must between its statements. */
export function holdOpen(queries: Queries): Promise<void> {
  return limitStall(queries, 0);
}

/** Whether some connection to this database has a name that starts so. */
export async function hasConnections(queries: Queries, nameStart: string): Promise<boolean> {
  const { rows } = await sql`select pid from pg_stat_activity
    where datname = current_database() and starts_with(application_name, ${nameStart})`.execute(queries);
  return rows.length > 0;
}

/** Ends every connection of that name. */
export async function endConnections(queries: Queries, name: string): Promise<void> {
  await sql`select pg_terminate_backend(pid) from pg_stat_activity
    where application_name = ${name} and usename = current_user`.execute(queries);
}

export function transact<T>(database: Queries, work: (queries: Queries) => Promise<T>): Promise<T> {
  return database.transaction().execute(work);
}

/** `work` sees the whole database as of one moment, until it ends or calls `release`. It holds no writer up. */
export function inSnapshot<T>(
  database: Queries,
  work: (queries: Queries, release: () => Promise<unknown>) => Promise<T>,
): Promise<T> {
  const beginning = isPostgres(database) ? "begin isolation level repeatable read read only" : "begin deferred";
  return database.connection().execute(async (queries) => {
    await sql.raw(beginning).execute(queries);
    await holdOpen(queries);
    let released: Promise<unknown> | undefined;
    const release = () => (released ??= sql`rollback`.execute(queries));
    return work(queries, release).finally(release);
  });
}

/** Its writes outlast a kill of the gateway at once, and a loss of power only after a fraction of a second. */
export function transactLazily(database: Queries, work: (queries: Queries) => Promise<void>): Promise<void> {
  return transact(database, (queries) =>
    queries.executeQuery(CompiledQuery.raw(LAZY_COMMIT)).then(() => work(queries)),
  );
}

// Far below either database's limit on a statement's values.
const ROWS_PER_STATEMENT = 500;

/** For a statement that has a value or a row for each. */
export function inParts<T>(items: T[]): T[][] {
  const count = Math.ceil(items.length / ROWS_PER_STATEMENT);
  return Array.from({ length: count }, (_, at) => items.slice(at * ROWS_PER_STATEMENT, (at + 1) * ROWS_PER_STATEMENT));
}

/** For the `catch` of an insert whose parent may have been deleted. */
export function falseIfOrphan(error: unknown): false {
  if (["23503", "SQLITE_CONSTRAINT_FOREIGNKEY"].includes(errorCode(error) ?? "")) return false;
  throw error;
}

/** Makes the transactions that call this for one org take turns, so that what one has counted stays true. */
export async function lockOrg(queries: Queries, id: string): Promise<void> {
  await queries.updateTable("orgs").set("created_at", sql.ref("created_at")).where("id", "=", id).execute();
}
