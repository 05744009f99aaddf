// Writes the archives, in cpio's "newc" format, that a guest's kernel unpacks one after another as its first root.
import { constants } from "node:fs";

// What keeper/vm/hardware.c mounts on, and the plan's folder as the inner half expects it.
const FOLDERS = ["proc", "cgroup", "box", "box/root", "box/work"];
// No box has this id, so nothing in one can read or change the keeper.
const KEEPERS_OWNER = 0x7ffffff0;
const PAGE_BYTES = 4096;

export interface Entry {
  path: string;
  mode: number;
  content?: Buffer;
  owner?: number;
}

function padded(bytes: Buffer, unit = 4): Buffer {
  return Buffer.concat([bytes], Math.ceil(bytes.length / unit) * unit);
}

function encode({ path, mode, content = Buffer.alloc(0), owner = 0 }: Entry, inode: number): Buffer[] {
  const fields = [inode, mode, owner, owner, 1, 0, content.length, 0, 0, 0, 0, Buffer.byteLength(path) + 1, 0];
  const header = `070701${fields.map((field) => field.toString(16).padStart(8, "0")).join("")}`;
  return [padded(Buffer.from(`${header}${path}\0`)), padded(content)];
}

export function archiveOf(entries: Entry[]): Buffer {
  return Buffer.concat([...entries, { path: "TRAILER!!!", mode: 0 }].flatMap(encode));
}

function folder(path: string): Entry {
  return { path, mode: constants.S_IFDIR | 0o755 };
}

/** In the order that they are to be loaded. */
export function modulesArchive(modules: Buffer[]): Buffer {
  const files = modules.map((content, index) => ({
    path: `modules/${index}`,
    mode: constants.S_IFREG | 0o600,
    content,
  }));
  return archiveOf([folder("modules"), ...files]);
}

/** QEMU puts it as high as it fits, and microvm's firmware has its tables in the last page. Whole pages leave that free. */
export function inWholePages(...archives: Buffer[]): Buffer {
  return padded(Buffer.concat(archives), PAGE_BYTES);
}

export function initramfsWith(keeper: Buffer, modules: Buffer): Buffer {
  const init = { path: "init", mode: constants.S_IFREG | 0o111, content: keeper, owner: KEEPERS_OWNER };
  return inWholePages(archiveOf([folder("dev"), ...FOLDERS.map(folder), init]), modules);
}
