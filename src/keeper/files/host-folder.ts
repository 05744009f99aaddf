import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  futimesSync,
  lstatSync,
  mkdirSync,
  openSync,
  read,
  readdirSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  writeFile,
} from "node:fs";
import { promisify } from "node:util";
import { explained, invalid, unless } from "../../support/failures.ts";
import { trace } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted, randomId } from "../../support/text.ts";
import { type Attributes, type Folder, joinBytes } from "./folder.ts";
import { type Entry, typeOfMode } from "./session.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;
const CHUNK_BYTES = 128 * 1024;
const readChunk = promisify(read);
const writeAll = promisify(writeFile);

/**
 * A folder on the host. A running box may be changing it through a mount, so on Linux its entries are reached
 * through its open descriptor: swapping a parent for a link meanwhile then leads nowhere.
 */
export class HostFolder implements Folder {
  readonly #fd: number;
  readonly #shown: Buffer;
  readonly #anchor: Buffer;

  private constructor(fd: number, shown: Buffer) {
    this.#fd = fd;
    this.#shown = shown;
    this.#anchor = process.platform === "linux" ? Buffer.from(`/proc/self/fd/${fd}`) : shown;
  }

  /**
   * The one place where links are followed, since this path is the user's own. But none is followed in the `shared`
   * folders, which the box can write to. Even one that stays inside could lead to git's hooks, or to a hidden file.
   */
  static open(path: string, shared: readonly string[]): HostFolder {
    const traced = shared.length > 0 ? trace(path.startsWith("/") ? path : `${process.cwd()}/${path}`) : null;
    const planted = traced?.hops.find(([link]) => shared.some((top) => isWithin(link, top)))?.[0];
    if (planted) {
      throw invalid(
        `${quoted(planted)} is a symbolic link in a folder that the box can write to, so the box may have made it. ` +
          "If you trust it, name the real path.",
      );
    }
    let folder: HostFolder;
    try {
      folder = new HostFolder(openSync(path, O_RDONLY | O_DIRECTORY), Buffer.from(path));
    } catch (error) {
      throw explained(`open the folder ${quoted(path)}`, error);
    }
    if (shared.length === 0 || process.platform !== "linux" || readlinkSync(folder.#anchor) === traced?.real)
      return folder;
    folder.close();
    throw invalid(`${quoted(path)} changed during the copy. Try again.`);
  }

  async #on<T>(verb: string, name: Buffer, call: (path: Buffer) => T): Promise<Awaited<T>> {
    try {
      return await call(joinBytes(this.#anchor, name));
    } catch (error) {
      throw explained(`${verb} ${quoted(this.pathOf(name))}`, error);
    }
  }

  pathOf(name: Buffer): string {
    return joinBytes(this.#shown, name).toString();
  }

  stat(name: Buffer): Promise<Entry | null> {
    return this.#on("look at", name, (path) => {
      const stats = lstatSync(path, { throwIfNoEntry: false });
      if (!stats) return null;
      const { mode, uid, gid, size, mtimeMs } = stats;
      const target = stats.isSymbolicLink() ? readlinkSync(path, "buffer") : Buffer.alloc(0);
      return { name, type: typeOfMode(mode), mode: mode & 0o7777, uid, gid, size, mtimeMs, target };
    });
  }

  async list(): Promise<Entry[]> {
    const names = await this.#on("list", Buffer.from("."), (path) => readdirSync(path, "buffer"));
    const entries = await Promise.all(names.map((name) => this.stat(name)));
    return entries.filter((entry) => entry !== null);
  }

  open(name: Buffer): Promise<Folder> {
    return this.#on("open", name, (path) => {
      return new HostFolder(openSync(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), joinBytes(this.#shown, name));
    });
  }

  async *read({ name, size }: Entry): AsyncGenerator<Buffer> {
    const fd = await this.#on("read", name, (path) => openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    try {
      if (!fstatSync(fd).isFile()) throw invalid(`${quoted(this.pathOf(name))} changed during the copy. Try again.`);
      for (let left = size; left > 0; ) {
        const chunk = Buffer.allocUnsafe(Math.min(left, CHUNK_BYTES));
        const { bytesRead } = await this.#on("read", name, () => readChunk(fd, chunk, 0, chunk.length, null));
        if (bytesRead === 0) break;
        left -= bytesRead;
        yield chunk.subarray(0, bytesRead);
      }
    } finally {
      closeSync(fd);
    }
  }

  write(name: Buffer, content: AsyncIterable<Buffer>, attributes: Attributes): Promise<void> {
    return this.#replace(name, async (temporary) => {
      const fd = openSync(temporary, "wx", 0o600);
      try {
        for await (const chunk of content) await writeAll(fd, chunk);
        applyAttributes(fd, attributes);
      } finally {
        closeSync(fd);
      }
    });
  }

  link(name: Buffer, target: Buffer): Promise<void> {
    return this.#replace(name, async (temporary) => symlinkSync(target, temporary));
  }

  /** A rename replaces a link rather than following it, and a failed copy leaves the old file whole. */
  #replace(name: Buffer, make: (temporary: Buffer) => Promise<void>): Promise<void> {
    return this.#on("write", name, async (path) => {
      const temporary = joinBytes(this.#anchor, Buffer.from(`.holdfast-${randomId()}`));
      try {
        await make(temporary);
        renameSync(temporary, path);
      } catch (error) {
        unless(["ENOENT", "EACCES", "EROFS"], () => unlinkSync(temporary));
        throw error;
      }
    });
  }

  makeFolder(name: Buffer): Promise<void> {
    return this.#on("make the folder", name, (path) => mkdirSync(path, 0o700));
  }

  setAttributes(attributes: Attributes): Promise<void> {
    return this.#on("set the mode of", Buffer.from("."), () => applyAttributes(this.#fd, attributes));
  }

  close(): void {
    closeSync(this.#fd);
  }
}

// Setuid and setgid bits never come out of a box.
function applyAttributes(fd: number, { mode, mtimeMs }: Attributes): void {
  fchmodSync(fd, mode & 0o1777);
  futimesSync(fd, new Date(), mtimeMs / 1000);
}
