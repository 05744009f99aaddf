// A sandbox's files as E2B shows them: any can be reached, and what is made is the user's.
import { posix } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { HoldfastError } from "../../../api/errors.ts";
import { readAccounts } from "../../../box/accounts.ts";
import type { Account } from "../../../image/accounts.ts";
import type { Entry, FileRequest, FileSession } from "../../../keeper/files/session.ts";
import { FileFlag } from "../../../keeper/protocol.ts";
import { isoTime } from "../../../support/durations.ts";
import { errnoNameOf, errorCode, invalid } from "../../../support/failures.ts";
import { quoted } from "../../../support/text.ts";

/** Where E2B keeps a file's metadata, among its extended attributes. */
const labelPrefix = "user.e2b.";
const MAX_LISTING_CHARACTERS = 32 * 1024 * 1024;
// As the worker tells of them, which is some 200,000 entries.
const MAX_FOLDER_BYTES = 16 * 1024 * 1024;
const MAX_NAME_CHARACTERS = 256;
const STEPS_PER_TURN = 200;
// The last that the SDK's type for a time can hold.
const LATEST_MS = Date.UTC(9999, 11, 31);

const TYPES: Record<Entry["type"], [name: string, letter: string]> = {
  file: ["FILE_TYPE_FILE", "-"],
  directory: ["FILE_TYPE_DIRECTORY", "d"],
  symlink: ["FILE_TYPE_SYMLINK", "L"],
  other: ["FILE_TYPE_UNSPECIFIED", "?"],
};

type Names = Record<"users" | "groups", Map<number, string>>;

/** For the `catch` of a look at what may not be there. */
export function nullIfAbsent(error: unknown): null {
  if (["ENOENT", "ENOTDIR", "ELOOP"].includes(errnoNameOf(error) ?? "")) return null;
  throw error;
}

function permissionsOf({ type, mode }: Entry): string {
  return TYPES[type][1] + [..."rwxrwxrwx"].map((letter, at) => (mode & (0o400 >> at) ? letter : "-")).join("");
}

/** Not as a limit, which the SDK takes for a rate and its users try again. */
function tooLong(): HoldfastError {
  return invalid("A listing is at most 32 MiB, or some 100,000 entries. Ask for less depth, or run `find`.");
}

export class UserFiles {
  readonly session: FileSession;
  readonly #owner: Account;
  /** The last that was made or found, since the files of one upload mostly share theirs. */
  #knownFolder = "/";
  #names: Names | undefined;
  #steps = 0;

  constructor(session: FileSession, owner: Account) {
    [this.session, this.#owner] = [session, owner];
  }

  /** Through links. Null if nothing is there. */
  find(path: string): Promise<Entry | null> {
    return this.session.stat({ path, labelPrefix }).catch(nullIfAbsent);
  }

  async describe(path: string): Promise<object> {
    const entry = await this.session.stat({ path, labelPrefix, flags: FileFlag.noFollow }).catch(nullIfAbsent);
    if (!entry) throw new HoldfastError("not_found", `There is no ${quoted(path)} in the sandbox.`);
    return this.#view(path, entry);
  }

  async requireFolder(path: string): Promise<void> {
    if ((await this.session.stat({ path })).type !== "directory") throw invalid(`${quoted(path)} is not a folder.`);
  }

  /** For each of many things in a row, which take no I/O: now and then it lets other calls have their turn. */
  async pace(): Promise<void> {
    if (++this.#steps % STEPS_PER_TURN === 0) await nextTurn();
  }

  /** None if the folder has gone. */
  async entriesIn(request: FileRequest): Promise<Entry[]> {
    return (await this.session.list({ ...request, maxBytes: MAX_FOLDER_BYTES }).catch(nullIfAbsent)) ?? [];
  }

  /** Depth first, by name. It goes through no link but `top` itself. */
  async list(top: string, depth: number): Promise<object[]> {
    const found: object[] = [];
    const waiting: { view: object; path: string; levelsLeft: number }[] = [];
    let characters = 0;
    const open = async (folder: string, levels: number) => {
      const entries = await this.entriesIn({ path: folder, labelPrefix }).catch((error) =>
        Promise.reject(errorCode(error) === "limit_exceeded" ? tooLong() : error),
      );
      for (const entry of entries.reverse()) {
        await this.pace();
        const path = posix.join(folder, entry.name.toString());
        const view = await this.#view(path, entry);
        characters += JSON.stringify(view).length;
        if (characters > MAX_LISTING_CHARACTERS) throw tooLong();
        waiting.push({ view, path, levelsLeft: entry.type === "directory" ? levels - 1 : 0 });
      }
    };
    await open(top, depth);
    for (let next = waiting.pop(); next; next = waiting.pop()) {
      found.push(next.view);
      if (next.levelsLeft > 0) await open(next.path, next.levelsLeft);
    }
    return found;
  }

  /** With those above it that are missing. Resolves to whether it was missing itself. */
  async makeFolder(path: string): Promise<boolean> {
    if (path === this.#knownFolder || path === "/") return false;
    const entry = await this.find(path);
    if (entry && entry.type !== "directory") throw invalid(`${quoted(path)} is there already, and is not a folder.`);
    if (!entry) {
      await this.makeFolder(posix.dirname(path));
      // Another upload may be making it too.
      await this.session.call("mkdir", { path, flags: FileFlag.recursive });
      await this.session.call("own", { path, owner: this.#owner });
    }
    this.#knownFolder = path;
    return !entry;
  }

  /** In place, so that its links and its mode stay. `labels` replace all that it had. */
  async write(path: string, content: AsyncIterable<Buffer>, labels: Record<string, string>): Promise<void> {
    const [{ session }, owner] = [this, this.#owner];
    const entry = await this.find(path);
    if (entry?.type === "directory") throw invalid(`${quoted(path)} is a folder. Give a file's path.`);
    // It is the user's before it has any content, so that an upload that breaks off leaves nothing of root's.
    if (!entry) await this.makeFolder(posix.dirname(path)).then(() => session.write({ path }, []));
    if (!entry || (entry.type === "file" && entry.uid !== owner.uid)) await session.call("own", { path, owner });
    await session.write({ path }, content);
    if (entry?.labels?.length || Object.keys(labels).length > 0)
      await session.call("label", { path, labelPrefix, labels });
  }

  /** As on E2B, a link has the type and the mode of what it leads to, if that is there. */
  async #view(path: string, entry: Entry): Promise<object> {
    const isLink = entry.type === "symlink";
    const target = isLink ? await this.find(path).catch(nullIfRefused) : null;
    const { type, mode, labels = [] } = target ?? entry;
    const { users, groups } = await this.#readNames();
    return {
      name: posix.basename(path),
      path,
      type: TYPES[type][0],
      size: String(entry.size),
      mode: mode & 0o777,
      permissions: permissionsOf(entry),
      owner: users.get(entry.uid) ?? String(entry.uid),
      group: groups.get(entry.gid) ?? String(entry.gid),
      modifiedTime: isoTime(Math.min(entry.mtimeMs, LATEST_MS)),
      metadata: Object.fromEntries(labels),
      ...(isLink && { isSymlink: true, symlinkTarget: await this.#targetOf(path, entry) }),
    };
  }

  async #targetOf(path: string, { target }: Entry): Promise<string> {
    return (await this.session.realPath(path).catch(nullIfRefused)) ?? posix.resolve(path, "..", target.toString());
  }

  async #readNames(): Promise<Names> {
    if (this.#names) return this.#names;
    const { users, groups } = await readAccounts(this.session);
    // The first with an id names it. A box writes these names, and each is repeated for every entry.
    const byId = <T extends { name: string }>(all: T[], idOf: (each: T) => number) =>
      new Map(all.toReversed().map((each) => [idOf(each), each.name.slice(0, MAX_NAME_CHARACTERS)]));
    this.#names = { users: byId(users, ({ uid }) => uid), groups: byId(groups, ({ gid }) => gid) };
    return this.#names;
  }
}

/** Whatever the box's kernel has against following a link. */
function nullIfRefused(error: unknown): null {
  if (errnoNameOf(error)) return null;
  throw error;
}
