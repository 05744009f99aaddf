// Homes that can run virtual machines, from the kernel that `npm test` has set up once.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { test as testAlways } from "vitest";
import { bootFiles, requireGuest } from "../../src/box/drivers/vm/guest-files.ts";
import { inWholePages } from "../../src/box/drivers/vm/initramfs.ts";
import type { Runtime } from "../../src/index.ts";
import { isInstalled, openRuntime, processesWith, ROOT, readProc, tempFolder, tempHome } from "../support/machine.ts";

export const GUEST = join(ROOT, ".cache/guest/vm");
export const canRunMachines =
  process.arch === "x64" && ["qemu-system-x86_64", "musl-gcc", "busybox", "git", GUEST].every(isInstalled);
export const test = testAlways.skipIf(!canRunMachines);

export function guestRelease() {
  return requireGuest(GUEST).release;
}

/** Its initramfs is its own, with `more` at its end. Resolves to the home. */
export async function equip(home = tempHome(), more = Buffer.alloc(0)) {
  const guest = requireGuest(GUEST);
  const [{ initramfs }, files] = [await bootFiles(GUEST, guest), join(home, "vm", guest.files)];
  fs.mkdirSync(files, { recursive: true });
  fs.copyFileSync(join(GUEST, "guest.json"), join(home, "vm/guest.json"));
  for (const name of ["kernel", "modules.cpio"].filter((name) => !fs.existsSync(join(files, name))))
    fs.symlinkSync(join(GUEST, guest.files, name), join(files, name));
  const own = join(files, initramfs.split("/").at(-1));
  fs.writeFileSync(own, inWholePages(fs.readFileSync(initramfs), more));
  fs.chmodSync(own, 0o644);
  return home;
}

/** Makes every box of a runtime a virtual machine. Other processes run this too, as text. */
export function inMachines(runtime) {
  const [create, run] = [runtime.create.bind(runtime), runtime.run.bind(runtime)];
  runtime.create = (options) => create({ driver: "vm", ...options });
  runtime.run = (argv, options) => run(argv, { driver: "vm", ...options });
  return runtime as Runtime;
}

export async function openMachines(home?: string) {
  return inMachines(await openRuntime(home ?? (await equip())));
}

const programs = new Map();

/** A C file of this folder, as a static program. */
export function compiled(source) {
  if (!programs.has(source)) {
    const output = join(tempFolder(), "program");
    execFileSync("musl-gcc", ["-w", "-static", "-o", output, join(import.meta.dirname, source)]);
    programs.set(source, fs.readFileSync(output));
  }
  return programs.get(source);
}

/** Their ids on the host. `pid` is the box's. */
export function helpersOf(pid) {
  const children = readProc(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
  const withWord = (word) => children.find((child) => readProc(child, "cmdline").split("\0").includes(word));
  return { qemu: withWord("-initrd"), virtiofsd: withWord("--fd=3") };
}

/** The QEMUs of that home, which are known by their initramfs. */
export function machinesOf(home) {
  return processesWith("-initrd").filter((pid) => readProc(pid, "mountinfo").includes(`${home}/vm/`));
}
