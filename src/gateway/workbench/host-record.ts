// What is stored of a host, and who may have it. docs/storage.md has the format.
import { HoldfastError } from "../../api/errors.ts";
import { LOCAL_HOST } from "../../api/operations/hosts.ts";
import { readDocument, writeDocument } from "../../store/documents.ts";
import { nextPosition } from "../../store/pages.ts";
import type { Queries } from "../../store/tables.ts";
import type { HostRow } from "../../store/workbench-tables.ts";
import { quoted, randomId } from "../../support/text.ts";
import { type Caller, isMember } from "../access/tokens.ts";
import { GATEWAY } from "../audit.ts";

export interface HostRecord {
  /** Null for the gateway's own machine. */
  destination: string | null;
  sshConfig: string | null;
  identity: "org" | "gateway";
  /** Null for ever. */
  graceMs: number | null;
  forwards: { port: number; localPort: number }[];
  /** As it was when last reached. `folder` is the relay's. */
  login: { folder: string; platform: string; home: string } | null;
}

/** That of "local". It also stands in for one that cannot be read, so that only platform admins are shown that. */
export const PLAIN_RECORD: HostRecord = {
  destination: null,
  sshConfig: null,
  identity: "gateway",
  graceMs: null,
  forwards: [],
  login: null,
};

export function hostRecordIn({ name, record }: Pick<HostRow, "name" | "record">): HostRecord {
  return readDocument(
    record,
    `The record of host ${quoted(name)}`,
    ({ destination, identity, forwards }) =>
      (typeof destination === "string" || name === LOCAL_HOST) &&
      (identity === "org" || identity === "gateway") &&
      Array.isArray(forwards),
  );
}

export function missingHost(name: string): HoldfastError {
  return new HoldfastError(
    "not_found",
    `There is no host ${quoted(name)}. \`holdfast host ls\` lists those there are.`,
  );
}

/** A workspace's token has none: the code in a box must not get out of it by way of a host. */
export function maySeeHost(caller: Caller, { identity }: HostRecord): boolean {
  return identity === "org" ? isMember(caller) : caller.isPlatformAdmin;
}

/** Resolves to its id, or to undefined if the name is taken. */
export async function addHost(
  queries: Queries,
  host: Pick<HostRow, "org_id" | "name" | "creator_id" | "creator">,
  record: HostRecord,
): Promise<string | undefined> {
  const row = await queries
    .insertInto("hosts")
    .values({
      ...host,
      id: randomId(),
      position: nextPosition(),
      created_at: Date.now(),
      record: writeDocument(record),
    })
    .onConflict((conflict) => conflict.columns(["org_id", "name"]).doNothing())
    .returning("id")
    .executeTakeFirst();
  return row?.id;
}

export async function addLocalHost(queries: Queries, org_id: string): Promise<void> {
  await addHost(queries, { org_id, name: LOCAL_HOST, creator_id: "", creator: GATEWAY.name }, PLAIN_RECORD);
}

/** Within a transaction. `change` is given the record as it is now, which nobody else can change meanwhile. */
export async function changeHost(
  queries: Queries,
  id: string,
  change: (record: HostRecord) => Partial<HostRecord>,
): Promise<void> {
  const query = queries.updateTable("hosts").where("id", "=", id);
  const row = await query.set({ id }).returning(["name", "record"]).executeTakeFirst();
  if (!row) throw missingHost(id);
  const before = hostRecordIn(row);
  await query.set({ record: writeDocument({ ...before, ...change(before) }) }).execute();
}
