// One query layer, over SQLite or PostgreSQL.
import { CompiledQuery, Kysely, sql } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import { errorCode, errorMessage, invalid } from "../support/failures.ts";
import { MIGRATIONS, migrate } from "./migrations.ts";
import { postgresDialect } from "./postgres.ts";
import { LAZY_COMMIT, sqliteDialect } from "./sqlite.ts";
import type { Queries } from "./tables.ts";

// Any number will do that other programs in the same database are unlikely to lock.
const MIGRATION_LOCK = 0x486f6c64;

export type Location = { file: string } | { url: string };

/** An error never shows the URL, which may hold a password. */
export async function openDatabase(location: Location, migrations = MIGRATIONS): Promise<Queries> {
  if ("url" in location && !/^postgres(ql)?:\/\//.test(location.url)) {
    throw invalid("The database's URL must start with postgres://. Leave it out for SQLite.");
  }
  let database: Queries | undefined;
  try {
    database = new Kysely({
      dialect: await ("url" in location ? postgresDialect(location.url) : sqliteDialect(location.file)),
    });
    await transact(database, async (queries) => {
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

export function transact<T>(database: Queries, work: (queries: Queries) => Promise<T>): Promise<T> {
  return database.transaction().execute(work);
}

/** Its writes outlast a kill of the gateway at once, and a loss of power only after a fraction of a second. */
export function transactLazily(database: Queries, work: (queries: Queries) => Promise<void>): Promise<void> {
  return transact(database, (queries) =>
    queries.executeQuery(CompiledQuery.raw(LAZY_COMMIT)).then(() => work(queries)),
  );
}

/** Makes the transactions that call this for one org take turns, so that what one has counted stays true. */
export async function lockOrg(queries: Queries, id: string): Promise<void> {
  await queries.updateTable("orgs").set("created_at", sql.ref("created_at")).where("id", "=", id).execute();
}
