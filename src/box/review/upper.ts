// What a box has written over a folder under review. The keeper reads it, as it may be in a disk image or of other ids.
import { HoldfastError } from "../../api/errors.ts";
import type { Tree, TreeEntry } from "../../keeper/trees/model.ts";
import { openTree } from "../../keeper/trees/tree.ts";
import { errorCode } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import type { BoxRef } from "../backend.ts";
import type { HomeAccess } from "../home-access.ts";
import { bytesOf, shown } from "./names.ts";
import type { Review } from "./reviews.ts";

const MAX_PATHS = 250_000;
const MAX_PATH_BYTES_IN_ALL = 64 * 1024 ** 2;
// Parsed, they take some hundred times as much.
const MAX_RULES_BYTES_IN_ALL = 512 * 1024;
const MAX_BYTES = 8 * 1024 ** 3;

export type Written = Pick<TreeEntry, "type" | "opaque" | "mode" | "size" | "mtimeNs"> & { target: string };

/** Counts what is taken from a box, and refuses more than any real change has. */
export class Allowance {
  readonly #wayOut: string;
  #paths = 0;
  #pathBytes = 0;
  #bytes = 0;
  #rulesBytes = 0;

  constructor(wayOut: string) {
    this.#wayOut = wayOut;
  }

  /** How many more paths there is room for. */
  get room(): number {
    return MAX_PATHS - this.#paths;
  }

  #refuse(what: string, path: string): never {
    throw new HoldfastError("limit_exceeded", `With ${shown(path)}, the box has changed over ${what}. ${this.#wayOut}`);
  }

  /** `target` is a link's, which is held in memory as a name is. */
  addPath(path: string, target = ""): void {
    this.#pathBytes += path.length + target.length;
    if (++this.#paths > MAX_PATHS) this.#refuse(`${MAX_PATHS.toLocaleString("en")} paths`, path);
    if (this.#pathBytes > MAX_PATH_BYTES_IN_ALL) this.#refuse(`${formatSize(MAX_PATH_BYTES_IN_ALL)} of names`, path);
  }

  addRules(path: string, size: number): void {
    this.#rulesBytes += size;
    if (this.#rulesBytes > MAX_RULES_BYTES_IN_ALL) {
      this.#refuse(`${formatSize(MAX_RULES_BYTES_IN_ALL)} of ignore rules`, path);
    }
  }

  addBytes(path: string, size: number): void {
    this.#bytes += size;
    if (this.#bytes > MAX_BYTES) this.#refuse(formatSize(MAX_BYTES), path);
  }
}

export class Upper {
  readonly #tree: Tree;

  private constructor(tree: Tree) {
    this.#tree = tree;
  }

  /** Null until the box's first boot. */
  static async open(access: HomeAccess, box: BoxRef, review: Review, signal?: AbortSignal): Promise<Upper | null> {
    const { ids } = access.driver.storageOf(box.id, box.spec);
    try {
      return new Upper(await openTree({ keeper: await access.keeper(), ids, place: review.upper, signal }));
    } catch (error) {
      if (errorCode(error) === "not_found") return null;
      throw error;
    }
  }

  stat(path: string): Promise<TreeEntry | null> {
    return this.#tree.stat(bytesOf(path));
  }

  /** What lies under a folder, down to a depth. */
  async *under(folder: string, depth?: number): AsyncGenerator<[path: string, Written]> {
    for await (const entry of this.#tree.walk({ path: bytesOf(folder), depth })) {
      const { path, type, opaque, mode, size, mtimeNs, target } = entry;
      if (path.length === folder.length) continue;
      yield [path.toString("latin1"), { type, opaque, mode, size, mtimeNs, target: target.toString("latin1") }];
    }
  }

  read(path: string): AsyncIterable<Buffer> {
    return this.#tree.read(bytesOf(path));
  }

  /** A plain file of at most `maxBytes`, with a character for each byte. Null for anything else. */
  async text(path: string, written: Pick<Written, "type" | "size">, maxBytes: number): Promise<string | null> {
    if (written.type !== "file" || written.size > maxBytes) return null;
    let text = "";
    for await (const chunk of this.read(path)) text += chunk.toString("latin1");
    return text;
  }

  close(): Promise<void> {
    return this.#tree.close();
  }
}
