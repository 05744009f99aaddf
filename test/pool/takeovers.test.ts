// Members that leave, die and freeze.
import { expect } from "vitest";
import { refusal } from "../gateway/rig.ts";
import { reachBox } from "../ssh/support.ts";
import { isAlive } from "../support/machine.ts";
import { listen } from "../support/streams.ts";
import { eventsOf, eventually, freeze, HOST, LONG_LEASE, poolTest, sharedPostgres, startPool } from "./rig.ts";

const newDatabase = sharedPostgres();

/** A box that "a" owns, with "b" there to take it. */
async function handover({ flags = [], memberFlags = [], works = true } = {}) {
  const pool = await startPool(await newDatabase(), { flags });
  const a = await pool.addMember("a", { flags: memberFlags });
  const box = await pool.openBox({ works });
  await a.says(box.route, "admitted 1");
  const takeover = (cause) => ({ sandbox_id: box.id, route: box.route, from: "a", to: "b", term: 2, cause });
  return { pool, box, a, b: await pool.addMember("b"), takeover };
}

poolTest("routes are spread, shown, and last as long as their generations", async () => {
  const pool = await startPool(await newDatabase(), { flags: LONG_LEASE });
  const { admin, gateways } = pool;
  const members = await Promise.all(["a", "b", "c"].map((name) => pool.addMember(name)));
  const boxes = await Promise.all(Array.from({ length: 9 }, () => admin.call("sandboxes.create")));
  const status = await admin.cli.json("pool status --json");
  expect(status).toMatchObject({
    routes: 9,
    unsupervised: 0,
    takeovers: [],
    gateways: [`127.0.0.1:${gateways[0].port}`],
  });
  expect(status.members.map(({ state, routes }) => `${state} ${routes}`)).toEqual(Array(3).fill("attached 3"));
  expect(new Set(boxes.map(({ route }) => /^rt-[0-9a-f]{32}$/.exec(route.id)[0])).size).toBe(9);

  const [{ id: sandbox, route }] = boxes;
  const owner = members.find(({ name }) => name === route.supervisor);
  await owner.says(route.id, "admitted 1");
  await admin.call("sandboxes.restart", { sandbox });
  await owner.says(route.id, "admitted 1", "withdrawn 1");
  const { route: next } = await admin.call("sandboxes.get", { sandbox });
  expect([next.id === route.id, next.term]).toEqual([false, 1]);
  await admin.call("sandboxes.stop", { sandbox });
  await eventually(() => admin.call("pool.status")).toMatchObject({ routes: 8 });

  const other = members.find((member) => member !== owner);
  expect((await other.kill("SIGTERM")).status).toBe(0);
  const table = (await admin.cli("pool status")).stdout;
  expect(table).toMatch(/^8 routes, 2 attached supervisors, 1 gateway\.\n\nNAME +ID +STATE +ROUTES/);
  expect(table).toMatch(
    new RegExp(`3 takeovers so far: 3 leaving, 0 expired.*\\n.*\\n.* ago +\\w{12} +${other.name} +\\w +2 +leaving`),
  );
  const metrics = await (await fetch(`${gateways[0].url}/metrics`)).text();
  for (const line of ['members{state="attached"} 2', `member_routes{member="${owner.name}"} 4`, "routes 8"])
    expect(metrics).toContain(`holdfast_pool_${line}\n`);
  expect(metrics).toContain('holdfast_pool_takeovers_total{cause="leaving"} 3\n');
  await eventually(async () => (await owner.fetch("/metrics")).text()).toContain("holdfast_supervisor_routes 4\n");
  expect(pool.takeovers()).toHaveLength(3);
});

poolTest("SIGTERM hands over first, and the member stays until its connections have finished", async () => {
  const { pool, box, a, b, takeover } = await handover({ flags: LONG_LEASE, memberFlags: ["--grace", "10m"] });
  const say = await box.converse();
  const leaving = a.kill("SIGTERM");
  await b.says(box.route, "admitted 2");
  await a.says(box.route, "admitted 1", "relinquished 1");
  expect(pool.takeovers()).toEqual([takeover("leaving")]);
  await box.expectUnharmed();
  expect([await say("still"), isAlive(a.process.child.pid), (await a.fetch("/readyz")).status]).toEqual([
    "still",
    true,
    503,
  ]);

  say.hangUp();
  expect((await leaving).status).toBe(0);
  await box.expectUnharmed();
});

poolTest("a drain does the same, until its grace has run out, and never strands a box unasked", async () => {
  const { pool, box, a, b, takeover } = await handover({ flags: LONG_LEASE, memberFlags: ["--grace", "300ms"] });
  const say = await box.converse();
  expect(await pool.admin.cli("pool drain a")).toEqual({
    status: 0,
    stdout: "a is leaving, and 1 route moved.\n",
    stderr: "",
  });
  expect((await a.process.done).status).toBe(0);
  expect([await say("late"), pool.takeovers()]).toEqual(["ECONNRESET", [takeover("leaving")]]);
  await box.expectUnharmed();

  const drain = (member, force?) => pool.admin.call("pool.drain", { member, force });
  await refusal("not_found", drain("nobody"));
  expect(await refusal("in_use", drain("b"))).toMatch(/no network.*--force/);
  expect(await drain("b", true)).toMatchObject({ moved: 0, stranded: 1 });
  expect((await b.process.done).status).toBe(0);
  expect(b.history(box.route)).toEqual(["admitted 2", "withdrawn 2"]);
});

poolTest("kill -9 resets what the owner carried, and an exec, a terminal and SSH lose no byte", async () => {
  const pool = await startPool(await newDatabase());
  const a = await pool.addMember("a");
  const [box, { ssh }] = [await pool.openBox(), await reachBox(pool.admin)];
  const exec = await box.handle.exec(["cat"], { stdin: true });
  const terminal = await box.handle.exec(["sh", "-c", "stty raw -echo; echo; cat"], { tty: true });
  const { child } = ssh(["dev", "cat"], { input: null });
  const talks = [exec, terminal, child].map(({ stdin, stdout }) => ({ stdin, heard: listen(stdout) }));
  await talks[1].heard.until("\n");
  talks[1].heard.text = "";
  let sent = "";
  const sendMore = () => {
    const line = `${sent.length}\n`;
    sent += line;
    for (const { stdin } of talks) stdin.write(line);
  };
  const sending = setInterval(sendMore, 10);
  await talks[2].heard.until("\n");
  const [say, b] = [await box.converse(), await pool.addMember("b")];

  await a.kill();
  const inTheGap = box.connect(pool.allowed);
  expect(await say("lost")).toBe("ECONNRESET");
  expect(await inTheGap).toBe("connected");
  await b.says(box.route, "admitted 2");
  await box.expectUnharmed();
  clearInterval(sending);
  for (const { heard } of talks) await eventually(() => heard.text).toBe(sent);
  const takeover = { sandbox_id: box.id, route: box.route, from: "a", to: "b", term: 2, cause: "expired" };
  expect(pool.takeovers().filter(({ route }) => route === box.route)).toEqual([takeover]);
});

poolTest("an owner that wakes with an old term decides nothing, lets go, and can be given work again", async () => {
  const { pool, box, a, b, takeover } = await handover({ works: false });
  const { admin, allowed, denied } = pool;
  const say = await box.converse();
  const thaw = freeze(a);
  // The frozen one is asked first, and its policy would allow it.
  expect(await box.connect(allowed)).toBe("connected");
  expect([await say("hung"), pool.takeovers()]).toEqual(["ECONNRESET", [takeover("expired")]]);
  await admin.call("sandboxes.setPolicy", { sandbox: box.id, policy: { version: 1 } });
  await admin.call("sandboxes.allow", { sandbox: box.id, hosts: [`${HOST}:${denied.port}`] });

  thaw();
  await a.says(box.route, "admitted 1", "relinquished 1");
  await a.attached();
  expect([await box.connect(allowed), await box.connect(denied)]).toEqual(["EACCES", "connected"]);
  const verdicts = [];
  for await (const { verdict } of box.handle.events({ follow: false })) verdicts.push(verdict);
  expect([verdicts, allowed.sockets.length]).toEqual([["allow", "allow", "deny", "allow"], 2]);

  await b.kill("SIGTERM");
  await a.says(box.route, "admitted 1", "relinquished 1", "admitted 3");
  expect([await box.connect(allowed), await box.connect(denied)]).toEqual(["EACCES", "connected"]);
});

poolTest("an owner that was too slow for its keeper gets a later term, which is no takeover", async () => {
  const pool = await startPool(await newDatabase(), { flags: ["--pool-lease", "20s"] });
  const [a, box] = [await pool.addMember("a"), await pool.openBox({ works: false })];
  const say = await box.converse();
  const thaw = freeze(a);
  await pool.admin.call("sandboxes.setPolicy", { sandbox: box.id, policy: { version: 1 } });
  expect(await say("forbidden")).toBe("ECONNRESET");
  thaw();
  await a.says(box.route, "admitted 1", "withdrawn 1", "admitted 2");
  expect([await box.connect(pool.allowed), pool.takeovers()]).toEqual(["EACCES", []]);
});

poolTest("with no member a box runs, says that it has no network, and gets one from the first to come", async () => {
  const pool = await startPool(await newDatabase());
  const { admin } = pool;
  const box = await pool.openBox({ works: false });
  const unsupervised = { status: "running", problem: expect.stringMatching(/No supervisor.*without a network/) };
  expect([box, box.warnings]).toMatchObject([unsupervised, [unsupervised.problem]]);
  expect((await admin.cli("ls")).stdout).toContain("running (no supervisor, no network)");
  expect(await admin.call("workspaces.create")).toMatchObject(unsupervised);
  expect((await admin.cli("pool status")).stdout).toMatch(/no network, for 2 routes.*\n.*holdfast supervisor/);

  const waiting = box.connect(pool.allowed);
  const a = await pool.addMember("a");
  expect([await waiting, pool.takeovers(), (await box.view()).problem]).toEqual(["connected", [], null]);
  await a.kill();
  await eventually(box.view).toMatchObject(unsupervised);
  await admin.call("workspaces.stop", { workspace: "workspace" });
  await pool.addMember("a");
  expect(await box.connect(pool.allowed)).toBe("connected");
  expect(pool.takeovers()).toMatchObject([{ route: box.route, from: "a", to: "a", term: 2, cause: "expired" }]);
  await eventually(async () => (await admin.call("pool.status")).members).toHaveLength(1);
});

poolTest("an org's new ceiling reaches owners, and the connections that a leaving member still carries", async () => {
  const { pool, box, a, b } = await handover({ flags: LONG_LEASE, memberFlags: ["--grace", "10m"], works: false });
  const old = await box.converse();
  const leaving = a.kill("SIGTERM");
  await b.says(box.route, "admitted 2");
  const fresh = await box.converse();
  expect([await old("a"), await fresh("a")]).toEqual(["a", "a"]);

  await pool.admin.call("orgs.update", { ceiling: { version: 1 } });
  expect([await box.connect(pool.allowed), await old("b"), await fresh("b")]).toEqual([
    "EACCES",
    "ECONNRESET",
    "ECONNRESET",
  ]);
  expect((await leaving).status).toBe(0);
  expect([b.history(box.route), eventsOf(b, "fault", "claim_failed")]).toEqual([["admitted 2"], []]);
});
