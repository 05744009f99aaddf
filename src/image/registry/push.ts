// Sends an image to a registry: the blobs that it lacks, and then the manifest, which makes the image appear.
import { createReadStream } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { ImageProgress } from "../../api/images.ts";
import { ignore, mapLimited } from "../../support/async.ts";
import { explained, invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Descriptor, Image } from "../model.ts";
import { type ImageName, isDigest, type RegistryName } from "../reference.ts";
import type { SourceOptions } from "../sources/source.ts";
import type { BlobStore } from "../store/blobs.ts";
import { FORBIDDEN, NOT_FOUND } from "./refusals.ts";
import { Repository, scopeOf } from "./repository.ts";
import { locationIn, type Reply, Transport } from "./transport.ts";

const UPLOADS_AT_ONCE = 4;
const CHUNK_BYTES = 256 * 1024;
const CREATED = 201;
const ACCEPTED = 202;
/** The specification says 201, and some registries say otherwise. */
const STORED = [CREATED, 200, ACCEPTED, 204];

export interface PushOptions extends SourceOptions {
  onProgress?: ((progress: ImageProgress) => void) | undefined;
  /** Where the image, or the one that it was made from, was pulled. On the same registry, that saves uploads. */
  from?: ImageName | null | undefined;
}

interface Target {
  repository: Repository;
  /** The same repository, signed in to read `from` too. It is apart because a registry may refuse that outright. */
  mounting: { repository: Repository; from: string } | null;
  blobs: BlobStore;
}

/** Resolves to the digest that the image has there. */
export async function pushImage(image: Image, to: ImageName, options: PushOptions): Promise<string> {
  const name = destination(to, image);
  const { blobs, from } = options;
  await options.access.admit?.(name.registry, "push");
  const manifest = await blobs.read(image.manifest.digest);
  const transport = new Transport(options.access, options.signal, options.patience);
  const open = (...more: string[]) => new Repository(transport, name, [scopeOf(name, "pull,push"), ...more]);
  const isNear = from?.kind === "registry" && from.registry === name.registry && from.repository !== name.repository;
  const mounting = isNear ? { repository: open(scopeOf(from, "pull")), from: from.repository } : null;
  const target = { repository: open(), mounting, blobs };

  const report = ({ digest, size }: Descriptor, phase: ImageProgress["phase"], bytes: number) =>
    options.onProgress?.({ image: name.short, layer: digest, phase, bytes, totalBytes: size });
  try {
    const layers = [...new Map(image.layers.map((layer) => [layer.digest, layer])).values()];
    for (const layer of layers) report(layer, "waiting", 0);
    await mapLimited(layers, UPLOADS_AT_ONCE, async (layer) => {
      await sendBlob(target, layer, (bytes) => report(layer, "uploading", bytes));
      report(layer, "done", layer.size);
    });
    await sendBlob(target, image.config, ignore);
    return await sendManifest(target.repository, name.tag ?? image.manifest.digest, image.manifest, manifest);
  } finally {
    transport.close();
  }
}

function destination(to: ImageName, { manifest }: Image): RegistryName {
  const cannot = (why: string) => invalid(`Cannot push to ${quoted(to.short)}: ${why}. Name it as REGISTRY/NAME:TAG.`);
  if (to.kind !== "registry") throw cannot("that is not in a registry");
  if (to.digest !== null && to.digest !== manifest.digest) throw cannot(`the image's digest is ${manifest.digest}`);
  return to;
}

function sendBlob(target: Target, blob: Descriptor, onBytes: (bytes: number) => void): Promise<void> {
  const { repository, blobs } = target;
  return repository.backoff().retrying(async () => {
    // Some registries forbid the question, and storage may forbid HEAD of a URL that was signed for GET.
    const expect = [200, NOT_FOUND, FORBIDDEN];
    const held = await drained(
      repository.call({ method: "HEAD", to: `blobs/${blob.digest}`, expect, action: "find a blob" }),
    );
    if (held.status === 200) return;
    const begun = (await mount(target, blob)) ?? (await beginUpload(repository, ""));
    if (begun.status === CREATED) return;
    if (blobs.sizeOf(blob.digest) !== blob.size) {
      throw new HoldfastError(
        "not_found",
        `The image's blob ${blob.digest} is no longer stored. Pull the image again.`,
      );
    }
    // What is in the query already is the registry's, and may be signed: it must stay as it is.
    const url = locationIn(begun);
    url.search += `${url.search ? "&" : ""}digest=${encodeURIComponent(blob.digest)}`;
    await drained(
      repository.call({
        method: "PUT",
        to: url,
        headers: { "Content-Type": "application/octet-stream", "Content-Length": String(blob.size) },
        body: () => readBlob(blobs, blob, onBytes),
        expect: STORED,
        action: `store ${blob.digest}`,
      }),
    );
  });
}

/** A registry that will not mount a blob begins an upload instead, or else refuses. */
async function mount({ mounting }: Target, { digest }: Descriptor): Promise<Reply | null> {
  if (!mounting) return null;
  const query = new URLSearchParams({ mount: digest, from: mounting.from });
  return beginUpload(mounting.repository, `?${query}`).catch(() => null);
}

function beginUpload(repository: Repository, query: string): Promise<Reply> {
  const expect = query ? [ACCEPTED, CREATED] : [ACCEPTED];
  const subject = "such repository, and does not make them. Create it there first";
  return drained(
    repository.call({ method: "POST", to: `blobs/uploads/${query}`, expect, action: "begin an upload", subject }),
  );
}

async function* readBlob(blobs: BlobStore, blob: Descriptor, onBytes: (bytes: number) => void): AsyncGenerator<Buffer> {
  let bytes = 0;
  try {
    for await (const chunk of createReadStream(blobs.pathOf(blob.digest), { highWaterMark: CHUNK_BYTES })) {
      yield chunk;
      bytes += chunk.length;
      onBytes(bytes);
    }
  } catch (error) {
    throw explained(`read the blob ${blob.digest}`, error);
  }
}

function sendManifest(repository: Repository, version: string, manifest: Descriptor, body: Buffer): Promise<string> {
  const headers = { "Content-Type": manifest.mediaType };
  const call = { method: "PUT", to: `manifests/${version}`, headers, body, expect: STORED } as const;
  return repository.backoff().retrying(async () => {
    const reply = await drained(repository.call({ ...call, action: "store the manifest" }));
    const stored = reply.header("docker-content-digest");
    if (!isDigest(stored) || stored === manifest.digest) return manifest.digest;
    const what = `${repository.server} stored the image as ${stored}, and not as ${manifest.digest}`;
    throw new HoldfastError("protocol", `${what}. It changed the manifest, so do not trust what is there.`);
  });
}

async function drained(calling: Promise<Reply>): Promise<Reply> {
  const reply = await calling;
  await reply.remark();
  return reply;
}
