// The gateway's store, on each database that it runs on.
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { addOrg } from "../../src/gateway/orgs/org.ts";
import { checkQuotas } from "../../src/gateway/orgs/quotas.ts";
import { SqlBoxStore, withRider } from "../../src/store/boxes.ts";
import { openDatabase, transact } from "../../src/store/database.ts";
import { MIGRATIONS } from "../../src/store/migrations.ts";
import { pageOf } from "../../src/store/pages.ts";
import { randomId } from "../../src/support/text.ts";
import { isInstalled, tempFolder } from "../support/machine.ts";
import { POSTGRES, startPostgres } from "../support/postgres.ts";
import { leastRecord } from "../support/records.ts";
import { failureOf } from "../support/streams.ts";
import { endingsOfFile, outcomeOf } from "./rig.ts";

const TENURE = { creator_id: "c", creator: "c", is_shared: 0, is_unfinished: 0, on_idle: "remove", is_busy: 0 };
const atEnd = endingsOfFile();
let postgres = null;

const PLACES = {
  SQLite: async () => ({ file: join(tempFolder(), "gateway.db") }),
  async PostgreSQL() {
    postgres ??= await startPostgres(atEnd);
    return { url: postgres.database() };
  },
};

async function open(place, migrations?) {
  const database = await openDatabase(place, migrations);
  onTestFinished(() => database.destroy());
  return database;
}

async function storeAt(place, migrations?) {
  const database = await open(place, migrations);
  const [store, { id: scope }] = [new SqlBoxStore(database), await addOrg(database, "acme")];
  const spec = { labels: { a: "b" }, limits: { memory: 2 ** 40, cpus: 0.1, disk: null }, env: { A: "\0'é😀" } };
  const record = (name, generation = 0, id = randomId()) =>
    leastRecord({ id, scope, name, intent: { wanted: "up", generation } }, spec);
  const create = (made, alongside = async (_queries) => {}) => {
    const tenureOf = (queries) => alongside(queries).then(() => ({ ...TENURE, active_at: Date.now() }));
    return withRider({ onCreate: (_record, write) => write(tenureOf) }, () => store.create(made));
  };
  return { database, store, scope, record, create };
}

for (const [name, makePlace] of Object.entries(PLACES)) {
  describe.skipIf(name === "PostgreSQL" && !POSTGRES.every(isInstalled))(name, () => {
    test("a record comes back whole, and a name is given once in each org", async () => {
      const { database, store, scope, record, create } = await storeAt(await makePlace());
      const made = (await Promise.all([1, 2, 3, 4].map(() => create(record("box"))))).filter(Boolean);
      expect([await store.get(scope, "box")]).toEqual(made);
      expect(await store.rowNamed(scope, "box")).toMatchObject({ memory: 2 ** 40, cpus: 0.1 });
      const other = await addOrg(database, "other");
      expect(await store.get(other.id, "box")).toBeNull();
      expect(await create({ ...record("box"), scope: other.id })).not.toBeNull();
    });

    test("of swaps from one revision exactly one wins, and a stale holder changes nothing", async () => {
      const { store, scope, record, create } = await storeAt(await makePlace());
      const stale = await create(record("counter"));
      const increment = async () => {
        const stored = await store.get(scope, "counter");
        const next = record("counter", stored.record.intent.generation + 1, stored.record.id);
        if (!(await store.swap(stored, next))) await increment();
      };
      await Promise.all(Array.from({ length: 10 }, increment));
      await store.delete(stale);
      expect((await store.get(scope, "counter")).record.intent.generation).toBe(10);
    });

    test("what rides with a record is written with it, or neither is", async () => {
      const { database, store, scope, record, create } = await storeAt(await makePlace());
      const orgs = async () =>
        (await database.selectFrom("orgs").select("name").orderBy("position").execute()).map(({ name }) => name);
      const stored = await create(record("box"), (queries) => addOrg(queries, "kept"));
      await create(record("box"), (queries) => addOrg(queries, "lost"));
      const refusing = { onSwap: { id: stored.record.id, write: () => Promise.reject(new Error("No.")) } };
      await failureOf(withRider(refusing, () => store.swap(stored, record("box", 1, stored.record.id))));
      expect([await orgs(), await store.get(scope, "box")]).toEqual([["acme", "kept"], stored]);
    });

    test("creates at once never pass a quota", async () => {
      const { scope, record, create } = await storeAt(await makePlace());
      const org = { id: scope, settings: { quotas: { cpus: 0.3 } } };
      const claim = (queries) => checkQuotas(queries, org, { wanted: { cpus: 0.1 }, volumeBytes: 0 });
      const outcomes = await Promise.all([..."abcdefgh"].map((name) => outcomeOf(create(record(name), claim))));
      expect(outcomes.sort()).toEqual([...Array(5).fill("limit_exceeded"), ...Array(3).fill("ok")]);
    });

    test("pages hold each row once, in order, while others come and go", async () => {
      const database = await open(await makePlace());
      const names = Array.from({ length: 25 }, (_, index) => `org${index}`);
      await transact(database, async (queries) => {
        for (const name of names) await addOrg(queries, name);
      });
      const seen = [];
      for (let after: string | undefined = ""; after !== null; ) {
        const page = await pageOf(database.selectFrom("orgs").selectAll(), { limit: 10, after }, ({ name }) => name);
        await database.deleteFrom("orgs").where("name", "=", page.items[0]).execute();
        await addOrg(database, "late");
        seen.push(...page.items);
        after = page.next;
      }
      expect(seen).toEqual([...names, "late"]);
    });

    test("a damaged record and a newer one fail alone", async () => {
      const { database, store, scope, record, create } = await storeAt(await makePlace());
      for (const [name, text] of Object.entries({ a: "{", b: null, c: '{"version":99}' })) {
        await create(record(name));
        if (text) await database.updateTable("boxes").set({ record: text }).where("name", "=", name).execute();
      }
      expect(await store.page(scope, null)).toMatchObject({
        items: [{ record: { name: "b" } }],
        failures: [{ code: "corrupt" }, { code: "unsupported" }],
      });
    });

    test("a store of version 1 opens whole, and its code can go on using it", async () => {
      const [place, first] = [await makePlace(), MIGRATIONS.slice(0, 1)];
      const { store, scope, record, create } = await storeAt(place, first);
      const before = await create(record("before"));
      const upgraded = new SqlBoxStore(await open(place));
      const after = await create(record("after"));
      await addOrg(await open(place, first), "another");
      expect((await upgraded.page(scope, null)).items).toEqual([after, before]);
      await store.delete(before);
      expect(await upgraded.get(scope, "before")).toBeNull();
    });

    test("a migration is whole or not at all, and the release before can use the store unless it says not", async () => {
      const place = await makePlace();
      await addOrg(await open(place), "kept");
      const step = (usableFrom, ...statements) => ({ usableFrom, statements });
      const widened = [...MIGRATIONS, step(1, "alter table orgs add column more text")];
      await failureOf(open(place, [...MIGRATIONS, step(1, ...widened.at(-1).statements, "not SQL")]));
      await open(place, widened);
      expect(await (await open(place)).selectFrom("orgs").select(["name", "more"]).execute()).toEqual([
        { name: "kept", more: null },
      ]);
      await open(place, [...widened, step(widened.length)]);
      expect(await failureOf(open(place))).toMatchObject({
        code: "unsupported",
        message: expect.stringMatching(/newer Holdfast/),
      });
    });
  });
}

test("a database that cannot be opened is reported without its password", async () => {
  for (const url of ["postgres://app:hunter2@127.0.0.1:1/db", "mysql://app:hunter2@127.0.0.1/db"]) {
    const { message } = await failureOf(openDatabase({ url }));
    expect(message).toMatch(/database/);
    expect(message).not.toContain("hunter2");
  }
});
