// Runs in the guest, and puts deploy/systemd/holdfast.service through its life. Each case goes on from the last.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { promisify } from "node:util";
import { connect } from "holdfast";
import { HOG, read, report, until } from "./support.mjs";

const HOME = "/var/lib/holdfast";
// Not the default, so that only the environment file can have chosen it.
const ADDRESS = "127.0.0.1:7500";
const MEMORY_BYTES = 32 * 2 ** 20;
const VICTIM = ["sh", "-c", "echo 1000 > /proc/self/oom_score_adj; echo; exec tail -f /dev/null"];

const run = promisify(execFile);
const systemctl = async (...words) => (await run("systemctl", [...words, "holdfast"])).stdout.trim();
const property = (name) => systemctl("show", "--value", "--property", name);
const journal = async () => (await run("journalctl", ["--unit=holdfast", "--output=cat"])).stdout;

let runtime;
let limited;
let unlimited;
let atFirst;

async function started(limits) {
  const box = await runtime.create({ cmd: ["sleep", "infinity"], detach: true, limits });
  await box.start();
  return box;
}

/** As the machine sees them, each with the memory limit of its cgroup. */
function mainProcesses() {
  const isMain = (pid) => {
    try {
      return read(`/proc/${pid}/comm`) === "sleep";
    } catch {
      return false;
    }
  };
  const limitOf = (pid) => read(`/sys/fs/cgroup${read(`/proc/${pid}/cgroup`).slice("0::".length)}/memory.max`);
  return fs
    .readdirSync("/proc")
    .filter(isMain)
    .map((pid) => ({ pid, limit: limitOf(pid) }));
}

async function identify(box) {
  const { status, generation, pid } = await box.info();
  assert.equal(status, "running");
  assert.equal((await box.run(["echo", "here"])).stdout, "here\n");
  return { generation, pid };
}

const survey = async () => ({ boxes: await Promise.all([limited, unlimited].map(identify)), mains: mainProcesses() });

async function assertBoxesOutlive(disturb) {
  const gateway = await property("MainPID");
  assert.notEqual(gateway, "0");
  await disturb(gateway);
  assert.deepEqual(await survey(), atFirst);
  assert.equal((await limited.run(HOG)).oom, true);
  assert.notEqual(await property("MainPID"), gateway);
}

const cases = {
  async verify() {
    // A setting that it does not know is only a warning.
    const { stdout, stderr } = await run("systemd-analyze", ["verify", "holdfast.service"]);
    assert.equal(stdout + stderr, "");
  },

  async start() {
    fs.mkdirSync("/etc/holdfast");
    fs.writeFileSync("/etc/holdfast/gateway.env", `HOLDFAST_SERVE_FLAGS=--listen ${ADDRESS}\n`);
    await systemctl("start");
    runtime = await connect({ url: `http://${ADDRESS}`, token: read(`${HOME}/admin-token`) });
    assert.equal(fs.statSync(HOME).mode & 0o777, 0o700);
    limited = await started({ memory: MEMORY_BYTES });
    unlimited = await started();
    atFirst = await survey();
    assert.deepEqual(atFirst.mains.map(({ limit }) => limit).sort(), [String(MEMORY_BYTES), "max"]);
  },

  async machineOutOfMemory() {
    const gateway = await property("MainPID");
    const victim = await unlimited.exec(VICTIM);
    await once(victim.stdout, "data");
    fs.writeFileSync("/proc/sysrq-trigger", "f");
    await until(async () => (await journal()).includes("killed by the OOM killer"));
    assert.deepEqual([await property("ActiveState"), await property("MainPID")], ["active", gateway]);
  },

  restart: () => assertBoxesOutlive(() => systemctl("restart")),

  crash: () =>
    assertBoxesOutlive(async (gateway) => {
      process.kill(Number(gateway), "SIGKILL");
      await until(async () => (await property("NRestarts")) === "1");
      await systemctl("start"); // this only waits for the start that is under way
    }),

  // With no start after it, which would take seconds and show no more than the restart's did.
  async stopAndReload() {
    await systemctl("stop");
    await run("systemctl", ["daemon-reload"]);
    assert.equal(await property("Result"), "success");
    assert.deepEqual(mainProcesses(), atFirst.mains);
    for (const { pid } of atFirst.boxes) assert.ok(fs.existsSync(`/proc/${pid}`));
  },

  async journal() {
    const lines = await journal();
    assert.match(lines, /"event":"listening"/);
    assert.doesNotMatch(lines, /hf\w*_|http\S*#|"level":"error"/);
  },
};

for (const [name, test] of Object.entries(cases)) {
  if (await report("the unit", name, test)) continue;
  console.log(await journal());
  break;
}
await runtime?.close();
