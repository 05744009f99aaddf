// Every command loads this, and node:fs/promises takes milliseconds to load. `promises` does that on first use.
import { closeSync, constants, fstatSync, openSync, promises, readSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { ignore } from "./async.ts";
import { explained, throwIfStarved } from "./failures.ts";
import { quoted, randomId } from "./text.ts";

/** All of a file, or else one byte more than `maxBytes`. It may be a pipe or a device, so only reading tells. */
export function readBounded(path: string, maxBytes: number): Buffer {
  const bytes = Buffer.allocUnsafe(maxBytes + 1);
  const fd = openSync(path, "r");
  try {
    for (let length = 0; length < bytes.length; ) {
      const count = readSync(fd, bytes, length, bytes.length - length, null);
      if (count === 0) return bytes.subarray(0, length);
      length += count;
    }
    return bytes;
  } finally {
    closeSync(fd);
  }
}

/** Waits until a file, or the names in a folder, are on the disk. */
export async function syncPath(path: string): Promise<void> {
  const file = await promises.open(path);
  await file.sync().finally(() => file.close());
}

/** Readers, and the disk after a crash, have the old text or the new. Missing folders are made. It is private unless given a mode. */
export async function replaceFile(path: string, text: string | Buffer, mode?: number): Promise<void> {
  const draft = `${dirname(path)}/.new-${randomId()}`;
  try {
    await promises.mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await promises.writeFile(draft, text, { flag: "wx", mode: 0o600 });
    if (mode) await promises.chmod(draft, mode);
    await syncPath(draft);
    await promises.rename(draft, path);
    await syncPath(dirname(path));
  } catch (error) {
    await promises.rm(draft, { force: true }).catch(ignore);
    throw explained(`write ${quoted(path)}`, error);
  }
}

/** For a path that a box may have made anything of. Undefined unless it is a plain file that can be read, and not too long. */
export function readPlainFile(path: string, maxBytes: number): string | undefined {
  let fd: number | undefined;
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
    fd = openSync(path, constants.O_NONBLOCK);
    const bytes = Buffer.allocUnsafe(Math.min(fstatSync(fd).size, maxBytes) + 1);
    const length = readSync(fd, bytes);
    return length > maxBytes ? undefined : bytes.toString("utf8", 0, length);
  } catch (error) {
    throwIfStarved(`read ${quoted(path)}`, error);
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
