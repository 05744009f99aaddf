// The files of a folder or of an archive, behind one face. No name or link in either leads outside it.
import { constants } from "node:fs";
import { type FileHandle, open, realpath, stat } from "node:fs/promises";
import { HoldfastError } from "../../api/errors.ts";
import { errorCode, explained, invalid } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { checkDocumentSize, malformed } from "../manifest.ts";

const CHUNK_BYTES = 1024 ** 2;

export interface Member {
  size: number;
  read(offset: number): AsyncIterable<Buffer>;
}

export interface Files {
  /** Null if there is no such file. */
  find(name: string): Promise<Member | null>;
  close(): Promise<void>;
}

/** With a `start` of null it reads on from where the file is, as a pipe must be read. */
export async function* bytesOf(file: FileHandle, start: number | null, length: number): AsyncGenerator<Buffer> {
  for (let done = 0; done < length; ) {
    const room = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, length - done));
    const { bytesRead } = await file.read(room, 0, room.length, start === null ? null : start + done);
    if (bytesRead === 0) return;
    done += bytesRead;
    yield room.subarray(0, bytesRead);
  }
}

export function leadsOutside(name: string): HoldfastError {
  const advice = "Put the file itself in its place";
  return new HoldfastError(
    "permission_denied",
    `The image has a link or name, ${quoted(name)}, that leads out of it. ${advice}.`,
  );
}

export async function needed(files: Files, name: string): Promise<Member> {
  const member = await files.find(name);
  if (member) return member;
  throw malformed(`it lacks the file ${quoted(name)}`);
}

export async function documentOf(member: Member): Promise<Buffer> {
  checkDocumentSize("a JSON file", member.size);
  const gathered = new Gathered();
  for await (const chunk of member.read(0)) gathered.add(chunk);
  return gathered.bytes;
}

export async function openFolder(path: string): Promise<Files> {
  const root = await realpath(path);
  if (!(await stat(root)).isDirectory())
    throw invalid(`${quoted(path)} is not a folder. For a tar file, write oci-archive:FILE.`);
  return {
    async find(name) {
      const real = await realpath(`${root}/${name}`).catch((error) => {
        if (["ENOENT", "ENOTDIR"].includes(errorCode(error) ?? "")) return null;
        throw explained(`read ${quoted(`${path}/${name}`)}`, error);
      });
      if (real === null) return null;
      if (!isWithin(real, root)) throw leadsOutside(name);
      const stats = await stat(real);
      return stats.isFile() ? { size: stats.size, read: (offset) => readFrom(real, offset, stats.size) } : null;
    },
    close: async () => {},
  };
}

async function* readFrom(path: string, offset: number, size: number): AsyncGenerator<Buffer> {
  let file: FileHandle | undefined;
  try {
    // It may have become a link or a FIFO since it was looked at.
    file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    yield* bytesOf(file, offset, size - offset);
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  } finally {
    await file?.close();
  }
}
