// The keeper's program, as it is uploaded to a host.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, promises as fs, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { keeperName, PREBUILT_FOLDER } from "../../box/drivers/namespace/binary.ts";
import { PACKAGE_ROOT } from "../../package-root.ts";
import { findProgram } from "../../support/programs.ts";
import { quoted } from "../../support/text.ts";
import { Rebuff } from "../access.ts";

/** By what `uname -sm` says. */
const PLATFORMS: Record<string, { arch: string; compilers: string[]; debian: string }> = {
  "Linux x86_64": {
    arch: "x64",
    compilers: ["x86_64-linux-musl-gcc", "x86_64-linux-gnu-gcc"],
    debian: "gcc-x86-64-linux-gnu libc6-dev-amd64-cross",
  },
  "Linux aarch64": {
    arch: "arm64",
    compilers: ["aarch64-linux-musl-gcc", "aarch64-linux-gnu-gcc"],
    debian: "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
  },
};

const compiled = new Map<string, Promise<Buffer>>();
let release: string | undefined;

/** It differs for each build, so that a host is sent a new one once. */
export function relayRelease(): string {
  const { HOLDFAST_KEEPER: chosen } = process.env;
  release ??= chosen
    ? createHash("sha256").update(readFileSync(chosen)).digest("hex").slice(0, 16)
    : keeperName().slice(-16);
  return release;
}

async function compile(compiler: string): Promise<Buffer> {
  const folder = await fs.mkdtemp(`${tmpdir()}/holdfast-`);
  try {
    const env = { ...process.env, CC: compiler };
    await promisify(execFile)("/bin/sh", [`${PACKAGE_ROOT}/keeper/build`, `${folder}/keeper`], { env });
    return await fs.readFile(`${folder}/keeper`);
  } finally {
    await fs.rm(folder, { recursive: true, force: true });
  }
}

export async function relayBinary(platform: string): Promise<Buffer> {
  const known = Object.hasOwn(PLATFORMS, platform) ? PLATFORMS[platform] : undefined;
  if (!known) throw new Rebuff("disconnected", `It is ${quoted(platform)}, and a host must be x86-64 or arm64 Linux.`);
  const { arch, compilers, debian } = known;
  const isOwn = arch === process.arch;
  const path = (isOwn && process.env.HOLDFAST_KEEPER) || `${PREBUILT_FOLDER}/${keeperName(arch)}`;
  if (existsSync(path)) return fs.readFile(path);

  const compiler = [...compilers, ...(isOwn ? ["cc"] : [])].find((name) => findProgram(name, []));
  const wayOut = `On the gateway's machine, install ${debian}, or a tarball of Holdfast that has one.`;
  const lacking = new Rebuff(
    "disconnected",
    `This Holdfast has no relay for ${arch}, and cannot compile one. ${wayOut}`,
  );
  if (!compiler) throw lacking;
  const building = compiled.get(arch) ?? compile(compiler);
  compiled.set(arch, building);
  return building.catch(() => {
    compiled.delete(arch);
    throw lacking;
  });
}
