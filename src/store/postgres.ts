import { type Dialect, PostgresDialect } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import { ignore } from "../support/async.ts";

const MAX_CONNECTIONS = 10;
const CONNECT_PATIENCE_MS = 10_000;
const QUERY_PATIENCE_MS = 60_000;

export async function postgresDialect(url: string): Promise<Dialect> {
  const { Pool, types } = (await import("pg")).default;
  const asNumbers: number[] = [types.builtins.INT8, types.builtins.NUMERIC];
  const pool = new Pool({
    connectionString: url,
    max: MAX_CONNECTIONS,
    connectionTimeoutMillis: CONNECT_PATIENCE_MS,
    query_timeout: QUERY_PATIENCE_MS,
    keepAlive: true,
    types: { getTypeParser: (type: number) => (asNumbers.includes(type) ? Number : types.getTypeParser(type)) },
  });
  // A connection that the server has ended is dropped, and the query that was on it fails by itself.
  pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  // Whoever made the call is not told where the database is.
  const away = (cause: unknown) =>
    new HoldfastError("unavailable", "The gateway cannot reach its database. Try again.", { cause });
  const connect = () => pool.connect().catch((cause) => Promise.reject(away(cause)));
  return new PostgresDialect({ pool: { connect, end: () => pool.end() } });
}
