// Gateways, the database and the links between them, failing under a pool that is at work.
import { setTimeout as pause } from "node:timers/promises";
import { expect } from "vitest";
import { callerOf, outcomeOf } from "../gateway/rig.ts";
import { startPostgres } from "../support/postgres.ts";
import { listen } from "../support/streams.ts";
import { eventsOf, eventually, freeze, LONG_LEASE, poolTest, proxyTo, sharedPostgres, startPool } from "./rig.ts";

// An outage that is longer than a lease is what these are about.
const OUTAGE_MS = 3000;

const newDatabase = sharedPostgres();

poolTest("a member moves from a gateway that has frozen or died, and keeps its routes", async () => {
  const pool = await startPool(await newDatabase(), { gateways: 2, flags: ["--pool-lease", "4s"] });
  const [one, two] = pool.gateways;
  const a = await pool.addMember("a", { urls: [one.url, two.url] });
  const [first, second] = eventsOf(a, "attached")[0].gateway === one.url ? [one, two] : [two, one];
  const box = await pool.openBox({ by: first.admin });
  await pool.addMember("b", { urls: [second.url, first.url] });
  const say = await box.converse();

  const thaw = freeze(first);
  await a.attached(second.url);
  thaw();
  await second.kill();
  await a.attached(first.url);
  expect(
    eventsOf(a, "attached", "detached")
      .map(({ event }) => event[0])
      .join(""),
  ).toBe("adada");
  await box.expectUnharmed();
  expect([await say("a"), a.history(box.route), pool.takeovers()]).toEqual(["a", ["admitted 1"], []]);
});

poolTest("with no database or no gateway, owners serve on, and nobody expires for having been shut out", async () => {
  const postgres = await startPostgres();
  const pool = await startPool(postgres.database());
  const [gateway] = pool.gateways;
  const link = await proxyTo(gateway.port);
  const a = await pool.addMember("a", { urls: [link.url] });
  const box = await pool.openBox();
  const [say, b] = [await box.converse(), await pool.addMember("b")];
  const comeBack = async (restore) => {
    await eventually(async () => (await a.fetch("/readyz")).status).toBe(503);
    const before = pool.allowed.sockets.length;
    await pause(OUTAGE_MS);
    expect(pool.allowed.sockets.length).toBeGreaterThan(before);
    // So "b" is back, and could be given the route, well before "a" is.
    link.cut();
    await restore();
    await b.attached();
    await eventually(() => pool.admin.call("pool.status").catch(() => null)).toMatchObject({
      members: [{ name: "a", state: "detached", routes: 1 }, { state: "attached" }],
    });
    link.mend();
    await a.attached();
    await box.expectUnharmed();
    expect([await say("a"), a.history(box.route), pool.takeovers()]).toEqual(["a", ["admitted 1"], []]);
  };

  await postgres.stop();
  expect(await outcomeOf(pool.admin.call("whoami"))).toBe("unavailable");
  await comeBack(postgres.start);
  await gateway.kill();
  await comeBack(gateway.start);
  // The amnesty is not for ever.
  await a.kill();
  await b.says(box.route, "admitted 2");
});

poolTest("an owner that is cut off serves until a keeper fences it, and never by its own clock", async () => {
  const pool = await startPool(await newDatabase());
  const link = await proxyTo(pool.gateways[0].port);
  const a = await pool.addMember("a", { urls: [link.url] });
  const box = await pool.openBox();
  const say = await box.converse();
  link.cut();
  await eventually(() => pool.admin.call("pool.status")).toMatchObject({ members: [{ state: "expired" }] });
  expect([await say("a"), await box.connect(pool.allowed), a.history(box.route)]).toEqual([
    "a",
    "connected",
    ["admitted 1"],
  ]);

  const b = await pool.addMember("b");
  await a.says(box.route, "admitted 1", "relinquished 1");
  expect([await say("b"), pool.takeovers()]).toMatchObject(["ECONNRESET", [{ to: "b", term: 2, cause: "expired" }]]);
  link.mend();
  await a.attached();
  await box.expectUnharmed();
  expect(b.history(box.route)).toEqual(["admitted 2"]);
});

poolTest("an owner that cannot hear of a new ceiling is fenced, even with nobody to take its place", async () => {
  const pool = await startPool(await newDatabase());
  const link = await proxyTo(pool.gateways[0].port);
  const [a, box] = [await pool.addMember("a", { urls: [link.url] }), await pool.openBox({ works: false })];
  const say = await box.converse();
  link.cut();
  expect(await say("a")).toBe("a");
  await pool.admin.call("orgs.update", { ceiling: { version: 1 } });
  expect(await say("b")).toBe("ECONNRESET");
  await a.says(box.route, "admitted 1", "withdrawn 1");
  link.mend();
  expect(await box.connect(pool.allowed)).toBe("EACCES");
  await a.says(box.route, "admitted 1", "withdrawn 1", "admitted 2");
});

poolTest(
  "nor do the connections of a leaving member outlast a new ceiling, once the pool has forgotten it",
  async () => {
    const pool = await startPool(await newDatabase());
    const link = await proxyTo(pool.gateways[0].port);
    const a = await pool.addMember("a", { urls: [link.url], flags: ["--grace", "10m"] });
    const box = await pool.openBox({ works: false });
    const [say, b] = [await box.converse(), await pool.addMember("b")];
    void a.kill("SIGTERM");
    await b.says(box.route, "admitted 2");
    link.cut();
    await eventually(() => pool.admin.call("pool.status")).toMatchObject({ members: [{ name: "b" }] });
    expect(await say("a")).toBe("a");
    await pool.admin.call("orgs.update", { ceiling: { version: 1 } });
    expect(await say("b")).toBe("ECONNRESET");
  },
);

poolTest("a gateway that is cut off from the database loses its members to one that is not", async () => {
  const database = await newDatabase();
  const pool = await startPool(database, { flags: ["--pool-lease", "4s"] });
  const link = await proxyTo(Number(new URL(database).port));
  const far = await pool.addGateway({
    env: { HOLDFAST_DATABASE: Object.assign(new URL(database), { port: link.port }).href },
  });
  const near = await proxyTo(pool.gateways[0].port);
  near.cut();
  const a = await pool.addMember("a", { urls: [far.url, near.url] });
  near.mend();
  const box = await pool.openBox();
  await pool.addMember("b");
  link.cut();
  await a.attached(near.url);
  link.mend();
  await eventually(() => outcomeOf(far.admin.call("workspaces.create"))).toBe("ok");
  await box.expectUnharmed();
  expect([...pool.takeovers(), ...eventsOf(far, "takeover")]).toEqual([]);
});

poolTest.each(["SIGKILL", "SIGSTOP"])(
  "a takeover that %s stops halfway is made once, by another gateway",
  async (signal) => {
    const pool = await startPool(await newDatabase(), { gateways: 2 });
    const [one, two] = pool.gateways;
    const a = await pool.addMember("a");
    const [box, b] = [await pool.openBox({ by: two.admin }), await pool.addMember("b")];
    await a.says(box.route, "admitted 1");
    const thawTwo = freeze(two);
    // The route has been written by then, and is not yet committed.
    const release = await pool.hold("lock table takeovers");
    await a.kill();
    await pool.blocked('insert into "takeovers"');
    const thawOne = signal === "SIGSTOP" ? freeze(one) : await one.kill().then(() => null);
    await release();
    thawTwo();

    await b.says(box.route, "admitted 2");
    thawOne?.();
    if (thawOne) await eventually(() => eventsOf(one, "pool_recovered")).not.toEqual([]);
    expect(await box.connect(pool.allowed)).toBe("connected");
    expect([pool.takeovers().length, eventsOf(two, "takeover")]).toMatchObject([1, [{ term: 2, from: "a", to: "b" }]]);
    expect(pool.sql("select count(*), max(term) from takeovers")).toBe("1|2");
  },
);

poolTest("everything is restarted in turn, and boxes and their clients notice nothing", async () => {
  const postgres = await startPostgres();
  const pool = await startPool(postgres.database(), { gateways: 2, flags: LONG_LEASE });
  const balancer = await proxyTo(...pool.gateways.map(({ port }) => port));
  const by = await callerOf(balancer.url, pool.admin.token);
  const members = [await pool.addMember("a"), await pool.addMember("b")];
  const boxes = [await pool.openBox({ by }), await pool.openBox({ by }), await pool.openBox({ by })];
  const exec = await boxes[0].handle.exec(["cat"], { stdin: true });
  const heard = listen(exec.stdout);
  let sent = "";
  const sending = setInterval(() => {
    exec.stdin.write(`${sent.length}\n`);
    sent += `${sent.length}\n`;
  }, 10);

  const [one, two] = pool.gateways;
  expect((await one.kill("SIGTERM")).status).toBe(0);
  await one.start();
  await eventually(() => heard.text.length).toBeGreaterThan(sent.length);
  // The exec has to resume through a gateway that has no database yet.
  await postgres.stop();
  expect((await two.kill("SIGTERM")).status).toBe(0);
  await one.process.stderr.until('"operation":"keeper.connect","code":"unavailable"');
  await postgres.start();
  await two.start();
  for (const [at, old] of [...members].entries()) {
    members.push(await pool.addMember(old.name));
    await Promise.all(members.slice(at).map((member) => member.attached()));
    expect((await old.kill("SIGTERM")).status).toBe(0);
  }
  clearInterval(sending);
  await eventually(() => heard.text).toBe(sent);
  for (const box of boxes) {
    await box.expectUnharmed();
    const { term } = (await box.view()).route;
    const terms = pool.takeovers().flatMap((line) => (line.route === box.route ? `${line.cause} ${line.term}` : []));
    expect(terms.sort()).toEqual(Array.from({ length: term - 1 }, (_, at) => `leaving ${at + 2}`));
    const lastWords = members.map((member) => member.history(box.route).at(-1) ?? "");
    expect(lastWords.filter((word) => word.startsWith("admitted"))).toEqual([`admitted ${term}`]);
  }
});
