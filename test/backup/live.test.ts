// Restores on the machine that the backup was made on, whose boxes have run on since.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkSchema, isTableName, rowsOf, tablesOf } from "../../src/gateway/backup/tables.ts";
import { inSnapshot, openDatabase } from "../../src/store/database.ts";
import { MIGRATIONS } from "../../src/store/migrations.ts";
import { callerOf, killBoxes, outcomeOf, output, startGateway } from "../gateway/rig.ts";
import { eventually, HOST, LONG_LEASE, poolTest, sharedPostgres, startPool } from "../pool/rig.ts";
import { isRoot, tempFolder } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf } from "../support/streams.ts";
import { backUp, homeFor, namesOf, readyGateway, refusalOf, restore } from "./rig.ts";

const newDatabase = sharedPostgres();
const mounting = (volume) => ({ mounts: [{ volume, target: "/v" }] });
const accessOf = (url, token) => outcomeOf(callerOf(url, token, "default").then(({ call }) => call("sandboxes.list")));

async function lifeOf(caller, sandbox) {
  const { id, status, pid, generation } = await caller.call("sandboxes.get", { sandbox });
  return { id, status, pid, generation };
}

test("over a database that has gone on, it brings back what was removed, and nothing newer gives way", async () => {
  const gateway = await readyGateway();
  const [{ admin, home }, ada] = [gateway, await gateway.join("ada")];
  const revoked = await admin.call("tokens.create");
  await admin.call("secrets.set", { secret: "CHANGED", value: "old" });
  await admin.call("secrets.set", { secret: "REMOVED", value: "old" });
  await admin.call("workspaces.create", { name: "removed", secrets: ["CHANGED", "REMOVED"] });
  await admin.call("workspaces.create", { name: "reused" });
  const home_path = tempFolder("home");
  await admin.call("workspaces.create", { name: "raised", home_path });
  await output(admin, "raised", "echo old > note; chmod 640 note");
  await admin.call("sandboxes.create", { name: "stays", ...mounting("busy") });
  await admin.call("sandboxes.create", { name: "box", ...mounting("idle") });
  const oldToken = await output(ada, "removed", "echo old > note; cat /run/holdfast/token");
  for (const name of ["stays", "box"]) await output(admin, name, "echo old > /v/note");
  const file = await backUp(home);

  await admin.call("members.remove", { member: "ada" });
  await admin.call("tokens.revoke", { token: revoked.id });
  for (const workspace of ["removed", "reused", "raised"]) await admin.call("workspaces.remove", { workspace });
  await admin.call("workspaces.create", { name: "stronger", home_path, token_role: "admin" });
  await admin.call("workspaces.remove", { workspace: "stronger" });
  fs.rmSync(home_path, { recursive: true });
  await admin.call("secrets.remove", { secret: "REMOVED" });
  await admin.call("secrets.set", { secret: "CHANGED", value: "new" });
  await admin.call("workspaces.create", { name: "reused" });
  await output(admin, "reused", "echo new > note");
  for (const name of ["stays", "box"]) await output(admin, name, "echo new > /v/note");
  await admin.call("sandboxes.remove", { sandbox: "box", force: true });
  await admin.call("sandboxes.create", { name: "box", ...mounting("newer") });
  await admin.call("sandboxes.restart", { sandbox: "stays", grace_ms: 0 });
  await admin.call("orgs.create", { name: "newer" });
  const lives = () => Promise.all(["stays", "box"].map((name) => lifeOf(gateway.admin, name)));
  const before = await lives();

  const cli = openCli(home);
  expect(await refusalOf(cli("restore", [file]))).toMatch("Stop it first");
  await gateway.kill("SIGTERM");
  expect(await refusalOf(cli("restore --replace-volume default/busy", [file]))).toMatch('"stays" is running with it');
  const { said } = await restore(home, file, ["--replace-volume", "default/idle"]);
  expect(said.filter((line) => !line.startsWith("left out token")).sort()).toEqual([
    "kept volume busy",
    "kept volume default_reused_home",
    "kept workspace reused",
    "left out member ada",
    "left out sandbox box",
    "left out workspace raised",
    "replaced volume idle",
    `restored folder ${home_path}`,
    "restored secret REMOVED",
    "restored volume default_removed_home",
    "restored workspace removed",
  ]);
  expect(said).toContain(`left out token ${revoked.id} of admin`);
  expect(fs.statSync(join(home_path, "note"))).toMatchObject({ size: 4, mode: 0o100640, uid: process.geteuid() });

  await gateway.start();
  expect(await lives()).toEqual(before);
  expect(await namesOf(admin, "orgs.list")).toEqual(["default", "newer"]);
  expect(await namesOf(admin, "members.list")).toEqual(["admin"]);
  const newToken = await output(admin, "removed", "cat /run/holdfast/token");
  const outcomes = [newToken, oldToken, ada.token, revoked.token].map((token) => accessOf(gateway.url, token));
  expect(await Promise.all(outcomes)).toEqual(["ok", "unauthenticated", "unauthenticated", "unauthenticated"]);
  await admin.call("sandboxes.create", { name: "reader", ...mounting("idle") });
  expect([
    await output(admin, "removed", "cat note; cd /run/holdfast/secrets; cat CHANGED REMOVED"),
    await output(admin, "reused", "cat note"),
    await output(admin, "stays", "cat /v/note"),
    await output(admin, "reader", "cat /v/note"),
  ]).toEqual(["old\nnewold", "new", "new", "old"]);
});

poolTest("after the loss of a pool's database, no box stops, and no term or revision goes back", async () => {
  const lostUrl = await newDatabase();
  const pool = await startPool(lostUrl, { flags: LONG_LEASE });
  const [{ home, admin, allowed, denied }, [old]] = [pool, pool.gateways];
  const first = await pool.addMember("a");
  const box = await pool.openBox({ works: false });
  const sandbox = box.id;
  await admin.call("sandboxes.create", { name: "bare" });
  await admin.call("sandboxes.stop", { sandbox, grace_ms: 0 });
  await admin.call("workspaces.create", { name: "dev" });
  // As the backup has it, it is stopped, and both of its deadlines will have passed.
  pool.sql("update boxes set expires_at = 1, active_at = 1, due_at = null where workspace_id is null");
  const file = await backUp(home, { HOLDFAST_DATABASE: lostUrl });

  pool.sql("update boxes set expires_at = 4e12, active_at = 4e12 where workspace_id is null");
  await admin.call("sandboxes.start", { sandbox });
  for (const name of [sandbox, "bare"])
    for (const port of [1, denied.port])
      await admin.call("sandboxes.allow", { sandbox: name, hosts: [`${HOST}:${port}`] });
  await admin.call("workspaces.rebuild", { workspace: "dev" });
  const newer = await admin.call("sandboxes.create", { name: "newer" });
  await pool.addMember("b");
  await first.kill("SIGTERM");
  await eventually(async () => (await box.view()).route.term).toBe(2);
  const [before, connect] = [
    await box.view(),
    async (name, { port }) => {
      const script = `import errno, socket; print(errno.errorcode.get(socket.socket().connect_ex(("${HOST}", ${port})), "ok"))`;
      return output(admin, name, `python3 -c '${script}'`);
    },
  ];
  expect(await connect(sandbox, denied)).toBe("ok");
  await old.kill();

  const url = await newDatabase();
  const { items, warnings } = await restore(home, file, [], { HOLDFAST_DATABASE: url });
  const noteOf = (name) => items.find((item) => item.name === name).note;
  expect([noteOf(before.name), noteOf("dev"), warnings.at(-1)]).toEqual([
    expect.stringMatching("policy was changed after the backup"),
    expect.stringMatching("may be a newer root"),
    expect.stringMatching("no record are left as they are: 2"),
  ]);
  // The member that has outlived the database comes back by itself.
  await old.start(["--no-supervisor", ...LONG_LEASE, "--database", url]);
  expect([await connect(sandbox, allowed), await connect(sandbox, denied)]).toEqual(["ok", "EACCES"]);
  const after = await box.view();
  expect(after).toMatchObject({ status: "running", pid: before.pid, generation: 2, route: { supervisor: "b" } });
  expect(after.route.term).toBeGreaterThan(before.route.term);
  expect(after.network.revision).toBeGreaterThan(before.network.revision);
  expect(Date.parse(after.terms.expires_at)).toBeGreaterThan(Date.now());
  expect(await connect("bare", denied)).toBe("EACCES");
  await admin.call("sandboxes.allow", { sandbox: "bare", hosts: [`${HOST}:${allowed.port}`] });
  expect(await connect("bare", allowed)).toBe("ok");
  expect(await admin.call("workspaces.get", { workspace: "dev" })).toMatchObject({ status: "stopped" });
  expect(fs.existsSync(`/proc/${newer.pid}`)).toBe(true);
  expect((await admin.call("orgs.strays")).folders).toHaveLength(2);

  const elsewhere = openCli(tempFolder(), { HOLDFAST_DATABASE: url });
  expect(await refusalOf(elsewhere("restore", [file]))).toMatch("is using that database");
});

poolTest("it moves a gateway to PostgreSQL, to a new machine, and back into a home that has another key", async () => {
  const gateway = await readyGateway();
  const [{ admin, home }, ada] = [gateway, await gateway.join("ada")];
  await admin.call("secrets.set", { secret: "KEY", value: "made up ✓" });
  await admin.call("workspaces.create", { name: "dev", secrets: ["KEY"] });
  await output(admin, "dev", "echo mine > note");
  await ada.call("sandboxes.create", {
    name: "box",
    labels: { team: "red" },
    ...(isRoot && { limits: { disk: "8m" } }),
  });
  // More than one page, and more than one statement.
  gateway.sql(`with recursive n (i) as (select 1 union all select i + 1 from n where i < 1200)
    insert into audit select org_id, position || i, time, actor, null, 'filler', null, 'done', '{}'
    from n, (select * from audit limit 1)`);
  const before = await lifeOf(ada, "box");
  await gateway.kill("SIGTERM");
  const env = { HOLDFAST_DATABASE: await newDatabase() };
  const [sameDatabaseHome, otherHome] = [homeFor(gateway), homeFor(gateway)];
  const { rows } = await restore(home, await backUp(home), [], env);
  expect(rows.audit).toBe(gateway.sql("select count(*) as n from audit")[0].n);

  await gateway.start(["--database", env.HOLDFAST_DATABASE]);
  expect(await lifeOf(ada, "box")).toEqual(before);
  expect((await ada.call("sandboxes.list", { label: ["team=red"] })).items).toHaveLength(1);
  expect(await refusalOf(openCli(home)("backup -"))).toMatch("uses PostgreSQL");
  const file = await backUp(home, env);

  // The database outlives the machine.
  await admin.call("members.remove", { member: "ada" });
  await gateway.kill("SIGTERM");
  killBoxes(home);
  const kept = await restore(sameDatabaseHome, file, ["--tokens", "all"], env);
  expect(kept.said).toEqual(
    expect.arrayContaining(["restored key keys/gateway", "kept workspace dev", "restored member ada"]),
  );
  const moved = await startGateway({ home: sameDatabaseHome, env });
  expect(await output(await callerOf(moved.url, ada.token), "dev", "cat note")).toBe("mine");
  expect(await moved.admin.call("sandboxes.get", { sandbox: "box" })).toMatchObject({ reason: "lost" });
  expect(await moved.admin.call("sandboxes.start", { sandbox: "box" })).toMatchObject({ generation: 2 });

  const other = await startGateway({ home: otherHome });
  const key = fs.readFileSync(join(otherHome, "keys/gateway"));
  await other.kill("SIGTERM");
  const { said } = await restore(otherHome, file, ["--tokens", "none"]);
  expect([said, fs.readFileSync(join(otherHome, "keys/gateway"))]).toEqual([
    expect.arrayContaining(["kept key keys/gateway", "restored org default"]),
    key,
  ]);
  await other.start();
  expect(await namesOf(other.admin, "orgs.list")).toEqual(["default", expect.stringMatching(/^default-\w{6}$/)]);
  expect(await output(other.admin, "dev", "cat /run/holdfast/secrets/KEY")).toBe("made up ✓");
  expect(await namesOf(other.admin, "members.list")).toEqual(["ada", "admin"]);
  expect(await accessOf(other.url, ada.token)).toBe("unauthenticated");
});

poolTest("a snapshot is of one moment, and holds no writer up", async () => {
  for (const location of [{ file: join(tempFolder(), "db") }, { url: await newDatabase() }]) {
    const [writer, reader] = [await openDatabase(location), await openDatabase(location, null)];
    const add = (folder) => writer.insertInto("host_homes").values({ folder, org_id: "any", role: "member" }).execute();
    await add("/before");
    const seen = await inSnapshot(reader, async (queries) => {
      await checkSchema(queries);
      await add("/during");
      return (await rowsOf(queries, "host_homes").next()).value;
    });
    expect(seen).toEqual([{ folder: "/before", org_id: "any", role: "member" }]);
    const tables = (await writer.introspection.getTables()).map(({ name }) => name);
    expect(tablesOf(MIGRATIONS.length).sort()).toEqual(tables.filter(isTableName).sort());

    const place = { namespace: "n", instance: "i", authority_hash: "", admin_hash: "", pool_hash: "" };
    await writer
      .insertInto("cluster")
      .values({ id: 1, ...place })
      .execute();
    expect((await failureOf(checkSchema(reader))).message).toMatch("Kubernetes");
    await writer
      .insertInto("migrations")
      .values({ version: MIGRATIONS.length + 1, usable_from: 1 })
      .execute();
    expect((await failureOf(checkSchema(reader))).message).toMatch("newer Holdfast");
    await Promise.all([writer.destroy(), reader.destroy()]);
  }
});
