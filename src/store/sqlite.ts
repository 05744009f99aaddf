// SQLite, on one connection. A write is on the disk before its caller goes on, and writes at once share one sync.
import { closeSync, fdatasync, openSync } from "node:fs";
import { promisify } from "node:util";
import { type DatabaseConnection, type Dialect, SqliteDialect, SqliteDriver, type SqliteStatement } from "kysely";
import { ignore } from "../support/async.ts";
import { RecentMap } from "../support/recent-map.ts";

// More than the gateway has kinds of query. Preparing one costs more than running it does.
const MAX_KEPT_STATEMENTS = 512;
// For a backup, or a person at sqlite3's prompt.
const BUSY_PATIENCE_MS = 5000;
const LAZY_SYNC_MS = 200;

/** PostgreSQL's words for a transaction whose caller need not wait for the disk. They mean the same here. */
export const LAZY_COMMIT = "set local synchronous_commit = off";
// A transaction that began by reading could not wait for another writer.
const SPELLINGS = new Map([
  ["begin", "begin immediate"],
  [LAZY_COMMIT, "select 1 where false"],
]);

/**
 * It syncs the write-ahead log itself. SQLite would do that for each commit, and on the thread that serves everyone.
 */
class Journal {
  /** What the connection's present user has done. */
  written: "nothing" | "lazily" | "durably" = "nothing";
  readonly #descriptor: number;
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** SQLite locks nothing in this file, so closing it releases no lock. */
  constructor(path: string) {
    this.#descriptor = openSync(path, "r");
  }

  /** When a user has done with the connection. Resolves when they may go on. */
  async settle(): Promise<void> {
    const { written } = this;
    this.written = "nothing";
    if (written === "durably") await this.#sync();
    if (written === "lazily") this.#timer ??= setTimeout(() => this.#sync().catch(ignore), LAZY_SYNC_MS).unref();
  }

  #sync(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // A sync that has begun may have missed it.
    this.#next ??= this.#last.catch(ignore).then(() => {
      [this.#last, this.#next] = [promisify(fdatasync)(this.#descriptor), undefined];
      return this.#last;
    });
    return this.#next;
  }

  close(): void {
    void this.#sync()
      .catch(ignore)
      .then(() => closeSync(this.#descriptor));
  }
}

export async function sqliteDialect(path: string): Promise<Dialect> {
  const { default: Sqlite } = await import("libsql");
  // SQLite gives its other files this one's mode.
  closeSync(openSync(path, "a", 0o600));
  const sqlite = new Sqlite(path);
  // The reading makes the log.
  sqlite.exec(`pragma busy_timeout = ${BUSY_PATIENCE_MS}; pragma journal_mode = wal; pragma synchronous = normal;
    pragma foreign_keys = on; select count(*) from sqlite_schema`);
  const journal = new Journal(`${path}-wal`);
  const statements = new RecentMap<string, SqliteStatement>(MAX_KEPT_STATEMENTS);
  const compile = (text: string) => {
    const statement = sqlite.prepare(SPELLINGS.get(text) ?? text);
    // Each asking is a call into the library.
    return Object.defineProperty(statement, "reader", { value: statement.reader }) as SqliteStatement;
  };
  const database = {
    prepare(text: string) {
      const statement = statements.get(text) ?? compile(text);
      statements.set(text, statement);
      if (text === LAZY_COMMIT) journal.written = "lazily";
      else if (journal.written === "nothing" && !text.startsWith("select")) journal.written = "durably";
      return statement;
    },
    close() {
      sqlite.close();
      journal.close();
    },
  };
  class Driver extends SqliteDriver {
    override async releaseConnection(_connection?: DatabaseConnection): Promise<void> {
      await Promise.all([journal.settle(), super.releaseConnection()]);
    }
  }
  return Object.assign(new SqliteDialect({ database }), { createDriver: () => new Driver({ database }) });
}
