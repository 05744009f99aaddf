// Sparse ext4 images, which is how a box's files or a volume get a size. keeper/base/disk.c mounts them.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { HoldfastError } from "../../api/errors.ts";
import { SHIFTED_BASE } from "../../keeper/id-map.ts";
import { withTree } from "../../keeper/trees/tree.ts";
import { errorCode, errorMessage, explained } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import type { HomeAccess } from "../home-access.ts";

const MIB = 1024 * 1024;
const BLOCK_BYTES = 4096;
const INODE_BYTES = 256;
// Past this, making a disk would take over a second. It gives 1 TiB an inode for each block.
const MAX_INODES = 2 ** 28;
// Never the caller's PATH, on which a box may have put a program.
const PROGRAM_FOLDERS = ["/usr/sbin", "/sbin", "/usr/bin", "/bin", "/usr/local/sbin", "/run/current-system/sw/bin"];
// Named one by one, so that neither the machine's settings nor a newer mkfs adds one that Linux 5.15 lacks.
const FEATURES =
  "none,has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize,sparse_super2,large_file," +
  "filetype,dir_index,ext_attr";

function cannotLimit(why: string, fix: string, cause?: unknown): HoldfastError {
  const message = `Cannot limit the size of a box's disk or a volume: ${why}. ${fix}, or leave the size out.`;
  return new HoldfastError("unsupported", message, cause ? { cause } : {});
}

/** Returns the path of mkfs.ext4. */
function checkDisksWork({ driver }: HomeAccess): string {
  if (!driver.capabilities().manyUsers) {
    throw cannotLimit("that takes a loop device, which only root can mount", "Run Holdfast as root");
  }
  if (!existsSync("/dev/loop-control")) {
    throw cannotLimit("there are no loop devices", "Run `modprobe loop` (a container needs the host's /dev)");
  }
  const program = PROGRAM_FOLDERS.map((folder) => `${folder}/mkfs.ext4`).find(existsSync);
  if (!program) throw cannotLimit("mkfs.ext4 is not installed", "Run `apt-get install e2fsprogs`");
  return program;
}

/** The image is larger than `bytes` by what ext4 keeps for itself, which leaves 98 to 100% of them for files. */
function layoutFor(bytes: number) {
  // With one for each block, small files run out of space before they run out of inodes.
  const inodes = Math.min(Math.floor(bytes / BLOCK_BYTES), MAX_INODES);
  const journalMib = Math.min(Math.max(Math.floor(bytes / 64 / MIB), 4), 64);
  const kernelsReserve = Math.min(bytes / 50, 16 * MIB);
  const blocks = Math.floor((bytes + inodes * INODE_BYTES + journalMib * MIB + kernelsReserve) / BLOCK_BYTES);
  return { inodes, journalMib, imageBytes: blocks * BLOCK_BYTES };
}

async function format(program: string, path: string, bytes: number): Promise<void> {
  const { inodes, journalMib, imageBytes } = layoutFor(bytes);
  const image = await open(path, "w", 0o600);
  await image.truncate(imageBytes).finally(() => image.close());
  // A hole reads as zeros, so neither the tables nor the journal need be written.
  const words =
    `-q -F -T default -m 0 -b ${BLOCK_BYTES} -I ${INODE_BYTES} -N ${inodes} -J size=${journalMib} -O ${FEATURES} ` +
    "-E lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=1";
  await promisify(execFile)(program, [...words.split(" "), path], { env: {} }).catch((cause: { stderr?: string }) => {
    const said = cause.stderr?.trim() || errorMessage(cause);
    throw new HoldfastError("io", `Cannot make a disk of ${formatSize(bytes)}: mkfs.ext4 said: ${said}`, { cause });
  });
}

// Leaves it empty, and the boxes' root's. This is also the proof that the machine can mount it.
async function clear(access: HomeAccess, disk: string): Promise<void> {
  const keeper = await access.keeper();
  try {
    await withTree({ keeper, ids: { scheme: "host" }, place: { disk, folder: "." } }, async (tree) => {
      await tree.remove("lost+found");
      await tree.write({ path: "", type: "folder", mode: 0o755, uid: SHIFTED_BASE, gid: SHIFTED_BASE });
      await tree.finish({ sync: true });
    });
  } catch (error) {
    const why = `a trial mount failed (${errorMessage(error).replace(/\.$/, "")})`;
    throw cannotLimit(why, "Run Holdfast as the machine's root, with loop devices and ext4", error);
  }
}

/** It appears whole, or not at all. */
export async function makeDisk(access: HomeAccess, path: string, bytes: number): Promise<void> {
  const [program, draft] = [checkDisksWork(access), `${path}.new`];
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    await format(program, draft, bytes);
    await clear(access, draft);
    await rename(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    if (errorCode(error) !== "EFBIG") throw explained(`make a disk of ${formatSize(bytes)}`, error);
    throw new HoldfastError(
      "limit_exceeded",
      `The filesystem of HOLDFAST_HOME takes no file as large as ${formatSize(bytes)}. Choose a smaller size.`,
    );
  }
}
