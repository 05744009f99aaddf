// An OCI image layout, in a folder or in an archive.
import { HoldfastError } from "../../api/errors.ts";
import { invalid } from "../../support/failures.ts";
import { textOf } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { type IndexEntry, malformed, parseManifest } from "../manifest.ts";
import { hexOf } from "../model.ts";
import { asRegistryName, type LocalName } from "../reference.ts";
import type { BlobStore } from "../store/blobs.ts";
import { type Chosen, chooseImage, isAttestation } from "./choose.ts";
import { documentOf, type Files, needed } from "./files.ts";

const REF_NAME = "org.opencontainers.image.ref.name";
const WHOLE_NAME = "io.containerd.image.name";
const MAX_CHOICES_SHOWN = 20;

export interface LocalImage extends Chosen {
  names: string[];
  /** The file that holds a layer. */
  fileOf(digest: string): string;
}

export function blobFile(digest: string): string {
  return `blobs/sha256/${hexOf(digest)}`;
}

/** A name with a digest is not an archive's to give: whoever pins one must get that content. */
export function canonicalNames(texts: readonly string[]): string[] {
  const names = texts.flatMap((text) => asRegistryName(text) ?? []).filter(({ digest }) => digest === null);
  return [...new Set(names.map(({ text }) => text))];
}

/** For a name that picks no image, or more than one. */
export function unclearChoice({ kind, path, selector }: LocalName, choices: readonly string[]): HoldfastError {
  if (choices.length === 0) return new HoldfastError("not_found", `${quoted(path)} holds no image.`);
  const listed = [...new Set(choices)].slice(0, MAX_CHOICES_SHOWN).map(quoted).join(", ");
  const advice = `Write ${kind}:PATH:NAME, with one of ${listed}.`;
  if (selector === null) return invalid(`${quoted(path)} holds more than one image. ${advice}`);
  return new HoldfastError("not_found", `${quoted(path)} holds no image ${quoted(selector)}. ${advice}`);
}

/** Null if there is no index. */
export async function layoutEntries(files: Files): Promise<IndexEntry[] | null> {
  const member = await files.find("index.json");
  if (!member) return null;
  const index = parseManifest(await documentOf(member));
  if (index.kind !== "index") throw malformed("its index.json is not an index");
  return index.entries.filter((entry) => !isAttestation(entry));
}

export async function findInLayout(files: Files, name: LocalName, blobs: BlobStore): Promise<LocalImage> {
  const entries = await layoutEntries(files);
  if (!entries) {
    const advice =
      name.kind === "oci"
        ? "For a root filesystem, write rootfs:DIR"
        : "For what `docker save` wrote, write docker-archive:FILE";
    throw invalid(`${quoted(name.path)} is not an OCI layout: it has no index.json. ${advice}.`);
  }
  const picked = pick(entries, name.selector);
  if (picked.length === 0) throw unclearChoice(name, entries.map(labelOf));
  const chosen = await chooseImage(
    picked,
    async ({ digest }) => documentOf(await needed(files, blobFile(digest))),
    blobs,
  );
  const own = picked.filter(({ digest }) => digest === (chosen.indexDigest ?? chosen.image.manifest.digest));
  return { ...chosen, names: own.flatMap(wholeNamesOf), fileOf: blobFile };
}

function labelOf({ annotations, digest }: IndexEntry): string {
  return textOf(annotations[WHOLE_NAME]) || textOf(annotations[REF_NAME]) || digest;
}

/** A reference is most often a bare tag, which is no name. */
function wholeNamesOf({ annotations }: IndexEntry): string[] {
  const texts = [annotations[WHOLE_NAME], annotations[REF_NAME]].map(textOf);
  return canonicalNames(texts.filter((text) => /[/:]/.test(text))).slice(0, 1);
}

/** More than one may be picked if they are one image under several names, or for several platforms. */
function pick(entries: IndexEntry[], selector: string | null): IndexEntry[] {
  const wanted = selector ?? "latest";
  const whole = asRegistryName(wanted)?.text ?? "";
  const isOne = (some: IndexEntry[]) =>
    new Set(some.map(({ digest }) => digest)).size === 1 ||
    (some.every(({ platform }) => platform) &&
      new Set(some.map((entry) => labelOf({ ...entry, digest: "" }))).size === 1);
  if (selector === null && isOne(entries)) return entries;
  const named = entries.filter(
    (entry) =>
      [entry.annotations[REF_NAME], entry.digest, `@${entry.digest}`].includes(wanted) ||
      wholeNamesOf(entry).includes(whole),
  );
  return isOne(named) ? named : [];
}
