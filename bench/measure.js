import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { cpus, release, tmpdir } from "node:os";
import { join } from "node:path";
import { Runtime } from "holdfast";

export const CLI = join(import.meta.dirname, "../entry/holdfast.cjs");

/** That variable triples Node's own start, which would flatter a ratio to it. */
export function withoutExtraRoots() {
  const { NODE_EXTRA_CA_CERTS: _, ...env } = process.env;
  return env;
}

export function percentile(values, rank) {
  return values.toSorted((a, b) => a - b)[Math.floor((values.length * rank) / 100)];
}

export function median(values) {
  return percentile(values, 50);
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * Times in ms. The two take turns, and turns at going first, so that the machine's mood hits both alike. `before` runs
 * ahead of each turn, and is not timed.
 */
export async function compare({ ours, peer, rounds, before }) {
  const times = { ours: [], peer: [] };
  const warmUp = Math.ceil(rounds / 10);
  for (let round = 0; round < warmUp + rounds; round++) {
    const turns = Object.entries({ ours, peer });
    for (const [side, work] of round % 2 ? turns.reverse() : turns) {
      await before?.();
      times[side].push(await timed(work));
    }
  }
  return { ours: times.ours.slice(warmUp), peer: times.peer.slice(warmUp) };
}

/** Runs a program with its output piped and read, as a box's is. Resolves to the count of bytes on stdout. */
export function runProgram([program, ...args], env = process.env, cwd = undefined) {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env, cwd, stdio: ["ignore", "pipe", "pipe"] });
    let [bytes, errors] = [0, ""];
    child.stdout.on("data", (chunk) => {
      bytes += chunk.length;
    });
    child.stderr.on("data", (chunk) => {
      errors += chunk;
    });
    child.on("error", reject).on("close", (status) => {
      if (status === 0) resolve(bytes);
      else reject(new Error(`${program} exited with ${status}: ${errors}`));
    });
  });
}

/** In ms, of all its threads. */
export function processorTime(pid) {
  const threads = fs.readdirSync(`/proc/${pid}/task`);
  const nanoseconds = (id) => Number.parseInt(fs.readFileSync(`/proc/${pid}/task/${id}/schedstat`, "utf8"), 10);
  return threads.reduce((sum, id) => sum + nanoseconds(id), 0) / 1e6;
}

export function isChosen(key) {
  return process.argv.length <= 2 || process.argv.includes(key);
}

export function milliseconds(time) {
  return `${time.toFixed(time < 100 ? 2 : 0)} ms`;
}

export function printRow(...cells) {
  console.log(`| ${cells.join(" | ")} |`);
}

export function printHeading(...columns) {
  const who = process.geteuid() === 0 ? "root" : "an ordinary user";
  console.log(`\nAs ${who}: ${cpus().length} x ${cpus()[0].model}, Linux ${release()}, Node ${process.version}\n`);
  printRow(...columns);
  printRow(...columns.map(() => "---"));
}

/** `work` gets a runtime on a fresh home, which the CLI uses too, and a folder for its own files. */
export async function withRuntime(work) {
  const folder = fs.mkdtempSync(join(tmpdir(), "holdfast-bench-"));
  process.env.HOLDFAST_HOME = join(folder, "home");
  const runtime = await Runtime.open();
  try {
    await work(runtime, folder);
  } finally {
    await runtime.close();
    fs.rmSync(folder, { recursive: true });
  }
}
