// The kernel that `holdfast vm setup` has stored, and the initramfs that goes with it. docs/storage.md has the format.
import { existsSync, promises, readFileSync, realpathSync } from "node:fs";
import { HoldfastError } from "../../../api/errors.ts";
import { SharedCalls } from "../../../support/async.ts";
import { explained, unless } from "../../../support/failures.ts";
import { replaceFile } from "../../../support/files.ts";
import { fieldsOf, parseJson } from "../../../support/json.ts";
import { quoted } from "../../../support/text.ts";
import { keeperName, readStaticKeeper } from "../namespace/binary.ts";
import { initramfsWith } from "./initramfs.ts";

export const BOARDS = ["microvm", "q35"] as const;
export type Board = (typeof BOARDS)[number];

const GUEST_VERSION = 1;
const RECORD_FILE = "guest.json";
export const KERNEL_FILE = "kernel";
export const MODULES_FILE = "modules.cpio";
// QEMU has ids of its own where root starts it. The folders above keep others out.
export const READABLE = 0o644;

export interface Guest {
  /** The kernel's, such as "6.1.0-59-cloud-amd64". */
  release: string;
  board: Board;
  /** The name of the folder that holds its files. */
  files: string;
}

const building = new SharedCalls<void>();

export function requireGuest(folder: string): Guest {
  const path = `${folder}/${RECORD_FILE}`;
  let bytes: Buffer | undefined;
  try {
    bytes = unless(["ENOENT"], () => readFileSync(path));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  if (!bytes) {
    throw new HoldfastError(
      "unsupported",
      "The vm driver has no kernel for its guests yet. Run `holdfast vm setup` once.",
    );
  }
  const { version, release, board, files } = fieldsOf(parseJson(bytes));
  if (typeof version === "number" && version > GUEST_VERSION) {
    throw new HoldfastError("unsupported", `${quoted(path)} is from a newer Holdfast. Upgrade.`);
  }
  const known = BOARDS.find((each) => each === board);
  const isWhole =
    typeof files === "string" &&
    /^[0-9a-f]+$/.test(files) &&
    [KERNEL_FILE, MODULES_FILE].every((name) => existsSync(`${folder}/${files}/${name}`));
  if (version === GUEST_VERSION && typeof release === "string" && known && isWhole)
    return { release, board: known, files };
  throw new HoldfastError("corrupt", `The guest's kernel in ${quoted(folder)} is damaged. Run \`holdfast vm setup\`.`);
}

export function recordGuest(folder: string, guest: Guest): Promise<void> {
  return replaceFile(`${folder}/${RECORD_FILE}`, `${JSON.stringify({ version: GUEST_VERSION, ...guest })}\n`);
}

/** Real paths. The initramfs holds the keeper, so the first boot after an upgrade makes it anew. */
export async function bootFiles(folder: string, guest: Guest): Promise<{ kernel: string; initramfs: string }> {
  const files = realpathSync.native(`${folder}/${guest.files}`);
  const initramfs = `${files}/initramfs-${keeperName()}`;
  const build = async () => {
    const modules = await promises.readFile(`${files}/${MODULES_FILE}`);
    await replaceFile(initramfs, initramfsWith(await readStaticKeeper(files), modules), READABLE);
  };
  if (!existsSync(initramfs)) await building.run(initramfs, build);
  return { kernel: `${files}/${KERNEL_FILE}`, initramfs };
}
