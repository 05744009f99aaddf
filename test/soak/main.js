// Reads the soak's flags, and runs each part in PID, mount, IPC and network namespaces of its own.
import { spawn, spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { ROOT } from "../../scripts/project.js";
import { inOwnNetwork, isRoot } from "../../scripts/system.js";
import { namesIn } from "./processes.js";

/** These are other scripts' work, by the words that run them with a seed. */
const BORROWED = {
  faults: () => ["scripts/test.js", "test/faults"],
  long: () => [
    "scripts/test.js",
    "--long",
    "limits/guest",
    "images/debian",
    "images/running",
    "trees/umoci",
    "vm/features",
    "test/install",
  ],
  fuzz: (seed) => ["scripts/fuzz.js", "--seed", `${seed}`],
};
const PARTS = ["lifecycles", "pool", ...Object.keys(BORROWED)];
/** Each with its least value and its default. */
const NUMBERS = {
  seed: [1, randomInt(1, 2 ** 31)],
  lives: [1, 10_000],
  seconds: [1, 600],
  "at-once": [1, 8],
  clients: [2, 3],
  members: [2, 3],
  "kill-every": [10, 500],
  "client-lease": [1, 30],
};
const USAGE = `npm run soak -- [--part ${PARTS.join("|")}]… [--skip-memory] [--keep] ${Object.keys(NUMBERS)
  .map((name) => `[--${name} N]`)
  .join(" ")}`;

function readFlags() {
  const options = {
    ...Object.fromEntries(Object.keys(NUMBERS).map((name) => [name, { type: "string" }])),
    part: { type: "string", multiple: true, default: PARTS },
    "skip-memory": { type: "boolean" },
    keep: { type: "boolean" },
  };
  try {
    const { values } = parseArgs({ options });
    for (const [name, [least, usual]] of Object.entries(NUMBERS)) {
      values[name] = Number(values[name] ?? usual);
      if (!Number.isSafeInteger(values[name]) || values[name] < least)
        throw new Error(`--${name} takes a whole number from ${least}.`);
    }
    for (const part of values.part) if (!PARTS.includes(part)) throw new Error(`There is no part "${part}".`);
    return values;
  } catch (error) {
    console.error(`${error.message}\nUsage: ${USAGE}`);
    process.exit(2);
  }
}

/** Boxes that were up when their namespace ended have left cgroups, and folders that only a keeper can enter. */
function clearAway(folder, home) {
  const built = join(ROOT, "dist/keeper");
  const keeper = join(
    built,
    namesIn(built).find((name) => name.startsWith(`keeper-${process.arch}-`)),
  );
  for (const each of [home, ...namesIn(`${home}/orgs`).map((id) => `${home}/orgs/${id}`)]) {
    for (const id of namesIn(`${each}/boxes`)) spawnSync(keeper, ["destroy", `${each}/boxes/${id}`]);
  }
  spawnSync(keeper, ["destroy", folder]);
}

async function runPart(part, flags, signal) {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "holdfast-soak-")));
  const [home, temporary] = [join(folder, "home"), join(folder, "tmp")];
  fs.chmodSync(folder, 0o755);
  fs.mkdirSync(temporary);
  const { "at-once": atOnce, "kill-every": killEveryMs, "skip-memory": skipsMemory, ...rest } = flags;
  const settings = { ...rest, part, atOnce, killEveryMs, checksMemory: !skipsMemory, folder, home, temporary };
  const [unshare, ...words] = inOwnNetwork(isRoot);
  // The shell stays, as the init that reaps orphans.
  const command = ["sh", "-c", '"$@"; exit', "init", process.execPath, "test/soak/part.js", JSON.stringify(settings)];
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    TMPDIR: temporary,
    HOLDFAST_KEEPER: process.env.HOLDFAST_KEEPER,
  };
  const child = spawn(unshare, ["--pid", "--ipc", "--kill-child", "--mount-proc", ...words, ...command], {
    cwd: ROOT,
    env,
    stdio: ["ignore", 1, 2],
  });
  signal.onabort = () => child.kill("SIGKILL");
  const [status] = await once(child, "close");
  if (flags.keep) console.log(`Kept: ${folder}`);
  else clearAway(folder, home);
  return status === 0;
}

function borrow(part, { seed }) {
  return spawnSync(process.execPath, BORROWED[part](seed), { cwd: ROOT, stdio: "inherit" }).status === 0;
}

const [flags, stopping, failed] = [readFlags(), new AbortController(), []];
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stopping.abort());
for (const part of flags.part) {
  if (stopping.signal.aborted) break;
  console.log(`\n== ${part}, with --seed ${flags.seed}`);
  if (!(await (part in BORROWED ? borrow : runPart)(part, flags, stopping.signal))) failed.push(part);
}
if (failed.length > 0) console.log(`\nFailed: ${failed.join(", ")}`);
process.exitCode = failed.length > 0 ? 1 : 0;
