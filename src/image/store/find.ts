// Which stored image a user means.
import { statSync } from "node:fs";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { hexOf } from "../model.ts";
import { asRegistryName, type ImageName, parseImageName, type RegistryName } from "../reference.ts";
import type { Catalog, ImageRecord, Naming } from "./catalog.ts";

export interface FoundImage {
  record: ImageRecord;
  /** Null if it was found by its digest. */
  naming: Naming | null;
}

/** The hex digits, if the text is a digest or the start of one. */
export function digestPrefixIn(text: string): string | undefined {
  return /^(?:sha256:)?([a-f\d]{12,64})$/.exec(text.trim())?.[1];
}

function byDigest(catalog: Catalog, prefix: string): ImageRecord | null {
  const matches =
    prefix.length === 64 ? [prefix] : catalog.digests().filter((digest) => hexOf(digest).startsWith(prefix));
  if (matches.length > 1)
    throw invalid(`${matches.length} images have a digest that starts ${quoted(prefix)}. Give more of it.`);
  return matches[0] ? catalog.record(matches[0]) : null;
}

/** An image that was pulled by a tag is there for its digest too. */
function pinnedTo(catalog: Catalog, { registry, repository, digest }: RegistryName): Naming | undefined {
  return catalog.namings().find((naming) => {
    const other = [naming.digest, naming.indexDigest].includes(digest) ? asRegistryName(naming.name) : null;
    return other?.registry === registry && other.repository === repository;
  });
}

export function findNamed(catalog: Catalog, name: ImageName): FoundImage | null {
  const naming = catalog.naming(name) ?? (name.kind === "registry" && name.digest ? pinnedTo(catalog, name) : null);
  const record = naming && catalog.record(naming.digest);
  return record ? { record, naming } : null;
}

export function findImage(catalog: Catalog, text: string): FoundImage | null {
  const prefix = digestPrefixIn(text);
  const record = prefix && byDigest(catalog, prefix);
  if (record) return { record, naming: null };
  return prefix && /^sha256:|^.{64}$/.test(text.trim()) ? null : findNamed(catalog, parseImageName(text));
}

/** It changes whenever the local files that a name stands for do. Null where only reading them all can tell. */
export function stampOf(name: ImageName): string | null {
  if (name.kind === "registry" || name.kind === "rootfs") return null;
  try {
    const stats = statSync(name.kind === "oci" ? `${name.path}/index.json` : name.path, { bigint: true });
    return stats.isFile() ? `${stats.dev}:${stats.ino}:${stats.size}:${stats.ctimeNs}` : null;
  } catch {
    return null; // whoever reads it will be told why
  }
}

/** Whether it can be used without a look at where it came from. */
export function isCurrent({ naming }: FoundImage): boolean {
  const name = naming && parseImageName(naming.name);
  return !name || name.kind === "registry" || (naming.stamp !== null && naming.stamp === stampOf(name));
}
