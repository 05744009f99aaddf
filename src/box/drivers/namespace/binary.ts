// Gets the keeper's program into the home: from the package if it is there, and from the compiler if not.
import { execFile } from "node:child_process";
import {
  closeSync,
  copyFileSync,
  existsSync,
  fchmodSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import { PACKAGE_ROOT } from "../../../package-root.ts";
import { ignore, SharedCalls } from "../../../support/async.ts";
import { explained, unless } from "../../../support/failures.ts";
import { printable, quoted, randomId } from "../../../support/text.ts";

// A box can run this file, as /proc/self/exe. Being unreadable is what keeps it from getting a handle on it.
const EXECUTE_ONLY = 0o100;
export const PREBUILT_FOLDER = `${PACKAGE_ROOT}/dist/keeper`;

let revision: string | undefined;
let prebuiltBytes: number | undefined;
const installing = new SharedCalls<void>();

/** It holds a hash of the sources, so a running keeper's file is never replaced by another release's. */
export function keeperName(arch: string = process.arch): string {
  revision ??= readFileSync(`${PREBUILT_FOLDER}/revision`, "utf8").trim();
  return `keeper-${arch}-${revision}`;
}

function compile(output: string): Promise<void> {
  return new Promise((resolve, reject) => {
    execFile("/bin/sh", [`${PACKAGE_ROOT}/keeper/build`, output], (error, _stdout, stderr) => {
      if (!error) return resolve();
      const message =
        "Holdfast's keeper has to be compiled once on this machine, and that failed. Install a C compiler " +
        "(`sudo apt-get install gcc libc6-dev`, or `sudo dnf install gcc glibc-static`), or install Holdfast from " +
        `its \`npm pack\` tarball. The compiler said: ${printable(stderr.trim().slice(-500))}`;
      reject(new HoldfastError("boot_failed", message));
    });
  });
}

async function place(path: string, mode: number, make: (temporary: string) => Promise<void> | void): Promise<void> {
  const temporary = `${dirname(path)}/.new-${randomId()}`;
  try {
    await make(temporary);
    const fd = openSync(temporary, "r");
    fchmodSync(fd, mode);
    fsyncSync(fd);
    closeSync(fd);
    renameSync(temporary, path);
  } finally {
    rmSync(temporary, { force: true });
  }
}

async function install(path: string): Promise<void> {
  const prebuilt = `${PREBUILT_FOLDER}/${keeperName()}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    await place(path, EXECUTE_ONLY, async (temporary) => {
      if (existsSync(prebuilt)) return copyFileSync(prebuilt, temporary);
      await compile(temporary);
      // This only spares other homes the wait, so a package that cannot be written to is no failure.
      await place(prebuilt, 0o755, (copy) => copyFileSync(temporary, copy)).catch(ignore);
    });
  } catch (error) {
    throw explained(`install the keeper as ${quoted(path)}`, error);
  }
}

/** For a guest, which has no libraries. The home's own copy cannot be read. `scratch` is a folder to compile in. */
export async function readStaticKeeper(scratch: string): Promise<Buffer> {
  const [prebuilt, temporary] = [`${PREBUILT_FOLDER}/${keeperName()}`, `${scratch}/.new-${randomId()}`];
  if (existsSync(prebuilt)) return readFileSync(prebuilt);
  try {
    await compile(temporary);
    return readFileSync(temporary);
  } finally {
    rmSync(temporary, { force: true });
  }
}

/** It cannot be read, so only its size tells of damage. An empty one would pass for a program that always succeeds. */
function isInstalled(path: string): boolean {
  const sizeOf = (file: string) => unless(["ENOENT", "ENOTDIR", "EACCES"], () => statSync(file).size);
  const size = sizeOf(path);
  prebuiltBytes ??= sizeOf(`${PREBUILT_FOLDER}/${keeperName()}`);
  return !!size && size >= (prebuiltBytes ?? 0);
}

/** HOLDFAST_KEEPER names another build to use as it is, such as one with sanitizers. */
export async function ensureKeeper(home: string): Promise<string> {
  if (process.env.HOLDFAST_KEEPER) return process.env.HOLDFAST_KEEPER;
  const path = `${home}/bin/${keeperName()}`;
  if (!isInstalled(path)) await installing.run(path, () => install(path));
  return path;
}
