// Makes an image here: a manifest and a configuration, for one more layer on another image or on nothing.
import { pipeline } from "node:stream";
import { createGzip } from "node:zlib";
import { HoldfastError } from "../api/errors.ts";
import { ignore } from "../support/async.ts";
import { type Fields, fieldsOf, listOf, parseJson } from "../support/json.ts";
import { digestIn, newHash } from "./digest.ts";
import { describeImage, OCI_CONFIG, OCI_LAYER, OCI_MANIFEST } from "./manifest.ts";
import { type Descriptor, type Image, type ImageLayer, MAX_LAYERS } from "./model.ts";
import { THIS_PLATFORM } from "./platform.ts";
import type { BlobStore } from "./store/blobs.ts";

// Twice as quick as the usual level, for a few percent in size.
const GZIP = { level: 3, chunkSize: 256 * 1024 };

export type NewLayer = Omit<ImageLayer, "chainId">;

export interface Composition {
  /** Its configuration is the start of the new one. */
  parent: Image | null;
  /** Bottom first: the parent's, if they are kept, and then the new one. */
  layers: NewLayer[];
  /** Makes the `config` section of the configuration from the parent's. */
  settings(before: Fields): Fields;
  /** Without one, the same layers always give the same image. */
  createdAt: string | null;
  madeBy: string;
}

/** `tar` is not compressed. */
export async function addLayer(blobs: BlobStore, tar: AsyncIterable<Buffer>, compress: boolean): Promise<NewLayer> {
  if (!compress) {
    const blob = await blobs.add(tar);
    return { ...blob, mediaType: OCI_LAYER, diffId: blob.digest };
  }
  const hash = newHash();
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of tar) {
      hash.update(chunk);
      yield chunk;
    }
  }
  const compressed = pipeline(hashed, createGzip(GZIP), ignore);
  return { ...(await blobs.add(compressed)), mediaType: `${OCI_LAYER}+gzip`, diffId: digestIn(hash) };
}

/** An OCI manifest may not name Docker's types, though they are the same formats. */
function asOci({ mediaType, digest, size }: Descriptor): Descriptor {
  const compression = /(gzip|zstd)$/.exec(mediaType)?.[0];
  return { mediaType: compression ? `${OCI_LAYER}+${compression}` : OCI_LAYER, digest, size };
}

export async function composeImage(
  blobs: BlobStore,
  { parent, layers, settings, createdAt, madeBy }: Composition,
): Promise<Image> {
  if (layers.length > MAX_LAYERS) {
    throw new HoldfastError(
      "limit_exceeded",
      `An image has at most ${MAX_LAYERS} layers, and each snapshot or fork adds one. Copy the files to a new box.`,
    );
  }
  const before = parent ? fieldsOf(parseJson(await blobs.read(parent.config.digest))) : {};
  const created = createdAt ?? undefined;
  const history = layers.length > 1 ? listOf(before.history) : [];
  // Tools match the history to the layers by counting, so a parent that has none gets one.
  const told = history.filter((step) => !fieldsOf(step).empty_layer).length === layers.length - 1;
  const config = Buffer.from(
    JSON.stringify({
      created,
      architecture: before.architecture ?? THIS_PLATFORM.architecture,
      variant: before.variant,
      os: "linux",
      config: settings(fieldsOf(before.config)),
      rootfs: { type: "layers", diff_ids: layers.map(({ diffId }) => diffId) },
      history: [...(told ? history : layers.slice(1).map(() => ({}))), { created, created_by: madeBy }],
    }),
  );
  const manifest = Buffer.from(
    JSON.stringify({
      schemaVersion: 2,
      mediaType: OCI_MANIFEST,
      config: { mediaType: OCI_CONFIG, ...(await blobs.add(config)) },
      layers: layers.map(asOci),
    }),
  );
  await blobs.add(manifest);
  return describeImage(manifest, config);
}
