// The requests of SFTP version 3, and OpenSSH's extensions. Paths stay bytes. Each asks the worker before it first
// waits, so that what a client sends without waiting is still done in order.
import { FileFlag, FileFrame, HandleFrame } from "../../keeper/protocol.ts";
import { Reader } from "../../keeper/wire.ts";
import { errorCode } from "../../support/failures.ts";
import { type PacketReader, PacketWriter } from "../packets.ts";
import { longName, readAttributes, readEntry, writeAttributes } from "./attributes.ts";
import { type Fields, FileFailure, type FileWorker } from "./worker.ts";

/** As in OpenSSH. */
export const MAX_PACKET_BYTES = 256 * 1024;
// Half of what the keeper takes ahead, so that one write travels while the last is done.
const MAX_DATA_BYTES = 127 * 1024;
// The worker's own limit.
const MAX_HANDLES = 512;
const [EBADF, EINVAL] = [9, 22];
const SLASH = Buffer.from("/");

const Type = { status: 101, handle: 102, data: 103, name: 104, attributes: 105, extended: 201 } as const;
export const Status = { ok: 0, end: 1, noSuchFile: 2, denied: 3, failure: 4, badMessage: 5, unsupported: 8 } as const;

// By SFTP's bits, from the lowest.
const OPEN_FLAGS = ["readable", "writable", "append", "create", "truncate", "exclusive"] as const;

export interface Reply {
  type: number;
  body: PacketWriter;
}

export interface Context {
  files: FileWorker;
  /** Where relative paths start. */
  folder: string;
}

export type Operation = (packet: PacketReader, context: Context) => Promise<Reply>;
type Subject = (packet: PacketReader) => Fields;

export function status(code: number, message: string): Reply {
  return { type: Type.status, body: new PacketWriter().u32(code).string(message).string("en") };
}

const ok = () => status(Status.ok, "Success");
const end = () => status(Status.end, "End of file");

function oneName(name: Buffer): Reply {
  return { type: Type.name, body: new PacketWriter().u32(1).string(name).string(name).u32(0) };
}

const byPath: Subject = (packet) => ({ path: packet.string() });
const byLink: Subject = (packet) => ({ path: packet.string(), flags: FileFlag.noFollow });
const byHandle: Subject = (packet) => {
  const bytes = packet.string();
  const handle = bytes.length === 4 ? bytes.readUInt32LE() : 0;
  if (handle === 0) throw new FileFailure(EBADF);
  return { handle };
};
const byPaths: Subject = (packet) => ({ path: packet.string(), other: packet.string() });
// OpenSSH puts a link's target first, against the draft, and every client has followed it.
const byTargetAndPath: Subject = (packet) => ({ other: packet.string(), path: packet.string() });

function act(type: number, subject: Subject, flags = 0): Operation {
  return (packet, { files }) => files.ask(type, { flags, ...subject(packet) }).then(ok);
}

function open(subject: Subject): Operation {
  return async (packet, { files }) => {
    const handle = await files.askOne(HandleFrame.open, subject(packet));
    return { type: Type.handle, body: new PacketWriter().string(handle.subarray(0, 4)) };
  };
}

function describe(subject: Subject): Operation {
  return async (packet, { files }) => {
    const entry = readEntry(await files.askOne(HandleFrame.describe, subject(packet)));
    return { type: Type.attributes, body: writeAttributes(new PacketWriter(), entry) };
  };
}

function change(subject: Subject): Operation {
  return act(HandleFrame.change, (packet) => {
    const [which, changes] = [subject(packet), readAttributes(packet)];
    return { ...which, ...changes, flags: (which.flags ?? 0) | changes.flags };
  });
}

function measure(subject: Subject): Operation {
  return async (packet, { files }) => {
    const space = new Reader([await files.askOne(HandleFrame.space, subject(packet))]);
    const next = () => space.u64();
    const [blockBytes, blocks, freeBlocks, usableBlocks] = [next(), next(), next(), next()];
    const [nodes, freeNodes, flags, nameBytes] = [next(), next(), next(), next()];
    // SFTP knows two flags, read-only and no-setuid, and numbers them as Linux does. The 0 is the filesystem's id.
    const numbers = [blockBytes, blockBytes, blocks, freeBlocks, usableBlocks, nodes, freeNodes, freeNodes, 0];
    return extended([...numbers, flags & 3, nameBytes]);
  };
}

function extended(numbers: number[]): Reply {
  return { type: Type.extended, body: numbers.reduce((body, number) => body.u64(number), new PacketWriter()) };
}

const toOpen: Subject = (packet) => {
  const [path, bits] = [packet.string(), packet.u32()];
  const flags = OPEN_FLAGS.reduce((all, name, index) => (bits & (1 << index) ? all | FileFlag[name] : all), 0);
  return { path, flags, mode: readAttributes(packet).mode };
};

const read: Operation = async (packet, { files }) => {
  const fields = { ...byHandle(packet), offset: packet.u64(), maxBytes: Math.min(packet.u32(), MAX_DATA_BYTES) };
  const [data] = await files.ask(HandleFrame.readAt, fields);
  return data ? { type: Type.data, body: new PacketWriter().string(data) } : end();
};

const readFolder: Operation = async (packet, { files }) => {
  const entries = (await files.ask(HandleFrame.nextEntries, byHandle(packet))).map(readEntry);
  const body = new PacketWriter().u32(entries.length);
  for (const entry of entries) writeAttributes(body.string(entry.name).string(longName(entry)), entry);
  return entries.length > 0 ? { type: Type.name, body } : end();
};

const readLink: Operation = async (packet, { files }) => {
  const { target } = readEntry(await files.askOne(HandleFrame.describe, byLink(packet)));
  if (target.length === 0) throw new FileFailure(EINVAL);
  return oneName(target);
};

/** The last name need not exist: clients ask this of a folder that they are about to make. */
async function realPath(path: Buffer, files: FileWorker): Promise<Reply> {
  const locate = (where: Buffer) => files.askOne(HandleFrame.locate, { path: where.length ? where : Buffer.from(".") });
  try {
    return oneName(await locate(path));
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
    let length = path.length;
    while (path[length - 1] === SLASH[0]) length--;
    const start = path.subarray(0, length).lastIndexOf(SLASH) + 1;
    const parent = await locate(path.subarray(0, start));
    return oneName(Buffer.concat([...(parent.equals(SLASH) ? [] : [parent]), SLASH, path.subarray(start, length)]));
  }
}

const expandPath: Operation = (packet, { files, folder }) => {
  const path = packet.string();
  const isInHome = /^~(\/|$)/.test(path.toString("latin1", 0, 2));
  return realPath(isInHome ? Buffer.concat([Buffer.from(folder), path.subarray(1)]) : path, files);
};

export const OPERATIONS = new Map<number, Operation>([
  [3, open(toOpen)],
  [4, act(HandleFrame.close, byHandle)],
  [5, read],
  [6, act(HandleFrame.writeAt, (packet) => ({ ...byHandle(packet), offset: packet.u64(), content: packet.string() }))],
  [7, describe(byLink)],
  [8, describe(byHandle)],
  [9, change(byPath)],
  [10, change(byHandle)],
  [11, open((packet) => ({ ...byPath(packet), flags: FileFlag.folder }))],
  [12, readFolder],
  [13, act(FileFrame.remove, byPath, FileFlag.noFolder)],
  [14, act(FileFrame.mkdir, (packet) => ({ ...byPath(packet), mode: readAttributes(packet).mode }))],
  [15, act(FileFrame.remove, byPath, FileFlag.folder)],
  [16, (packet, { files }) => realPath(packet.string(), files)],
  [17, describe(byPath)],
  [18, act(FileFrame.rename, byPaths, FileFlag.exclusive)],
  [19, readLink],
  [20, act(FileFrame.symlink, byTargetAndPath)],
]);

export const EXTENSIONS = new Map<string, [version: string, Operation]>([
  ["posix-rename@openssh.com", ["1", act(FileFrame.rename, byPaths)]],
  ["statvfs@openssh.com", ["2", measure(byPath)]],
  ["fstatvfs@openssh.com", ["2", measure(byHandle)]],
  ["hardlink@openssh.com", ["1", act(HandleFrame.link, byTargetAndPath)]],
  ["fsync@openssh.com", ["1", act(HandleFrame.sync, byHandle)]],
  ["lsetstat@openssh.com", ["1", change(byLink)]],
  ["limits@openssh.com", ["1", async () => extended([MAX_PACKET_BYTES, MAX_DATA_BYTES, MAX_DATA_BYTES, MAX_HANDLES])]],
  ["expand-path@openssh.com", ["1", expandPath]],
]);
