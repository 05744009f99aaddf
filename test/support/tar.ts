// Builds tar archives, well formed or not. It shares no code with Holdfast's own writer.
import { createHash } from "node:crypto";

const FLAGS = { file: "0", hardlink: "1", symlink: "2", char: "3", block: "4", folder: "5", fifo: "6" };

function padded(bytes) {
  return Buffer.concat([bytes, Buffer.alloc(-bytes.length & 511)]);
}

/** A number is written in octal, and a string or Buffer as it is. */
export function tarBlock({ path, flag, mode = 0o644, uid = 0, gid = 0, size = 0, mtime = 0, target = "", ...more }) {
  const { magic = "ustar\x0000", prefix = "", checksum } = more;
  const block = Buffer.alloc(512);
  const put = (at, width, value) =>
    Buffer.from(typeof value === "number" ? value.toString(8).padStart(width - 1, "0") : value).copy(
      block,
      at,
      0,
      width,
    );
  let at = 0;
  const fields = [path, mode, uid, gid, size, mtime, " ".repeat(8), flag, target, magic, "", 0, 0, prefix];
  for (const [index, width] of [100, 8, 8, 8, 12, 12, 8, 1, 100, 8, 64, 8, 8, 155].entries()) {
    put(at, width, fields[index]);
    at += width;
  }
  put(148, 7, checksum ?? block.reduce((sum, byte) => sum + byte));
  return block.fill(0, 154, 155);
}

export function paxRecords(records) {
  const lines = Object.entries(records).map(([key, value]) => {
    const rest = Buffer.concat([` ${key}=`, value, "\n"].map((part) => Buffer.from(part)));
    let length = rest.length;
    while (length !== rest.length + String(length).length) length++;
    return Buffer.concat([Buffer.from(String(length)), rest]);
  });
  return Buffer.concat(lines);
}

/**
 * { path, type, contents, target, mode, uid, gid, mtime (in seconds), xattrs, pax }, and any field of `tarBlock`.
 * Only `path` is needed: one that ends in a slash is a folder, and one with a `target` a symlink.
 */
export function tarEntry({ path, type, contents = "", xattrs = {}, pax = {}, ...fields }) {
  type ??= fields.target ? "symlink" : String(path).endsWith("/") ? "folder" : "file";
  const records = {
    ...(Buffer.byteLength(path) > 100 && { path }),
    ...(Buffer.byteLength(fields.target ?? "") > 100 && { linkpath: fields.target }),
    ...Object.fromEntries(Object.entries(xattrs).map(([name, value]) => [`SCHILY.xattr.${name}`, value])),
    ...pax,
  };
  const bytes = Buffer.from(contents);
  const usual = { flag: FLAGS[type], mode: type === "folder" ? 0o755 : 0o644, mtime: 1_700_000_000 };
  const entry = Buffer.concat([tarBlock({ path, size: bytes.length, ...usual, ...fields }), padded(bytes)]);
  if (Object.keys(records).length === 0) return entry;
  return Buffer.concat([tarEntry({ path: "pax", flag: "x", contents: paxRecords(records) }), entry]);
}

/** Each entry is what `tarEntry` takes, a path alone, or bytes that go in as they are. */
export function tarOf(entries, { end = true } = {}) {
  const bytesOf = (entry) =>
    Buffer.isBuffer(entry) ? entry : tarEntry(typeof entry === "string" ? { path: entry } : entry);
  return Buffer.concat([...entries.map(bytesOf), Buffer.alloc(end ? 1024 : 0)]);
}

export function digestOf(bytes) {
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}
