// Brings an image into the store. Layers are downloaded side by side, and each is unpacked as soon as it can be.
import { HoldfastError } from "../../api/errors.ts";
import type { ImageProgress, TransferOptions } from "../../api/images.ts";
import type { IdMap } from "../../keeper/id-map.ts";
import { deferred, ignore, mapLimited } from "../../support/async.ts";
import { quoted } from "../../support/text.ts";
import { openFolder } from "../from-folder.ts";
import type { ImageLayer } from "../model.ts";
import { type ImageName, parseImageName } from "../reference.ts";
import type { RegistryAccess } from "../registry/access.ts";
import { openSource } from "../sources/open.ts";
import type { ImageSource } from "../sources/source.ts";
import type { ImageRecord } from "./catalog.ts";
import { type FoundImage, findNamed, isCurrent, stampOf } from "./find.ts";
import { imageFolders } from "./stack.ts";
import type { ImageStore } from "./store.ts";
import { unpackImage } from "./unpack.ts";

// As Docker has it. More would only keep the first layer, which all the others wait for, from coming first.
const DOWNLOADS_AT_ONCE = 3;

export interface Pulling extends TransferOptions {
  access: RegistryAccess;
  /** Whether to ask again for a name that is here. Such a pull also takes the free names that an archive gives. */
  refresh: boolean;
  warn(message: string): void;
  /** Which ids to unpack it for. */
  idsFor(record: ImageRecord): IdMap;
}

async function bringIn(
  store: ImageStore,
  name: ImageName,
  source: ImageSource,
  how: Pulling,
  signal: AbortSignal,
): Promise<ImageRecord> {
  const { image } = source;
  if (image.overSystem) {
    throw new HoldfastError(
      "unsupported",
      `The image ${quoted(name.short)} asks to lie on this machine's own software, which only a snapshot made here may.`,
    );
  }
  const record = store.catalog.record(image.manifest.digest) ?? { image, survey: null };
  const footing = { ids: how.idsFor(record), base: [] };
  const missing = [...new Map(image.layers.map((layer) => [layer.digest, layer])).values()].filter(
    ({ digest }) => !store.blobs.has(digest),
  );
  const isQuiet = missing.length === 0 && imageFolders(store.home, image.layers, footing) !== null;
  const report = (layer: ImageLayer, phase: ImageProgress["phase"], bytes = layer.size) => {
    if (!isQuiet) how.onProgress?.({ image: name.short, layer: layer.digest, phase, bytes, totalBytes: layer.size });
  };
  const unfinished = new Set(image.layers);
  const onDone = (layer: ImageLayer) => unfinished.delete(layer) && report(layer, "done");
  for (const layer of image.layers) report(layer, "waiting", 0);

  const arrivals = new Map(missing.map(({ digest }) => [digest, deferred<void>()]));
  const downloads = mapLimited(missing, DOWNLOADS_AT_ONCE, async (layer) => {
    await source.fetch(layer, (bytes) => report(layer, "downloading", bytes));
    arrivals.get(layer.digest)?.resolve();
  });
  downloads.catch((error) => {
    for (const arrival of arrivals.values()) arrival.reject(error);
  });
  const unpacked = await unpackImage(store, record, footing, {
    signal,
    arrival: ({ digest }) => arrivals.get(digest)?.promise,
    onBytes: (layer, bytes) => report(layer, "unpacking", bytes),
    onDone,
  });
  await downloads;
  unfinished.forEach(onDone);
  return unpacked;
}

async function pullNow(store: ImageStore, name: ImageName, how: Pulling, signal: AbortSignal): Promise<FoundImage> {
  const { catalog, blobs } = store;
  // Taken before the reading, so that a change in the middle of it shows next time.
  const early = stampOf(name);
  if (name.kind === "registry") await how.access.admit?.(name.registry, "pull");
  const source = await (name.kind === "rootfs"
    ? openFolder(store, name, signal)
    : openSource(name, { access: how.access, blobs, signal }).then((opened) => ({ ...opened, stamp: early })));
  const record = await bringIn(store, name, source, how, signal).finally(() => source.close().catch(ignore));

  const naming = {
    digest: record.image.manifest.digest,
    indexDigest: source.indexDigest,
    pulled: true,
    stamp: source.stamp,
  };
  const before = catalog.naming(name);
  if (before?.digest !== naming.digest || before.stamp !== naming.stamp || before.indexDigest !== naming.indexDigest) {
    await catalog.putNaming(name, naming);
  }
  for (const own of how.refresh ? source.names.map(parseImageName) : []) {
    if (catalog.naming(own)) continue;
    await catalog.giveName(own, naming.digest);
    // A stranger's archive could otherwise pass for an image that has not been pulled yet.
    how.warn(
      `${quoted(own.short)} now names this image too, as its files say. To undo that: holdfast rmi ${own.short}`,
    );
  }
  return { record, naming: { ...naming, name: name.short } };
}

export function pullImage(store: ImageStore, name: ImageName, how: Pulling): Promise<FoundImage> {
  return store.withRoom(`pull ${quoted(name.short)}`, how.signal, (signal) =>
    store.using(signal, () =>
      store.inTurn(`pull ${name.text}`, signal, async () => {
        const found = how.refresh ? null : findNamed(store.catalog, name);
        return found && isCurrent(found) ? found : pullNow(store, name, how, signal);
      }),
    ),
  );
}
