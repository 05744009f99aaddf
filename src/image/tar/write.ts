// Writes a tar archive: ustar, with a PAX header for what that cannot hold. The same entries give the same bytes.
import { isUtf8 } from "node:buffer";
import { HoldfastError } from "../../api/errors.ts";
import { quoted } from "../../support/text.ts";
import {
  BLOCK_BYTES,
  checksumOf,
  FIELDS,
  type Field,
  NS_PER_SECOND,
  paddingAfter,
  type TarHeader,
  type TarType,
  XATTR_KEY,
} from "./format.ts";

export interface NewTarEntry extends TarHeader {
  type: Exclude<TarType, "device">;
  /** A file's, of exactly `size` bytes. */
  contents?: Buffer | AsyncIterable<Buffer> | undefined;
}

const FLAGS = { file: "0", hardlink: "1", symlink: "2", folder: "5", fifo: "6" };
// Smaller pieces are joined, since each costs whoever compresses them a trip to another thread.
const CHUNK_BYTES = 128 * 1024;

function putOctal(block: Buffer, [start, end]: Field, value: number): boolean {
  const digits = end - start - 1;
  const fits = value >= 0 && value < 8 ** digits;
  block.write((fits ? value : 0).toString(8).padStart(digits, "0"), start, "latin1");
  return fits;
}

function putText(block: Buffer, [start, end]: Field, text: Buffer): boolean {
  return text.copy(block, start, 0, end - start) === text.length;
}

function sealed(block: Buffer, flag: string): Buffer {
  block.write(flag, FIELDS.flag[0]);
  block.write("ustar\x0000", FIELDS.magic[0]);
  putOctal(block, FIELDS.checksum, checksumOf(block));
  return block;
}

/** Its length counts its own digits. */
function record(key: string, value: Buffer | string | number): string {
  const rest = ` ${key}=${Buffer.isBuffer(value) ? value.toString("latin1") : value}\n`;
  return `${rest.length + String(rest.length + String(rest.length).length).length}${rest}`;
}

function decimalSeconds(ns: bigint): string {
  const digits = String(ns < 0n ? -ns : ns).padStart(10, "0");
  return `${ns < 0n ? "-" : ""}${digits.slice(0, -9)}${`.${digits.slice(-9)}`.replace(/\.?0*$/, "")}`;
}

function blocksOf(entry: NewTarEntry): Buffer[] {
  const block = Buffer.alloc(BLOCK_BYTES);
  let records = "";
  if (!putText(block, FIELDS.name, entry.path)) records += record("path", entry.path);
  if (!putText(block, FIELDS.target, entry.target)) records += record("linkpath", entry.target);
  if (records && !(isUtf8(entry.path) && isUtf8(entry.target))) records = record("hdrcharset", "BINARY") + records;
  putOctal(block, FIELDS.mode, entry.mode);
  for (const name of ["uid", "gid", "size"] as const) {
    if (!putOctal(block, FIELDS[name], entry[name])) records += record(name, entry[name]);
  }
  const timeFits = putOctal(block, FIELDS.mtime, Number(entry.mtimeNs / NS_PER_SECOND));
  if (!timeFits || entry.mtimeNs % NS_PER_SECOND !== 0n) records += record("mtime", decimalSeconds(entry.mtimeNs));
  for (const { name, value } of entry.xattrs) {
    records += record(XATTR_KEY + name.toString("latin1").replaceAll("=", "%3D"), value);
  }
  sealed(block, FLAGS[entry.type]);
  if (!records) return [block];

  const extension = Buffer.alloc(BLOCK_BYTES + records.length + paddingAfter(records.length));
  extension.write("PaxHeader");
  for (const name of ["mode", "uid", "gid", "mtime"] as const) putOctal(extension, FIELDS[name], 0);
  putOctal(extension, FIELDS.size, records.length);
  extension.write(records, BLOCK_BYTES, "latin1");
  return [sealed(extension, "x"), block];
}

export async function* writeTar(
  entries: Iterable<NewTarEntry> | AsyncIterable<NewTarEntry>,
): AsyncGenerator<Buffer, void> {
  let [pieces, heldBytes] = [[] as Buffer[], 0];
  const add = (piece: Buffer) => {
    pieces.push(piece);
    heldBytes += piece.length;
  };
  const flush = () => {
    const chunk = pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces);
    [pieces, heldBytes] = [[], 0];
    return chunk;
  };
  for await (const entry of entries) {
    for (const block of blocksOf(entry)) add(block);
    let size = 0;
    for await (const piece of Buffer.isBuffer(entry.contents) ? [entry.contents] : (entry.contents ?? [])) {
      size += piece.length;
      add(piece);
      if (heldBytes >= CHUNK_BYTES) yield flush();
    }
    if (size !== entry.size) {
      const problem = `${quoted(entry.path.toString())} has ${size} bytes, where ${entry.size} were expected.`;
      throw new HoldfastError("io", `${problem} Try again when nothing is changing it.`);
    }
    add(Buffer.alloc(paddingAfter(size)));
    if (heldBytes >= CHUNK_BYTES) yield flush();
  }
  add(Buffer.alloc(2 * BLOCK_BYTES));
  yield flush();
}
