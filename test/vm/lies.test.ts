// What the host makes of a guest whose keeper has been replaced.
import { expect } from "vitest";
import { Destination, Phase, Reply, Request } from "../../src/keeper/protocol.ts";
import { Writer } from "../../src/keeper/wire.ts";
import { setVariable } from "../images/support.ts";
import { readProc } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import { falseBox, Port, refuse } from "./liar.ts";
import { helpersOf, machinesOf, test } from "./rig.ts";

const MIB = 1024 ** 2;
const silence = () => {};

async function started(options?) {
  const rig = await falseBox(options);
  await rig.box.start();
  return rig;
}

async function supervised() {
  const rig = await started({ allow: ["a.test"] });
  rig.guest.send(0, Port.summon);
  await expect.poll(() => rig.guest.supervisor).toBeDefined();
  rig.guest.notify(1);
  await expect.poll(() => rig.guest.supervisor.applied).toEqual([1]);
  return { ...rig, lane: rig.guest.supervisor.lane };
}

test("while it tells no lie, the false guest passes for a box", async () => {
  const { box, home } = await started();
  expect([(await box.info()).status, machinesOf(home).length > 0]).toEqual(["running", true]);
  await box.stop();
  await expect.poll(() => machinesOf(home)).toEqual([]);
  expect((await box.info()).problem).toBeNull();
});

test("a boot that hangs times out, and its console comes escaped", async () => {
  setVariable("HOLDFAST_VM_BOOT_TIMEOUT", "1s");
  const { box, guest, home } = await falseBox();
  guest.lies.boot = silence;
  const { code, message } = await failureOf(box.start());
  expect([code, message]).toEqual(["boot_failed", expect.stringMatching(/did not boot in time.*HOLDFAST_VM_BOOT/)]);
  expect(message).not.toContain("\x1b");
  expect(await box.info()).toMatchObject({ status: "stopped", reason: "boot_failed" });
  await expect.poll(() => machinesOf(home)).toEqual([]);
});

test.each([
  ["a frame that is too large", (guest) => guest.send(1, Port.data, new Writer().raw(Buffer.alloc(65 * 1024)))],
  ["a frame of no known type", (guest) => guest.send(0, 99)],
  ["more credit than a window", (guest, lane) => guest.send(lane.id, Port.credit, new Writer().u32(MIB))],
  ["a policy that nobody sent", (_guest, lane) => lane.reply(7, Reply.revised, new Writer().blob(""))],
  [
    "another generation's state",
    (guest, lane) => {
      guest.generation++;
      lane.reply(0, Reply.state, guest.state());
    },
  ],
  [
    "more bytes than it has credit for",
    (guest, lane) => guest.send(lane.id, Port.data, new Writer().raw(Buffer.alloc(60 * 1024))),
  ],
])("%s ends the machine, and the box says why", async (_, lie) => {
  const { box, guest, home } = await started();
  guest.lies[Request.list] = (lane) => lie(guest, lane);
  await box.processes();
  expect((await box.wait()).problem).toMatch(/broke the protocol.*\n {2}False QEMU \\.*2Jstarts/);
  await expect.poll(() => machinesOf(home)).toEqual([]);
});

test("one that says it has ended loses its files before anyone hears that", async () => {
  const { box, guest } = await started();
  const { pid } = await box.info();
  expect(helpersOf(pid).virtiofsd).toBeDefined();
  guest.phase = Phase.ended;
  expect([(await box.info()).status, helpersOf(pid).virtiofsd]).toEqual(["stopped", undefined]);
});

test("it cannot say so in a frame that the host does not read", async () => {
  const { box, guest } = await started();
  guest.lies[Request.status] = (lane, channel) => lane.reply(channel, Reply.done, guest.state(Phase.ended));
  expect(await box.info()).toMatchObject({ status: "unknown", problem: expect.stringMatching("wrong kind of reply") });
  await box.remove({ force: true });
});

test.each([
  ["refuses", refuse],
  ["hangs up", (lane) => lane.hangUp()],
  ["says nothing", silence],
])("a stop ends one that %s", async (_, lie) => {
  const { box, guest, home } = await started();
  guest.lies[Request.stop] = lie;
  await box.stop({ graceMs: 0 });
  expect([(await box.info()).status, machinesOf(home)]).toEqual(["stopped", []]);
});

test("the host holds it to the box's timeout", async () => {
  const { box } = await started({ cmd: ["sleep", "9"], timeoutMs: 1 });
  expect((await box.wait()).problem).toMatch("ran on past its timeout");
});

test("its supervisor is cut off unless it has gone by the new policy", async () => {
  const { box, guest, lane } = await supervised();
  await box.allow(["b.test"]);
  guest.notify(2);
  await expect.poll(() => guest.supervisor.applied).toEqual([1, 2]);
  expect(lane.isClosed).toBe(false);
  await box.setPolicy({ version: 1 });
  await expect.poll(() => lane.isClosed).toBe(true);
});

test("it cannot have a policy confirmed early, and go back to the old one", async () => {
  const { guest, lane } = await supervised();
  guest.notify(2 ** 40);
  await expect.poll(() => guest.supervisor.applied).toEqual([1, 2 ** 40]);
  guest.notify(1);
  await expect.poll(() => lane.isClosed).toBe(true);
  expect(guest.supervisor.applied).toHaveLength(2);
});

test("hanging up on a new policy does not pass for taking it", async () => {
  const { box, guest } = await started({ allow: ["a.test"] });
  guest.lies[Request.revise] = (lane) => lane.hangUp();
  expect((await failureOf(box.setPolicy({ version: 1 }))).message).toMatch("may not be in force");
});

test("whatever program it names, a host that no rule has is denied", async () => {
  const { box, guest, lane } = await supervised();
  const denied = new Promise((resolve) => {
    guest.lies[Request.deny] = resolve;
  });
  const ask = new Writer().u64(1).u8(Destination.name).blob("b.test").u32(443).u8(true).u32(1).blob("/bin/curl").u8(0);
  lane.reply(guest.supervisor.channel, Reply.ask, ask);
  await denied;
  expect((await box.events({ follow: false }).next()).value).toMatchObject({ host: "b.test", verdict: "deny" });
});

test("a flood of frames leaves the host's keeper its size", async () => {
  const { box, guest } = await started();
  const { pid } = await box.info();
  const peak = () => Number(/VmHWM:\s+(\d+)/.exec(readProc(pid, "status"))[1]) * 1024;
  const before = peak();
  const chatter = [Port.summon, Port.close].map((type) => new Writer().frame(12_345, type));
  const flood = Buffer.concat([
    ...Array(2000).fill(chatter).flat(),
    new Writer().raw(Buffer.alloc(60 * 1024)).frame(12_345, Port.data),
  ]);
  for (let sent = 0; sent < 64 * MIB; sent += flood.length)
    await new Promise((done) => guest.socket.write(flood, done));
  expect([(await box.info()).status, peak() - before < 4 * MIB]).toEqual(["running", true]);
});
