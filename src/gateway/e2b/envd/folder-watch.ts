// The changes under a folder, as E2B tells them. The file worker has inotify, and all that is made of that is here.
import { posix } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import type { Change } from "../../../keeper/files/session.ts";
import { FileFlag } from "../../../keeper/protocol.ts";
import { errnoNameOf, errorCode } from "../../../support/failures.ts";
import type { Share } from "../../access/allowance.ts";
import { nullIfAbsent, type UserFiles } from "./user-files.ts";

// Linux's numbers.
const Mask = {
  modify: 0x2,
  attributes: 0x4,
  movedFrom: 0x40,
  movedTo: 0x80,
  create: 0x100,
  remove: 0x200,
  removeSelf: 0x400,
  moveSelf: 0x800,
  overflow: 0x4000,
  ended: 0x8000,
  folder: 0x4000_0000,
};
const TYPES: [mask: number, type: string][] = [
  [Mask.create | Mask.movedTo, "EVENT_TYPE_CREATE"],
  [Mask.modify, "EVENT_TYPE_WRITE"],
  [Mask.remove | Mask.removeSelf, "EVENT_TYPE_REMOVE"],
  [Mask.movedFrom | Mask.moveSelf, "EVENT_TYPE_RENAME"],
  [Mask.attributes, "EVENT_TYPE_CHMOD"],
];
const GONE = Mask.remove | Mask.removeSelf | Mask.movedFrom | Mask.moveSelf;
// Past this, a file that is made along with its folder may be told of twice.
const MAX_FOUND = 10_000;

/** For all of one holder's watches. It is some ten large projects with their node_modules. */
export const MAX_WATCHED_FOLDERS = 200_000;

export interface WatchEvent {
  /** From the watched folder. */
  name: string;
  type: string;
  entry?: object | undefined;
}

export interface WatchOptions {
  recursive: boolean;
  includeEntry: boolean;
}

/** It has no path of its own, which could be sixteen times as long as its name. */
interface Folder {
  watch: number;
  /** The top has none, and its path for a name. */
  parent: Folder | null;
  name: string;
  children: Map<string, Folder>;
}

type Place = Pick<Folder, "parent" | "name">;

function pathOf(place: Place): string {
  const names = [];
  for (let each: Place | null = place; each; each = each.parent) names.push(each.name);
  return names.reverse().join("/").replace(/^\/\//, "/");
}

export class FolderWatch {
  readonly #files: UserFiles;
  readonly #top: string;
  readonly #options: WatchOptions;
  readonly #share: Share;
  readonly #folders = new Map<number, Folder>();
  /** What was told of on being found in a new folder, and may yet be told of by inotify too. */
  #found = new Set<string>();

  private constructor(files: UserFiles, top: string, options: WatchOptions, share: Share) {
    [this.#files, this.#top, this.#options, this.#share] = [files, top, options, share];
  }

  static async begin(files: UserFiles, top: string, options: WatchOptions, share: Share): Promise<FolderWatch> {
    await files.requireFolder(top);
    const watch = new FolderWatch(files, top, options, share);
    for await (const _ of watch.#cover({ parent: null, name: top }));
    return watch;
  }

  /** It ends only by failing, as it does once the session is closed. */
  async *events(): AsyncGenerator<WatchEvent, never> {
    for (;;) {
      const [changes, found] = [await this.#files.session.nextChanges(this.#top), this.#found];
      this.#found = new Set();
      for (const change of changes) {
        await this.#files.pace();
        yield* this.#eventsOf(change, found);
      }
    }
  }

  async *#eventsOf({ watch, mask, name: bytes }: Change, found: Set<string>): AsyncGenerator<WatchEvent> {
    if (mask & Mask.overflow)
      throw new HoldfastError("io", "Files changed faster than the watch could tell of it. Watch the folder again.");
    const [folder, name] = [this.#folders.get(watch), bytes.toString()];
    if (mask & Mask.ended) this.#forget(folder);
    // What happens to any other folder itself is told by the one above it.
    if (!folder || (!name && folder.parent)) return;
    if (found.delete(`${watch}/${name}`) && mask & Mask.create) return;
    yield* this.#tell(pathOf(name ? { parent: folder, name } : folder), mask);
    if (!(mask & Mask.folder) || !this.#options.recursive) return;
    if (mask & Mask.movedFrom) this.#forget(folder.children.get(name));
    if (!(mask & (Mask.create | Mask.movedTo))) return;
    for await (const [key, path] of this.#cover({ parent: folder, name })) {
      // A program may have filled the folder before there was a watch on it.
      if (!(mask & Mask.create)) continue;
      if (this.#found.size < MAX_FOUND) this.#found.add(key);
      yield* this.#tell(path, Mask.create);
    }
  }

  async *#tell(path: string, mask: number): AsyncGenerator<WatchEvent> {
    const type = TYPES.find(([bits]) => mask & bits)?.[1];
    if (!type) return;
    const event = { name: posix.relative(this.#top, path) || ".", type };
    if (!this.#options.includeEntry || mask & GONE) return yield event;
    const entry = await this.#files.describe(path).catch((error) => {
      if (errorCode(error) !== "not_found" && errnoNameOf(error) !== "ENAMETOOLONG") throw error;
    });
    yield { ...event, entry: entry ?? undefined };
  }

  /** Watches it, and with `recursive` the folders under it, and yields each thing in those. */
  async *#cover(first: Place): AsyncGenerator<[key: string, path: string]> {
    const waiting = [first];
    for (let place = waiting.pop(); place; place = waiting.pop()) {
      if (!this.#share.hold(this.#folders.size + this.#found.size + waiting.length + 1))
        throw new HoldfastError(
          "limit_exceeded",
          `Your watches can cover ${MAX_WATCHED_FOLDERS} folders. Watch fewer.`,
        );
      const request = { path: pathOf(place), flags: place.parent ? FileFlag.noFollow : 0 };
      const watch = await this.#files.session.watch(request).catch(nullUnlessSpent);
      const folder = watch !== null && this.#adopt({ ...place, watch, children: new Map() });
      if (!folder || !this.#options.recursive) continue;
      for (const { name: bytes, type } of await this.#files.entriesIn(request)) {
        await this.#files.pace();
        const name = bytes.toString();
        if (type === "directory") waiting.push({ parent: folder, name });
        yield [`${watch}/${name}`, `${request.path}/${name}`];
      }
    }
  }

  /** One that is watched already has moved here. Null if that is the top, which stays where it was asked for. */
  #adopt(folder: Folder): Folder | null {
    const known = this.#folders.get(folder.watch);
    if (known && !known.parent) return null;
    this.#forget(known);
    this.#folders.set(folder.watch, folder);
    folder.parent?.children.set(folder.name, folder);
    return folder;
  }

  /** With all that is under it. */
  #forget(top: Folder | undefined): void {
    if (top?.parent?.children.get(top.name) === top) top?.parent?.children.delete(top.name);
    const waiting = top ? [top] : [];
    for (let folder = waiting.pop(); folder; folder = waiting.pop()) {
      if (this.#folders.get(folder.watch) === folder) this.#folders.delete(folder.watch);
      for (const child of folder.children.values()) waiting.push(child);
    }
  }
}

/** Linux says of too many watches that the disk is full, or that too many files are open. */
function nullUnlessSpent(error: unknown): null {
  const name = errnoNameOf(error);
  if (name === "ENAMETOOLONG") return null;
  if (name !== "ENOSPC" && name !== "EMFILE") return nullIfAbsent(error);
  const wayOut = "Stop some, or have the operator raise the sysctls under fs.inotify";
  throw new HoldfastError("limit_exceeded", `The gateway's machine allows no more watches. ${wayOut}.`);
}
