// The ledger of a cluster's boxes: their Pods, their ends and their network events.
import { sql } from "kysely";
import type { NetworkEvent } from "../api/network.ts";
import type { Ending, Journal } from "../box/driver.ts";
import type { Output, PodEntry, PodLedger } from "../box/drivers/kubernetes/ledger.ts";
import { decodeTails, type EncodedTails, encodeTails } from "../keeper/tails.ts";
import { falseIfOrphan, inParts, transactLazily } from "./database.ts";
import { readDocument, writeDocument } from "./documents.ts";
import { unguarded } from "./postgres.ts";
import { prepared } from "./prepared.ts";
import type { Queries } from "./tables.ts";

// For each box. It can make them as fast as it can connect, so the oldest have to go.
const MAX_EVENTS = 16_384;

const entryRow = prepared((queries, id: string) =>
  queries.selectFrom("pods").select(["generation", "route", "pod", "ending"]).where("box_id", "=", id),
);

function podIn(text: string): Pick<PodEntry, "name" | "uid" | "owner"> {
  return readDocument<PodEntry>(text, "The record of its Pod", ({ uid }) => uid);
}

/** What has happened is true whoever tells of it, so even a gateway that has been given up may. */
export class SqlPodLedger implements PodLedger {
  readonly #database: Queries;

  constructor(database: Queries) {
    this.#database = database;
  }

  async read(boxId: string): Promise<PodEntry | null> {
    const row = await unguarded(() => entryRow(this.#database, boxId));
    if (!row?.generation) return null;
    const ending = row.ending && readDocument<Ending>(row.ending, "The record of its end", ({ reason }) => reason);
    return { generation: row.generation, route: row.route, ...podIn(row.pod), ending: ending || null };
  }

  async stage(box_id: string, { route, uid }: Pick<PodEntry, "route" | "uid">): Promise<void> {
    await this.#database
      .insertInto("pods")
      .values({ box_id, generation: 0, route, pod: writeDocument({ uid }), events: 0 })
      .onConflict((conflict) => conflict.doNothing())
      .execute()
      .catch(falseIfOrphan);
  }

  async stagedUid(boxId: string): Promise<string | undefined> {
    const row = await unguarded(() => entryRow(this.#database, boxId));
    return row?.generation === 0 ? podIn(row.pod).uid : undefined;
  }

  async begin(box_id: string, { generation, route, ...pod }: Omit<PodEntry, "ending">): Promise<boolean> {
    const fresh = { generation, route, pod: writeDocument(pod), ending: null, output: null };
    return this.#database
      .insertInto("pods")
      .values({ box_id, events: 0, ...fresh })
      .onConflict((conflict) => conflict.column("box_id").doUpdateSet(fresh).where("pods.generation", "<", generation))
      .executeTakeFirst()
      .then(({ numInsertedOrUpdatedRows }) => !!numInsertedOrUpdatedRows, falseIfOrphan);
  }

  async end(boxId: string, generation: number, ending: Ending, output: Output | undefined): Promise<boolean> {
    const tails = output && writeDocument(encodeTails(output));
    const update = this.#database
      .updateTable("pods")
      .set({ ending: writeDocument(ending), output: tails ?? null })
      .where("box_id", "=", boxId)
      .where("generation", "=", generation)
      .where("ending", "is", null);
    return (await unguarded(() => update.executeTakeFirst())).numUpdatedRows > 0;
  }

  async output(boxId: string, generation: number): Promise<Output | undefined> {
    const query = this.#database.selectFrom("pods").select("output").where("box_id", "=", boxId);
    const text = (await query.where("generation", "=", generation).executeTakeFirst())?.output;
    if (!text) return undefined;
    return decodeTails(readDocument<EncodedTails>(text, "Its last output", ({ stdout }) => stdout));
  }

  openJournal(boxId: string): Journal {
    let last = 0;
    const next = async () => {
      const query = this.#database.selectFrom("network_events").selectAll().where("box_id", "=", boxId);
      const rows = await query.where("number", ">", last).orderBy("number").execute();
      last = rows.at(-1)?.number ?? last;
      return rows.map(({ event }) => readDocument<NetworkEvent>(event, "A network event", ({ type }) => type));
    };
    return { next, close() {} };
  }
}

/** The count's row is held until they are written, so a reader never sees a later one first. */
export function recordEvents(database: Queries, route: string, events: readonly object[]): Promise<void> {
  return transactLazily(database, async (queries) => {
    const counting = queries.updateTable("pods").set({ events: sql`events + ${events.length}` });
    const box = await counting.where("route", "=", route).returning(["box_id", "events"]).executeTakeFirst();
    if (!box) return;
    const [{ box_id }, first] = [box, box.events - events.length + 1];
    const rows = events.map((event, index) => ({ box_id, number: first + index, event: writeDocument(event) }));
    for (const part of inParts(rows)) await queries.insertInto("network_events").values(part).execute();
    if (box.events <= MAX_EVENTS) return;
    const old = queries.deleteFrom("network_events").where("box_id", "=", box_id);
    await old.where("number", "<=", box.events - MAX_EVENTS).execute();
  });
}
