// What is known of a file, between the keeper's form and that of SFTP version 3.
import { FileFlag } from "../../keeper/protocol.ts";
import { Reader } from "../../keeper/wire.ts";
import type { PacketReader, PacketWriter } from "../packets.ts";
import type { Fields } from "./worker.ts";

const Has = { size: 1, owner: 2, mode: 4, times: 8 } as const;
// By the type bits of a mode.
const TYPE_LETTERS = "?pc?d?b?-?l?s???";
const HALF_A_YEAR_MS = 182 * 24 * 3600 * 1000;
const LATEST_MS = (2 ** 32 - 1) * 1000;

export interface Entry {
  name: Buffer;
  /** With the type bits. */
  mode: number;
  uid: number;
  gid: number;
  size: number;
  modifiedMs: number;
  target: Buffer;
  accessedMs: number;
  links: number;
}

export function readEntry(payload: Buffer): Entry {
  const reader = new Reader([payload]);
  const time = () => Math.min(reader.u64(), LATEST_MS);
  const [name, mode, uid, gid, size] = [reader.blob(), reader.u32(), reader.u32(), reader.u32(), reader.u64()];
  const [modifiedMs, target, _changedMs, accessedMs, links] = [time(), reader.blob(), time(), time(), reader.u32()];
  return { name, mode, uid, gid, size, modifiedMs, target, accessedMs, links };
}

export function writeAttributes(packet: PacketWriter, entry: Entry): PacketWriter {
  return packet
    .u32(Has.size | Has.owner | Has.mode | Has.times)
    .u64(entry.size)
    .u32(entry.uid)
    .u32(entry.gid)
    .u32(entry.mode)
    .u32(Math.floor(entry.accessedMs / 1000))
    .u32(Math.floor(entry.modifiedMs / 1000));
}

/** As the fields of a change. Extended attributes would come last, and are left unread. */
export function readAttributes(packet: PacketReader): Fields & { flags: number } {
  const has = packet.u32();
  return {
    flags: (has & Has.size ? FileFlag.truncate : 0) | (has & Has.times ? FileFlag.setTimes : 0),
    ...(has & Has.size && { offset: packet.u64() }),
    ...(has & Has.owner && { uid: packet.u32(), gid: packet.u32() }),
    ...(has & Has.mode && { mode: packet.u32() & 0o7777 }),
    ...(has & Has.times && { accessedMs: packet.u32() * 1000, modifiedMs: packet.u32() * 1000 }),
  };
}

function modeLetters(mode: number): string {
  const classes = ["s", "s", "t"].map((special, index) => {
    const bits = mode >> (6 - 3 * index);
    const [runs, stays] = mode & (0o4000 >> index) ? [special, special.toUpperCase()] : ["x", "-"];
    return `${bits & 4 ? "r" : "-"}${bits & 2 ? "w" : "-"}${bits & 1 ? runs : stays}`;
  });
  return `${TYPE_LETTERS[(mode >> 12) & 0xf]}${classes.join("")}`;
}

/** A line of `ls -ln`, which clients show as it is. */
export function longName({ name, mode, links, uid, gid, size, modifiedMs }: Entry): Buffer {
  const [, month, day, year, time = ""] = new Date(modifiedMs).toString().split(" ");
  const isRecent = Math.abs(Date.now() - modifiedMs) < HALF_A_YEAR_MS;
  const columns = [
    modeLetters(mode),
    String(links).padStart(4),
    String(uid).padEnd(8),
    String(gid).padEnd(8),
    String(size).padStart(8),
    `${month} ${String(Number(day)).padStart(2)} ${isRecent ? time.slice(0, 5) : ` ${year}`} `,
  ];
  return Buffer.concat([Buffer.from(columns.join(" ")), name]);
}
