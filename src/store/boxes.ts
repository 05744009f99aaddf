// Boxes' records, in the database. A scope is an org's id.

import { AsyncLocalStorage } from "node:async_hooks";
import { createHash } from "node:crypto";
import { sql } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import { type BoxRecord, type BoxStore, type Page, RECORD_FORM, type Stored } from "../box/store.ts";
import { RecentMap } from "../support/recent-map.ts";
import { fits } from "../support/stored.ts";
import { quoted, randomId } from "../support/text.ts";
import { lockOrg, transact } from "./database.ts";
import { Departures } from "./departures.ts";
import { readDocument, writeDocument } from "./documents.ts";
import { nextPosition } from "./pages.ts";
import { unguarded } from "./postgres.ts";
import { prepared } from "./prepared.ts";
import type { BoxRow, Queries, Tenure } from "./tables.ts";

const PAGE_RECORDS = 1000;
// For those who ask how a box ended after it has been swept away.
const MAX_DEPARTED = 1024;
// Records are read by the page, and all of an org's at once. Usual ones are about 2 KiB.
const LARGE_RECORD_BYTES = 16 * 1024;
const MAX_LARGE_RECORDS_BYTES = 64 * 1024 * 1024;

type SwapWrite = (queries: Queries, record: BoxRecord) => Promise<void>;

/** Runs the transaction that writes a new record. From within, it asks for its tenure, and then calls `afterwards`. */
type CreateWrite = (tenureOf: (queries: Queries) => Promise<Tenure>, afterwards?: SwapWrite) => Promise<void>;

/** What is written in the same transaction as a record. It may throw, and then neither is. */
export interface Rider {
  onCreate?(record: BoxRecord, write: CreateWrite): Promise<void>;
  /** Only for this box. */
  onSwap?: { id: string; write: SwapWrite };
}

const riders = new AsyncLocalStorage<{ rider?: Rider }>();

/** The lifecycle decides when a record is written, and knows nothing of what goes with it. */
export async function withRider<T>(rider: Rider, work: () => Promise<T>): Promise<T> {
  const ride: { rider?: Rider } = { rider };
  try {
    return await riders.run(ride, work);
  } finally {
    ride.rider = undefined; // what the work has left watching the box inherits this
  }
}

const RECORD_COLUMNS = ["id", "org_id", "name", "revision", "record"] as const;

type RecordRow = Pick<BoxRow, (typeof RECORD_COLUMNS)[number]>;

export const boxRow = prepared((queries, id: string) => queries.selectFrom("boxes").selectAll().where("id", "=", id));

const recordRow = prepared((queries, scope: string, name: string) =>
  queries.selectFrom("boxes").select(RECORD_COLUMNS).where("org_id", "=", scope).where("name", "=", name),
);

export function labelHash(key: string, value: string): string {
  return createHash("sha256").update(`${key}=${value}`).digest("hex");
}

export function storedIn({ id, org_id, name, revision, record }: RecordRow): Stored {
  const content = readDocument<BoxRecord>(record, `The record of box ${quoted(name)}`, (fields) =>
    fits(fields, RECORD_FORM),
  );
  return { record: { ...content, id, scope: org_id, name }, revision };
}

export function columnsOf({ createdAt, spec, intent }: BoxRecord) {
  const { memory, cpus, disk } = spec.limits;
  const record = writeDocument({ createdAt, spec, intent }, spec.driver);
  return { revision: randomId(), record, memory, cpus, disk };
}

/** Within the transaction that has written it. */
async function checkRoom(queries: Queries, orgId: string, record: string): Promise<void> {
  if (record.length <= LARGE_RECORD_BYTES) return;
  await lockOrg(queries, orgId);
  const length = sql<number>`length(record)`;
  const large = queries.selectFrom("boxes").where("org_id", "=", orgId).where(length, ">", LARGE_RECORD_BYTES);
  const { bytes } = await large.select(sql<number>`sum(${length})`.as("bytes")).executeTakeFirstOrThrow();
  if (bytes <= MAX_LARGE_RECORDS_BYTES) return;
  throw new HoldfastError(
    "limit_exceeded",
    "The org's boxes with large commands, variables or policies hold 64 MiB of those. Remove some, or use files.",
  );
}

class NameTaken extends Error {}

export class SqlBoxStore implements BoxStore {
  readonly farewells: Departures | undefined;
  readonly #departed = new RecentMap<string, BoxRow>(MAX_DEPARTED);
  readonly #database: Queries;
  readonly #onSweep: SwapWrite | undefined;

  /** `onSweep` rides with the removal of an autoRemove box that has no other rider. */
  constructor(database: Queries, onSweep?: SwapWrite, isShared = false) {
    this.farewells = isShared ? new Departures(database) : undefined;
    this.#database = database;
    this.#onSweep = onSweep;
  }

  async create(record: BoxRecord): Promise<Stored | null> {
    const onCreate = riders.getStore()?.rider?.onCreate;
    if (!onCreate) throw new Error("A box cannot be recorded without its tenure.");
    const { id, scope: org_id, name } = record;
    const [columns, position] = [columnsOf(record), nextPosition()];
    const labels = Object.entries(record.spec.labels).map((pair) => ({
      org_id,
      position,
      box_id: id,
      hash: labelHash(...pair),
    }));
    const write: CreateWrite = (tenureOf, afterwards) =>
      transact(this.#database, async (queries) => {
        const { numInsertedOrUpdatedRows } = await queries
          .insertInto("boxes")
          .values({ id, org_id, name, position, ...columns, ...(await tenureOf(queries)) })
          .onConflict((conflict) => conflict.columns(["org_id", "name"]).doNothing())
          .executeTakeFirst();
        if (!numInsertedOrUpdatedRows) throw new NameTaken();
        await checkRoom(queries, org_id, columns.record);
        if (labels.length > 0) await queries.insertInto("labels").values(labels).execute();
        await afterwards?.(queries, record);
      });
    try {
      await onCreate(record, write);
    } catch (error) {
      if (error instanceof NameTaken) return null;
      throw error;
    }
    return { record, revision: columns.revision };
  }

  /** A box that was removed as it ended, as it last was. */
  async departed(id: string): Promise<BoxRow | undefined> {
    return this.#departed.get(id) ?? this.farewells?.rowOf(id);
  }

  rowNamed(scope: string, name: string): Promise<BoxRow | undefined> {
    return this.#inScope(scope).where("name", "=", name).executeTakeFirst();
  }

  /** Even a gateway that has been given up may read a record, so that it can undo a boot that nobody wants. */
  async get(scope: string, name: string): Promise<Stored | null> {
    const row = await unguarded(() => recordRow(this.#database, scope, name));
    return row ? storedIn(row) : null;
  }

  async page(scope: string, after: string | null): Promise<Page> {
    const query = this.#inScope(scope).where("name", ">", after ?? "");
    const rows = await query.orderBy("name").limit(PAGE_RECORDS).execute();
    const page: Page = { items: [], failures: [], next: rows[PAGE_RECORDS - 1]?.name ?? null };
    for (const row of rows) {
      try {
        page.items.push(storedIn(row));
      } catch (error) {
        page.failures.push(error);
      }
    }
    return page;
  }

  async swap(stored: Stored, record: BoxRecord): Promise<Stored | null> {
    const [columns, onSwap] = [columnsOf(record), riders.getStore()?.rider?.onSwap];
    const isSwept = record.spec.autoRemove && record.intent.wanted === "removed";
    const write = onSwap?.id === record.id ? onSwap.write : isSwept ? this.#onSweep : undefined;
    const mayGrow = record.spec !== stored.record.spec;
    const update = async (queries: Queries) => {
      const query = queries.updateTable("boxes").set(columns).where("id", "=", record.id);
      const { numUpdatedRows } = await query.where("revision", "=", stored.revision).executeTakeFirst();
      if (!numUpdatedRows) return null;
      if (mayGrow) await checkRoom(queries, record.scope, columns.record);
      await write?.(queries, record);
      return { record, revision: columns.revision };
    };
    return write || mayGrow ? transact(this.#database, update) : update(this.#database);
  }

  async delete({ record, revision }: Stored): Promise<void> {
    const query = this.#database.deleteFrom("boxes").where("id", "=", record.id).where("revision", "=", revision);
    const row = await query.returningAll().executeTakeFirst();
    if (row && record.spec.autoRemove && row.record.length <= 16 * LARGE_RECORD_BYTES) this.#departed.set(row.id, row);
  }

  #inScope(scope: string) {
    return this.#database.selectFrom("boxes").selectAll().where("org_id", "=", scope);
  }
}
