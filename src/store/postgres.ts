// PostgreSQL, on a pool of connections.
import { AsyncLocalStorage } from "node:async_hooks";
import { type Dialect, PostgresDialect, type PostgresPoolClient } from "kysely";
import type { PoolClient } from "pg";
import { HoldfastError } from "../api/errors.ts";
import { ignore } from "../support/async.ts";
import { errorCode } from "../support/failures.ts";

const CONNECT_PATIENCE_MS = 10_000;
// A gateway that freezes within a transaction loses it after this, and with it the locks that others wait for.
const IDLE_TRANSACTION_MS = 10_000;
// They are set after connecting, so that no URL can say otherwise. Compiling a query takes a hundred times as long as
// any here does to run, and the planner would choose that for a table whose statistics are young.
const SETTINGS = `select set_config('application_name', $1, false), set_config('jit', 'off', false),
  set_config('idle_in_transaction_session_timeout', '${IDLE_TRANSACTION_MS}', false)`;
// Failures of the connection, and of the server as a whole. An error with no such state is the socket's.
const AWAY_STATES = /^(08|57P|25P03)/;

export interface Connections {
  most: number;
  /** What the server knows them by. */
  name: string;
  queryPatienceMs: number;
}

/** Throws if the work that it guards may no longer use the database. */
export type Guard = () => void | Promise<void>;

const guards = new AsyncLocalStorage<{ guard?: Guard }>();

/**
 * `guard` is asked each time that `work` has been given a connection. So whoever ends a gateway's connections, once its
 * guards would refuse, has stopped all such work.
 */
export async function guarded<T>(guard: Guard, work: () => Promise<T>): Promise<T> {
  const outer = guards.getStore();
  const scope: { guard?: Guard } = { guard: () => Promise.resolve(outer?.guard?.()).then(guard) };
  try {
    return await guards.run(scope, work);
  } finally {
    scope.guard = undefined; // what the work has left running inherits this
  }
}

export function unguarded<T>(work: () => T): T {
  return guards.run({}, work);
}

/** Whoever made the call is not told where the database is. */
export class DatabaseAway extends HoldfastError {
  constructor(cause: unknown) {
    super("unavailable", "The gateway cannot reach its database. Try again.", { cause });
  }
}

/** A connection that has failed, or left a query unanswered, is not used again. */
function lent(client: PoolClient): PostgresPoolClient {
  let failure: HoldfastError | undefined;
  const query = async (text: string, values: unknown[]) => {
    if (failure) throw failure;
    return client.query(text, values).catch((error: Error) => {
      if ("severity" in error && !AWAY_STATES.test(errorCode(error) ?? "")) throw error;
      failure = new DatabaseAway(error);
      throw failure;
    });
  };
  return { query, release: () => client.release(failure) } as unknown as PostgresPoolClient;
}

export async function postgresDialect(url: string, { most, name, queryPatienceMs }: Connections): Promise<Dialect> {
  const { Pool, types } = (await import("pg")).default;
  const asNumbers: number[] = [types.builtins.INT8, types.builtins.NUMERIC];
  const pool = new Pool({
    connectionString: url,
    max: most,
    connectionTimeoutMillis: Math.min(CONNECT_PATIENCE_MS, queryPatienceMs),
    query_timeout: queryPatienceMs,
    keepAlive: true,
    types: { getTypeParser: (type: number) => (asNumbers.includes(type) ? Number : types.getTypeParser(type)) },
  });
  // A connection that the server has ended is dropped, and the query that was on it fails by itself.
  pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  const known = new WeakSet<PoolClient>();
  const connect = async () => {
    const client = await pool.connect().catch((cause) => Promise.reject(new DatabaseAway(cause)));
    const connection = lent(client);
    try {
      if (!known.has(client)) await connection.query(SETTINGS, [name]);
      known.add(client);
      await guards.getStore()?.guard?.();
    } catch (error) {
      connection.release();
      throw error;
    }
    return connection;
  };
  return new PostgresDialect({ pool: { connect, end: () => pool.end() } });
}
