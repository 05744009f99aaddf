// A server's log: one line of JSON for each event, on stderr. No token, secret, body or query is ever given to it.
import { HoldfastError } from "../api/errors.ts";
import { errorMessage } from "./failures.ts";
import type { Fields } from "./json.ts";
import { printable } from "./text.ts";

// If nobody reads the log, lines are dropped and the server goes on.
const MAX_UNWRITTEN_BYTES = 8 * 1024 * 1024;

export function log(level: "info" | "warn" | "error", event: string, fields: Fields = {}): void {
  if (process.stderr.writableLength > MAX_UNWRITTEN_BYTES) return;
  process.stderr.write(`${printable(JSON.stringify({ time: new Date().toISOString(), level, event, ...fields }))}\n`);
}

export function logFailure(event: string, error: unknown, fields: Fields = {}): void {
  const isExpected = error instanceof HoldfastError || !(error instanceof Error);
  log("error", event, { ...fields, error: isExpected ? errorMessage(error) : error.stack });
}

/** For the `catch` of work that nobody waits for. */
export function logged(event: string, fields?: Fields): (error: unknown) => void {
  return (error) => logFailure(event, error, fields);
}
