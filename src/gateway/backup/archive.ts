// A backup that can be read more than once: first all through, to check it, and then to restore from.
import { type FileHandle, open, rm } from "node:fs/promises";
import { checkFreeDisk } from "../../box/disk-floor.ts";
import { MIGRATIONS } from "../../store/migrations.ts";
import { explained } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import { type Body, type Entry, type Found, readEntries, storedId } from "./entries.ts";
import { decrypted } from "./envelope.ts";
import { damaged, MAX_FRAME_BYTES, newerBackup } from "./frames.ts";
import { KEY_FILE } from "./home-files.ts";
import { type Row, rowsIn, type TableName } from "./tables.ts";

// Of a key, a token or a known_hosts.
const MAX_SMALL_FILE_BYTES = 16 * 1024 * 1024;

export interface Source {
  /** A path, or bytes that come only once. */
  input: string | Body;
  /** The text of a file of age's keys. */
  identities: string | undefined;
}

export interface Contents {
  createdAt: string;
  key: Buffer;
  orgs: Row<"orgs">[];
  rows: Record<string, number>;
  /** Those that are whole, by their places. */
  entries: Map<number, Entry>;
}

export async function smallFile(body: Body): Promise<Buffer> {
  let [pieces, bytes] = [[] as Buffer[], 0];
  for await (const piece of body) {
    bytes += piece.length;
    if (bytes > MAX_SMALL_FILE_BYTES) throw damaged("has a key that is too large to be one");
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
}

export function entriesIn(bytes: Body, { identities }: Source): AsyncGenerator<Found, void> {
  return readEntries(decrypted(bytes, identities));
}

function checkIds(name: TableName, rows: object[]): void {
  if (!["orgs", "workspaces", "boxes"].includes(name)) return;
  if (rows.some((row) => !("id" in row && storedId.safeParse(row.id).success)))
    throw damaged(`has a bad id in ${name}`);
}

/** Reads to the end, and throws unless all of it is sound. */
export async function survey(found: AsyncIterable<Found>): Promise<Contents> {
  const contents: Contents = { createdAt: "", key: Buffer.alloc(0), orgs: [], rows: {}, entries: new Map() };
  for await (const { index, entry, body, isWhole } of found) {
    if (entry.type === "manifest") {
      if (entry.schema > MIGRATIONS.length) throw newerBackup();
      contents.createdAt = entry.createdAt;
    } else if (entry.type === "table") {
      for await (const rows of rowsIn(body, entry.name)) {
        checkIds(entry.name, rows);
        contents.rows[entry.name] = (contents.rows[entry.name] ?? 0) + rows.length;
        if (entry.name === "orgs") contents.orgs.push(...(rows as Row<"orgs">[]));
      }
    } else if (entry.type === "file" && entry.path === KEY_FILE) {
      contents.key = await smallFile(body);
    }
    if (await isWhole()) contents.entries.set(index, entry);
  }
  if (contents.key.length === 0) throw damaged("has no key");
  return contents;
}

/** From where the file is, or else from `position`. It leaves the file open. */
async function* bytesOf(file: FileHandle, name: string, position: number | null): AsyncGenerator<Buffer, void> {
  for (;;) {
    const { bytesRead, buffer } = await file
      .read(Buffer.allocUnsafe(MAX_FRAME_BYTES), 0, MAX_FRAME_BYTES, position)
      .catch((error) => Promise.reject(explained(`read ${name}`, error)));
    if (bytesRead === 0) return;
    if (position !== null) position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/** `plain` is there if the bytes can be read again. */
export async function withInput<T>(
  input: Source["input"],
  use: (bytes: Body, plain?: FileHandle) => Promise<T>,
): Promise<T> {
  if (typeof input !== "string") return use(input);
  const file = await open(input).catch((error) => Promise.reject(explained(`read ${quoted(input)}`, error)));
  try {
    return await use(bytesOf(file, quoted(input), null), (await file.stat()).isFile() ? file : undefined);
  } finally {
    await file.close();
  }
}

/** The copy has no name, so it goes however this process ends. */
async function withCopy<T>(home: string, bytes: Body, use: (file: FileHandle) => Promise<T>): Promise<T> {
  const [path, action] = [`${home}/.new-${randomId()}`, "keep a copy of the backup while it is checked"];
  let file: FileHandle | undefined;
  try {
    try {
      file = await open(path, "ax+", 0o600);
      await rm(path);
      for await (const chunk of bytes) {
        checkFreeDisk(home, action);
        await file.appendFile(chunk);
      }
    } catch (error) {
      throw explained(action, error);
    }
    return await use(file);
  } finally {
    await file?.close();
  }
}

export interface Archive extends Contents {
  /** The whole entries of those types, from the start again. */
  read(...types: Entry["type"][]): AsyncGenerator<Found, void>;
}

/** What comes from a pipe is first copied to the disk of `home`. */
export function withArchive<T>(home: string, source: Source, use: (archive: Archive) => Promise<T>): Promise<T> {
  const check = async (file: FileHandle) => {
    const all = () => entriesIn(bytesOf(file, "the backup", 0), source);
    const contents = await survey(all());
    async function* read(...types: Entry["type"][]) {
      const wanted = new Map([...contents.entries].filter(([, { type }]) => types.includes(type)));
      for await (const found of all()) {
        if (wanted.size === 0) return;
        const known = wanted.get(found.index);
        if (!known) continue;
        if (JSON.stringify(known) !== JSON.stringify(found.entry)) throw damaged("has changed since it was checked");
        yield found;
        wanted.delete(found.index);
      }
    }
    return use({ ...contents, read });
  };
  return withInput(source.input, (bytes, plain) => (plain ? check(plain) : withCopy(home, bytes, check)));
}
