import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { onTestFinished, test } from "vitest";
import { Runtime } from "../../src/index.ts";
import { removeTree } from "../../src/keeper/remove.ts";

export const ROOT = join(import.meta.dirname, "../..");
export const DEBIAN = join(ROOT, ".cache/debian.tar");
export const isRoot = process.geteuid() === 0;
/** Root's `npm test` runs suites again as an ordinary user, less the long cases in which that changes nothing. */
export const isRepeat = !!process.env.HOLDFAST_TEST_REPEAT;
/** A few cases take too long for every run. The soak has them. */
export const isLong = !!process.env.HOLDFAST_TEST_LONG;

const revision = fs.readFileSync(join(ROOT, "dist/keeper/revision"), "utf8").trim();
export const KEEPER = process.env.HOLDFAST_KEEPER ?? join(ROOT, `dist/keeper/keeper-${process.arch}-${revision}`);

export const findKeeper = async () => KEEPER;

/** Takes the name of a program, or the absolute path of any file. */
export function isInstalled(program) {
  return [...process.env.PATH.split(":"), "/usr/sbin"].some((folder) => fs.existsSync(resolve(folder, program)));
}

/** `npm test` names what is missing, and fails for it in CI. */
export function testWith(...programs) {
  return test.skipIf(!programs.every(isInstalled));
}

/** A folder that goes when the test ends, whatever a box has left in it. */
export function tempFolder(name = "", atEnd = onTestFinished) {
  const top = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "holdfast-")));
  atEnd(() => removeTree(findKeeper, top));
  fs.chmodSync(top, 0o755);
  fs.mkdirSync(join(top, name), { recursive: true });
  return join(top, name);
}

/** A home whose boxes, detached ones too, are ended when the test ends. One with a name of its own starts empty. */
export function tempHome(name = "home") {
  const home = tempFolder(name);
  if (name === "home") fs.symlinkSync(process.env.HOLDFAST_TEST_LAYERS, join(home, "layers"));
  onTestFinished(() => {
    const boxes = join(home, "boxes");
    if (!fs.statSync(boxes, { throwIfNoEntry: false })?.isDirectory()) return;
    for (const id of fs.readdirSync(boxes)) execFileSync(KEEPER, ["kill", join(boxes, id), "-1"]);
  });
  return home;
}

export async function openRuntime(home = tempHome()) {
  const runtime = await Runtime.open({ home });
  onTestFinished(() => runtime.close());
  return runtime;
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(join(folder, name, ".."), { recursive: true });
    fs.writeFileSync(join(folder, name), content, { mode: String(content).startsWith("#!") ? 0o755 : 0o644 });
  }
  return folder;
}

/** A PATH whose compilers do not optimize, for tests that need a keeper compiled and do not care how well. */
export function pathWithQuickCompilers(atEnd = onTestFinished) {
  const shims = ["cc", "x86_64-linux-musl-gcc", "aarch64-linux-gnu-gcc"]
    .filter(isInstalled)
    .map((name) => [name, `#!/bin/sh\nPATH="${process.env.PATH}" exec ${name} "$@" -O0 -U_FORTIFY_SOURCE -w\n`]);
  return `${writeFiles(tempFolder("bin", atEnd), Object.fromEntries(shims))}:${process.env.PATH}`;
}

export function readProc(pid, name) {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

export function isAlive(pid) {
  return /^State:\s+[^ZX]/m.test(readProc(pid, "status"));
}

export function parentOf(pid) {
  return Number(/^PPid:\s+(\d+)/m.exec(readProc(pid, "status"))?.[1]);
}

/** The host's processes that have this word in their command line. */
export function processesWith(word) {
  const pids = fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.filter((pid) => readProc(pid, "cmdline").split("\0").includes(word)).map(Number);
}

/** An argument for `sleep` that no other process has. */
export function uniqueSeconds() {
  return `9999.${process.pid}${Math.floor(Math.random() * 1e9)}`;
}
