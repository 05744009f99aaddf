// The user's own folder. Every path is walked one name at a time from an open descriptor, so no link is ever followed,
// whoever made it and whenever.
import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  opendirSync,
  openSync,
  readlinkSync,
  readSync,
} from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { FileVersion } from "../../api/review.ts";
import { explained, unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { bytesOf, nameOf, parentOf, textOf } from "./names.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;
/** Node does not name it. It is the same on x86-64 and arm64. */
export const O_PATH = 0o10000000;
const CHUNK_BYTES = 1024 * 1024;

export interface RealItem {
  type: FileVersion["type"] | "special";
  mode: number;
  size: number;
  links: number;
  inode: bigint;
  /** In ns. */
  ctime: bigint;
  mtime: bigint;
}

export interface Owner {
  uid: number;
  gid: number;
}

function itemOf(stats: BigIntStats): RealItem {
  return {
    type: stats.isFile() ? "file" : stats.isDirectory() ? "directory" : stats.isSymbolicLink() ? "symlink" : "special",
    mode: Number(stats.mode) & 0o777,
    size: stats.isDirectory() ? 0 : Number(stats.size),
    links: Number(stats.nlink),
    inode: stats.ino,
    ctime: stats.ctimeNs,
    mtime: stats.mtimeNs,
  };
}

export function anchorOf(fd: number): string {
  return `/proc/self/fd/${fd}`;
}

/** Up to `size` bytes of an open file. */
export function* chunksOf(fd: number, start: number, size: number): Generator<Buffer> {
  for (let done = 0; done < size; ) {
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - done));
    const count = readSync(fd, chunk, 0, chunk.length, start + done);
    if (count === 0) return;
    done += count;
    yield chunk.subarray(0, count);
  }
}

export class RealFolder {
  readonly source: string;
  readonly fd: number;
  /** The folders on the way to the last path, which the next one mostly shares. */
  readonly #trail: { name: string; fd: number }[] = [];
  #lastFolder: string | undefined;

  /** `source` is a real path. */
  constructor(source: string) {
    this.source = source;
    try {
      this.fd = openSync(source, O_PATH | O_DIRECTORY);
    } catch (error) {
      throw explained(`open the folder ${quoted(source)}, which is under review`, error);
    }
    if (readlinkSync(anchorOf(this.fd)) === source) return;
    closeSync(this.fd);
    throw new HoldfastError(
      "conflict",
      `The way to ${quoted(source)} has become a symbolic link since the box was created. Put the folder back.`,
    );
  }

  /** Whose new files should be, if that is not the caller: root works for the folder's owner. */
  get owner(): Owner | undefined {
    const { uid, gid } = fstatSync(this.fd);
    return process.geteuid?.() === 0 ? { uid, gid } : undefined;
  }

  describe(path: string): string {
    return quoted(path ? `${this.source}/${textOf(path)}` : this.source);
  }

  #enter(folder: string): number {
    if (folder !== this.#lastFolder) {
      const names = folder ? folder.split("/") : [];
      const differs = this.#trail.findIndex(({ name }, depth) => name !== names[depth]);
      this.forget(differs < 0 ? this.#trail.length : differs);
      for (const name of names.slice(this.#trail.length)) {
        const place = bytesOf(`${anchorOf(this.#trail.at(-1)?.fd ?? this.fd)}/${name}`);
        this.#trail.push({ name, fd: openSync(place, O_PATH | O_DIRECTORY | O_NOFOLLOW) });
      }
      this.#lastFolder = folder;
    }
    return this.#trail.at(-1)?.fd ?? this.fd;
  }

  /** The next path is walked afresh from this depth. */
  forget(depth = 0): void {
    for (const { fd } of this.#trail.splice(depth)) closeSync(fd);
    this.#lastFolder = undefined;
  }

  /** What to give a file call, which must not follow a link in the last name. It is good until the next path. */
  placeOf(path: string): Buffer {
    return bytesOf(`${anchorOf(this.#enter(parentOf(path)))}/${nameOf(path) || "."}`);
  }

  /** `verb` completes "Cannot … PATH". */
  at<T>(verb: string, path: string, call: (place: Buffer) => T): T {
    try {
      return call(this.placeOf(path));
    } catch (error) {
      throw explained(`${verb} ${this.describe(path)}`, error);
    }
  }

  /** Null if nothing is there, or if the way there is not all folders. */
  stat(path: string): RealItem | null {
    try {
      const look = () => lstatSync(this.placeOf(path), { bigint: true, throwIfNoEntry: false });
      const stats = unless(["ENOENT", "ENOTDIR", "ELOOP"], look);
      return stats ? itemOf(stats) : null;
    } catch (error) {
      throw explained(`look at ${this.describe(path)}`, error);
    }
  }

  /** Sorted. Past `most` it stops, with one name more. */
  names(path: string, most: number): string[] {
    try {
      const folder = opendirSync(anchorOf(this.#enter(path)), { encoding: "latin1", bufferSize: 256 });
      const names: string[] = [];
      try {
        for (let entry = folder.readSync(); entry && names.length <= most; entry = folder.readSync()) {
          names.push(entry.name);
        }
      } finally {
        folder.closeSync();
      }
      return names.sort();
    } catch (error) {
      throw explained(`list ${this.describe(path)}`, error);
    }
  }

  /** A file's bytes, or a link's target. */
  *read(path: string, { type, size }: RealItem): Generator<Buffer> {
    if (type === "symlink") return yield this.at("read", path, (place) => readlinkSync(place, "buffer"));
    const fd = this.at("read", path, (place) => openSync(place, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    try {
      yield* chunksOf(fd, 0, size);
    } catch (error) {
      throw explained(`read ${this.describe(path)}`, error);
    } finally {
      closeSync(fd);
    }
  }

  /** A plain file of at most `maxBytes`, with a character for each byte. Null for anything else. */
  text(path: string, maxBytes: number): string | null {
    const item = this.stat(path);
    if (item?.type !== "file" || item.size > maxBytes) return null;
    return Buffer.concat([...this.read(path, item)]).toString("latin1");
  }

  close(): void {
    this.forget();
    closeSync(this.fd);
  }
}
