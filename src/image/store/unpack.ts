// Makes a stored image ready for boxes. Each layer is unpacked once, whoever asks and however many do.
import { createReadStream, existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { withTree } from "../../keeper/trees/tree.ts";
import { errorCode } from "../../support/failures.ts";
import { digestIn, newHash } from "../digest.ts";
import { makeWhole } from "../layers/draft.ts";
import { isOverlayRefusal, type LayerBlob, unpackLayers } from "../layers/unpack.ts";
import { hexOf, type ImageLayer } from "../model.ts";
import type { ImageRecord } from "./catalog.ts";
import { type Footing, flatFolder, imageFolders, layerFolder, topFolder } from "./stack.ts";
import type { ImageStore } from "./store.ts";
import { EMPTY_SURVEY, survey } from "./survey.ts";
import { writeTopLayer } from "./top-layer.ts";

export interface Unpacking {
  signal: AbortSignal;
  /** Resolves when the layer's blob is in the store. Without this, they all are. */
  arrival?(layer: ImageLayer): Promise<void> | undefined;
  onBytes?(layer: ImageLayer, bytes: number): void;
  onDone?(layer: ImageLayer): void;
}

/** `make` gets the folder's real path. */
async function provide(
  store: ImageStore,
  folder: string,
  signal: AbortSignal,
  make: (path: string) => Promise<void>,
): Promise<void> {
  const path = `${store.home}/${folder}`;
  if (existsSync(path)) return;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  await store.inTurn(folder, signal, async () => {
    if (!existsSync(path)) await make(path);
  });
}

async function blobOf(store: ImageStore, layer: ImageLayer, { arrival, onBytes }: Unpacking): Promise<LayerBlob> {
  await arrival?.(layer);
  if (!store.blobs.has(layer.digest)) {
    const name = hexOf(layer.digest).slice(0, 12);
    throw new HoldfastError(
      "corrupt",
      `The image's layer ${name} is not in ${store.catalog.folder}. Pull the image again.`,
    );
  }
  return { layer, blob: store.blobs.pathOf(layer.digest), onBytes: (bytes) => onBytes?.(layer, bytes) };
}

async function removeIfDamaged({ blobs }: ImageStore, { digest }: ImageLayer): Promise<void> {
  if (!blobs.has(digest)) return;
  const hash = newHash();
  for await (const chunk of createReadStream(blobs.pathOf(digest))) hash.update(chunk);
  if (digestIn(hash) !== digest) await blobs.remove(digest);
}

async function provideLayers(
  store: ImageStore,
  layers: readonly ImageLayer[],
  footing: Footing,
  how: Unpacking,
): Promise<void> {
  const { signal } = how;
  const options = { keeper: await store.keeper(), ids: footing.ids, signal };
  const unpack = (folder: string, lowers: string[], blobs: LayerBlob[]) =>
    provide(store, folder, signal, (destination) => unpackLayers({ ...options, destination, lowers, layers: blobs }));

  const lowers = footing.base.map((folder) => `${store.home}/${folder}`);
  for (const layer of layers) {
    const folder = layerFolder(layer, footing);
    try {
      await unpack(folder, lowers, [await blobOf(store, layer, how)]);
    } catch (error) {
      // Were a damaged blob kept, no pull would mend it.
      if (errorCode(error) === "corrupt") await removeIfDamaged(store, layer);
      if (!isOverlayRefusal(error)) throw error;
      const blobs = await Promise.all(layers.map((each) => blobOf(store, each, how)));
      return unpack(flatFolder(layers.at(-1) ?? layer, footing), [], blobs);
    }
    lowers.unshift(`${store.home}/${folder}`);
    how.onDone?.(layer);
  }
}

/** Within `store.using`. Resolves to the record, which is then stored, and has its survey if it needs one. */
export async function unpackImage(
  store: ImageStore,
  record: ImageRecord,
  footing: Footing,
  how: Unpacking,
): Promise<ImageRecord> {
  const { image } = record;
  const folders = () => imageFolders(store.home, image.layers, footing);
  if (!folders()) await provideLayers(store, image.layers, footing, how);
  if (image.overSystem) return record;

  const options = { keeper: await store.keeper(), ids: footing.ids, signal: how.signal };
  const lowers = (folders() ?? []).map((folder) => `${store.home}/${folder}`);
  const found = record.survey ?? (lowers.length > 0 ? await withTree({ ...options, lowers }, survey) : EMPTY_SURVEY);
  await provide(store, topFolder(found, footing.ids), how.signal, (destination) =>
    makeWhole({ ...options, destination }, (tree) => writeTopLayer(tree, found, footing.ids)),
  );
  if (record.survey) return record;
  // A record says that all of the image is here, and its layers may have been another image's already.
  for (const layer of image.layers) await how.arrival?.(layer);
  await store.catalog.putRecord({ image, survey: found });
  return { image, survey: found };
}
