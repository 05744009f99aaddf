// Records as files, shared between processes with no lock that a killed one could leave behind.
//
// A record is a folder named for its box. It holds `REVISION.json`, and an empty `REVISION.head` that says which
// revision counts. Renaming a whole folder into place claims a name, and renaming the head is a compare-and-swap:
// only one writer finds the old head there. A revision starts with the box's id, which is thus known whatever becomes
// of the text.

import {
  closeSync,
  existsSync,
  fsync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { promisify } from "node:util";
import { HoldfastError } from "../api/errors.ts";
import { ignore } from "../support/async.ts";
import { errorCode, explained, unless } from "../support/failures.ts";
import { type Fields, fieldsOf } from "../support/json.ts";
import { RecentMap } from "../support/recent-map.ts";
import { type Format, parseStored } from "../support/stored.ts";
import { printable, quoted, randomId } from "../support/text.ts";
import { NO_LIMITS } from "./limits/options.ts";
import { clearLeftover, DRAFT_PREFIX, HEAD } from "./record-leftovers.ts";
import { type BoxRecord, type BoxStore, type Page, RECORD_FORM, type Stored } from "./store.ts";

// Version 5 is 4 with the vm driver, whose boxes an older release would start on the host's kernel.
const RECORD_VERSION = 5;
const PAGE_RECORDS = 1000;
const MAX_READ_TRIES = 100;
const MAX_KNOWN_RECORDS = 256;

async function sync(...paths: string[]): Promise<void> {
  const flush = promisify(fsync);
  for (const path of paths) {
    const fd = unless(["ENOENT"], () => openSync(path, "r"));
    if (fd !== undefined) await flush(fd).finally(() => closeSync(fd));
  }
}

// A box that is removed when it ends does not survive a crash of the machine either.
function isDurable(record: BoxRecord): boolean {
  return !record.spec.autoRemove;
}

function writeBody(path: string, record: BoxRecord): void {
  writeFileSync(path, `${JSON.stringify({ version: RECORD_VERSION, ...record })}\n`, { mode: 0o600, flag: "wx" });
}

function newRevision({ id }: BoxRecord): string {
  return `${id}-${randomId()}`;
}

function revisionIn(folder: string): string | undefined {
  const head = unless(["ENOENT"], () => readdirSync(folder))?.find((entry) => entry.endsWith(HEAD));
  return head?.slice(0, -HEAD.length);
}

function damaged(folder: string): HoldfastError {
  return new HoldfastError(
    "corrupt",
    `The record in ${quoted(folder)} is damaged. Restore that folder from a backup, or remove the box and its files ` +
      `with \`holdfast rm --force ${printable(basename(folder))}\`.`,
  );
}

/** Version 1 had no policies. Before version 3 there were no limits, and `image` held the system image. */
function toVersion3({ network = null, restrictions = null, image, ...rest }: Fields): Fields {
  const { caller, path } = fieldsOf(image);
  return { ...rest, network, restrictions, system: { caller, path }, image: null, ids: null, limits: NO_LIMITS };
}

const FORMAT: Format = {
  version: RECORD_VERSION,
  // The id becomes part of a path.
  form: { ...RECORD_FORM, id: /^[0-9a-f]{12}$/ },
  upgrade(record, version) {
    if (version >= 4) return record;
    const spec = version < 3 ? toVersion3(fieldsOf(record.spec)) : fieldsOf(record.spec);
    return { ...record, spec: { ...spec, hide: [], writableGit: false, inlineFiles: {}, sshAgent: null } };
  },
};

function parse(text: string, folder: string): BoxRecord {
  const record = parseStored<BoxRecord>(text, `The record in ${quoted(folder)}`, FORMAT);
  if (record) return record;
  throw damaged(folder);
}

function removeFolder(folder: string): void {
  for (const name of readdirSync(folder)) unless(["ENOENT"], () => unlinkSync(`${folder}/${name}`));
  rmdirSync(folder);
}

export class FileStore implements BoxStore {
  readonly #root: string;
  /** By folder. While its head is there a revision is current, which one system call can tell. */
  readonly #known = new RecentMap<string, Stored>(MAX_KNOWN_RECORDS);

  constructor(root: string) {
    this.#root = root;
  }

  #folderOf({ scope, name }: Pick<BoxRecord, "scope" | "name">): string {
    return `${this.#root}/${scope}/${name}`;
  }

  #remember(stored: Stored): Stored {
    this.#known.set(this.#folderOf(stored.record), stored);
    return stored;
  }

  async create(record: BoxRecord): Promise<Stored | null> {
    const [folder, revision] = [this.#folderOf(record), newRevision(record)];
    const draft = this.#folderOf({ scope: record.scope, name: DRAFT_PREFIX + revision });
    let hasDraft = false;
    try {
      mkdirSync(draft, { recursive: true, mode: 0o700 });
      hasDraft = true;
      writeBody(`${draft}/${revision}.json`, record);
      writeFileSync(`${draft}/${revision}${HEAD}`, "");
      if (isDurable(record)) await sync(`${draft}/${revision}.json`);
      if (!this.#claim(draft, folder)) {
        removeFolder(draft);
        return null;
      }
      if (isDurable(record)) await sync(folder, dirname(folder));
      return this.#remember({ record, revision });
    } catch (error) {
      if (existsSync(draft)) removeFolder(draft);
      // This writer was so slow that its draft was taken for a dead one's.
      else if (hasDraft && errorCode(error) === "ENOENT") return this.create(record);
      throw explained(`record the box in ${quoted(this.#root)}`, error);
    }
  }

  #claim(draft: string, folder: string): boolean {
    for (let tries = 0; tries < MAX_READ_TRIES; tries++) {
      try {
        renameSync(draft, folder);
        return true;
      } catch (error) {
        if (errorCode(error) !== "ENOTEMPTY" && errorCode(error) !== "EEXIST") throw error;
      }
      const names = unless(["ENOENT"], () => readdirSync(folder)) ?? [];
      if (names.some((name) => name.endsWith(HEAD))) return false;
      // With no head, these are what a deletion has yet to clear. No other record has files of the same names.
      for (const name of names) unless(["ENOENT"], () => unlinkSync(`${folder}/${name}`));
    }
    return false;
  }

  async get(scope: string, name: string): Promise<Stored | null> {
    const folder = this.#folderOf({ scope, name });
    const known = this.#known.get(folder);
    if (known && existsSync(`${folder}/${known.revision}${HEAD}`)) return known;
    try {
      for (let tries = 0; tries < MAX_READ_TRIES; tries++) {
        const revision = revisionIn(folder);
        if (!revision) return null;
        // It is gone if a writer has just replaced it.
        const text = unless(["ENOENT"], () => readFileSync(`${folder}/${revision}.json`, "utf8"));
        if (text !== undefined) return this.#remember({ record: { ...parse(text, folder), scope, name }, revision });
      }
    } catch (error) {
      throw explained(`read the record in ${quoted(folder)}`, error);
    }
    throw damaged(folder);
  }

  async page(scope: string, after: string | null): Promise<Page> {
    let names: string[];
    try {
      names = unless(["ENOENT"], () => readdirSync(`${this.#root}/${scope}`)) ?? [];
    } catch (error) {
      throw explained(`list the boxes in ${quoted(this.#root)}`, error);
    }
    for (const name of names) if (name.startsWith(DRAFT_PREFIX)) clearLeftover(`${this.#root}/${scope}`, name);
    const rest = names.filter((name) => !name.startsWith(".") && (after === null || name > after)).sort();
    const items: Stored[] = [];
    const failures: unknown[] = [];
    for (const name of rest.slice(0, PAGE_RECORDS)) {
      const stored = await this.get(scope, name).catch((error) => void failures.push(error));
      if (stored) items.push(stored);
      else if (stored === null) clearLeftover(`${this.#root}/${scope}`, name);
    }
    return { items, failures, next: rest.length > PAGE_RECORDS ? (rest[PAGE_RECORDS - 1] ?? null) : null };
  }

  async swap(stored: Stored, record: BoxRecord): Promise<Stored | null> {
    const [folder, revision] = [this.#folderOf(record), newRevision(record)];
    const body = `${folder}/${revision}.json`;
    try {
      writeBody(body, record);
      if (isDurable(record)) await sync(body);
      renameSync(`${folder}/${stored.revision}${HEAD}`, `${folder}/${revision}${HEAD}`);
    } catch (error) {
      rmSync(body, { force: true });
      if (errorCode(error) !== "ENOENT") throw explained(`update the record in ${quoted(folder)}`, error);
      unless(["ENOENT", "ENOTEMPTY"], () => rmdirSync(folder)); // the draft may have held up a deletion
      return null;
    }
    if (isDurable(record)) await sync(folder);
    unless(["ENOENT"], () => unlinkSync(`${folder}/${stored.revision}.json`));
    return this.#remember({ record, revision });
  }

  async delete({ record, revision }: Stored): Promise<void> {
    this.#delete(this.#folderOf(record), revision);
  }

  async deleteDamaged(scope: string, name: string, destroy: (id: string) => Promise<void>): Promise<boolean> {
    const folder = this.#folderOf({ scope, name });
    const revision = revisionIn(folder);
    const failure = await this.get(scope, name).then(ignore, errorCode);
    if (!revision || failure !== "corrupt" || revision !== revisionIn(folder)) return false;
    const id = /^([0-9a-f]{12})-/.exec(revision)?.[1];
    if (id) await destroy(id);
    this.#delete(folder, revision);
    return true;
  }

  #delete(folder: string, revision: string): void {
    try {
      const names = readdirSync(folder);
      // Taking the head away is the deletion. From then on the name may be claimed again, so only known files go.
      unlinkSync(`${folder}/${revision}${HEAD}`);
      // Its own text goes last, as that says what a deletion which is cut short was about.
      for (const name of [...names.filter((each) => !each.startsWith(revision)), `${revision}.json`]) {
        if (!name.endsWith(HEAD)) unless(["ENOENT"], () => unlinkSync(`${folder}/${name}`));
      }
      unless(["ENOTEMPTY"], () => rmdirSync(folder));
    } catch (error) {
      if (errorCode(error) !== "ENOENT") throw explained(`delete the record in ${quoted(folder)}`, error);
    }
  }
}
