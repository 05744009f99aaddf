// What tar's reader and writer share. Both are our own because Node's tar libraries make names into strings, which
// loses those that are not UTF-8, and round times to the millisecond.
import { HoldfastError } from "../../api/errors.ts";
import type { Xattr } from "../../keeper/trees/model.ts";

export const BLOCK_BYTES = 512;
export const NS_PER_SECOND = 1_000_000_000n;
export const XATTR_KEY = "SCHILY.xattr.";

export type TarType = "file" | "folder" | "symlink" | "hardlink" | "fifo" | "device";

export interface TarHeader {
  /** As the archive has it: it may be absolute, or hold "..". */
  path: Buffer;
  type: TarType;
  mode: number;
  uid: number;
  gid: number;
  /** 0 for all but files. */
  size: number;
  mtimeNs: bigint;
  /** Empty for all but links. */
  target: Buffer;
  xattrs: readonly Xattr[];
}

export type Field = readonly [start: number, end: number];

export const FIELDS = {
  name: [0, 100],
  mode: [100, 108],
  uid: [108, 116],
  gid: [116, 124],
  size: [124, 136],
  mtime: [136, 148],
  checksum: [148, 156],
  flag: [156, 157],
  target: [157, 257],
  magic: [257, 265],
  prefix: [345, 500],
} as const satisfies Record<string, Field>;

export function paddingAfter(size: number): number {
  return (BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES;
}

/** The checksum's own field counts as spaces. */
export function checksumOf(block: Uint8Array | Int8Array): number {
  const [start, end] = FIELDS.checksum;
  let sum = 0;
  for (let at = 0; at < BLOCK_BYTES; at++) sum += at >= start && at < end ? 0x20 : (block[at] ?? 0);
  return sum;
}

/** `problem` completes "The archive …". */
export function damaged(problem: string, cause?: unknown): HoldfastError {
  return new HoldfastError("corrupt", `The archive ${problem}. Fetch or make it again.`, cause ? { cause } : {});
}
