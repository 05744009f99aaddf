// Unpacks an image's layers from their blobs, checking both digests on the way.
import { createHash, type Hash } from "node:crypto";
import { type FileHandle, open } from "node:fs/promises";
import { HoldfastError } from "../../api/errors.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { explained } from "../../support/failures.ts";
import { hexOf, type ImageLayer } from "../model.ts";
import { type Drafting, makeWhole } from "./draft.ts";
import { extract } from "./extract.ts";
import { type UnpackLimits, unpackLimits } from "./limits.ts";

export { isOverlayRefusal } from "../../keeper/trees/failures.ts";

const READ_BYTES = 256 * 1024;

export interface LayerBlob {
  layer: Pick<ImageLayer, "digest" | "diffId">;
  /** The path of its file. */
  blob: string;
  /** Told how many of the blob's bytes have been read, in all. What it throws ends the unpacking. */
  onBytes?: ((bytes: number) => void) | undefined;
}

type Destination = Omit<Drafting, "allowance">;

/** Reads a blob once and hashes it, however far a decompressor has cared to go. */
class BlobReader {
  readonly #file: FileHandle;
  readonly #onBytes: LayerBlob["onBytes"];
  readonly #hash = createHash("sha256");
  #lastRead: Promise<unknown> = Promise.resolve();
  #bytes = 0;

  constructor(file: FileHandle, onBytes: LayerBlob["onBytes"]) {
    this.#file = file;
    this.#onBytes = onBytes;
  }

  /** A decompressor that has stopped may have left a read under way, so each waits for the last. */
  #read(): Promise<Buffer> {
    const read = this.#lastRead.then(async () => {
      const { buffer, bytesRead } = await this.#file.read(Buffer.allocUnsafeSlow(READ_BYTES), 0, READ_BYTES, null);
      this.#bytes += bytesRead;
      this.#hash.update(buffer.subarray(0, bytesRead));
      this.#onBytes?.(this.#bytes);
      return buffer.subarray(0, bytesRead);
    });
    this.#lastRead = read;
    return read;
  }

  async *chunks(): AsyncGenerator<Buffer, void> {
    for (let chunk = await this.#read(); chunk.length > 0; chunk = await this.#read()) yield chunk;
  }

  async hash(): Promise<Hash> {
    while ((await this.#read()).length > 0);
    return this.#hash.copy();
  }
}

function verify(hash: Hash, digest: string, problem: string): void {
  if (`sha256:${hash.digest("hex")}` !== digest) throw new HoldfastError("corrupt", problem);
}

async function applyFile(
  tree: Tree,
  file: FileHandle,
  { layer, onBytes }: LayerBlob,
  limits: UnpackLimits,
): Promise<void> {
  const [reader, tarHash] = [new BlobReader(file, onBytes), createHash("sha256")];
  const verifyBlob = async () =>
    verify(await reader.hash(), layer.digest, "Its stored copy does not match its digest. Pull the image again.");
  try {
    await extract(tree, reader.chunks(), { limits, onChunk: (chunk) => tarHash.update(chunk) });
  } catch (error) {
    // Damage can show as almost any failure.
    if (error instanceof HoldfastError && !["limit_exceeded", "closed"].includes(error.code)) await verifyBlob();
    throw error;
  }
  await verifyBlob();
  verify(
    tarHash,
    layer.diffId,
    "Its files are not those that the image's configuration names. Build or push the image again.",
  );
}

async function apply(tree: Tree, source: LayerBlob, limits: UnpackLimits): Promise<void> {
  try {
    const file = await open(source.blob);
    await applyFile(tree, file, source, limits).finally(() => file.close());
  } catch (cause) {
    const error = explained(`read ${source.blob}`, cause);
    if (!(error instanceof HoldfastError)) throw error;
    const name = hexOf(source.layer.digest).slice(0, 12);
    throw new HoldfastError(error.code, `Layer ${name} cannot be unpacked. ${error.message}`, { cause });
  }
}

/**
 * Makes the folder that goes on top of `lowers` (top first) in an overlay. `layers` (bottom first) are applied through
 * such an overlay, so they meet the files below as they would in a plain folder, and the kernel writes the marks of what
 * they hide. With no `lowers` the folder is a plain one, and needs no overlay.
 * A blob that does not match its digests is `corrupt`. See also `isOverlayRefusal`.
 */
export async function unpackLayers(options: Destination & { layers: readonly LayerBlob[] }): Promise<void> {
  const limits = unpackLimits();
  await makeWhole({ ...options, allowance: limits }, async (tree) => {
    for (const layer of options.layers) await apply(tree, layer, limits);
  });
}
