// Reads the headers of a tar archive: V7, ustar, GNU and PAX. Where those leave room, it does as Go's archive/tar,
// by which container tools read images.
import { HoldfastError } from "../../api/errors.ts";
import { quoted } from "../../support/text.ts";
import {
  BLOCK_BYTES,
  checksumOf,
  damaged,
  FIELDS,
  type Field,
  NS_PER_SECOND,
  paddingAfter,
  type TarHeader,
  type TarType,
  XATTR_KEY,
} from "./format.ts";

/** For all the long names and extended attributes of one entry. */
const MAX_EXTENSION_BYTES = 1024 * 1024;

const TYPES: Record<string, TarType> = {
  "\0": "file",
  0: "file",
  1: "hardlink",
  2: "symlink",
  3: "device",
  4: "device",
  5: "folder",
  6: "fifo",
  7: "file",
};
const EXTENSIONS = new Set(["x", "g", "L", "K", "V"]);
const EMPTY_BLOCK = Buffer.alloc(BLOCK_BYTES);

/** Gives the archive's next `count` bytes, or fewer at its end. */
export type Take = (count: number) => Promise<Buffer>;

/** A PAX header's values by their keys, which are in Latin-1. */
type Records = Map<string, Buffer>;

function untilNul(bytes: Buffer): Buffer {
  const end = bytes.indexOf(0);
  return end < 0 ? bytes : bytes.subarray(0, end);
}

function textIn(block: Buffer, [start, end]: Field): Buffer {
  return untilNul(block.subarray(start, end));
}

/** Octal, or base 256 if its first bit is set. NaN if it is neither. */
function numberIn(block: Buffer, [start, end]: Field): number {
  if (block.readUInt8(start) & 0x80) {
    return Number(BigInt.asIntN(8 * (end - start) - 1, BigInt(`0x${block.toString("hex", start, end)}`)));
  }
  const digits = /^[ \0]*([0-7]*) *(?:\0|$)/.exec(block.toString("latin1", start, end))?.[1];
  return digits === undefined ? Number.NaN : Number.parseInt(digits || "0", 8);
}

function countIn(block: Buffer, name: "mode" | "uid" | "gid" | "size", records?: Records): number {
  const text = records?.get(name)?.toString();
  const count = text ? Number(/^\d+$/.exec(text)?.[0]) : numberIn(block, FIELDS[name]);
  if (!Number.isSafeInteger(count) || count < 0) throw damaged(`has an entry whose ${name} makes no sense`);
  return count;
}

function timeIn(block: Buffer, records: Records): bigint {
  const text = records.get("mtime")?.toString() || String(numberIn(block, FIELDS.mtime));
  const [, sign, seconds, fraction = ""] = /^(-?)(\d{1,18})(?:\.(\d*))?$/.exec(text) ?? [];
  if (!seconds) throw damaged("has an entry whose time makes no sense");
  const ns = BigInt(seconds) * NS_PER_SECOND + BigInt(fraction.slice(0, 9).padEnd(9, "0"));
  return sign ? -ns : ns;
}

function pathIn(block: Buffer): Buffer {
  const name = textIn(block, FIELDS.name);
  // GNU's format keeps other things in the prefix's place.
  const prefix = block.toString("latin1", ...FIELDS.magic).startsWith("ustar\0") && textIn(block, FIELDS.prefix);
  return prefix && prefix.length > 0 ? Buffer.concat([prefix, Buffer.from("/"), name]) : name;
}

/** Each is "LENGTH KEY=VALUE\n", where the length counts all of it. */
function addRecords(records: Records, bytes: Buffer): void {
  for (let at = 0; at < bytes.length; ) {
    const [lead = "", length] = /^(\d+) /.exec(bytes.toString("latin1", at, at + 12)) ?? [];
    const end = at + Number(length);
    const equals = bytes.indexOf("=", at);
    if (bytes[end - 1] !== 0x0a || equals <= at + lead.length || equals >= end)
      throw damaged("has a broken PAX header");
    records.set(bytes.toString("latin1", at + lead.length, equals), bytes.subarray(equals + 1, end - 1));
    at = end;
  }
}

function headerOf(block: Buffer, flag: string, records: Records): TarHeader {
  const given = (key: string) => (records.get(key)?.length ? records.get(key) : undefined);
  // Copied, so that a header that is kept does not keep the archive's buffers.
  const path = Buffer.from(given("GNU.sparse.name") ?? given("path") ?? pathIn(block));
  const keys = [...records.keys()];
  const type = flag === "\0" && path.at(-1) === 0x2f ? "folder" : TYPES[flag];
  const sparse = flag === "S" || keys.some((key) => key.startsWith("GNU.sparse."));
  if (sparse || !type) {
    const [kind, option] = sparse ? ["a sparse file", "--sparse"] : [`of type ${quoted(flag)}`, "GNU's extensions"];
    const problem = `The archive's entry ${quoted(path.toString())} is ${kind}, which Holdfast cannot read.`;
    throw new HoldfastError("unsupported", `${problem} Make the archive without ${option}.`);
  }
  const target = Buffer.from(type.endsWith("link") ? (given("linkpath") ?? textIn(block, FIELDS.target)) : []);
  if (path.includes(0) || target.includes(0)) throw damaged("has a name with a NUL in it");
  return {
    path,
    type,
    mode: countIn(block, "mode") & 0o7777,
    uid: countIn(block, "uid", records),
    gid: countIn(block, "gid", records),
    size: type === "file" ? countIn(block, "size", records) : 0,
    mtimeNs: timeIn(block, records),
    target,
    xattrs: keys
      .filter((key) => key.startsWith(XATTR_KEY))
      .map((key) => ({
        name: Buffer.from(key.slice(XATTR_KEY.length).replaceAll("%3D", "="), "latin1"),
        value: Buffer.from(records.get(key) ?? []),
      })),
  };
}

function isEmpty(bytes: Buffer): boolean {
  return bytes.equals(EMPTY_BLOCK.subarray(0, bytes.length));
}

/** Null at the end, whose marker may be missing. */
async function nextBlock(take: Take): Promise<Buffer | null> {
  const block = await take(BLOCK_BYTES);
  if (isEmpty(block)) {
    if (isEmpty(await take(BLOCK_BYTES))) return null;
    throw damaged("has a blank where a header should be");
  }
  if (block.length < BLOCK_BYTES) throw damaged("is cut short, or is not a tar archive");
  const checksum = numberIn(block, FIELDS.checksum);
  // Some old programs added the bytes up as signed.
  if (checksum === checksumOf(block) || checksum === checksumOf(new Int8Array(block))) return block;
  throw damaged("is damaged, or is not a tar archive: a header's checksum is wrong");
}

/** Reads up to an entry's contents. Null at the archive's end. */
export async function nextHeader(take: Take): Promise<TarHeader | null> {
  const records: Records = new Map();
  for (let extensionBytes = 0; ; ) {
    const block = await nextBlock(take);
    if (!block && records.size > 0) throw damaged("is cut short");
    if (!block) return null;
    const flag = block.toString("latin1", ...FIELDS.flag);
    if (!EXTENSIONS.has(flag)) return headerOf(block, flag, records);

    const size = countIn(block, "size");
    extensionBytes += BLOCK_BYTES + size;
    if (extensionBytes > MAX_EXTENSION_BYTES) {
      const problem = "An entry of the archive has over 1 MiB of names and extended attributes.";
      throw new HoldfastError("limit_exceeded", `${problem} Make the archive without it.`);
    }
    const bytes = (await take(size + paddingAfter(size))).subarray(0, size);
    if (bytes.length < size) throw damaged("is cut short");
    // Global headers and volume labels are passed over, as Docker does.
    if (flag === "x") addRecords(records, bytes);
    else if (flag === "L" || flag === "K") records.set(flag === "L" ? "path" : "linkpath", untilNul(bytes));
  }
}
