// E2B's SDK against connect(), on one gateway on loopback. It is here since the SDK calls home unless it is told not to.
import assert from "node:assert";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { Readable } from "node:stream";
import { Sandbox } from "e2b";
import { withGateway } from "../gateway.js";
import { CLI, compare, median, milliseconds, timed } from "../measure.js";

const MIB = 1024 * 1024;
const [MANY, AT_ONCE] = [500, 20];
const SCRIPT = "true";

function withSdk(folder, work) {
  return withGateway(folder, (runtime, { url, token, pid }) => {
    const env = { ...process.env, HOLDFAST_URL: url, HOLDFAST_TOKEN: token };
    Object.assign(process.env, JSON.parse(execFileSync(CLI, ["e2b", "env", "--json"], { env })));
    return work(runtime, (field) => mebibytesOf(pid, field));
  });
}

function mebibytesOf(pid, field) {
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

function rowOf(work, ours, peer, peersWork, target, isMet) {
  return [work, milliseconds(ours), `${milliseconds(peer)}, ${peersWork}`, (ours / peer).toFixed(2), target, isMet];
}

function firstCommand(_runtime, folder) {
  return withSdk(folder, async (runtime) => {
    const made = [];
    const ours = async () => {
      const sandbox = await Sandbox.create();
      made.push(() => sandbox.kill());
      await sandbox.commands.run(SCRIPT);
    };
    const against = async (peersWork, options, command) => {
      const peer = async () => {
        const box = await runtime.create(options);
        made.push(() => box.remove({ force: true }));
        await box.run(command, { check: true });
      };
      const before = () => Promise.all(made.splice(0).map((remove) => remove()));
      const times = await compare({ rounds: 200, ours, peer, before }).finally(before);
      const [a, b] = [median(times.ours), median(times.peer)];
      return rowOf("Sandbox.create() and a first command", a, b, peersWork, "2.0", a <= 2 * b);
    };
    return [
      await against("connect()", { allowInternet: true }, ["bash", "-l", "-c", SCRIPT]),
      await against("connect(), with no network and no shell", {}, [SCRIPT]),
    ];
  });
}

/** Each `open` starts a long command, and gives what feeds it a line and awaits its echo, and what removes its box. */
async function holdMany(open) {
  const all = [];
  const ms = await timed(async () => {
    while (all.length < MANY) all.push(...(await Promise.all(Array.from({ length: AT_ONCE }, open))));
    // With all of their streams open, each is still reached.
    for (const echo of await Promise.all(all.map(({ finish }) => finish()))) assert.equal(echo, "end\n");
  });
  return { ms, removeAll: () => Promise.all(all.map(({ remove }) => remove())) };
}

async function manyAtOnce(_runtime, folder) {
  const command = "read word; echo $word";
  const measure = (openOn) =>
    withSdk(folder, async (runtime, memory) => {
      const before = memory("VmRSS");
      const { ms, removeAll } = await holdMany(() => openOn(runtime));
      const grown = memory("VmHWM") - before;
      await removeAll();
      return { ms, grown };
    });
  const ours = await measure(async () => {
    const sandbox = await Sandbox.create();
    const handle = await sandbox.commands.run(command, { background: true, stdin: true, timeoutMs: 0 });
    const finish = () => handle.sendStdin("end\n").then(async () => (await handle.wait()).stdout);
    return { finish, remove: () => sandbox.kill() };
  });
  const peer = await measure(async (runtime) => {
    const box = await runtime.create({ allowInternet: true });
    const { stdin, stdout } = await box.exec(["bash", "-l", "-c", command], { stdin: true });
    const finish = async () => stdin.end("end\n") && Buffer.concat(await stdout.toArray()).toString();
    return { finish, remove: () => box.remove({ force: true }) };
  });
  const work = `${MANY} sandboxes with long commands; the gateway grows by ${ours.grown.toFixed(0)} MiB`;
  return [rowOf(work, ours.ms, peer.ms, `connect(), ${peer.grown.toFixed(0)} MiB`, "all answer", true)];
}

function* piecesOf(mebibytes) {
  const piece = Buffer.alloc(MIB / 16, "x");
  for (let count = 0; count < 16 * mebibytes; count++) yield piece;
}

const UPLOADS = {
  "as a stream": (sandbox, size) => sandbox.files.write("large", Readable.toWeb(Readable.from(piecesOf(size)))),
  "as a form": (sandbox, size) => sandbox.files.write("large", new Blob([...piecesOf(size)])),
};

/** Flat means that the last 768 MiB add at most a fiftieth of that to the most that the gateway has held. */
async function largeUploads(_runtime, folder) {
  const rows = [];
  for (const [form, upload] of Object.entries(UPLOADS)) {
    await withSdk(folder, async (runtime, memory) => {
      const [sandbox, box] = [await Sandbox.create({ requestTimeoutMs: 0 }), await runtime.create()];
      await upload(sandbox, 256);
      const before = memory("VmHWM");
      const ours = await timed(() => upload(sandbox, 1024));
      const after = memory("VmHWM");
      assert.equal((await sandbox.files.getInfo("large")).size, 1024 * MIB);
      await Promise.all([sandbox.kill(), box.start()]);
      const peer = await timed(() => box.files.write("large", Readable.from(piecesOf(1024))));
      await box.remove({ force: true });
      const work = `1 GiB ${form}; the gateway's peak is ${after.toFixed(0)} MiB, and ${before.toFixed(0)} for 256 MiB`;
      rows.push(rowOf(work, ours, peer, "connect()", "flat memory", after - before <= 768 / 50));
    });
  }
  return rows;
}

export const E2B_CASES = { "e2b-start": firstCommand, "e2b-many": manyAtOnce, "e2b-upload": largeUploads };
