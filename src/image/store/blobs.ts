// Manifests, configurations and layers as they are sent, each under its digest:
//   sha256/HEX     whole, verified and synced
//   partial/HEX    the start of a download, for the next one to go on from
//   partial/new-*  something being added, whose digest is not yet known
//   locks/XYZ      held while a blob whose digest starts so is received
import type { Hash } from "node:crypto";
import { once } from "node:events";
import { createWriteStream, readdirSync, statSync } from "node:fs";
import { type FileHandle, mkdir, open, readFile, rename, rm } from "node:fs/promises";
import { finished } from "node:stream/promises";
import { HoldfastError } from "../../api/errors.ts";
import { withLock } from "../../keeper/lock.ts";
import type { FindKeeper } from "../../keeper/program.ts";
import { ignore } from "../../support/async.ts";
import { explained, invalid, unless } from "../../support/failures.ts";
import { syncPath } from "../../support/files.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted, randomId } from "../../support/text.ts";
import { digestIn, digestOf, newHash } from "../digest.ts";
import { type Descriptor, hexOf } from "../model.ts";
import { isDigest } from "../reference.ts";

/** What registries take for a manifest. */
export const MAX_DOCUMENT_BYTES = 4 * 1024 ** 2;
// A lock's file can never be deleted, so blobs share 4,096 of them. Two that meet only take turns.
const LOCK_DIGITS = 3;
/** How far a download may run ahead of the disk. What gathers meanwhile is written in one call. */
const WRITE_BEHIND_BYTES = 1024 ** 2;

type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

export type Blob = Pick<Descriptor, "digest" | "size">;

/** Gives a blob's bytes, from `offset` to its end. */
export type BlobSource = (offset: number) => AsyncIterable<Uint8Array>;

export interface ReceiveOptions {
  signal?: AbortSignal | undefined;
  /** Told how many of the blob's bytes are here, in all. */
  onBytes?: ((bytes: number) => void) | undefined;
}

export class BlobStore {
  readonly #folder: string;
  readonly #keeper: FindKeeper;

  constructor(folder: string, keeper: FindKeeper) {
    this.#folder = folder;
    this.#keeper = keeper;
  }

  pathOf(digest: string): string {
    if (!isDigest(digest)) throw invalid(`${quoted(String(digest))} is not "sha256:" and 64 lower-case hex digits.`);
    return `${this.#folder}/sha256/${hexOf(digest)}`;
  }

  has(digest: string): boolean {
    return this.sizeOf(digest) !== undefined;
  }

  sizeOf(digest: string): number | undefined {
    return statSync(this.pathOf(digest), { throwIfNoEntry: false })?.size;
  }

  /** The digests of all that are here. */
  list(): string[] {
    return this.#namesIn("sha256")
      .map((hex) => `sha256:${hex}`)
      .filter(isDigest);
  }

  /** A manifest or a configuration. One that is damaged is deleted, so that the next pull brings it again. */
  async read(digest: string, maxBytes = MAX_DOCUMENT_BYTES): Promise<Buffer> {
    if ((this.sizeOf(digest) ?? 0) > maxBytes) {
      throw new HoldfastError("limit_exceeded", `The blob ${digest} is larger than ${formatSize(maxBytes)}.`);
    }
    const bytes = await readFile(this.pathOf(digest)).catch((error) => {
      throw explained(`read the blob ${digest}`, error);
    });
    if (digestOf(bytes) === digest) return bytes;
    await this.remove(digest);
    throw new HoldfastError("corrupt", `The stored blob ${digest} is damaged. Pull its image again.`);
  }

  /** A stream must not use a buffer again once it has given it. */
  async add(content: Uint8Array | AsyncIterable<Uint8Array>): Promise<Blob> {
    if (content instanceof Uint8Array) {
      const digest = digestOf(content);
      if (this.sizeOf(digest) === content.length) return { digest, size: content.length };
    }
    const name = `new-${randomId()}`;
    try {
      return await this.#withDraft(name, async (draft) => {
        const hash = newHash();
        await append(draft, hash, content instanceof Uint8Array ? [content] : content);
        const digest = digestIn(hash);
        await this.#publish(draft, name, digest);
        return { digest, size: (await draft.stat()).size };
      });
    } finally {
      await rm(this.#draftPath(name), { force: true });
    }
  }

  /** Does nothing if the blob is here. If `source` fails, what it gave is kept for the next call. */
  async receive(blob: Blob, source: BlobSource, options: ReceiveOptions = {}): Promise<void> {
    const isHere = () => this.sizeOf(blob.digest) === blob.size;
    if (!isHere()) {
      const name = hexOf(blob.digest);
      const path = `${this.#folder}/locks/${name.slice(0, LOCK_DIGITS)}`;
      await withLock({ keeper: this.#keeper, path, mode: "exclusive", signal: options.signal }, async () => {
        if (isHere()) return;
        await this.#withDraft(name, async (draft) => {
          const isResumed = (await draft.stat()).size > 0;
          let fault = await fill(draft, blob, source, options);
          // After a power cut, it may be the draft that was wrong.
          if (fault && isResumed) fault = await draft.truncate().then(() => fill(draft, blob, source, options));
          if (!fault) return this.#publish(draft, name, blob.digest);
          await rm(this.#draftPath(name), { force: true });
          throw new HoldfastError(
            "corrupt",
            `What came as ${blob.digest} ${fault}, so it was thrown away. It is damaged at its source, or was changed on the way.`,
          );
        });
      });
    }
    options.onBytes?.(blob.size);
  }

  /** An empty file on the store's disk. It has no name, so it goes when it is closed or its process is killed. */
  async scratch(): Promise<FileHandle> {
    const name = `new-${randomId()}`;
    return this.#withDraft(name, () => open(this.#draftPath(name), "a+")).finally(() => discard(this.#draftPath(name)));
  }

  /** Resolves to the bytes that were freed. */
  remove(digest: string): Promise<number> {
    return discard(this.pathOf(digest));
  }

  /** Only for when nothing is being added or received. Resolves to the bytes that were freed. */
  async removeDrafts(): Promise<number> {
    let freed = 0;
    for (const name of this.#namesIn("partial")) freed += await discard(this.#draftPath(name));
    return freed;
  }

  #namesIn(part: string): string[] {
    return unless(["ENOENT"], () => readdirSync(`${this.#folder}/${part}`)) ?? [];
  }

  #draftPath(name: string): string {
    return `${this.#folder}/partial/${name}`;
  }

  async #withDraft<T>(name: string, work: (draft: FileHandle) => Promise<T>): Promise<T> {
    let draft: FileHandle | undefined;
    try {
      for (const part of ["partial", "sha256"])
        await mkdir(`${this.#folder}/${part}`, { recursive: true, mode: 0o700 });
      draft = await open(this.#draftPath(name), "a+", 0o600);
      return await work(draft);
    } catch (error) {
      throw explained(`store a blob in ${quoted(this.#folder)}`, error);
    } finally {
      await draft?.close();
    }
  }

  async #publish(draft: FileHandle, name: string, digest: string): Promise<void> {
    await draft.datasync();
    await rename(this.#draftPath(name), this.pathOf(digest));
    await syncPath(`${this.#folder}/sha256`);
  }
}

/** Hashes while another thread writes. If `chunks` fails, what came before is still written. */
async function append(draft: FileHandle, hash: Hash, chunks: Chunks): Promise<void> {
  const output = createWriteStream("", { fd: draft.fd, autoClose: false, highWaterMark: WRITE_BEHIND_BYTES });
  const written = finished(output);
  written.catch(ignore);
  try {
    for await (const chunk of chunks) {
      const hasRoom = output.write(chunk);
      hash.update(chunk);
      if (output.errored) break;
      if (!hasRoom) await once(output, "drain");
    }
  } finally {
    output.end();
    await written;
  }
}

/** Adds what the draft lacks. Resolves to what is then wrong with it, if anything. */
async function fill(
  draft: FileHandle,
  blob: Blob,
  source: BlobSource,
  options: ReceiveOptions,
): Promise<string | null> {
  const hash = newHash();
  let size = 0;
  const room = Buffer.allocUnsafe(1024 ** 2);
  for (let count = -1; count !== 0; size += count) {
    options.signal?.throwIfAborted();
    count = (await draft.read(room, 0, room.length, size)).bytesRead;
    hash.update(room.subarray(0, count));
  }
  const bounded = async function* () {
    for await (const chunk of source(size)) {
      options.signal?.throwIfAborted();
      size += chunk.length;
      if (size > blob.size) return;
      yield chunk;
      options.onBytes?.(size);
    }
  };
  if (size < blob.size) await append(draft, hash, bounded());
  if (size !== blob.size) return `is ${size > blob.size ? "longer" : "shorter"} than its ${blob.size} bytes`;
  return digestIn(hash) === blob.digest ? null : "has another digest";
}

async function discard(path: string): Promise<number> {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  await rm(path, { force: true });
  return size;
}
