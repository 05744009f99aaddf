// What this host has for running virtual machines, or the way to get it.
import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import type { Accel } from "../../../api/types.ts";
import { parseDuration } from "../../../support/durations.ts";
import { errorCode, invalid } from "../../../support/failures.ts";
import { isWithin } from "../../../support/paths.ts";
import { isRunnable } from "../../../support/programs.ts";
import { quoted } from "../../../support/text.ts";

const KVM = "/dev/kvm";
// An emulated boot takes a second or two, and many times that on a host that is overloaded.
const BOOT_TIMEOUT_MS = 60_000;
const LONGEST_BOOT_TIMEOUT_MS = 3_600_000;

// Never the caller's PATH, on which a box may have put a program.
const PROGRAMS = {
  QEMU: {
    variable: "HOLDFAST_QEMU",
    places: ["/usr/bin/qemu-system-x86_64", "/usr/local/bin/qemu-system-x86_64", "/usr/libexec/qemu-kvm"],
    fix: "Run `sudo apt-get install qemu-system-x86`, or `sudo dnf install qemu-system-x86-core`",
  },
  virtiofsd: {
    variable: "HOLDFAST_VIRTIOFSD",
    places: ["/usr/libexec/virtiofsd", "/usr/lib/virtiofsd", "/usr/lib/qemu/virtiofsd"],
    fix: "Install the package virtiofsd, or on Debian 12 and Ubuntu 22.04 qemu-system-common",
  },
};
const LIBRARIES = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache"];
const FIRMWARE = ["qemu", "qemu-kvm", "seabios"];

export const UNFIT_PLATFORM =
  process.arch === "x64" ? null : `The vm driver needs an x86-64 host, and this is ${process.arch}.`;

export function requirePlatform(): void {
  if (UNFIT_PLATFORM) throw new HoldfastError("unsupported", UNFIT_PLATFORM);
}

/** Its real path. */
export function findHelper(name: keyof typeof PROGRAMS): string {
  const { variable, places, fix } = PROGRAMS[name];
  const given = process.env[variable]?.trim();
  const found = (given ? [resolve(given)] : places).find(isRunnable);
  if (found) return realpathSync.native(found);
  throw new HoldfastError(
    "unsupported",
    given
      ? `${variable} names ${quoted(given)}, which is not a program that can be run. Correct it, or unset it.`
      : `The vm driver needs ${name}, which is not installed. ${fix}, or name it in ${variable}.`,
  );
}

/** All of the host that those programs are shown. */
export function filesFor(programs: string[]): string[] {
  const prefixes = programs.filter((path) => !isWithin(path, "/usr/lib")).map((path) => dirname(dirname(path)));
  const own = prefixes.flatMap((prefix) =>
    ["lib", ...FIRMWARE.map((name) => `share/${name}`)].map((name) => resolve(prefix, name)),
  );
  const folders = [...new Set([...LIBRARIES, ...own])].filter((path) => existsSync(path));
  return [...folders, ...programs.filter((path) => !folders.some((folder) => isWithin(path, folder)))];
}

const rustVersions = new Map<string, Promise<boolean>>();

/** Up to QEMU 7.2 it was another program, in C, with other flags. */
export function isRustVirtiofsd(program: string): Promise<boolean> {
  const known =
    rustVersions.get(program) ??
    new Promise<boolean>((answer) =>
      execFile(program, ["--version"], { env: {} }, (_, stdout) => answer(!/^virtiofsd version /.test(stdout))),
    );
  rustVersions.set(program, known);
  return known;
}

/** Null if it can be used. It is not opened. */
function whyNoKvm(): string | null {
  try {
    accessSync(KVM, constants.R_OK | constants.W_OK);
    return null;
  } catch (error) {
    return errorCode(error) === "ENOENT"
      ? `This host has no ${KVM}. Turn virtualization on in its firmware, or nested virtualization if it is a VM itself`
      : `You may not open ${KVM}. Run \`sudo usermod -aG kvm $USER\`, and log in again`;
  }
}

function accelInEnvironment(): Accel | undefined {
  const given = process.env.HOLDFAST_ACCEL?.trim().toLowerCase() || undefined;
  if (given === undefined || given === "kvm" || given === "tcg") return given;
  throw invalid(
    `HOLDFAST_ACCEL must be "kvm" or "tcg", and is ${quoted(given)}. Unset it to use KVM where there is any.`,
  );
}

/** `warning` is for an emulation that nobody asked for. */
export function chooseAccel(asked: Accel | undefined): { accel: Accel; warning?: string } {
  const forced = asked ?? accelInEnvironment();
  const obstacle = forced === "tcg" ? null : whyNoKvm();
  if (!obstacle) return { accel: forced ?? "kvm" };
  if (forced) throw new HoldfastError("unsupported", `KVM was asked for, and cannot be had. ${obstacle}.`);
  const cost = "The virtual machine is emulated, which is many times slower than KVM, and a weaker boundary";
  return { accel: "tcg", warning: `${cost}. ${obstacle}. To accept that in silence, set HOLDFAST_ACCEL=tcg.` };
}

export function bootTimeoutMs(): number {
  const name = "HOLDFAST_VM_BOOT_TIMEOUT";
  const given = process.env[name]?.trim();
  const ms = given ? parseDuration(given, name) : BOOT_TIMEOUT_MS;
  if (ms > 0 && ms <= LONGEST_BOOT_TIMEOUT_MS) return ms;
  throw invalid(`${name} must be longer than zero, and at most 1h.`);
}
