// A sandbox that was made through this face, with what only E2B's clients ask of one.
import { HoldfastError } from "../../api/errors.ts";
import type { BoxInfo } from "../../api/types.ts";
import { unknownError } from "../../box/describe.ts";
import type { BoxRecord } from "../../box/store.ts";
import { readDocument, writeDocument } from "../../store/documents.ts";
import { prepared } from "../../store/prepared.ts";
import type { BoxRow, Queries } from "../../store/tables.ts";
import { errorCode } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Call } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { findSandbox, type Need } from "../sandboxes/find.ts";
import { pausingAt, type Times } from "../sandboxes/pausing.ts";

/** As it was given, but for the values of headers. */
export interface Egress {
  allowOut?: string[] | undefined;
  denyOut?: string[] | undefined;
  rules?: Record<string, { transform?: { headers: Record<string, string> } }[]> | undefined;
}

export interface Terms {
  /** What it was created with. */
  timeoutMs: number;
  /** What a pause at its timeout keeps. Null if it is killed then. */
  keeps: BoxRow["pause_keeps"] | null;
  autoResume: boolean;
  allowInternet: boolean | null;
  egress: Egress;
  ingress: { allowPublicTraffic: boolean; maskRequestHost?: string | undefined; httpsPorts?: number[] | undefined };
  /** Its image had none, so sh stands in until there is one. */
  lacksBash?: true;
}

export interface Description {
  template: string;
  terms: Terms;
}

export interface Sandbox extends Description {
  row: BoxRow;
  readonly record: BoxRecord;
}

export type State = "running" | "paused";

const descriptionRow = prepared((queries, id: string) =>
  queries.selectFrom("e2b_sandboxes").selectAll().where("box_id", "=", id),
);

export function isSandboxId(id: string): boolean {
  return /^[\da-f]{12}$/.test(id);
}

export function noSuchSandbox(id: string): HoldfastError {
  const named = isSandboxId(id) ? ` ${quoted(id)}` : "";
  return new HoldfastError("not_found", `The sandbox${named} was not found. It may have been killed, or timed out.`);
}

export async function descriptionOf(queries: Queries, id: string): Promise<Description | undefined> {
  const row = isSandboxId(id) ? await descriptionRow(queries, id) : undefined;
  if (!row) return undefined;
  const terms = readDocument<Terms>(row.record, `The record of sandbox ${quoted(id)}`, ({ ingress }) => ingress);
  return { template: row.template, terms };
}

export async function saveDescription(queries: Queries, id: string, { template, terms }: Description): Promise<void> {
  const record = writeDocument(terms);
  await queries
    .insertInto("e2b_sandboxes")
    .values({ box_id: id, template, record })
    .onConflict((conflict) => conflict.column("box_id").doUpdateSet({ record }))
    .execute();
}

/** Other boxes are not found, so that a program that kills all that it can see takes nobody's work with it. */
export async function findOwn(call: Call, id: string, need: Need): Promise<Sandbox> {
  const description = await descriptionOf(call.database, id);
  const target =
    description &&
    (await findSandbox(call, id, need).catch((error) =>
      errorCode(error) === "not_found" ? undefined : Promise.reject(error),
    ));
  if (!description || target?.row.id !== id) throw noSuchSandbox(id);
  return Object.assign(target, description);
}

/** One that has stopped has its files, as after a pause that keeps only those. Null for a Pod, which has not. */
export function stateOf(info: BoxInfo): State | null {
  if (info.status === "running" || info.status === "unknown") return "running";
  return info.driver === "kubernetes" && info.status === "stopped" ? null : "paused";
}

/** Throws if it has gone, or cannot be observed. */
export async function look({ tenants }: Gateway, { row, record }: Sandbox): Promise<BoxInfo> {
  const info = await tenants.of(row.org_id).lifecycle.inspect(record);
  if (info.status === "unknown") throw unknownError(row.name, info.problem);
  if (stateOf(info) === null) throw noSuchSandbox(row.id);
  return info;
}

export function deadlineOf({ pause_at, expires_at }: BoxRow): number {
  return pause_at ?? expires_at ?? 0;
}

export function timingOutAt({ keeps }: Terms, timeMs: number): Times {
  return keeps ? pausingAt(timeMs, keeps) : { pause_at: null, expires_at: timeMs };
}
