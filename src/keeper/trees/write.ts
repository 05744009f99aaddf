// Sends an entry to be written, with the owner that the id map allows.
import { BOX_IDS, type IdMap } from "../id-map.ts";
import { Writer } from "../wire.ts";
import type { Link } from "./link.ts";
import type { NewEntry } from "./model.ts";
import { checkedPath, plainPath } from "./paths.ts";
import { isPortableXattr, NEW_ENTRY_TYPES, Request, SettleFlag, ZEROS } from "./protocol.ts";

/** As chown takes it. */
const UNCHANGED = 2 ** 32 - 1;
const NOBODY = 65534;
const SET_ID_BITS = 0o6000;
const FURTHEST_NS = 2n ** 63n - 1n;
const PIECE_BYTES = 256 * 1024;

function ownership(ids: IdMap, entry: NewEntry): { mode: number; uid: number; gid: number } {
  const { type, uid = UNCHANGED, gid = UNCHANGED } = entry;
  const idCount = ids.scheme === "host" ? UNCHANGED : BOX_IDS;
  const isBeyond = (id: number | undefined) => id !== undefined && id >= idCount;
  // A program would otherwise run as someone whom it never named.
  const losesBits = type !== "folder" && (isBeyond(entry.uid) || isBeyond(entry.gid));
  const mode = entry.mode & 0o7777 & ~(losesBits ? SET_ID_BITS : 0);
  const hasOneId = ids.scheme === "single" || (ids.scheme === "host" && process.geteuid?.() !== 0);
  if (hasOneId) return { mode, uid: UNCHANGED, gid: UNCHANGED };
  return { mode, uid: isBeyond(entry.uid) ? NOBODY : uid, gid: isBeyond(entry.gid) ? NOBODY : gid };
}

function settling(ids: IdMap, entry: NewEntry): Buffer {
  const { opaque, mtimeNs, xattrs } = entry;
  const { mode, uid, gid } = ownership(ids, entry);
  const flags =
    (opaque ? SettleFlag.opaque : 0) | (mtimeNs === undefined ? 0 : SettleFlag.time) | (xattrs ? SettleFlag.xattrs : 0);
  const [ns = 0n, time] = [mtimeNs, Buffer.allocUnsafe(8)];
  time.writeBigInt64LE(ns > FURTHEST_NS ? FURTHEST_NS : ns < -FURTHEST_NS ? -FURTHEST_NS : ns);
  const writer = new Writer().u8(flags).u32(mode).u32(uid).u32(gid).raw(time);
  for (const { name, value } of xattrs ?? []) if (isPortableXattr(name)) writer.blob(name).blob(value);
  return writer.blob("").frame(0, Request.settle);
}

async function sendContents(link: Link, contents: NewEntry["contents"]): Promise<void> {
  for await (const bytes of Buffer.isBuffer(contents) ? [contents] : (contents ?? [])) {
    if (bytes.buffer === ZEROS.buffer) {
      link.send(new Writer().u64(bytes.length).frame(0, Request.zeros));
      await link.backlog();
      continue;
    }
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      link.sendPayload(Request.data, bytes.subarray(at, at + PIECE_BYTES));
      await link.backlog();
    }
  }
}

export async function sendEntry(link: Link, ids: IdMap, entry: NewEntry, flags: number): Promise<void> {
  const { type, path, target = "" } = entry;
  const making = new Writer().u8(flags).u8(NEW_ENTRY_TYPES.indexOf(type)).blob(plainPath(path));
  making.blob(type === "hardlink" ? plainPath(target) : checkedPath(target));
  const settle = type === "hardlink" || type === "whiteout" ? undefined : settling(ids, entry);
  link.send(making.frame(0, Request.make));
  if (type === "file") await sendContents(link, entry.contents);
  if (settle) link.send(settle);
}
