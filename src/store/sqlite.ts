import { closeSync, openSync } from "node:fs";
import { type Dialect, SqliteDialect, type SqliteStatement } from "kysely";
import { RecentMap } from "../support/recent-map.ts";

// More than the gateway has kinds of query. Preparing one costs more than running it does.
const MAX_KEPT_STATEMENTS = 512;
// For a backup, or a person at sqlite3's prompt.
const BUSY_PATIENCE_MS = 5000;

export async function sqliteDialect(path: string): Promise<Dialect> {
  const { default: Sqlite } = await import("libsql");
  // SQLite gives its other files this one's mode.
  closeSync(openSync(path, "a", 0o600));
  const database = new Sqlite(path);
  database.exec(`pragma busy_timeout = ${BUSY_PATIENCE_MS}; pragma journal_mode = wal; pragma synchronous = full;
    pragma foreign_keys = on`);
  const statements = new RecentMap<string, SqliteStatement>(MAX_KEPT_STATEMENTS);
  const prepare = (text: string) => {
    // A transaction that began by reading could not wait for another writer.
    const statement = statements.get(text) ?? database.prepare(text === "begin" ? "begin immediate" : text);
    statements.set(text, statement as SqliteStatement);
    return statement as SqliteStatement;
  };
  return new SqliteDialect({ database: { prepare, close: () => void database.close() } });
}
