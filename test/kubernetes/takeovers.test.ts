// Gateways and supervisors come and go, on PostgreSQL, and a box notices nothing.
import * as fs from "node:fs";
import { expect, test } from "vitest";
import { PYTHON, tcpServer } from "../network/support/world.ts";
import { startPostgres } from "../support/postgres.ts";
import { listen, sh, textOf, untilFile } from "../support/streams.ts";
import { auditLog, create, kubectl, NODE_ADDRESS, pidOf, remove } from "./cluster/client.js";
import { eventually, isReady, openBox, sharedRelease } from "./rig.ts";

const NAME = "api.public.test";

// Its count is nowhere but in its memory.
const WORKLOAD = `
import errno, itertools, socket, sys, time
def attempt(port):
    with socket.socket() as link: return errno.errorcode.get(link.connect_ex(("${NAME}", int(port))), "connected")
for count in itertools.count():
    print(count, *map(attempt, sys.argv[1:]))
    time.sleep(0.2)`;

const openOrg = sharedRelease((atEnd) => ({
  values: { gateway: { poolLease: "4s" }, supervisor: { replicas: 2, graceSeconds: 120 } },
  async prepare(namespace) {
    const postgres = await startPostgres(atEnd, NODE_ADDRESS);
    await create(namespace, "secrets", { metadata: { name: "database" }, stringData: { url: postgres.database() } });
    return { database: { secretName: "database" } };
  },
}));

/** A box whose main command tries an allowed and a denied server all the while. */
async function openWorker() {
  const [{ ada, admin, release }, allowed, denied] = await Promise.all([openOrg(), tcpServer(), tcpServer()]);
  const cmd = [PYTHON, "-uc", WORKLOAD, `${allowed.port}`, `${denied.port}`];
  const box = await openBox(ada, { cmd, allow: [`${NAME}:${allowed.port}`] });
  const identity = async () => {
    const [{ generation, started_at, route }, { metadata }] = [await box.view(), await release.podOf(box)];
    const birth = await box.sh("cut -d' ' -f1,22 /proc/$(pgrep -of itertools)/stat");
    return { generation, started_at, route: route.id, uid: metadata.uid, birth };
  };
  const lines = async () => (await textOf((await box.logs()).stdout)).split("\n").slice(0, -1);
  const first = await identity();
  async function expectUnharmed() {
    const seen = (await lines()).length;
    await eventually(async () => (await lines()).length).toBeGreaterThan(seen + 1);
    const all = await lines();
    expect(all).toEqual(all.map((_, count) => `${count} connected EACCES`));
    expect([await identity(), denied.sockets]).toEqual([first, []]);
  }
  const route = async () => (await box.view()).route;
  const takeovers = async () =>
    (await admin.call("pool.status")).takeovers.filter((each) => each.sandbox_id === box.id);
  return { ada, release, box, allowed, route, takeovers, expectUnharmed };
}

test("a supervisor whose Pod is deleted hands over, and lets its connections finish", async () => {
  const { release, box, allowed, route, takeovers, expectUnharmed } = await openWorker();
  const [say, { supervisor }] = [await box.converse(NAME, allowed.port), await route()];
  await remove(release.namespace, "pods", supervisor);
  await eventually(takeovers).toMatchObject([{ from: supervisor, cause: "leaving", term: 2 }]);
  await expectUnharmed();
  expect(await say("still open")).toBe("still open");
  say.hangUp();
  await release.rolledOut("supervisor");
});

test("a supervisor whose Pod is deleted by force is replaced when its lease ends", async () => {
  const { release, box, allowed, route, takeovers, expectUnharmed } = await openWorker();
  const [say, { supervisor }] = [await box.converse(NAME, allowed.port), await route()];
  await kubectl(`delete pod ${supervisor} --namespace ${release.namespace} --force --grace-period 0`);
  await eventually(takeovers).toMatchObject([{ from: supervisor, cause: "expired", term: 2 }]);
  await expectUnharmed();
  expect(await say("cut")).toMatch(/ECONNRESET|EPIPE/);
  await release.rolledOut("supervisor");
});

test("an upgrade that replaces every gateway and supervisor keeps the keys, the box and its streams", async () => {
  const { release, box, expectUnharmed } = await openWorker();
  const uids = async () =>
    [await release.podsOf("gateway"), await release.podsOf("supervisor")].flat().map((pod) => pod.metadata.uid);
  const [keys, before] = [await release.keys(), await uids()];
  const counter = await box.exec(sh("i=0; until [ -e /tmp/go ]; do echo $((i += 1)); sleep 0.05; done"));
  const counted = textOf(counter.stdout);

  const podAnnotations = { round: "2" };
  await release.upgrade({ gateway: { podAnnotations }, supervisor: { podAnnotations } });
  expect((await uids()).filter((uid) => !before.includes(uid))).toHaveLength(4);
  expect(await release.keys()).toEqual(keys);
  await expectUnharmed();
  await box.files.write("/tmp/go", "");
  const numbers = (await counted).trim().split("\n").map(Number);
  expect(numbers).toEqual(numbers.map((_, index) => index + 1));
});

test("with no gateway, a job's Pod stays until its exit is recorded, and supervisors serve on but are not ready", async () => {
  const { ada, release, expectUnharmed } = await openWorker();
  const job = await openBox(ada, { cmd: sh(`echo begun; ${untilFile("/tmp/go")}; echo last words; exit 9`) });
  const lost = await openBox(ada, { cmd: ["sleep", "999"] });
  await listen((await job.logs({ follow: true })).stdout).until("begun");
  const scale = async (count) => {
    await kubectl(`scale deployment holdfast-gateway --namespace ${release.namespace} --replicas ${count}`);
    await release.rolledOut("gateway");
  };
  await scale(0);
  fs.writeFileSync(`/proc/${pidOf(await release.podOf(job))}/root/tmp/go`, "");
  await remove(release.namespace, "pods", (await release.podOf(lost)).metadata.name, { gracePeriodSeconds: 0 });
  const states = async () => (await release.podOf(job)).status.containerStatuses.map(({ state }) => state);
  await eventually(states).toMatchObject([{ terminated: { exitCode: 9 } }, { running: {} }]);
  await eventually(async () => (await release.podsOf("supervisor")).map(isReady)).toEqual([false, false]);

  await scale(2);
  await eventually(() => release.podsOfBox(job)).toEqual([]);
  expect(await job.info()).toMatchObject({ status: "stopped", reason: "exited", exitCode: 9, generation: 1 });
  expect(await textOf((await job.logs()).stdout)).toBe("begun\nlast words\n");
  expect(await lost.info()).toMatchObject({
    status: "stopped",
    reason: "lost",
    problem: expect.stringMatching("deleted"),
  });
  await release.rolledOut("supervisor");
  await expectUnharmed();
});

test("starts at both gateways make one Pod and one run, by calls that do not grow with waiting", async () => {
  const { ada, release } = await openOrg();
  const { id } = await ada.call("sandboxes.create", { cmd: sh("echo ran >> /tmp/runs; sleep 999"), start: false });
  const gateways = (await release.podsOf("gateway")).map(({ status }) => `http://${status.podIP}:7420`);
  const runtimes = await Promise.all(gateways.map((url) => ada.connect({ url })));
  const handles = await Promise.all(runtimes.map((runtime) => runtime.get(id)));
  await Promise.all(handles.map((handle) => handle.start()));
  const calls = () =>
    auditLog().filter(({ user, verb }) => user.username.includes(`:${release.namespace}:`) && verb !== "watch");
  const before = calls().length;
  for (const handle of handles) {
    await eventually(async () => (await handle.run(["cat", "/tmp/runs"])).stdout).toBe("ran\n");
    expect(await handle.info()).toMatchObject({ status: "running", generation: 1 });
  }
  await Promise.all(runtimes.map((runtime) => runtime.list()));
  await release.podOf({ id });
  expect(calls().slice(before)).toEqual([]);
  expect(calls().filter(({ responseStatus }) => responseStatus.code === 403)).toEqual([]);
});
