// The images that a home has, and their names. Every create reads this, so it loads little. docs/storage.md has the formats.

import { existsSync, promises, readdirSync, readFileSync, rmSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { ignore } from "../../support/async.ts";
import { explained, unless } from "../../support/failures.ts";
import { replaceFile } from "../../support/files.ts";
import { RecentMap } from "../../support/recent-map.ts";
import { type Form, maybe, parseStored } from "../../support/stored.ts";
import { quoted } from "../../support/text.ts";
import { hexOf, type Image } from "../model.ts";
import type { ImageName } from "../reference.ts";

export const IMAGES_FOLDER = "images";

const CATALOG_VERSION = 1;
const MAX_KNOWN_RECORDS = 64;
// A name can be longer than a file's, so it is cut into folders.
const NAME_PIECE = /.{1,200}/g;

/** What has to be known of an image's files before a box can start from them. */
export interface Survey {
  /** The texts of /etc/passwd and /etc/group. */
  passwd: string;
  group: string;
  hasSudo: boolean;
  hasApt: boolean;
}

export interface ImageRecord {
  image: Image;
  /** Null until it has first been unpacked. */
  survey: Survey | null;
}

export interface Naming {
  /** As it is shown. */
  name: string;
  digest: string;
  /** Of the index that the image was chosen from, if any. */
  indexDigest: string | null;
  /** Otherwise a user gave the name, and it may be all that holds a snapshot. */
  pulled: boolean;
  /** For a name of local files: what they were like when they were read. */
  stamp: string | null;
}

const DIGEST = /^sha256:[0-9a-f]{64}$/;
const BLOB = { digest: DIGEST, size: "number" } satisfies Form;
const NAMING_FORM: Form = { name: "string", digest: DIGEST, pulled: "boolean" };
const IMAGE_FORM: Form = {
  image: {
    manifest: BLOB,
    config: BLOB,
    layers: [{ ...BLOB, diffId: "string", chainId: "string" }],
    defaults: { entrypoint: ["string"], cmd: ["string"], env: {}, user: "string", workingDir: "string" },
  },
  survey: maybe({ passwd: "string", group: "string" }),
};

function read<T>(path: string, form: Form): T | null {
  let text: string | undefined;
  try {
    text = unless(["ENOENT"], () => readFileSync(path, "utf8"));
  } catch (error) {
    throw explained(`read ${quoted(path)}`, error);
  }
  if (text === undefined) return null;
  const content = parseStored<T>(text, quoted(path), { version: CATALOG_VERSION, form });
  if (content) return content;
  throw new HoldfastError(
    "corrupt",
    `${quoted(path)} is damaged. Restore it from a backup, or delete it and pull its image or make its snapshot again.`,
  );
}

function write(path: string, content: ImageRecord | Naming): Promise<void> {
  return replaceFile(path, `${JSON.stringify({ version: CATALOG_VERSION, ...content })}\n`);
}

function filesIn(folder: string): string[] {
  const names = unless(["ENOENT"], () => readdirSync(folder, { recursive: true, encoding: "utf8" })) ?? [];
  return names.filter((name) => name.endsWith(".json"));
}

export class Catalog {
  readonly folder: string;
  readonly #known = new RecentMap<string, ImageRecord>(MAX_KNOWN_RECORDS);

  constructor(home: string) {
    this.folder = `${home}/${IMAGES_FOLDER}`;
  }

  #recordPath(digest: string): string {
    return `${this.folder}/records/${hexOf(digest)}.json`;
  }

  #namePath(name: ImageName): string {
    // Beside a digest, a tag is only a remark.
    const key =
      name.kind === "registry" && name.digest ? `${name.registry}/${name.repository}@${name.digest}` : name.text;
    return `${this.folder}/names/${encodeURIComponent(Buffer.from(key).toString()).match(NAME_PIECE)?.join("+/")}.json`;
  }

  /** It is there while unused images are being deleted, and after a crash in the middle of that. */
  get collectingMark(): string {
    return `${this.folder}/collecting`;
  }

  /** The same mark, at other times. */
  get restingMark(): string {
    return `${this.folder}/resting`;
  }

  record(digest: string): ImageRecord | null {
    const [path, known] = [this.#recordPath(digest), this.#known.get(digest)];
    if (known && existsSync(path)) return known;
    const record = read<ImageRecord>(path, IMAGE_FORM);
    if (record?.survey) this.#known.set(digest, record);
    return record;
  }

  digests(): string[] {
    return filesIn(`${this.folder}/records`).map((name) => `sha256:${name.slice(0, -".json".length)}`);
  }

  async putRecord(record: ImageRecord): Promise<void> {
    await write(this.#recordPath(record.image.manifest.digest), record);
    await promises.mkdir(this.restingMark).catch(ignore); // while there is room for it
  }

  removeRecord(digest: string): void {
    rmSync(this.#recordPath(digest), { force: true });
  }

  naming(name: ImageName): Naming | null {
    return read<Naming>(this.#namePath(name), NAMING_FORM);
  }

  /** Throws at one that cannot be read, unless it is given `onFailure`. */
  namings(onFailure?: (error: unknown) => void): Naming[] {
    return filesIn(`${this.folder}/names`).flatMap((name) => {
      try {
        return read<Naming>(`${this.folder}/names/${name}`, NAMING_FORM) ?? [];
      } catch (error) {
        if (!onFailure) throw error;
        onFailure(error);
        return [];
      }
    });
  }

  putNaming(name: ImageName, naming: Omit<Naming, "name">): Promise<void> {
    return write(this.#namePath(name), { ...naming, name: name.short });
  }

  /** As a user does, and not a pull. */
  giveName(name: ImageName, digest: string): Promise<void> {
    return this.putNaming(name, { digest, indexDigest: null, pulled: false, stamp: null });
  }

  removeNaming(name: ImageName): void {
    rmSync(this.#namePath(name), { force: true });
  }
}
