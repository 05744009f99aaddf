// Tells a database's other gateways that something has changed. A notice can be lost, so none is the only record.
import { sql } from "kysely";
import type { Client } from "pg";
import { ignore } from "../support/async.ts";
import type { Queries } from "./tables.ts";

const CHANNEL = "holdfast";
const RETRY_MS = 250;
// A connection that only listens cannot tell silence from its own death.
const PROBE_MS = 2000;
const PATIENCE_MS = 5000;

export interface Readers {
  /** This gateway's own come back too. */
  onNotice(notice: string): void;
  /** It is listening again, and may have missed some. */
  onGap(): void;
}

export async function post(queries: Queries, notice: string): Promise<void> {
  await sql`select pg_notify(${CHANNEL}, ${notice})`.execute(queries);
}

/** Resolves, once it is listening, to what stops it. */
export async function readBulletin(url: string, { onNotice, onGap }: Readers): Promise<() => void> {
  const { default: pg } = await import("pg");
  let [client, timer, isOver]: [Client | undefined, NodeJS.Timeout | undefined, boolean] = [
    undefined,
    undefined,
    false,
  ];
  const hangUp = () => {
    clearTimeout(timer);
    client?.connection.stream.destroy();
    client = undefined;
  };
  const later = (ms: number, work: () => Promise<unknown>) => {
    if (!isOver) timer = setTimeout(() => work().catch(ignore), ms).unref();
  };
  const open = async () => {
    const patience = { connectionTimeoutMillis: PATIENCE_MS, query_timeout: PATIENCE_MS };
    const own = new pg.Client({ connectionString: url, application_name: "holdfast bulletin", ...patience });
    const retry = () => {
      if (client !== own) return;
      hangUp();
      later(RETRY_MS, () => open().then(onGap));
    };
    const listen = async (): Promise<void> => {
      await own.query(`listen ${CHANNEL}`);
      if (client === own) later(PROBE_MS, () => listen().catch(retry));
    };
    client = own.on("error", retry).on("notification", ({ payload = "" }) => onNotice(payload));
    await own
      .connect()
      .then(listen)
      .catch((error) => {
        retry();
        throw error;
      });
  };
  await open().catch(ignore);
  return () => {
    isOver = true;
    hangUp();
  };
}
