// Small layers that are described in memory, and stored once under the hash of that description.
import {
  chmodSync,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import { errorCode } from "../support/failures.ts";
import { MAX_LINK_HOPS } from "../support/links.ts";
import { randomId } from "../support/text.ts";

export interface Owner {
  uid: number;
  gid: number;
}

type Entry =
  | { type: "folder"; mode: number; owner: Owner }
  | { type: "file"; mode: number; content: Buffer }
  | { type: "link"; target: string };

const ROOT: Owner = { uid: 0, gid: 0 };

/** Paths are absolute, and pass through the layer's own links. Missing parents are made. */
export class Layer {
  readonly #entries = new Map<string, Entry>();

  folder(path: string, mode = 0o755, owner: Owner = ROOT): void {
    const resolved = this.#makeFolders(path);
    if (resolved !== "/") this.#entries.set(resolved, { type: "folder", mode, owner });
  }

  /** Like `folder`, but one that is there keeps its mode and owner. */
  ensureFolder(path: string): void {
    this.#makeFolders(path);
  }

  file(path: string, content: string | Buffer, mode = 0o644): void {
    this.#add(path, { type: "file", mode, content: Buffer.from(content) });
  }

  link(path: string, target: string): void {
    this.#add(path, { type: "link", target });
  }

  #add(path: string, entry: Entry): void {
    const resolved = posix.join(this.#makeFolders(posix.dirname(path)), posix.basename(path));
    if (!this.#entries.has(resolved)) this.#entries.set(resolved, entry);
  }

  // Every key is free of links, so that writing the layer can never follow one out of it.
  #makeFolders(path: string, hops = 0): string {
    let current = "/";
    for (const name of path.split("/")) {
      const next = posix.join(current, name);
      const entry = this.#entries.get(next);
      if (entry?.type === "file" || hops > MAX_LINK_HOPS) throw new Error(`${path} cannot be a folder in the image`);
      if (!entry && next !== "/") this.#entries.set(next, { type: "folder", mode: 0o755, owner: ROOT });
      current = entry?.type === "link" ? this.#makeFolders(posix.resolve(current, entry.target), hops + 1) : next;
    }
    return current;
  }

  /**
   * Stores the layer in `folder`, unless it is there, and returns its name. `idBase` is added to its owners' ids;
   * with null, everything belongs to the caller.
   */
  async store(folder: string, idBase: number | null): Promise<string> {
    const hash = (await import("node:crypto")).createHash("sha256").update(String(idBase));
    for (const [path, entry] of this.#entries) {
      const content = entry.type === "file" ? entry.content : Buffer.alloc(0);
      hash.update(JSON.stringify([path, { ...entry, content: content.length }])).update(content);
    }
    const name = hash.digest("hex").slice(0, 32);
    const destination = `${folder}/${name}`;
    if (this.#isWholeAt(destination)) return name;

    const temporary = `${folder}/.new-${randomId()}`;
    try {
      this.#write(temporary, idBase);
      if (existsSync(destination) && !this.#isWholeAt(destination)) rmSync(destination, { recursive: true });
      renameSync(temporary, destination);
    } catch (error) {
      rmSync(temporary, { recursive: true, force: true });
      if (errorCode(error) !== "ENOTEMPTY") throw error; // otherwise another process was quicker
    }
    return name;
  }

  // Layers are not synced to disk, so after a crash one may have been cut short.
  #isWholeAt(root: string): boolean {
    return [...this.#entries].every(([path, entry]) => {
      const stats = lstatSync(root + path, { throwIfNoEntry: false });
      return stats && (entry.type !== "file" || stats.size === entry.content.length);
    });
  }

  #write(root: string, idBase: number | null): void {
    const top: [string, Entry] = ["", { type: "folder", mode: 0o755, owner: ROOT }];
    for (const [path, entry] of [top, ...this.#entries]) {
      if (entry.type === "link") symlinkSync(entry.target, root + path);
      else if (entry.type === "file") writeFileSync(root + path, entry.content, { flag: "wx" });
      else mkdirSync(root + path);
      const { uid, gid } = entry.type === "folder" ? entry.owner : ROOT;
      if (idBase !== null) lchownSync(root + path, idBase + uid, idBase + gid);
      if (entry.type !== "link") chmodSync(root + path, entry.mode);
    }
  }
}
