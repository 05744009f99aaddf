// Reads indexes, manifests and configurations, in OCI's form and in Docker's. All of it is a stranger's JSON.
import { type ErrorCode, HoldfastError } from "../api/errors.ts";
import { type Fields, fieldsOf, isFields, listOf, parseJson, textOf } from "../support/json.ts";
import { formatSize } from "../support/sizes.ts";
import { quoted } from "../support/text.ts";
import { digestOf } from "./digest.ts";
import { BASE_LABEL, type Descriptor, type Image, type ImageDefaults, MAX_LAYERS } from "./model.ts";
import { checkPlatform, type Platform, platformIn, platformText, THIS_PLATFORM } from "./platform.ts";
import { isDigest } from "./reference.ts";
import { MAX_DOCUMENT_BYTES } from "./store/blobs.ts";

const OCI_INDEX = "application/vnd.oci.image.index.v1+json";
export const OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json";
export const OCI_CONFIG = "application/vnd.oci.image.config.v1+json";
/** With "+gzip" or "+zstd" after it, if it is compressed. */
export const OCI_LAYER = "application/vnd.oci.image.layer.v1.tar";

export const INDEX_TYPES = [OCI_INDEX, "application/vnd.docker.distribution.manifest.list.v2+json"];
export const MANIFEST_TYPES = [OCI_MANIFEST, "application/vnd.docker.distribution.manifest.v2+json"];
const CONFIG_TYPES = [OCI_CONFIG, "application/vnd.docker.container.image.v1+json"];
const LAYER_TYPE = /^application\/vnd\.(oci\.image\.layer\.v1|docker\.image\.rootfs\.diff)\.tar([+.](gzip|zstd))?$/;

export interface IndexEntry extends Descriptor {
  platform: Platform | null;
  annotations: Fields;
}

export interface Index {
  kind: "index";
  entries: IndexEntry[];
}

export interface Manifest {
  kind: "manifest";
  mediaType: string;
  config: Descriptor;
  layers: Descriptor[];
}

/** `problem` follows "The image …". */
export function refusal(code: ErrorCode, problem: string): HoldfastError {
  return new HoldfastError(code, `The image ${problem}.`);
}

export function malformed(problem: string): HoldfastError {
  return refusal("corrupt", `is malformed: ${problem}. Build or copy it again`);
}

export function documentTooLarge(what: string): HoldfastError {
  return refusal("limit_exceeded", `has ${what} of more than ${formatSize(MAX_DOCUMENT_BYTES)}, which is the limit`);
}

export function checkDocumentSize(what: string, size: number): void {
  if (size > MAX_DOCUMENT_BYTES) throw documentTooLarge(what);
}

function documentIn(bytes: Uint8Array, what: string): Fields {
  checkDocumentSize(`a ${what}`, bytes.length);
  const document = parseJson(bytes);
  if (isFields(document)) return document;
  throw malformed(`its ${what} is not a JSON object`);
}

function descriptorIn(value: unknown, what: string): Descriptor {
  const { mediaType, digest, size } = fieldsOf(value);
  if (/^(?!sha256:)[a-z\d]+:[a-f\d]{32,}$/.test(textOf(digest))) {
    throw refusal("unsupported", `has ${what} whose digest is not SHA-256, the only kind that Holdfast checks`);
  }
  if (!isDigest(digest)) throw malformed(`${what} has no valid digest`);
  if (typeof size !== "number" || !Number.isSafeInteger(size) || size < 0) throw malformed(`${what} has no valid size`);
  return { mediaType: textOf(mediaType), digest, size };
}

/** What it is comes from its content alone, which its digest covers, and never from what a server calls it. */
export function parseManifest(bytes: Uint8Array): Index | Manifest {
  const document = documentIn(bytes, "manifest");
  if (document.schemaVersion === 1) {
    throw refusal("unsupported", "is in Docker's retired schema 1. Convert it with `skopeo copy --format oci`");
  }
  if (document.schemaVersion !== 2) throw malformed("its manifest's schemaVersion is not 2");
  const isIndex = "manifests" in document;
  const mediaType = textOf(document.mediaType) || (isIndex ? OCI_INDEX : OCI_MANIFEST);
  if (![...INDEX_TYPES, ...MANIFEST_TYPES].includes(mediaType)) throw artifact(mediaType);
  // Two programs could take such a document for two different images.
  if (isIndex !== INDEX_TYPES.includes(mediaType) || (isIndex && "layers" in document)) {
    throw malformed("its manifest is partly an index");
  }
  return isIndex ? indexIn(document) : manifestIn(document, mediaType);
}

function indexIn({ manifests }: Fields): Index {
  const entries = listOf(manifests).map((entry) => ({
    ...descriptorIn(entry, "an entry of its index"),
    platform: platformIn(fieldsOf(entry).platform),
    annotations: fieldsOf(fieldsOf(entry).annotations),
  }));
  return { kind: "index", entries };
}

function artifact(type: string): HoldfastError {
  return refusal("unsupported", `is an artifact of type ${quoted(type)}, and not something that a box can run`);
}

function manifestIn(document: Fields, mediaType: string): Manifest {
  const config = descriptorIn(document.config, "its configuration");
  if (!CONFIG_TYPES.includes(config.mediaType)) throw artifact(textOf(document.artifactType) || config.mediaType);
  checkDocumentSize("a configuration", config.size);
  const listed = document.layers ?? [];
  if (!Array.isArray(listed)) throw malformed("its layers are not a list");
  checkLayerCount(listed.length);
  const layers = listed.map((layer) => descriptorIn(layer, "a layer"));
  for (const layer of layers) checkLayerType(layer.mediaType);
  return { kind: "manifest", mediaType, config, layers };
}

export function checkLayerCount(count: number): void {
  if (count <= MAX_LAYERS) return;
  throw refusal("limit_exceeded", `has ${count} layers, and the limit is ${MAX_LAYERS}. Build it with fewer`);
}

function checkLayerType(type: string): void {
  if (LAYER_TYPE.test(type)) return;
  if (/[+.]enc(rypted)?$/.test(type)) {
    throw refusal("unsupported", "has encrypted layers. Decrypt it with `skopeo copy --decryption-key`");
  }
  if (/\.(foreign|nondistributable)\./.test(type)) {
    throw refusal("unsupported", "has foreign layers, which are kept outside its registry. Use one built for Linux");
  }
  throw artifact(type);
}

/** Refuses an image that cannot run on `platform`. With null, any will do. */
export function describeImage(
  manifestBytes: Uint8Array,
  configBytes: Uint8Array,
  platform: Platform | null = THIS_PLATFORM,
): Image {
  const manifest = parseManifest(manifestBytes);
  if (manifest.kind === "index") throw malformed("it has an index in the place of its manifest");
  if (digestOf(configBytes) !== manifest.config.digest || configBytes.length !== manifest.config.size) {
    throw malformed("its configuration is not the one that its manifest names");
  }
  const document = documentIn(configBytes, "configuration");
  const builtFor = platformIn(document);
  if (!builtFor) throw malformed("its configuration names no operating system and architecture");
  if (platform) checkPlatform(builtFor, platform);

  const diffIds = listOf(fieldsOf(document.rootfs).diff_ids);
  if (diffIds.length !== manifest.layers.length) {
    throw malformed(`its manifest has ${manifest.layers.length} layers, and its configuration ${diffIds.length}`);
  }
  let chainId = "";
  const layers = manifest.layers.map((layer, at) => {
    const diffId = diffIds[at];
    if (!isDigest(diffId)) throw malformed("one of its diff_ids is not a SHA-256 digest");
    // OCI's first chain id is the diff id itself, by which one layer could claim to be a whole stack of another image's.
    chainId = digestOf(`${chainId} ${diffId}`);
    return { ...layer, diffId, chainId };
  });
  const settings = fieldsOf(document.config);
  const created = new Date(textOf(document.created));
  return {
    manifest: { mediaType: manifest.mediaType, digest: digestOf(manifestBytes), size: manifestBytes.length },
    config: manifest.config,
    layers,
    platform: platformText(builtFor),
    // Go writes the year 1 for a time that was never set.
    createdAt: created.getTime() >= 0 ? created.toISOString() : null,
    defaults: defaultsIn(settings),
    overSystem: fieldsOf(settings.Labels)[BASE_LABEL] === "system",
  };
}

function defaultsIn(settings: Fields): ImageDefaults {
  const word = (field: string, value = settings[field] ?? ""): string => {
    if (typeof value !== "string") throw malformed(`its ${field} holds something that is not text`);
    if (value.includes("\0")) throw malformed(`its ${field} holds a NUL`);
    return value;
  };
  // Docker reads a lone string as a list of one.
  const words = (field: string) => [settings[field] ?? []].flat().map((value) => word(field, value));
  const command = (field: string) => (words(field).join(" ") === "" ? [] : words(field));
  // A variable with no "=" is one that is not set.
  const variables = words("Env").flatMap((text) => {
    const at = text.indexOf("=");
    return at > 0 ? [[text.slice(0, at), text.slice(at + 1)]] : [];
  });
  return {
    entrypoint: command("Entrypoint"),
    cmd: command("Cmd"),
    env: Object.fromEntries(variables),
    user: word("User"),
    workingDir: word("WorkingDir"),
  };
}
