// SQLite, on one connection. A write is on the disk before its caller goes on, and writes at once share one sync.

import { closeSync, fdatasync, openSync, promises, statSync } from "node:fs";
import { promisify } from "node:util";
import { type DatabaseConnection, type Dialect, SqliteDialect, SqliteDriver, type SqliteStatement } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import { ignore } from "../support/async.ts";
import { errnoError, errorCode, errorMessage } from "../support/failures.ts";
import { RecentMap } from "../support/recent-map.ts";
import { quoted } from "../support/text.ts";

// More than the gateway has kinds of query. Preparing one costs more than running it does.
const MAX_KEPT_STATEMENTS = 512;
// For a backup, or a person at sqlite3's prompt.
const BUSY_PATIENCE_MS = 5000;
const LAZY_SYNC_MS = 200;
// SQLite starts its log again at 4 MiB, and never shortens it. The rest is some hundred calls' worth for a full disk.
const LOG_RESERVE_BYTES = 6 * 1024 * 1024;
const RESTORE_ADVICE =
  "Keep a copy of it and its -wal file, and restore a backup. Or move both away to start afresh: no box is deleted.";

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

function sizeOf(path: string): number | undefined {
  return statSync(path, { throwIfNoEntry: false })?.size;
}

/** So that a box that fills the disk does not keep anyone from removing it. SQLite takes zeros for the log's end. */
async function reserveLog(path: string): Promise<void> {
  const missing = LOG_RESERVE_BYTES - (sizeOf(path) ?? 0);
  if (missing > 0) await promises.appendFile(path, Buffer.alloc(missing));
}

export class DatabaseFull extends HoldfastError {
  constructor(path: string) {
    const wayOut = "Free some space on it, as `holdfast rm --force` does, and try again";
    super("io", `Cannot write to the gateway's database ${quoted(path)}: its disk is full. ${wayOut}.`);
  }
}

/** Puts the failures of the file into Holdfast's words. Those of a statement pass through. */
function explainedIn(path: string, error: unknown): unknown {
  const [code, what] = [errorCode(error) ?? "", `the gateway's database ${quoted(path)}`];
  if (code === "SQLITE_FULL") return new DatabaseFull(path);
  if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) {
    return new HoldfastError("corrupt", `Cannot read ${what}: it is damaged. ${RESTORE_ADVICE}`);
  }
  // The library gives no code for a failure to connect.
  if (/^SQLITE_(IOERR|READONLY|CANTOPEN)/.test(code) || errorMessage(error).startsWith("ConnectionFailed")) {
    const wayOut = "Check that its disk has room and can be written to, and that `ulimit -n` is not too low";
    return new HoldfastError(
      "io",
      `Cannot use ${what}: ${code ? errorMessage(error) : "it cannot be opened"}. ${wayOut}.`,
    );
  }
  const { errno } = error as NodeJS.ErrnoException;
  return typeof errno === "number" ? errnoError(`use ${what}`, errno) : error;
}

export function sqliteDialect(path: string): Promise<Dialect> {
  return openDialect(path).catch((error) => Promise.reject(explainedIn(path, error)));
}

async function openDialect(path: string): Promise<Dialect> {
  const { default: Sqlite } = await import("libsql");
  const explaining = <T>(call: () => T): T => {
    try {
      return call();
    } catch (error) {
      throw explainedIn(path, error);
    }
  };
  // SQLite would start afresh, and discard the log. Holdfast's own empty file has none yet.
  if (sizeOf(path) === 0 && sizeOf(`${path}-wal`)) {
    throw new HoldfastError("corrupt", `The gateway's database ${quoted(path)} has been emptied. ${RESTORE_ADVICE}`);
  }
  // SQLite gives its other files this one's mode.
  closeSync(openSync(path, "a", 0o600));
  const sqlite = new Sqlite(path);
  // The reading makes the log.
  sqlite.exec(`pragma busy_timeout = ${BUSY_PATIENCE_MS}; pragma journal_mode = wal; pragma synchronous = normal;
    pragma foreign_keys = on; select count(*) from sqlite_schema`);
  await reserveLog(`${path}-wal`).catch(ignore);
  const journal = new Journal(`${path}-wal`);
  const statements = new RecentMap<string, SqliteStatement>(MAX_KEPT_STATEMENTS);
  const compile = (text: string): SqliteStatement => {
    const statement = explaining(() => sqlite.prepare(SPELLINGS.get(text) ?? text)) as SqliteStatement;
    return {
      // Each asking is a call into the library.
      reader: statement.reader,
      all: (values) => explaining(() => statement.all(values)),
      run: (values) => explaining(() => statement.run(values)),
      iterate: (values) => statement.iterate(values),
    };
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
      // The library stays open while its statements live, so it would leave the last changes in the log alone.
      try {
        sqlite.exec("pragma wal_checkpoint");
      } catch {
        // They are safe there.
      }
      sqlite.close();
      journal.close();
    },
  };
  class Driver extends SqliteDriver {
    /** On a full disk SQLite has done it already, and its complaint would hide the cause. */
    override async rollbackTransaction(connection: DatabaseConnection): Promise<void> {
      if (sqlite.inTransaction) await super.rollbackTransaction(connection);
    }

    override async releaseConnection(_connection?: DatabaseConnection): Promise<void> {
      await Promise.all([journal.settle(), super.releaseConnection()]);
    }
  }
  return Object.assign(new SqliteDialect({ database }), { createDriver: () => new Driver({ database }) });
}
