// The two sides of a change. The box's is copied while the box is frozen, so that what is compared, shown and applied
// is one and the same.
import { createHash } from "node:crypto";
import { closeSync, openSync, unlinkSync, writeSync } from "node:fs";
import type { FileVersion } from "../../api/review.ts";
import { explained } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import type { Signature } from "./baseline/ledger.ts";
import type { Pace } from "./pace.ts";
import { chunksOf, type RealFolder, type RealItem } from "./real-folder.ts";

export interface Version extends FileVersion {
  /** In ns. */
  mtime: bigint;
  /** A file's bytes, or a link's target. */
  read(): Iterable<Buffer>;
  digest(): Promise<string>;
}

/** What a patch needs to know of one path. */
export interface Difference {
  review: { prefix: string };
  path: string;
  real: Version | null;
  box: Version | null;
  conflict: string | null;
}

export type RealVersion = Version & RealItem;

export async function hashOf(algorithm: string, head: string, chunks: Iterable<Buffer>, pace: Pace): Promise<string> {
  const hash = createHash(algorithm).update(head);
  for (const chunk of chunks) {
    hash.update(chunk);
    await pace();
  }
  return hash.digest("hex");
}

export function versionOf<T extends FileVersion & { mtime: bigint }>(item: T, read: Version["read"], pace: Pace) {
  let digest: Promise<string> | undefined;
  return Object.assign(item, { read, digest: () => (digest ??= hashOf("sha256", "", read(), pace)) });
}

export function realVersion(folder: RealFolder, path: string, item: RealItem & FileVersion, pace: Pace): RealVersion {
  return versionOf(item, () => folder.read(path, item), pace);
}

export async function signatureOf(version: Version | null): Promise<Signature> {
  if (!version) return "";
  return version.type === "directory" ? version.type : `${version.type} ${version.mode} ${await version.digest()}`;
}

export async function sameContents(a: Version, b: Version): Promise<boolean> {
  return a.type === b.type && a.size === b.size && (await a.digest()) === (await b.digest());
}

/** Holds the box's files, one after another, in a file with no name. */
export class Spool {
  readonly #folder: string;
  #fd: number | undefined;
  #end = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  #open(): number {
    const path = `${this.#folder}/spool-${randomId()}`;
    const fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    return fd;
  }

  /** Resolves to the way to read it back. Calls may overlap. */
  async add(size: number, chunks: AsyncIterable<Buffer>): Promise<Version["read"]> {
    const start = this.#end;
    this.#end += size;
    let done = 0;
    try {
      this.#fd ??= this.#open();
      for await (const chunk of chunks) {
        for (let at = 0; at < chunk.length && done < size; ) {
          const count = writeSync(this.#fd ?? -1, chunk, at, Math.min(chunk.length - at, size - done), start + done);
          [at, done] = [at + count, done + count];
        }
      }
    } catch (error) {
      throw explained(`copy the box's changes into ${quoted(this.#folder)}`, error);
    }
    return () => chunksOf(this.#fd ?? -1, start, done);
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    // A copy that is still under way fails, and cannot write to whatever gets that number next.
    this.#fd = -1;
  }
}
