// Deletes what no name and no box needs.
import { existsSync, lstatSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { removeTree } from "../../keeper/remove.ts";
import { explained, unless } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import { DRAFT_PREFIX } from "../layers/draft.ts";
import { hexOf, type Image } from "../model.ts";
import { UNPACKED_FOLDER } from "./stack.ts";
import type { ImageStore } from "./store.ts";

export interface Collected {
  images: Image[];
  freedBytes: number;
}

export interface Collecting {
  /** The digests of the images that boxes use. */
  inUse(): Promise<Set<string>>;
  /** Only this image may go. Otherwise any may, and so may the downloads that were left part of the way. */
  only?: string | undefined;
}

function namesIn(folder: string): string[] {
  return unless(["ENOENT"], () => readdirSync(folder)) ?? [];
}

/** It passes over what only a box's other users can read. */
function bytesUnder(top: string): number {
  let bytes = 0;
  const paths = [Buffer.from(top)];
  for (let path = paths.pop(); path; path = paths.pop()) {
    try {
      const stats = lstatSync(path);
      bytes += stats.isDirectory() ? stats.blocks * 512 : (stats.blocks * 512) / stats.nlink;
      for (const name of stats.isDirectory() ? readdirSync(path, "buffer") : []) {
        paths.push(Buffer.concat([path, Buffer.from("/"), name]));
      }
    } catch {
      // It is only left out of the count.
    }
  }
  return Math.round(bytes);
}

async function removeLayers({ home, keeper }: ImageStore, kept: readonly Image[]): Promise<number> {
  const chains = new Set(kept.flatMap(({ layers }) => layers.map(({ chainId }) => hexOf(chainId))));
  const isNeeded = (name: string) =>
    chains.has(name.split("-")[0] ?? "") || (name.startsWith("top-") && kept.length > 0);
  let freed = 0;
  for (const ids of namesIn(`${home}/${UNPACKED_FOLDER}`)) {
    const folder = `${home}/${UNPACKED_FOLDER}/${ids}`;
    for (const name of namesIn(folder).filter((each) => !isNeeded(each))) {
      // A layer that has its name is whole.
      const doomed = `${folder}/${DRAFT_PREFIX}${randomId()}`;
      renameSync(`${folder}/${name}`, doomed);
      freed += bytesUnder(doomed);
      await removeTree(keeper, doomed);
    }
  }
  return freed;
}

async function removeUnneeded(store: ImageStore, { inUse, only }: Collecting): Promise<Collected> {
  const { catalog, blobs } = store;
  const needed = new Set([...(await inUse()), ...catalog.namings().map(({ digest }) => digest)]);
  const all = catalog.digests().flatMap((digest) => catalog.record(digest)?.image ?? []);
  const goes = ({ manifest: { digest } }: Image) => !needed.has(digest) && digest === (only ?? digest);
  const [images, kept] = [all.filter(goes), all.filter((image) => !goes(image))];
  for (const { manifest } of images) catalog.removeRecord(manifest.digest);

  const blobsOf = (some: Image[]) =>
    new Set(some.flatMap(({ manifest, config, layers }) => [manifest, config, ...layers].map(({ digest }) => digest)));
  const keptBlobs = blobsOf(kept);
  let freedBytes = only ? 0 : await blobs.removeDrafts();
  for (const digest of only ? blobsOf(images) : blobs.list()) {
    if (!keptBlobs.has(digest)) freedBytes += await blobs.remove(digest);
  }
  freedBytes += await removeLayers(store, kept);
  rmSync(store.locksFolder, { recursive: true, force: true });
  return { images, freedBytes };
}

/**
 * Within `store.alone`. A create takes no lock: it records its box, and then looks for the mark. So either this sees the
 * box, or the create sees the mark and waits to learn whether its image is still there.
 */
export async function collect(store: ImageStore, how: Collecting): Promise<Collected> {
  const { folder, collectingMark, restingMark } = store.catalog;
  try {
    // A rename needs no room, and this is how people get room back.
    if (existsSync(restingMark)) renameSync(restingMark, collectingMark);
    else mkdirSync(collectingMark, { recursive: true });
    return await removeUnneeded(store, how).finally(() => renameSync(collectingMark, restingMark));
  } catch (error) {
    throw explained(`delete images in ${quoted(folder)}`, error);
  }
}
