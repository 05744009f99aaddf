// Runs in the guest: node cases.mjs WHO CASE….
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { Runtime } from "holdfast";
import { HOG, read, report, until } from "./support.mjs";

const LIMITS = { memory: "32m", cpus: 0.5, pids: 10 };

const [who, ...wanted] = process.argv.slice(2);
const home = `${homedir()}/state`;
const runtime = await Runtime.open({ home, onWarning: (message) => console.log(`${who}: warned: ${message}`) });

async function started(options) {
  const box = await runtime.create(options);
  await box.start();
  return box;
}

async function assertFull(box) {
  const forker = await box.exec(["busy", "forks", "/tmp/children"]);
  await new Promise((resolve) => forker.stdout.once("data", resolve));
  assert.equal(String(await box.files.read("/tmp/children")), "9");
}

async function assertPauses(box, work) {
  const beats = async () => (await box.files.stat("/tmp/beats").catch(() => ({ size: 0 }))).size;
  const beatsOn = async () => {
    const before = await beats();
    await until(async () => (await beats()) > before);
  };
  await work();
  await beatsOn();
  await box.pause();
  const still = await beats();
  await runtime.run(["true"]);
  assert.equal(await beats(), still);
  await box.resume();
  await beatsOn();
}

const refused = (limits, message) => assert.rejects(runtime.create({ limits }), { code: "unsupported", message });

const cases = {
  async limits() {
    const box = await started({ limits: LIMITS });
    const cgroups = read(`${home}/boxes/${box.id}/cgroups`).split("\n");
    assert.equal((await box.run(HOG)).oom, true);
    assert.equal((await box.run(["sh", "-c", `${HOG.join(" ")}; sleep 1; kill -9 $$`])).oom, false);
    await assertFull(box);
    assert.ok((await box.stats()).memoryBytes > 0);

    const [before, startedAt] = [await box.stats(), Date.now()];
    await box.exec(["sh", "-c", "while :; do :; done"]);
    await until(async () => (await box.stats()).cpuMs > before.cpuMs + 500);
    const throttled = (folder) =>
      fs.existsSync(`${folder}/cpu.stat`) && /throttled [1-9]/.test(read(`${folder}/cpu.stat`));
    assert.ok(cgroups.some(throttled) && Date.now() - startedAt > 800);

    await box.stop({ graceMs: 0 });
    const scopeOf = (folder) => folder.replace(/\.scope\/box$/, ".scope");
    await until(() => !cgroups.map(scopeOf).some(fs.existsSync));
    const job = await started({ limits: { memory: "32m" }, cmd: HOG });
    assert.equal((await job.wait()).reason, "oom");
  },
  pids: async () => assertFull(await started({ limits: { pids: 10 } })),
  refusedOnVersion1: () => refused(LIMITS, /unified_cgroup_hierarchy=1/),
  refusedWithNoManager: () => refused(LIMITS, /enable-linger 1000/),
  async refusedWithNoCpu() {
    await refused(LIMITS, /Delegate=cpu memory pids/);
    assert.equal((await runtime.run(HOG, { limits: { memory: "32m" } })).oom, true);
  },

  leaveDetached: () => started({ name: "left", limits: LIMITS, detach: true }),
  async findDetached() {
    const box = await runtime.get("left");
    assert.equal((await box.info()).status, "running");
    assert.equal((await box.run(HOG)).oom, true);
    await box.remove({ force: true });
  },

  async pause() {
    for (const mode of ["hops", "execs", "vfork", "timer", "traces"]) {
      const box = await started();
      await assertPauses(box, () => box.exec(["busy", mode, "/tmp/beats"]));
      await box.remove({ force: true });
    }
  },
  async pauseBySignal() {
    const box = await started();
    const shell = await box.exec(["bash", "--norc"], { tty: true });
    let screen = "";
    shell.stdout.on("data", (bytes) => {
      screen += bytes;
    });
    await assertPauses(box, () => shell.stdin.write("busy threads /tmp/beats\n"));
    await assertPauses(box, () => box.exec(["busy", "vfork", "/tmp/beats"]));
    assert.doesNotMatch(screen, /Stopped/);
  },

  async review() {
    const source = fs.mkdtempSync(`${homedir()}/project-`);
    fs.writeFileSync(`${source}/file`, "real");
    const box = await started({ mounts: [{ source, target: "/project", mode: "review" }] });
    const { stdout } = await box.run(["sh", "-c", "echo ' and more' >> /project/file; cat /project/file"]);
    assert.deepEqual([stdout, read(`${source}/file`)], ["real and more\n", "real"]);
  },
};

for (const name of wanted) await report(who, name, cases[name]);
await runtime.close();
