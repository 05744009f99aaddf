// The freeze under which a box's files are read.
import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { stillnessOver } from "../../src/box/stillness.ts";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { routeOver } from "../../src/keeper/process.ts";
import { isAlive, testWith } from "../support/machine.ts";
import { failureOf, sh } from "../support/streams.ts";
import { busyBox } from "./support.ts";

const test = testWith("cc");

async function freezable({ beating = true } = {}) {
  const rig = await busyBox();
  const link = () => {
    const connection = new KeeperConnection(connect(join(rig.home, "boxes", rig.box.id, "socket")));
    onTestFinished(() => connection.close());
    return connection;
  };
  if (beating) await rig.box.exec(["/busy", "timer", "/out/beats"]).then(rig.beatsOn);
  const whileStill = stillnessOver(rig.box.name, async () => ({ route: routeOver(link()), release: async () => {} }));
  return { ...rig, link, whileStill };
}

test("a box is still until the last freeze has ended, and its status does not change", async () => {
  const { box, link, beatsOn, staysStill } = await freezable();
  const connection = link();
  const freezes = await Promise.all([connection.freeze(), connection.freeze(), link().freeze()]);
  for (const freeze of freezes) {
    await staysStill();
    expect((await box.info()).status).toBe("running");
    expect(await freeze.thaw()).toBe(true);
  }
  await beatsOn();
});

test("a freeze ends with its connection", async () => {
  const { link, beatsOn, staysStill } = await freezable();
  const connection = link();
  const freeze = await connection.freeze();
  await staysStill();
  connection.close();
  await beatsOn();
  expect(await freeze.thaw()).toBe(false);
});

test("neither a freeze nor a pause ends the other", async () => {
  const { box, whileStill, beatsOn, staysStill } = await freezable();
  await whileStill(() => box.pause());
  await staysStill();
  await box.files.write("/out/while-paused", "x");
  await whileStill(() => box.resume().then(staysStill));
  await beatsOn();
});

test("execs and writes wait for the thaw, and one that is given up never runs", async () => {
  const { box, out, whileStill, staysStill } = await freezable();
  const stream = box.files.createWriteStream("/out/streamed");
  stream.write("before");
  const streamed = () => fs.readFileSync(join(out, "streamed"), "utf8");
  await expect.poll(streamed).toBe("before");
  const abort = new AbortController();
  const waiting = await whileStill(async () => {
    const calls = [box.run(sh("echo > /out/run")), box.files.write("/out/written", "x")];
    const givenUp = failureOf(box.run(sh("echo > /out/given-up"), { signal: abort.signal }));
    stream.end(" and after");
    await staysStill();
    abort.abort();
    await givenUp;
    await box.info();
    expect([fs.readdirSync(out), streamed()]).toEqual([["beats", "streamed"], "before"]);
    return calls;
  });
  await Promise.all(waiting);
  await expect.poll(streamed).toBe("before and after");
  expect(fs.readdirSync(out)).toEqual(["beats", "run", "streamed", "written"]);
});

for (const verb of ["stop", "kill", "restart"]) {
  test(`work fails if the box meets ${verb} under it`, async () => {
    const { box, whileStill } = await freezable();
    const failure = await failureOf(whileStill(() => box[verb]()));
    expect(failure).toMatchObject({ code: "unavailable", message: expect.stringContaining("stopped or restarted") });
  });
}

test("work that fails thaws the box", async () => {
  const { whileStill, beatsOn } = await freezable();
  await expect(whileStill(() => Promise.reject(new Error("its own")))).rejects.toThrow("its own");
  await beatsOn();
});

test("it tells of a file that is mapped for writing, and not of shared memory", async () => {
  const { whileStill, ready } = await freezable({ beating: false });
  const mapsFiles = () => whileStill(async (standstill) => standstill.mapsFiles);
  await ready("maps", "/dev/shm/memory");
  await ready("maps-privately", "/tmp/private");
  expect(await mapsFiles()).toBe(false);
  for (const path of ["/tmp/own", "/out/mounted"]) {
    const mapper = await ready("maps", path);
    expect(await mapsFiles()).toBe(true);
    await mapper.kill().then(() => mapper.wait());
    expect(await mapsFiles()).toBe(false);
  }
});

test("work fails if a process has got free of a tracer in the box", async () => {
  const rig = await freezable({ beating: false });
  const { tracer } = await rig.chain();
  await rig.whileStill(rig.staysStill);
  const failure = await failureOf(
    rig.whileStill(async () => {
      process.kill(tracer, "SIGKILL");
      await expect.poll(() => isAlive(tracer)).toBe(false);
    }),
  );
  expect(failure.code).toBe("unavailable");
  await rig.beatsOn();
});

test("memory maps of any length cost the keeper little memory", async () => {
  const { box, whileStill, ready } = await freezable({ beating: false });
  const folder = `/tmp${`/${"d".repeat(250)}`.repeat(15)}`;
  await box.files.mkdir(folder, { recursive: true });
  const mapsFiles = () => whileStill(async (standstill) => standstill.mapsFiles);
  await ready("maps-often", `${folder}/file`, "10");
  expect(await mapsFiles()).toBe(false);
  await ready("maps-often", `${folder}/file`, "40000");
  const doubts = await mapsFiles();
  const status = fs.readFileSync(`/proc/${(await box.info()).pid}/status`, "utf8");
  expect(Number(/^VmHWM:\s+(\d+)/m.exec(status)[1])).toBeLessThan(64 * 1024);
  expect(doubts).toBe(true);
});
