// npm run fuzz [-- TARGET… [--seconds N] [--seed N]]: fuzzes the keeper with libFuzzer, and the client with fast-check.
import { spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildTargets } from "../test/fuzz/build.js";
import { TARGETS, writeSeeds } from "../test/fuzz/seeds.js";
import { build, installDependencies, ROOT } from "./project.js";
import { isRoot, providePackages, scratchFolder } from "./system.js";

/** The suites whose properties make up each of the client's targets. */
const PROPERTIES = {
  client: ["fuzz/client", "unit/client"],
  policies: ["fuzz/policies", "policy/read", "policy/calls", "policy/paths"],
  references: ["fuzz/references", "registry/names", "registry/manifests"],
  layers: ["fuzz/layers", "trees/tar"],
  streams: ["fuzz/streams", "egress/splice-server-name", "egress/splice-requests", "egress/websocket"],
};
const FUZZER_LIMITS = ["-max_len=4096", "-timeout=30", "-rss_limit_mb=1024", "-malloc_limit_mb=64"];
// A flood costs as much as a thousand other inputs, and would otherwise take up most of the time.
const FAVOUR_QUICK_INPUTS = "-entropic_scale_per_exec_time=1";
// The corpus grows from run to run, and findings are kept beside it.
const KEPT = join(ROOT, ".cache/fuzz");

function refuse(problem) {
  console.error(problem);
  process.exit(2);
}

function readArguments() {
  const known = [...TARGETS, ...Object.keys(PROPERTIES)];
  const usage = `Usage: npm run fuzz [-- TARGET… [--seconds N] [--seed N]]\nThe targets: ${known.join(", ")}`;
  const options = {
    seconds: { type: "string", default: "30" },
    seed: { type: "string", default: String(randomInt(1, 2 ** 31)) },
  };
  const { values, positionals } = parseArgs({ options, allowPositionals: true, strict: false });
  const isSound = Object.entries(values).every(([name, value]) => name in options && /^[1-9]\d{0,9}$/.test(value));
  if (!isSound || !positionals.every((name) => known.includes(name))) refuse(usage);
  return { ...values, targets: positionals.length > 0 ? positionals : known };
}

function buildFuzzer() {
  const missing = providePackages(["clang-14", "llvm-symbolizer-14", "unshare"]);
  if (missing.length > 0) refuse(`The keeper's targets need: sudo apt-get install ${missing.join(" ")}`);
  return buildTargets(scratchFolder(), "clang-14");
}

function fuzzKeeper(fuzzer, target, { seconds, seed }) {
  const [corpus, seeds] = [join(KEPT, target), scratchFolder()];
  fs.mkdirSync(corpus, { recursive: true });
  writeSeeds(target, seeds);
  // The keeper's code can make no system call at all, so this is a second fence.
  const fence = ["--net", "--pid", "--ipc", "--kill-child", "--mount-proc", ...(isRoot ? [] : ["--map-root-user"])];
  const flags = [`-max_total_time=${seconds}`, `-seed=${seed}`, `-artifact_prefix=${corpus}-`, ...FUZZER_LIMITS];
  // The shell stays as PID 1, which would not get the signal of an abort().
  const words = [...fence, "sh", "-c", '"$@"; exit $?', "sh", fuzzer, ...flags, FAVOUR_QUICK_INPUTS, corpus, seeds];
  const env = { ...process.env, HOLDFAST_FUZZ_TARGET: target };
  const { status, stderr } = spawnSync("unshare", words, { env, encoding: "utf8", maxBuffer: Infinity });
  const [, runs, edges] = /^#(\d+)\s+DONE\s+cov: (\d+)/m.exec(stderr) ?? [];
  const isClean = status === 0 && runs !== undefined;
  console.log(isClean ? `${runs} inputs reached ${edges} edges` : stderr.replace(/^#\d+\s.*\n/gm, ""));
  return isClean;
}

function fuzzClient(target, { seconds, seed }) {
  const files = PROPERTIES[target].map((suite) => `test/${suite}.test.ts`);
  const count = files.flatMap((file) => fs.readFileSync(join(ROOT, file), "utf8").match(/fc\.assert\(/g)).length;
  const ms = Math.ceil((seconds * 1000) / count);
  const env = {
    ...process.env,
    HOLDFAST_FUZZ: JSON.stringify({ seed: Number(seed), ms }),
    NODE_OPTIONS: "--max-old-space-size=1024",
  };
  const words = [
    "node_modules/vitest/vitest.mjs",
    "run",
    "--maxWorkers=1",
    `--testTimeout=${2 * ms + 300_000}`,
    ...files,
  ];
  return spawnSync(process.execPath, words, { cwd: ROOT, env, stdio: "inherit" }).status === 0;
}

const { targets, ...how } = readArguments();
const fuzzer = targets.some((target) => TARGETS.includes(target)) && buildFuzzer();
if (targets.some((target) => target in PROPERTIES)) {
  installDependencies();
  build();
}
const failed = targets.filter((target) => {
  console.log(`\n== ${target} --seconds ${how.seconds} --seed ${how.seed}`);
  return !(target in PROPERTIES ? fuzzClient(target, how) : fuzzKeeper(fuzzer, target, how));
});
console.log(failed.length > 0 ? `\nFindings in: ${failed.join(", ")}` : "\nNo findings");
process.exitCode = failed.length > 0 ? 1 : 0;
