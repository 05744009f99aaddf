// Sandboxes' deadlines and leases. Time is made to pass by moving what the store says of it.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { extended, judge } from "../../src/gateway/sandboxes/deadlines.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../src/support/durations.ts";
import { isAlive, ROOT } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { outcomeOf, output, refusal, sharedGateway } from "./rig.ts";

const openOrg = sharedGateway(() => ({ flags: ["--client-lease", "2s"] }));

/** As if the reaper had last found them quiet that long ago. */
function idleFor({ gateway }, ms, ...ids) {
  const query = "update boxes set active_at = ?, is_busy = 0, due_at = 1 where id in (select value from json_each(?))";
  gateway.sql(query, Date.now() - ms, JSON.stringify(ids));
}

async function reapings(org) {
  const entries = (await org.audit()).filter(({ actor }) => actor === "(gateway)");
  return entries.map(({ action, target, detail }) => `${action} ${target}: ${detail.reason}`).sort();
}

function lookedAt({ gateway }) {
  return expect.poll(() => gateway.sql("select id from boxes where due_at = 1")).toEqual([]);
}

test("an extension counts from the later of now and the expiry, up to 30 days from now", () => {
  const now = 100 * DAY_MS;
  expect(extended(now + HOUR_MS, HOUR_MS, now)).toBe(now + 2 * HOUR_MS);
  expect(extended(now - HOUR_MS, 30 * DAY_MS, now)).toBe(now + 30 * DAY_MS);
  const late = now + 28 * DAY_MS + 22 * HOUR_MS + 30 * MINUTE_MS;
  expect(() => extended(late, 2 * DAY_MS, now)).toThrow("extended by is 1d 1h.");
  expect(() => extended(now + 30 * DAY_MS, 1, now)).toThrow("cannot be extended yet");
  for (const by of [0, -1, Number.NaN]) expect(() => extended(now, by, now)).toThrow("positive");
});

test("expiry takes even a busy sandbox, and idleness counts from the first quiet look", () => {
  const now = DAY_MS;
  const quiet = { expires_at: 2 * now, idle_ms: 2 * HOUR_MS, active_at: now - 2 * HOUR_MS, is_busy: 0 };
  expect(judge(quiet, false, now)).toEqual({ cause: "idle", reason: "idle for 2h" });
  expect(judge({ ...quiet, expires_at: now - 5 * MINUTE_MS }, true, now).reason).toBe("expired 5m ago");
  expect(judge({ ...quiet, is_busy: 1 }, false, now).deadlines).toMatchObject({ active_at: now, is_busy: 0 });
  for (const spared of [{ active_at: quiet.active_at + 1 }, { idle_ms: null }, { expires_at: null }])
    expect(judge({ ...quiet, ...spared }, false, now).cause).toBeNull();
});

test("a sandbox has the org's deadlines or its creator's, within the same bounds", async () => {
  const org = await openOrg({ sandbox_expiry: "3h", sandbox_idle: "5m" });
  const runtime = await (await org.join("ada")).connect();
  const hoursLeft = ({ sandbox }) => Math.round((Date.parse(sandbox.expiresAt) - Date.now()) / HOUR_MS);
  const [usual, own] = [await runtime.create(), await runtime.create({ expiry: "29d", idle: "off", onIdle: "stop" })];
  expect((await usual.info()).sandbox).toMatchObject({ creator: "ada", idleMs: 5 * MINUTE_MS, onIdle: "remove" });
  expect((await own.info()).sandbox).toMatchObject({ idleMs: null, onIdle: "stop" });
  expect([hoursLeft(await usual.info()), hoursLeft(await usual.extend("2h"))]).toEqual([3, 5]);
  expect(await refusal("invalid_argument", own.extend("2d"))).toMatch(/extended by is 1d\.$/);
  for (const terms of [{ expiry: "31d" }, { expiry: 999 }, { idle: "59s" }])
    await refusal("invalid_argument", runtime.create(terms));
});

test("the reaper takes the expired and the idle, says why, and asks the keeper first", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  const create = (name, more = {}) => ada.call("sandboxes.create", { name, ...more });
  const [idle, job, exec, terminal, copy] = await Promise.all([
    create("idle"),
    create("job", { cmd: ["sleep", "600"] }),
    ...["exec", "terminal", "copy"].map((name) => create(name)),
  ]);
  const expired = await create("expired", { cmd: ["sleep", "600"] });
  const runtime = await ada.connect();
  await ada.call("commands.start", { sandbox: "exec", command: ["sleep", "600"] });
  await (await runtime.get("terminal")).exec(["sh"], { tty: true });
  const upload = (await runtime.get("copy")).files.createWriteStream("/tmp/slow");
  const trickle = setInterval(() => upload.write("."), 20);
  await expect
    .poll(() => outcomeOf(ada.call("files.read", { sandbox: "copy", path: "/tmp/slow" })))
    .toMatch(/ok|not_found/);
  await expect.poll(async () => (await org.audit()).some(({ action }) => action === "keeper.files")).toBe(true);

  idleFor(org, 2 * HOUR_MS, ...[idle, job, exec, terminal, copy].map(({ id }) => id));
  org.gateway.sql("update boxes set expires_at = ?, due_at = 1 where id = ?", Date.now() - 5 * MINUTE_MS, expired.id);
  await lookedAt(org);
  clearInterval(trickle);
  await new Promise((resolve) => upload.end(resolve));
  expect((await runtime.list()).map(({ name }) => name).sort()).toEqual(["copy", "exec", "job", "terminal"]);
  expect(await reapings(org)).toEqual([
    expect.stringMatching(/^sandboxes.remove expired: expired 5m( \d+s)? ago$/),
    expect.stringMatching(/^sandboxes.remove idle: idle for 2h( \d+s)?$/),
  ]);
  expect([idle, expired].map(({ pid }) => isAlive(pid))).toEqual([false, false]);
});

test("a sandbox does expire by the clock", async () => {
  const org = await openOrg({ sandbox_expiry: "1s" });
  await org.admin.call("sandboxes.create", { name: "brief", start: false });
  await expect.poll(() => outcomeOf(org.admin.call("sandboxes.get", { sandbox: "brief" }))).toBe("not_found");
  expect(await reapings(org)).toEqual([expect.stringMatching(/brief: expired/)]);
});

test("one that is stopped for being idle wakes at the next exec, with its files, for an old handle too", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  const box = await (await ada.connect()).create({ name: "box", onIdle: "stop", detach: true });
  await box.run(["sh", "-c", "echo kept > /etc/file"]);
  for (const wake of [
    () => output(ada, "box", "cat /etc/file"),
    async () => (await box.run(["cat", "/etc/file"])).stdout,
  ]) {
    await expect
      .poll(async () => {
        idleFor(org, 3 * HOUR_MS, box.id);
        await lookedAt(org);
        return (await ada.call("sandboxes.get", { sandbox: "box" })).status;
      })
      .toBe("stopped");
    expect(await wake()).toMatch("kept");
  }
  expect(await reapings(org)).toEqual(Array(2).fill(expect.stringMatching(/^sandboxes.stop box: idle for 3h/)));
});

test("no label makes a workspace or a stray the reaper's, or saves a sandbox from it", async () => {
  const org = await openOrg({ sandbox_expiry: "1s" });
  const labels = { expires_at: "1", "holdfast.expiry": "1s", "holdfast.workspace": "workspace", workspace_id: "a" };
  await org.admin.call("workspaces.create", { labels });
  const stray = await org.admin.call("sandboxes.create", { expiry: "1h" });
  org.gateway.sql("delete from boxes where id = ?", stray.id);
  await org.admin.call("sandboxes.create", { name: "labelled", labels, start: false });
  await expect.poll(() => reapings(org)).toEqual([expect.stringMatching(/labelled: expired/)]);
  expect(await output(org.admin, "workspace", "echo alive")).toBe("alive");
  await refusal("invalid_argument", org.admin.call("sandboxes.remove", { sandbox: "workspace" }));
  const folder = join(org.folder, "boxes", stray.id);
  await expect.poll(() => org.admin.call("orgs.strays")).toEqual({ folders: [folder] });
  expect([isAlive(stray.pid), fs.existsSync(folder)]).toEqual([true, true]);
});

test("a box lives on its client's lease, unless it is detached", async () => {
  const org = await openOrg();
  const ada = await org.join("ada");
  const code = `import { connect } from "holdfast";
    const runtime = await connect();
    for (const options of [{ name: "leased" }, { name: "swept", autoRemove: true }, { name: "detached", detach: true }])
      await (await runtime.create(options)).start();
    console.log("up"); process.stdin.resume();`;
  const client = start([process.execPath, "--input-type=module", "-e", code], { cwd: ROOT, env: ada.env, input: null });
  const states = async () => (await ada.call("sandboxes.list")).items.map(({ name, status }) => `${name} ${status}`);
  await client.stdout.until("up");
  const leaseEnd = () => org.gateway.sql("select min(lease_expires_at) as time from boxes")[0].time;
  const first = leaseEnd();
  await expect.poll(leaseEnd).toBeGreaterThan(first + 2000);
  expect(await states()).toEqual(["leased running", "swept running", "detached running"]);
  client.child.kill("SIGKILL");
  await expect.poll(states).toEqual(["leased stopped", "detached running"]);
});
