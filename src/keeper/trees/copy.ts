import { HoldfastError } from "../../api/errors.ts";
import { invalid } from "../../support/failures.ts";
import type { Tree, TreeEntry, TreePath } from "./model.ts";
import { plainPath, shownPath } from "./paths.ts";

// Room for over a million usual paths. A box or an image can make as many long ones for next to nothing.
const MAX_REMEMBERED_BYTES = 512 * 1024 * 1024;
const BYTES_BESIDE_A_PATH = 256;

/** Finds the hard links in one walk. It remembers a file only until all its names have come. */
export class HardLinks {
  readonly #seen = new Map<string, { path: Buffer; toCome: number }>();
  #pathBytes = 0;

  /** The path that the entry's file was first met under. If this is the first, it is remembered as `path`. */
  earlierName({ type, links, device, inode, mtimeNs }: TreeEntry, path: Buffer): Buffer | undefined {
    // An overlay makes all its whiteouts links to one, which means nothing.
    if (links < 2 || type === "folder" || type === "whiteout") return undefined;
    // In a tree that is in use, a deleted file's inode may come again as another's.
    const key = `${device}:${inode}:${mtimeNs}`;
    const first = this.#seen.get(key);
    if (!first) this.#remember(key, path, links - 1);
    else if (--first.toCome === 0) {
      this.#seen.delete(key);
      this.#pathBytes -= first.path.length;
    }
    return first?.path;
  }

  #remember(key: string, path: Buffer, toCome: number): void {
    this.#seen.set(key, { path, toCome });
    this.#pathBytes += path.length;
    if (this.#pathBytes + this.#seen.size * BYTES_BESIDE_A_PATH <= MAX_REMEMBERED_BYTES) return;
    const problem = `Cannot read ${shownPath(path)}: too many files have hard links to keep track of.`;
    throw new HoldfastError("limit_exceeded", `${problem} Delete some of them.`);
  }
}

/**
 * Copies the folder at `fromPath` onto the top of `to`, with its own owner and mode, and finishes `to`. Links on the
 * way to it are followed within `from`. Sockets and devices are left out. If it is not there, that is a `not_found`.
 */
export async function copyTree(from: Tree, fromPath: TreePath, to: Tree, options?: { sync?: boolean }): Promise<void> {
  const start = plainPath(fromPath);
  const hardLinks = new HardLinks();
  for await (const entry of from.walk({ path: start, follow: true, contents: true })) {
    const path = entry.path.subarray(start.length);
    if (path.length === 0 && entry.type !== "folder")
      throw invalid(`Cannot copy ${shownPath(start)}: it is not a folder.`);
    if (entry.type === "other") continue;
    const target = hardLinks.earlierName(entry, path);
    await to.write(target ? { path, type: "hardlink", mode: 0, target } : { ...entry, type: entry.type, path });
  }
  await to.finish(options);
}
