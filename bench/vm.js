// The vm driver, beside the same QEMU with a bare init, and beside a namespace box.
import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { field } from "./idle.js";
import { compare, median, milliseconds, timed } from "./measure.js";

const GUEST = join(import.meta.dirname, "../.cache/guest/vm");
const MIB = 1024 ** 2;
const BULK_BYTES = 128 * MIB;
const SMALL_FILES = 1000;
const IDLE_MACHINES = 8;
// A guest reports its free pages in batches, two seconds apart.
const SETTLE_MS = 15_000;
const WATCH_MS = 5000;
const BARE_INIT = '#include <unistd.h>\nint main(void) { return write(1, "up\\n", 3) < 0 || pause(); }';

// The figures in docs/performance.md are emulation's. Set this to kvm for your own.
process.env.HOLDFAST_ACCEL ??= "tcg";

function childrenOf(pid) {
  return fs.readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
}

async function started(runtime, driver) {
  if (!fs.existsSync(`${process.env.HOLDFAST_HOME}/vm`))
    fs.cpSync(GUEST, `${process.env.HOLDFAST_HOME}/vm`, { recursive: true });
  const box = await runtime.create({ driver, autoRemove: true });
  await box.start();
  return box;
}

/** A box's own command line, less its devices: the same board, processors, memory, kernel and kernel's flags. */
async function bareWords(runtime, folder) {
  const box = await started(runtime, "vm");
  const lines = childrenOf((await box.info()).pid).map((pid) => fs.readFileSync(`/proc/${pid}/cmdline`, "utf8"));
  const words = lines
    .find((line) => line.includes("-initrd"))
    .split("\0")
    .slice(0, -1);
  await box.remove({ force: true });
  execFileSync("musl-gcc", ["-static", "-xc", "-", "-o", "init"], { cwd: folder, input: BARE_INIT });
  execFileSync("sh", ["-c", "echo init | busybox cpio -o -H newc > bare.cpio 2>&-"], { cwd: folder });
  const { files } = JSON.parse(fs.readFileSync(`${GUEST}/guest.json`, "utf8"));
  const boot = ["-kernel", `${GUEST}/${files}/kernel`, "-initrd", `${folder}/bare.cpio`, "-append", words.at(-1)];
  return [...words.slice(0, words.indexOf("-object")), "-serial", "stdio", ...boot];
}

async function measureStart(runtime, folder) {
  const [qemu, ...words] = await bareWords(runtime, folder);
  const leftovers = [];
  const before = () => leftovers.pop()?.();
  const ours = async () => {
    const box = await started(runtime, "vm");
    leftovers.push(() => box.remove({ force: true }));
  };
  const peer = async () => {
    const child = spawn(qemu, words, { stdio: ["ignore", "pipe", "inherit"] });
    leftovers.push(() => child.kill("SIGKILL") && once(child, "exit"));
    let said = "";
    while (!/^up/m.test(said)) said += await once(child.stdout, "data");
  };
  return compare({ rounds: 20, ours, peer, before }).finally(before);
}

/** The same work in a box of each driver. */
function inBoth(key, work, rounds, act, bytes) {
  const measure = async (runtime) => {
    const boxes = [await started(runtime, "vm"), await started(runtime, "namespace")];
    const times = await compare({ rounds, ours: () => act(boxes[0]), peer: () => act(boxes[1]) });
    for (const box of boxes) await box.remove({ force: true });
    const rate = bytes && Math.round(bytes / MIB / (median(times.ours) / 1000));
    return { ...times, note: rate && `${work}: ${rate} MiB/s.` };
  };
  return { key, work, peer: "a namespace box", measure };
}

async function drain(stream) {
  let bytes = 0;
  for await (const chunk of stream) bytes += chunk.length;
  assert.equal(bytes, BULK_BYTES);
}

export function vmCases(folder) {
  const shell = (script) => (box) => box.run(["sh", "-c", script], { check: true });
  const bulk = (key, work, act) => inBoth(key, `vm: ${work}`, 5, act, BULK_BYTES);
  const zeroes = Buffer.alloc(BULK_BYTES);
  const count = `bs=1M count=${BULK_BYTES / MIB} status=none`;
  const written = new WeakSet();
  return [
    {
      key: "vm-start",
      work: "vm: create and start",
      peer: "the same QEMU and kernel to a bare init",
      atMost: 1.3,
      measure: (runtime) => measureStart(runtime, folder),
    },
    inBoth("vm-exec", 'vm: box.run(["true"])', 100, (box) => box.run(["true"], { check: true })),
    bulk("vm-stream", "128 MiB of output", async (box) =>
      drain((await box.exec(["sh", "-c", `dd if=/dev/zero ${count}`])).stdout),
    ),
    bulk("vm-stream", "128 MiB of input", (box) => box.run(["sh", "-c", "cat >/dev/null"], { input: zeroes })),
    bulk("vm-files", "write a file of 128 MiB", shell(`dd if=/dev/zero of=/tmp/large ${count}`)),
    bulk("vm-files", "read a file of 128 MiB, uncached", async (box) => {
      if (!written.has(box)) await shell(`dd if=/dev/zero of=/tmp/large ${count}`)(box);
      written.add(box);
      await shell(`dd if=/tmp/large of=/dev/null iflag=direct ${count}`)(box);
    }),
    inBoth(
      "vm-files",
      `vm: make and remove ${SMALL_FILES} small files`,
      3,
      shell(`mkdir /tmp/many; for n in $(seq ${SMALL_FILES}); do echo $n > /tmp/many/$n; done; rm -r /tmp/many`),
    ),
  ];
}

export async function measureIdleMachines(runtime) {
  const boxes = [];
  const startMs = await timed(async () => {
    while (boxes.length < IDLE_MACHINES) boxes.push(await started(runtime, "vm"));
  });
  await setTimeout(SETTLE_MS);
  const inners = await Promise.all(boxes.map(async (box) => (await box.info()).pid));
  const pids = inners.flatMap((pid) => [field(pid, "status", "PPid"), pid, ...childrenOf(pid)]);
  const total = (read) => pids.reduce((sum, pid) => sum + read(pid), 0) / IDLE_MACHINES;
  const ticks = () =>
    total((pid) => {
      const fields = fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
      return Number(fields[11]) + Number(fields[12]);
    });
  const before = ticks();
  await setTimeout(WATCH_MS);
  const percent = (ticks() - before) / (WATCH_MS / 1000);
  // Only root may read another user namespace's PSS. RSS counts QEMU's libraries for each.
  const [file, name] = process.geteuid() === 0 ? ["smaps_rollup", "Pss"] : ["status", "VmRSS"];
  const mib = Math.round(total((pid) => field(pid, file, name)) / 1024);
  for (const box of boxes) await box.remove({ force: true });
  return (
    `Idle vm of 2 GiB: ${mib} MiB ${name === "Pss" ? "PSS" : "RSS"} and ${percent.toFixed(1)}% of a processor each, ` +
    `among ${IDLE_MACHINES} that started in ${milliseconds(startMs)}.`
  );
}
