import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FileStore } from "../../src/box/file-store.ts";
import { openRuntime, tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { leastRecord } from "../support/records.ts";

function record(name, generation = 0, autoRemove = false) {
  return leastRecord({ id: "0123456789ab", scope: "s", name, intent: { wanted: "up", generation } }, { autoRemove });
}

test("of swaps from one revision exactly one wins, and none is lost", async () => {
  const store = new FileStore(tempFolder());
  await store.create(record("counter"));
  const increment = async () => {
    const stored = await store.get("s", "counter");
    if (!(await store.swap(stored, record("counter", stored.record.intent.generation + 1)))) await increment();
  };
  await Promise.all(Array.from({ length: 10 }, increment));
  expect((await store.get("s", "counter")).record.intent.generation).toBe(10);
});

test("a stale holder can neither change nor delete the next record of that name", async () => {
  const root = tempFolder();
  const store = new FileStore(root);
  const stale = await store.create(record("name"));
  await store.delete(stale);
  expect(fs.readdirSync(join(root, "s"))).toEqual([]);
  const next = await store.create(record("name", 7));
  expect(await store.swap(stale, record("name", 1))).toBeNull();
  await store.delete(stale);
  expect(await store.get("s", "name")).toEqual(next);
});

test("a deletion that was cut short does not keep the name", async () => {
  const root = tempFolder();
  const store = new FileStore(root);
  const { revision } = await store.create(record("name"));
  fs.rmSync(join(root, "s/name", `${revision}.head`));
  expect(await store.get("s", "name")).toBeNull();
  expect(await store.create(record("name"))).not.toBeNull();
});

test("pages hold every record once", async () => {
  const store = new FileStore(tempFolder());
  const names = Array.from({ length: 1001 }, (_, index) => `box${index}`).sort();
  for (const name of names) await store.create(record(name, 0, true));
  const first = await store.page("s", null);
  const second = await store.page("s", first.next);
  expect([[...first.items, ...second.items].map((stored) => stored.record.name), second.next]).toEqual([names, null]);
});

test.each([
  [1, {}],
  [2, { network: null, restrictions: null }],
])("a record of version %i opens whole, as a box of the system image", async (version, added) => {
  const home = tempHome();
  const account = { name: "someone", uid: process.geteuid(), gid: process.getegid(), home: "/home/someone" };
  const image = { name: "system", caller: account, path: ["/usr/bin", "/bin"] };
  const spec = {
    image,
    driver: "namespace",
    entrypoint: [],
    cmd: [],
    tty: null,
    stdin: null,
    env: { A: "kept" },
    user: account,
    cwd: account.home,
    mounts: [],
    labels: {},
    timeoutMs: null,
    detach: false,
    autoRemove: false,
    ...added,
  };
  const intent = { wanted: "created", generation: 0, detach: false };
  const record = {
    version,
    id: "0123456789ab",
    scope: "local",
    name: "old",
    createdAt: "2026-01-01T00:00:00.000Z",
    spec,
    intent,
  };
  writeFiles(`${home}/records/local/old`, { "1.json": JSON.stringify(record), "1.head": "" });

  const box = await (await openRuntime(home)).get("old");
  expect(await box.info()).toMatchObject({ id: record.id, status: "created", network: null });
  expect((await box.run(["printenv", "A"])).stdout).toBe("kept\n");
  await box.allow("a.test");
  expect((await box.info()).network.allow).toEqual(["a.test"]);
});

test.each([
  [2, ({ system, ids: _ids, limits: _limits, ...rest }) => ({ ...rest, image: { name: "system", ...system } })],
  [3, (spec) => spec],
])("a record of version %i keeps its policy", async (version, asItWas) => {
  const home = tempHome();
  await (await openRuntime(home)).create({ name: "old", allow: ["a.test"] });
  const folder = `${home}/records/local/old`;
  const file = `${folder}/${fs.readdirSync(folder).find((name) => name.endsWith(".json"))}`;
  const record = JSON.parse(fs.readFileSync(file, "utf8"));
  const { hide: _hide, writableGit: _git, inlineFiles: _files, sshAgent: _agent, ...spec } = record.spec;
  fs.writeFileSync(file, JSON.stringify({ ...record, version, spec: asItWas(spec) }));
  expect((await new FileStore(`${home}/records`).get("local", "old")).record.spec).toEqual(record.spec);
});
