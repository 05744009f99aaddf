// The control plane, through both generations of the real SDK.
import * as latest from "e2b";
import * as earlier from "e2b-2.45";
import { describe, expect, test } from "vitest";
import { output } from "../gateway/rig.ts";
import { failureOf } from "../support/streams.ts";
import { control, printed, sharedOrgs, thrown } from "./rig.ts";

const openOrg = sharedOrgs();
const [SECOND, MINUTE, DAY] = [1000, 60_000, 86_400_000];
const BACKGROUND = { background: true, timeoutMs: 0 };

/** Its deadline is that long after some moment of `work`. */
async function expectDeadline(afterMs, work) {
  const before = Date.now();
  const sandbox = await work();
  const from = (await sandbox.getInfo()).endAt - afterMs;
  expect([from >= before, from <= Date.now()]).toEqual([true, true]);
  return sandbox;
}

const stateOf = async (sandbox) => (await sandbox.getInfo()).state;

describe.each([
  ["2.52", latest],
  ["2.45", earlier],
])("e2b %s", (_version, { Sandbox, Template, Volume }) => {
  test("a sandbox is made, shown, used, connected to and killed", async () => {
    const { ada, gateway } = await openOrg();
    const metadata = { job: "7" };
    const sandbox = await expectDeadline(5 * MINUTE, () => Sandbox.create({ metadata, secure: false }));
    const { sandboxId } = sandbox;
    expect(await Sandbox.getFullInfo(sandboxId)).toMatchObject({
      ...{ sandboxId, metadata, templateId: "base", name: "base", state: "running", envdVersion: "0.6.4" },
      ...{ lifecycle: { onTimeout: "kill", autoResume: false }, volumeMounts: [] },
    });
    expect(sandbox.getHost(3000)).toBe(`3000-${sandboxId}.localhost:${gateway.port}`);
    expect(sandbox.getMcpUrl()).toContain(sandbox.getHost(50005));
    await thrown("FileNotFoundError", sandbox.getMcpToken());
    // It is an ordinary sandbox too, and nothing runs in it.
    expect(await ada.call("sandboxes.get", { sandbox: sandboxId })).toMatchObject({ labels: metadata, user: "user" });
    await sandbox.files.write("a", "both");
    expect(await output(ada, sandboxId, "cat a; set -- /proc/[0-9]*; echo $#")).toBe("both2");
    expect(await printed(await Sandbox.connect(sandboxId), "cat a")).toBe("both");
    expect(await (await fetch(await sandbox.downloadUrl("a"))).text()).toBe("both");
    expect([await sandbox.isRunning(), await Sandbox.kill(sandboxId), await sandbox.isRunning()]).toEqual([
      true,
      true,
      false,
    ]);

    const calls = ["getInfo", "connect", "pause", "getMetrics", "fork", "createSnapshot"].map((name) => [name]);
    for (const id of [sandboxId, "nonsense"]) {
      for (const [name, ...more] of [...calls, ["setTimeout", SECOND], ["updateNetwork", {}]])
        await thrown("SandboxNotFoundError", Sandbox[name](id, ...more));
      expect(await Sandbox.kill(id)).toBe(false);
    }
  });

  test("a timeout can be shortened, a connect only lengthens it, and it ends the sandbox", async () => {
    const { audit } = await openOrg();
    const sandbox = await expectDeadline(DAY, () => Sandbox.create({ timeoutMs: DAY }));
    await expectDeadline(20 * MINUTE, () => sandbox.setTimeout(20 * MINUTE).then(() => sandbox));
    const { endAt } = await sandbox.getInfo();
    expect((await (await sandbox.connect()).getInfo()).endAt).toEqual(endAt);
    await expectDeadline(2 * DAY, () => sandbox.connect({ timeoutMs: 2 * DAY }));
    expect((await failureOf(sandbox.setTimeout(31 * DAY))).message).toContain("30 days");

    const running = await sandbox.commands.run("sleep 600", BACKGROUND);
    await Sandbox.setTimeout(sandbox.sandboxId, 0);
    await thrown("TimeoutError", running.wait());
    expect(await sandbox.isRunning()).toBe(false);
    expect((await audit()).findLast(({ outcome }) => outcome === "done")).toMatchObject({
      actor: "(gateway)",
      action: "sandboxes.remove",
    });
  });

  test("files and processes are intact after the tenth pause", async () => {
    await openOrg();
    const sandbox = await Sandbox.create();
    const counter = await sandbox.commands.run("while read word; do echo $((++count)) $word; done", {
      ...BACKGROUND,
      stdin: true,
    });
    const { pid } = counter;
    for (let round = 1; round <= 10; round++) {
      await sandbox.files.write(`rounds/${round}`, `${round} `);
      expect([await sandbox.pause(), await sandbox.betaPause()]).toEqual([true, false]);
      expect([await stateOf(sandbox), await sandbox.isRunning()]).toEqual(["paused", false]);
      const resumed = await expectDeadline(5 * MINUTE, () => Sandbox.connect(sandbox.sandboxId));
      await resumed.commands.sendStdin(pid, "on\n");
    }
    expect(await printed(sandbox, "cat rounds/{1..10}")).toBe("1 2 3 4 5 6 7 8 9 10");
    const again = await sandbox.commands.connect(pid);
    await sandbox.commands.sendStdin(pid, "last\n");
    await expect.poll(() => again.stdout).toMatch(/11 last\n$/);
  });

  test("lists go by metadata, state, template and time, in pages", async () => {
    const { ada } = await openOrg();
    await ada.call("sandboxes.create", { start: false });
    const odd = { "a b": "c&d=%é" };
    const made = [];
    for (const metadata of [odd, { ...odd, n: "1" }, { n: "1" }, {}])
      made.push(await Sandbox.create(made.length ? "base" : "system", { metadata }));
    await made[1].pause();
    const pages = async (options) => {
      const [paginator, found] = [Sandbox.list(options), []];
      while (paginator.hasNext)
        found.push(
          (await paginator.nextItems())
            .map((info) => made.findIndex(({ sandboxId }) => sandboxId === info.sandboxId))
            .join(""),
        );
      return found.join("|");
    };
    expect([await pages(), await pages({ limit: 3 }), await pages({ limit: 2 })]).toEqual(["3210", "321|0", "32|10"]);
    expect(await pages({ query: { metadata: odd } })).toBe("10");
    expect(await pages({ query: { metadata: { ...odd, n: "1" } } })).toBe("1");
    expect(await pages({ query: { state: ["paused"] }, limit: 1 })).toBe("1");
    expect(await pages({ query: { state: ["running"] }, limit: 2 })).toBe("32|0");
    expect(await pages({ query: { state: ["running", "paused"] } })).toBe("3210");
    expect(await pages({ order: "asc", limit: 3 })).toBe("012|3");
    expect([await pages({ query: { template: "system" } }), await pages({ query: { template: "none" } })]).toEqual([
      "0",
      "",
    ]);
    expect(await pages({ query: { startedAfter: (await made[2].getInfo()).startedAt } })).toBe("32");
  });

  test("what is not offered says so, and what to do", async () => {
    const { ada } = await openOrg();
    const refusals = [
      [() => Template.build(Template().fromImage("a"), "mine"), /template builds.*build one with Docker/],
      [() => Volume.create("data"), /API for volumes.*holdfast volume/],
      [() => Sandbox.create({ mcp: { exa: {} } }), /MCP servers/],
      [() => Sandbox.create({ network: { egressProxy: { address: "proxy.test:1080" } } }), /egressProxy/],
      [() => Sandbox.create({ iam: { tokens: { a: { audience: "a", tokenType: "JWT-SVID" } } } }), /identities/],
    ];
    for (const [work, message] of refusals) expect((await failureOf(work())).message).toMatch(message);
    expect((await ada.call("sandboxes.list")).items).toEqual([]);
  });
});

const { Sandbox } = latest;

test("a paused sandbox refuses what needs it running, and outlasts its timeout", async () => {
  const { ada } = await openOrg();
  const sandbox = await Sandbox.create();
  await expectDeadline(30 * DAY, () => sandbox.pause().then(() => sandbox));
  await thrown("SandboxNotFoundError", sandbox.commands.run("true"));
  expect(await thrown("TimeoutError", sandbox.files.read("a"))).toContain("paused");
  await thrown("SandboxNotFoundError", sandbox.setTimeout(0));
  for (const work of [() => sandbox.fork(), () => sandbox.updateNetwork({})])
    expect(await thrown("SandboxError", work())).toMatch(/409.*Connect/);
  expect([await sandbox.getMetrics(), await stateOf(sandbox)]).toEqual([[], "paused"]);
  const connect = async () => (await control("POST", `/v2/sandboxes/${sandbox.sandboxId}/connect`, {})).status;
  expect((await Promise.all([connect(), connect()])).sort()).toEqual([200, 201]);
  expect([await sandbox.pause(), await sandbox.kill(), (await ada.call("sandboxes.list")).items]).toEqual([
    true,
    true,
    [],
  ]);
});

test("a pause for files only, a reboot and a stop each keep the files and lose the processes", async () => {
  const { ada } = await openOrg();
  const sandbox = await Sandbox.create({ envs: { KEPT: "yes" } });
  const ways = [
    [() => sandbox.pause({ keepMemory: false }), {}],
    [() => sandbox.pause(), { onResume: "reboot" }],
    [() => ada.call("sandboxes.stop", { sandbox: sandbox.sandboxId, grace_ms: 0 }), {}],
  ];
  for (const [pause, options] of ways) {
    await sandbox.commands.run("echo -n x >> log");
    await (await sandbox.commands.run("sleep 600", BACKGROUND)).disconnect();
    await pause();
    expect([await stateOf(sandbox), await sandbox.pause()]).toEqual(["paused", false]);
    expect((await sandbox.getInfo()).endAt - Date.now()).toBeGreaterThan(29 * DAY);
    await expectDeadline(5 * MINUTE, () => sandbox.connect({ ...options, timeoutMs: 0 }));
    expect(await sandbox.commands.list()).toEqual([]);
  }
  expect(await printed(sandbox, "cat log; echo $KEPT")).toBe("xxxyes");
});

test("at its timeout a sandbox is paused if it asked for that, and woken by a call if it asked for that too", async () => {
  const { gateway, audit } = await openOrg();
  const lifecycles = [
    { onTimeout: "pause" },
    { onTimeout: "pause", autoResume: true },
    { onTimeout: { action: "pause", keepMemory: false } },
  ];
  const all = await Promise.all(lifecycles.map((lifecycle) => Sandbox.create({ lifecycle, timeoutMs: 10 * MINUTE })));
  for (const sandbox of all) await (await sandbox.commands.run("sleep 600", BACKGROUND)).disconnect();
  await Promise.all(all.map((sandbox) => sandbox.setTimeout(0)));
  await expect.poll(() => Promise.all(all.map(stateOf))).toEqual(["paused", "paused", "paused"]);
  const [plain, waking, cold] = all;
  await thrown("SandboxNotFoundError", plain.commands.run("true"));
  expect([await waking.isRunning(), (await waking.getInfo()).lifecycle]).toEqual([
    false,
    { onTimeout: "pause", autoResume: true },
  ]);
  await expectDeadline(10 * MINUTE, () =>
    Promise.all([waking.files.exists("a"), waking.commands.run("true")]).then(() => waking),
  );
  await Promise.all([plain.connect(), cold.connect()]);
  expect(await Promise.all(all.map(async ({ commands }) => (await commands.list()).length))).toEqual([1, 1, 0]);
  const reasons = (await audit()).flatMap(({ action, detail }) => (detail.reason ? `${action}: ${detail.reason}` : []));
  expect(reasons.sort()).toEqual([
    ...Array(3).fill("sandboxes.pause: its time ran out"),
    "sandboxes.start: a call came for it",
  ]);

  // It pauses again each time, and goes only when it has been left for 30 days.
  await plain.setTimeout(0);
  await expect.poll(async () => (await plain.getInfo()).endAt - Date.now()).toBeGreaterThan(29 * DAY);
  gateway.sql("update boxes set expires_at = 1, due_at = 1 where id = ?", plain.sandboxId);
  await expect.poll(() => plain.getInfo().catch(({ name }) => name)).toBe("SandboxNotFoundError");
  expect((await control("POST", "/sandboxes", { autoResume: { enabled: true } })).json.message).toContain(
    "needs autoPause",
  );
});

test("forks have their origin's files, variables and terms, and then go their own ways", async () => {
  await openOrg();
  const origin = await Sandbox.create({ envs: { A: "b" }, metadata: { job: "7" }, lifecycle: { onTimeout: "pause" } });
  await origin.files.write("folder/a", "origin");
  const forks = await origin.fork({ count: 2 });
  const fork = await expectDeadline(DAY, async () => (await Sandbox.fork(origin.sandboxId, { timeoutMs: DAY }))[0]);
  await forks[0].files.write("folder/a", "first");
  await forks[1].files.rename("folder", "moved");
  await origin.kill();
  expect(
    await Promise.all([...forks, fork].map((each) => printed(each, "echo $A */a $(cat */a) $(stat -c %U */a)"))),
  ).toEqual(["b folder/a first user", "b moved/a origin user", "b folder/a origin user"]);
  expect(await fork.getInfo()).toMatchObject({ metadata: { job: "7" }, lifecycle: { onTimeout: "pause" } });
});

test("metrics tell what a sandbox uses, within the range that is asked for", async () => {
  await openOrg();
  const sandbox = await Sandbox.create();
  await (
    await sandbox.commands.run("big=$(printf %9000000s); touch held; while :; do read -t 0.001; done", {
      ...BACKGROUND,
      stdin: true,
    })
  ).disconnect();
  await expect.poll(() => sandbox.files.exists("held")).toBe(true);
  const [sample] = await sandbox.getMetrics();
  expect(sample.memUsed).toBeGreaterThan(9_000_000);
  expect(sample.memUsed).toBeLessThan(sample.memTotal);
  expect([sample.cpuUsedPct > 0, sample.cpuUsedPct <= 100, sample.diskUsed < sample.diskTotal]).toEqual([
    true,
    true,
    true,
  ]);
  const { timestamp } = sample;
  expect(await Sandbox.getMetrics(sandbox.sandboxId, { start: timestamp, end: timestamp })).toEqual([sample]);
  expect(await sandbox.getMetrics({ start: new Date(timestamp - DAY), end: new Date(timestamp - SECOND) })).toEqual([]);
});

test("the answers have every field that the Python SDK's models need, and a create that is sent again makes one sandbox", async () => {
  await openOrg();
  const create = (body) => control("POST", "/v2/sandboxes", body, { "idempotency-key": "once" });
  const [first, second] = await Promise.all([create({ templateID: "base", later: 1 }), create({ templateID: "base" })]);
  expect([first.status, second.json]).toEqual([201, first.json]);
  expect((await create({ timeout: 1 })).json.code).toBe(409);
  const identity = ["sandboxID", "templateID", "clientID", "envdVersion"];
  const detail = [...identity, "startedAt", "endAt", "state", "cpuCount", "memoryMB", "diskSizeMB"];
  const path = `/sandboxes/${first.json.sandboxID}`;
  const [listed, ...others] = (await control("GET", "/sandboxes")).json;
  expect(others).toEqual([]);
  expect(Object.keys(first.json)).toEqual(expect.arrayContaining([...identity, "domain", "envdAccessToken"]));
  for (const view of [listed, (await control("GET", path)).json])
    expect(Object.keys(view)).toEqual(expect.arrayContaining(detail));
  expect(
    Object.keys((await control("GET", `${path}/metrics`)).json[0])
      .sort()
      .join(" "),
  ).toBe("cpuCount cpuUsedPct diskTotal diskUsed memCache memTotal memUsed timestamp timestampUnix");
  for (const [method, at, body] of [
    ["POST", "/sandboxes", { timeout: "soon" }],
    ["POST", "/sandboxes", []],
    ["GET", "/v2/sandboxes?state=lost"],
    ["GET", "/v2/sandboxes?metadata=a%3D%2525"],
  ])
    expect((await control(method, at, body)).json).toMatchObject({ code: 400 });
});
