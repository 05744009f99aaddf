// What is known of a volume. It exists while its folder holds this record, and the record names its files, so that
// one rename makes a volume or swaps its files, and one unlink, which needs no space, removes it.

import { readFileSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { explained, unless } from "../../support/failures.ts";
import { type Format, maybe, parseStored } from "../../support/stored.ts";
import { quoted } from "../../support/text.ts";

export const RECORD_FILE = "volume.json";
export const RECORD_VERSION = 1;

export interface Owner {
  uid: number;
  gid: number;
}

export interface VolumeRecord {
  /** In ISO 8601. */
  createdAt: string;
  size: number | null;
  /** Its files, beside the record: a folder, or with a size a disk. */
  files: string;
  /** In an ordinary user's home, whose files those are that belong to that user on the host. */
  user: Owner;
  /** Whether it has been made ready for a box. Until then, none can mount it. */
  claimed: boolean;
}

export function volumeFolder(home: string, name: string): string {
  return `${home}/volumes/${name}`;
}

export function missingError(name: string): HoldfastError {
  return new HoldfastError(
    "not_found",
    `There is no volume ${quoted(name)}. \`holdfast volume ls\` lists those there are.`,
  );
}

const FORMAT: Format = {
  version: RECORD_VERSION,
  form: {
    createdAt: "string",
    size: maybe("number"),
    // It becomes part of a path.
    files: /^files-[0-9a-f]{12}$/,
    user: { uid: "number", gid: "number" },
    claimed: "boolean",
  },
};

function parse(text: string, folder: string): VolumeRecord {
  const record = parseStored<VolumeRecord>(text, `The volume in ${quoted(folder)}`, FORMAT);
  if (record) return record;
  throw new HoldfastError(
    "corrupt",
    `The record of the volume in ${quoted(folder)} is damaged. Restore it from a backup, or copy out the files that ` +
      "are beside it and remove the volume.",
  );
}

export function readRecord(folder: string): VolumeRecord | null {
  try {
    const text = unless(["ENOENT", "ENOTDIR"], () => readFileSync(`${folder}/${RECORD_FILE}`, "utf8"));
    return text === undefined ? null : parse(text, folder);
  } catch (error) {
    throw explained(`read the volume in ${quoted(folder)}`, error);
  }
}
