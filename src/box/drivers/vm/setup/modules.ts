// Chooses the modules that a guest loads. A package that has only been unpacked has no modules.dep, so each is asked.
import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { HoldfastError } from "../../../../api/errors.ts";
import { readSetting } from "../../../../support/machine.ts";
import { quoted } from "../../../../support/text.ts";
import type { Board } from "../guest-files.ts";
import { unpacked } from "./unpack.ts";

const BUSES: Record<Board, string> = { microvm: "virtio_mmio", q35: "virtio_pci" };
const DRIVERS = ["virtio_console", "virtiofs", "virtio_balloon"];
const SIGNED = "~Module signature appended~\n";
const SIGNATURE_HEADER_BYTES = 12;

function nameOf(path: string): string {
  return basename(path)
    .replace(/\.ko(\.\w+)?$/, "")
    .replaceAll("-", "_");
}

/** The files of a kernel's folder of modules, by name. One that is built in has null. */
function listModules(folder: string): Map<string, string | null> {
  const files = readdirSync(`${folder}/kernel`, { recursive: true, encoding: "utf8" }).filter((path) =>
    /\.ko(\.\w+)?$/.test(path),
  );
  const builtIn = readSetting(`${folder}/modules.builtin`)?.split("\n") ?? [];
  return new Map<string, string | null>([
    ...files.map((path) => [nameOf(path), `${folder}/kernel/${path}`] as const),
    ...builtIn.map((path) => [nameOf(path), null] as const),
  ]);
}

export function lackedModule(folder: string, board: Board): string | undefined {
  const known = listModules(folder);
  return [BUSES[board], ...DRIVERS].find((name) => !known.has(name));
}

/** A guest has nobody to doubt its own initramfs, and checking a signature takes longer than the rest of a load. */
function unsigned(module: Buffer): Buffer {
  const end = module.length - SIGNED.length;
  if (module.toString("latin1", end) !== SIGNED) return module;
  return module.subarray(0, end - SIGNATURE_HEADER_BYTES - module.readUInt32BE(end - 4));
}

/** Each comes after those that it needs. */
export async function modulesFor(folder: string, board: Board): Promise<Buffer[]> {
  const [known, taken] = [listModules(folder), new Set<string>()];
  const modules: Buffer[] = [];
  const take = async (name: string): Promise<void> => {
    const path = known.get(name);
    if (path === undefined) {
      throw new HoldfastError("unsupported", `The kernel in ${quoted(folder)} has no module ${name}. Choose another.`);
    }
    if (path === null || taken.has(name)) return;
    taken.add(name);
    const module = unsigned(await unpacked(readFileSync(path)));
    const needs = /\0depends=([\w,-]+)\0/.exec(module.toString("latin1"))?.[1]?.split(",") ?? [];
    for (const needed of needs) await take(nameOf(needed));
    modules.push(module);
  };
  for (const name of [BUSES[board], ...DRIVERS]) await take(name);
  return modules;
}
