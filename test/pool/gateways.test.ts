// Several gateways on one database: what must happen once, and what one must know of another's doings.
import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import { join } from "node:path";
import { expect } from "vitest";
import { outcomeOf, output } from "../gateway/rig.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf, sh, untilFile } from "../support/streams.ts";
import { eventsOf, eventually, freeze, HOST, LONG_LEASE, poolTest, sharedPostgres, startPool } from "./rig.ts";

const workspace = "workspace";
const newDatabase = sharedPostgres();

async function twoGateways(flags = []) {
  const database = await newDatabase();
  const pool = await startPool(database, { gateways: 2, flags });
  const [one, two] = pool.gateways;
  const audited = async (action) =>
    (await two.admin.call("audit.list", { limit: 500 })).items.filter((entry) => entry.action === action);
  return { pool, database, one, two, audited };
}

poolTest("gateways are equals, and share turns, keys, revocations and what they have swept", async () => {
  const { pool, database, one, two } = await twoGateways(LONG_LEASE);
  await pool.addMember("a");
  const both = (work) => Promise.all([one, two, one, two].map(({ admin }) => work(admin)));
  const create = async (admin) => {
    const asked = {
      method: "POST",
      body: "{}",
      headers: { "idempotency-key": "k", "content-type": "application/json" },
    };
    return (await (await admin.fetch("/orgs/default/sandboxes", asked)).json()).id;
  };
  const [sandbox, ...others] = await both(create);
  expect([others, (await two.admin.call("sandboxes.list")).items.length]).toEqual([Array(3).fill(sandbox), 1]);

  const attended = await (await one.admin.connect()).create({ tty: true, cmd: ["cat"] });
  await attended.attach();
  await attended.start();
  const activeAt = () => Number(pool.sql(`select active_at from boxes where id = '${attended.id}'`));

  const ada = await one.join("ada");
  const sleeper = await (await (await ada.connect()).create()).exec(["sleep", "600"]);
  await two.admin.call("members.remove", { member: "ada" });
  expect((await failureOf(sleeper.wait())).code).toBe("unauthenticated");

  const cmd = sh(`curl -s ${HOST}:1; exit 3`);
  const job = await one.admin.call("sandboxes.create", { cmd, auto_remove: true });
  await eventually(() => pool.sql(`select id from boxes where id = '${job.id}'`)).toBe("");
  expect(await two.admin.call("sandboxes.wait", { sandbox: job.id })).toMatchObject({ exit_code: 3 });
  const events = await two.admin.fetch(`/orgs/default/sandboxes/${job.id}/events`);
  expect(JSON.parse((await events.text()).split("\n")[0])).toMatchObject({ verdict: "deny", port: 1 });

  await one.admin.call("workspaces.create");
  await both((admin) => admin.call("workspaces.rebuild", { workspace }));
  expect(
    pool.sql("select count(*) from boxes where workspace_id is not null union all select count(*) from turns"),
  ).toBe("1\n0");

  await one.admin.call("ports.publish", { workspace, port: 80 });
  const { host, search } = new URL((await one.admin.call("ports.open", { workspace, port: 80 })).url);
  const signIn = async ({ port }) => {
    const [response] = await once(
      http.get({ host: "127.0.0.1", port, path: `/${search}`, headers: { host } }),
      "response",
    );
    return "set-cookie" in response.resume().headers;
  };
  expect([await signIn(two), await signIn(one)]).toEqual([true, false]);
  // Another gateway's reaper knows of an open terminal only by this.
  pool.sql(`update boxes set active_at = 0 where id = '${attended.id}'`);
  await eventually(activeAt).toBeGreaterThan(0);

  const serve = (home, flags) => openCli(home, { HOLDFAST_DATABASE: database })("serve --listen 0", flags);
  pool.sql("delete from tokens where sealed is not null");
  const stranger = tempFolder();
  fs.mkdirSync(join(stranger, "orgs", pool.sql("select id from orgs")), { recursive: true });
  expect(await serve(stranger, ["--no-supervisor"])).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("same HOLDFAST_HOME"),
  });
  for (const gateway of pool.gateways) expect(gateway.log().filter(({ level }) => level === "error")).toEqual([]);
});

poolTest("the reaper, a secret's refresh and a setup script each happen once", async () => {
  const script =
    '#!/bin/sh\ncd "$(dirname "$0")"; echo read >> reads; until [ -e go ]; do sleep 0.01; done; cat value\n';
  const vault = writeFiles(tempFolder(), { driver: script, value: "one", go: "" });
  const { pool, one, two, audited } = await twoGateways(["--secret-driver", join(vault, "driver")]);
  const reads = () => fs.readFileSync(join(vault, "reads"), "utf8").split("\n").length - 1;
  await one.admin.call("orgs.update", { secret_prefixes: ["team"] });
  await one.admin.call("secrets.set", { secret: "KEY", reference: "team/ci/key" });
  const setup_script = `echo ran >> /tmp/runs; echo begun; ${untilFile("/tmp/go")}; exit 7`;
  await one.admin.call("workspaces.create", { secrets: ["KEY"], setup_script });
  await eventually(() => two.admin.call("workspaces.setupLog", { workspace })).toMatchObject({ log: "begun\n" });

  // Each gateway finds all of these due, and waits at its first write.
  const sandboxes = await Promise.all(Array.from({ length: 3 }, () => one.admin.call("sandboxes.create")));
  writeFiles(vault, { value: "two" });
  fs.rmSync(join(vault, "go"));
  const thaws = pool.gateways.map(freeze);
  pool.sql("update secrets set poll_at = 1; update boxes set expires_at = 1, due_at = 1 where workspace_id is null");
  const release = await pool.hold("select from secrets for update; select from boxes for update");
  for (const thaw of thaws) thaw();
  await pool.blocked('update "secrets"', 2);
  await pool.blocked('update "boxes"', 6);
  await release();
  await eventually(async () => (await two.admin.call("sandboxes.list")).items).toEqual([]);
  writeFiles(vault, { go: "" });
  await eventually(() => output(two.admin, workspace, "cat /run/holdfast/secrets/KEY")).toBe("two");
  expect([reads(), (await audited("secrets.set")).length]).toEqual([2, 2]);
  expect((await audited("sandboxes.remove")).map(({ detail }) => detail.id).sort()).toEqual(
    sandboxes.map(({ id }) => id).sort(),
  );

  // The script's end is recorded though the gateway that followed it has died.
  await one.kill();
  await output(two.admin, workspace, "touch /tmp/go");
  await eventually(() => two.admin.call("workspaces.setupLog", { workspace })).toMatchObject({
    state: "failed",
    exit_code: 7,
    runs: 1,
  });
  expect([await output(two.admin, workspace, "cat /tmp/runs"), (await audited("workspaces.setup")).length]).toEqual([
    "ran",
    2,
  ]);
});

poolTest("a gateway that wakes cannot reap a sandbox that was extended meanwhile", async () => {
  const { pool, one, two } = await twoGateways(LONG_LEASE);
  const [kept, control, marker] = await Promise.all([0, 1, 2].map(() => one.admin.call("sandboxes.create")));
  const left = () => pool.sql("select id from boxes").split("\n");
  // The reaper asks a keeper before it acts, and so is held with these two judged as expired.
  const thawKeepers = [kept, control].map(({ pid }) => freeze(pid));
  const thawTwo = freeze(two);
  pool.sql("update boxes set expires_at = 1, due_at = 1");
  await eventually(left).not.toContain(marker.id);
  const thawOne = freeze(one);
  pool.sql("update boxes set due_at = null");
  for (const thaw of [...thawKeepers, thawTwo]) thaw();

  await two.admin.call("sandboxes.extend", { sandbox: kept.id, by: "1h" });
  thawOne();
  await eventually(left).not.toContain(control.id);
  // It stops only when all that it has begun is over.
  await one.kill("SIGTERM");
  expect(await two.admin.call("sandboxes.get", { sandbox: kept.id })).toMatchObject({
    status: "running",
    pid: kept.pid,
  });
  expect(eventsOf(one, "reaped").map((line) => line.sandbox_id)).toEqual([marker.id, control.id]);
});

poolTest("a gateway that wakes boots no second generation, and does no more of what another has undone", async () => {
  const { pool, one, two, audited } = await twoGateways(["--pool-lease", "1s"]);
  const jobs = ["unrecorded", "booted", "prepared", "unread"];
  for (const name of jobs)
    await one.admin.call("sandboxes.create", { name, cmd: sh("echo ran >> /tmp/runs"), start: false });
  await one.admin.call("sandboxes.prepare", { sandbox: "prepared" });
  const start = (sandbox) => outcomeOf(one.admin.call("sandboxes.start", { sandbox }));
  // One start stops within its transaction. Two more, and the workspace, stop with their keepers up.
  const release = await pool.hold(
    "select from boxes where name = 'unrecorded' for update; lock table routes in share mode",
  );
  const starts = jobs.slice(0, 3).map(start);
  const creation = outcomeOf(one.admin.call("workspaces.create"));
  await pool.blocked('update "boxes"');
  await pool.blocked('insert into "routes"', 3);
  const thaw = freeze(one);
  const unread = start("unread");
  await release();

  for (const sandbox of jobs) {
    await two.admin.call("sandboxes.start", { sandbox });
    await two.admin.call("sandboxes.wait", { sandbox });
  }
  await eventually(async () => (await two.admin.call("workspaces.list")).items).toEqual([]);
  const made = await two.admin.call("workspaces.create");
  await output(two.admin, workspace, "echo days of work > ~/file");
  thaw();
  await Promise.all(starts);
  expect([await creation, await unread]).toEqual(["unavailable", "conflict"]);

  for (const sandbox of jobs) {
    expect(await one.admin.call("sandboxes.get", { sandbox })).toMatchObject({ status: "stopped", generation: 1 });
    expect((await one.admin.call("files.read", { sandbox, path: "/tmp/runs" })).content).toBe("ran\n");
  }
  expect([
    await output(one.admin, workspace, "cat ~/file"),
    (await one.admin.call("workspaces.get", { workspace })).id,
  ]).toEqual(["days of work", made.id]);
  expect([(await audited("workspaces.remove")).length, await one.admin.call("orgs.strays")]).toEqual([
    1,
    { folders: [] },
  ]);
  await eventually(async () => (await one.admin.call("pool.status")).gateways).toHaveLength(2);
  await eventually(() => start("unread")).toBe("ok");
});

poolTest("a policy that a gateway stored, and did not live to announce, is put in force by another", async () => {
  const { pool, one, two } = await twoGateways();
  await pool.addMember("a");
  const box = await pool.openBox({ by: two.admin, works: false });
  const release = await pool.hold("lock table audit in share mode");
  void outcomeOf(one.admin.call("sandboxes.setPolicy", { sandbox: box.id, policy: { version: 1 } }));
  await pool.blocked('insert into "audit"');
  // The change goes through as its gateway's last, which then waits to read the record again.
  const releasing = pool.hold("lock table boxes");
  await pool.blocked("lock table boxes");
  await release();
  const releaseBoxes = await releasing;
  await one.kill();
  await releaseBoxes();
  expect((await box.view()).network.revision).toBe(2);
  await eventually(() => box.connect(pool.allowed)).toBe("EACCES");
});
