// What `docker save` writes. Since Docker 25 that is an OCI layout as well; before, it had no manifest.
import { ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { fieldsOf, listOf, parseJson, textOf } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { digestIn, digestOf, newHash } from "../digest.ts";
import {
  checkLayerCount,
  describeImage,
  type Manifest,
  malformed,
  OCI_CONFIG,
  OCI_LAYER,
  OCI_MANIFEST,
  parseManifest,
} from "../manifest.ts";
import { type Descriptor, hexOf } from "../model.ts";
import { asRegistryName, type LocalName } from "../reference.ts";
import type { BlobStore } from "../store/blobs.ts";
import { compressionOf } from "../tar/compression.ts";
import { documentOf, type Files, type Member, needed } from "./files.ts";
import { blobFile, canonicalNames, type LocalImage, layoutEntries, unclearChoice } from "./layout.ts";

/** Past these, the image gets a manifest of our making, and so only another digest. */
const MAX_MANIFESTS_SEARCHED = 256;

interface Saved {
  configFile: string;
  layerFiles: string[];
  tags: string[];
}

export async function findInSaved(
  files: Files,
  name: LocalName,
  blobs: BlobStore,
  signal: AbortSignal,
): Promise<LocalImage> {
  const saved = pick(await savedIn(files, name), name);
  checkLayerCount(saved.layerFiles.length);
  const config = await documentOf(await needed(files, saved.configFile));
  const promised = /[a-f\d]{64}(?=(\.json)?$)/.exec(saved.configFile)?.[0];
  if (promised && promised !== hexOf(digestOf(config)))
    throw malformed("its configuration has another digest than its name says");

  const manifest = (await ownManifest(files, saved)) ?? (await newManifest(files, saved, config, signal));
  const image = describeImage(manifest, config);
  await Promise.all([blobs.add(config), blobs.add(manifest)]);
  const layerFiles = new Map(image.layers.map(({ digest }, at) => [digest, saved.layerFiles[at]]));
  const wanted = asRegistryName(name.selector ?? "")?.text;
  const names = wanted ? [wanted] : canonicalNames(saved.tags);
  return { image, indexDigest: null, names, fileOf: (digest) => layerFiles.get(digest) ?? blobFile(digest) };
}

async function savedIn(files: Files, { path }: LocalName): Promise<Saved[]> {
  const member = await files.find("manifest.json");
  if (!member) {
    const advice = (await files.find("index.json"))
      ? "Write oci-archive:FILE"
      : "If it is a root filesystem, unpack it and write rootfs:DIR";
    throw invalid(`${quoted(path)} is not what \`docker save\` writes: it has no manifest.json. ${advice}.`);
  }
  const listed = parseJson(await documentOf(member));
  if (!Array.isArray(listed)) throw malformed("its manifest.json is not a JSON list");
  return listed.map(fieldsOf).map(({ Config, Layers, RepoTags }) => ({
    configFile: textOf(Config),
    layerFiles: listOf(Layers).map(textOf),
    tags: listOf(RepoTags).map(textOf),
  }));
}

/** By one of its names, or by its place, as in "@0". */
function pick(all: Saved[], name: LocalName): Saved {
  const { selector } = name;
  const wanted = asRegistryName(selector ?? "")?.text ?? "";
  const found = all.find(({ tags }, at) =>
    selector === null ? all.length === 1 : selector === `@${at}` || canonicalNames(tags).includes(wanted),
  );
  if (found) return found;
  throw unclearChoice(
    name,
    all.flatMap(({ tags }, at) => (tags.length > 0 ? tags : `@${at}`)),
  );
}

/** It keeps the digest that Docker knows the image by. Where the two lists disagree, Docker loads by manifest.json. */
async function ownManifest(files: Files, { configFile, layerFiles }: Saved): Promise<Buffer | null> {
  const wanted = [configFile, ...layerFiles].join();
  // An entry's annotations can be huge, so only its digest is kept.
  const digestsOf = (entries: Descriptor[]) => entries.slice(0, MAX_MANIFESTS_SEARCHED).map(({ digest }) => digest);
  const waiting = digestsOf((await layoutEntries(files).catch(ignore)) ?? []);
  for (const [at, digest] of waiting.entries()) {
    if (at === MAX_MANIFESTS_SEARCHED) break;
    try {
      const bytes = await documentOf(await needed(files, blobFile(digest)));
      const document = parseManifest(bytes);
      if (document.kind === "index") waiting.push(...digestsOf(document.entries));
      else if (filesOf(document).join() === wanted && digestOf(bytes) === digest) return bytes;
    } catch {
      // Attestations are listed too, and so are platforms that were never pulled.
    }
  }
  return null;
}

function filesOf({ config, layers }: Manifest): string[] {
  return [config, ...layers].map(({ digest }) => blobFile(digest));
}

async function newManifest(files: Files, { layerFiles }: Saved, config: Buffer, signal: AbortSignal): Promise<Buffer> {
  const diffIds = listOf(fieldsOf(fieldsOf(parseJson(config)).rootfs).diff_ids).map(textOf);
  if (diffIds.length !== layerFiles.length) {
    throw malformed(`its manifest.json has ${layerFiles.length} layers, and its configuration ${diffIds.length}`);
  }
  const layers: Descriptor[] = [];
  for (const [at, file] of layerFiles.entries())
    layers.push(await describeLayer(await needed(files, file), diffIds[at] ?? "", signal));
  const described = { mediaType: OCI_CONFIG, digest: digestOf(config), size: config.length };
  return Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType: OCI_MANIFEST, config: described, layers }));
}

/** Docker's layers are plain, so the configuration has their digests. Other programs' have to be read for them. */
async function describeLayer(member: Member, diffId: string, signal: AbortSignal): Promise<Descriptor> {
  const hash = newHash();
  let compression: string | undefined;
  for await (const chunk of member.read(0)) {
    signal.throwIfAborted();
    compression ??= compressionOf(chunk);
    if (compression === "none") break;
    hash.update(chunk);
  }
  const { size } = member;
  if ((compression ?? "none") === "none") return { mediaType: OCI_LAYER, digest: diffId, size };
  return { mediaType: `${OCI_LAYER}+${compression}`, digest: digestIn(hash), size };
}
