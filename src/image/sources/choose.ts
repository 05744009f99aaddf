// From what a name stands for to the one image that suits this machine.
import { errorCode } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { digestOf } from "../digest.ts";
import { checkDocumentSize, describeImage, type IndexEntry, malformed, parseManifest, refusal } from "../manifest.ts";
import type { Descriptor } from "../model.ts";
import { rankByPlatform, THIS_PLATFORM, wrongPlatform } from "../platform.ts";
import { type BlobStore, MAX_DOCUMENT_BYTES } from "../store/blobs.ts";
import type { ImageSource } from "./source.ts";

/** A real image needs two or three. Indexes that list indexes could otherwise go on without end. */
const MAX_MANIFESTS_READ = 32;
/** An index is held while what it lists is searched, and parsed JSON can take twenty times its size. */
const MAX_MANIFEST_BYTES_READ = 2 * MAX_DOCUMENT_BYTES;

export type Chosen = Pick<ImageSource, "image" | "indexDigest">;

/** What it gives need not be checked, and may be cut off once it is longer than it should be. */
export type ReadDocument = (descriptor: Descriptor, kind: "manifest" | "config") => Promise<Buffer>;

export type Documents = Pick<BlobStore, "read"> & { add(bytes: Buffer): Promise<unknown> };

export function isAttestation({ annotations }: IndexEntry): boolean {
  return annotations["vnd.docker.reference.type"] === "attestation-manifest";
}

/** Each of `tops` is an index or a manifest. Nothing is stored unless an image is found. */
export function chooseImage(tops: readonly IndexEntry[], read: ReadDocument, blobs: Documents): Promise<Chosen> {
  let [manifestsRead, bytesRead] = [0, 0];

  const load: ReadDocument = async (descriptor, kind) => {
    checkDocumentSize("a manifest", descriptor.size);
    if (kind === "manifest" && ++manifestsRead > MAX_MANIFESTS_READ) {
      throw refusal("limit_exceeded", `is not among the first ${MAX_MANIFESTS_READ} manifests. Name it by its digest`);
    }
    if (kind === "manifest") bytesRead += descriptor.size;
    if (bytesRead > MAX_MANIFEST_BYTES_READ) {
      const limit = formatSize(MAX_MANIFEST_BYTES_READ);
      throw refusal("limit_exceeded", `is not within the first ${limit} of manifests. Name it by its digest`);
    }
    const bytes = await blobs.read(descriptor.digest).catch(() => read(descriptor, kind));
    if (bytes.length === descriptor.size && digestOf(bytes) === descriptor.digest) return bytes;
    throw malformed(`what came as ${descriptor.digest} has another digest or size`);
  };

  const follow = async (entry: IndexEntry): Promise<Chosen> => {
    const bytes = await load(entry, "manifest");
    const document = parseManifest(bytes);
    if (document.kind === "index") return { ...(await search(document.entries)), indexDigest: entry.digest };
    const config = await load(document.config, "config");
    const image = describeImage(bytes, config);
    await Promise.all([blobs.add(config), blobs.add(bytes)]);
    return { image, indexDigest: null };
  };

  const search = async (listed: readonly IndexEntry[]): Promise<Chosen> => {
    const entries = listed.filter((entry) => !isAttestation(entry));
    let unsuitable: unknown;
    for (const entry of rankByPlatform(entries, THIS_PLATFORM)) {
      try {
        return await follow(entry);
      } catch (error) {
        if (errorCode(error) !== "unsupported") throw error;
        unsuitable ??= error;
      }
    }
    const offered = entries.flatMap(({ platform }) => platform ?? []);
    throw unsuitable ?? wrongPlatform(offered, THIS_PLATFORM);
  };

  return search(tops);
}
