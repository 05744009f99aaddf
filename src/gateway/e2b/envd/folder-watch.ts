// The changes under a folder, as E2B tells them. The file worker has inotify, and all that is made of that is here.
import { posix } from "node:path";
import { HoldfastError } from "../../../api/errors.ts";
import type { Change } from "../../../keeper/files/session.ts";
import { FileFlag } from "../../../keeper/protocol.ts";
import { errnoNameOf, errorCode, invalid } from "../../../support/failures.ts";
import { isWithin } from "../../../support/paths.ts";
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
// Several times a large project's node_modules.
const MAX_FOLDERS = 50_000;
const MAX_FOUND = 100_000;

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

export class FolderWatch {
  readonly #files: UserFiles;
  readonly #top: string;
  readonly #options: WatchOptions;
  /** Their paths, by their watches' numbers. */
  readonly #folders = new Map<number, string>();
  /** What was told of on being found in a new folder, and may yet be told of by inotify too. */
  #found = new Set<string>();

  private constructor(files: UserFiles, top: string, options: WatchOptions) {
    [this.#files, this.#top, this.#options] = [files, top, options];
  }

  static async begin(files: UserFiles, top: string, options: WatchOptions): Promise<FolderWatch> {
    await files.requireFolder(top);
    const watch = new FolderWatch(files, top, options);
    for await (const _ of watch.#cover(top));
    return watch;
  }

  /** It ends only by failing, as it does once the session is closed. */
  async *events(): AsyncGenerator<WatchEvent, never> {
    for (;;) {
      const [changes, found] = [await this.#files.session.nextChanges(this.#top), this.#found];
      this.#found = new Set();
      for (const change of changes) yield* this.#eventsOf(change, found);
    }
  }

  async *#eventsOf({ watch, mask, name }: Change, found: Set<string>): AsyncGenerator<WatchEvent> {
    if (mask & Mask.overflow)
      throw new HoldfastError("io", "Files changed faster than the watch could tell of it. Watch the folder again.");
    const folder = this.#folders.get(watch);
    if (mask & Mask.ended) this.#folders.delete(watch);
    // What happens to any other folder itself is told by the one above it.
    if (folder === undefined || (name.length === 0 && folder !== this.#top)) return;
    const path = posix.join(folder, name.toString());
    const isTold = found.delete(path) && mask & Mask.create;
    if (isTold) return;
    yield* this.#tell(path, mask);
    if (!(mask & Mask.folder) || !this.#options.recursive) return;
    if (mask & Mask.movedFrom) this.#forget(path);
    if (!(mask & (Mask.create | Mask.movedTo))) return;
    for await (const within of this.#cover(path)) {
      // A program may have filled the folder before there was a watch on it.
      if (!(mask & Mask.create)) continue;
      if (this.#found.size < MAX_FOUND) this.#found.add(within);
      yield* this.#tell(within, Mask.create);
    }
  }

  async *#tell(path: string, mask: number): AsyncGenerator<WatchEvent> {
    const type = TYPES.find(([bits]) => mask & bits)?.[1];
    if (!type) return;
    const event = { name: posix.relative(this.#top, path) || ".", type };
    if (!this.#options.includeEntry || mask & GONE) return yield event;
    const entry = await this.#files.describe(path).catch((error) => {
      if (errorCode(error) !== "not_found") throw error;
    });
    yield { ...event, entry: entry ?? undefined };
  }

  /** Watches it, and with `recursive` the folders under it, and yields the path of each thing in those. */
  async *#cover(folder: string): AsyncGenerator<string> {
    const { session } = this.#files;
    if (this.#folders.size >= MAX_FOLDERS) throw invalid(`A watch covers ${MAX_FOLDERS} folders at most. Watch fewer.`);
    const flags = folder === this.#top ? 0 : FileFlag.noFollow;
    const watch = await session.watch({ path: folder, flags }).catch(nullUnlessSpent);
    if (watch === null) return;
    this.#folders.set(watch, folder);
    if (!this.#options.recursive) return;
    for (const { name, type } of (await session.list({ path: folder, flags }).catch(nullIfAbsent)) ?? []) {
      const path = posix.join(folder, name.toString());
      yield path;
      if (type === "directory") yield* this.#cover(path);
    }
  }

  #forget(moved: string): void {
    for (const [watch, folder] of this.#folders) if (isWithin(folder, moved)) this.#folders.delete(watch);
  }
}

/** Linux says of too many watches that the disk is full, or that too many files are open. */
function nullUnlessSpent(error: unknown): null {
  if (!["ENOSPC", "EMFILE"].includes(errnoNameOf(error) ?? "")) return nullIfAbsent(error);
  const wayOut = "Stop some, or have the operator raise the sysctls under fs.inotify";
  throw new HoldfastError("limit_exceeded", `The gateway's machine allows no more watches. ${wayOut}.`);
}
