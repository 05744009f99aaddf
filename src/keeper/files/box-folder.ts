import { errorCode } from "../../support/failures.ts";
import { FileFlag } from "../protocol.ts";
import { type Attributes, type Folder, joinBytes } from "./folder.ts";
import type { Entry, FileSession } from "./session.ts";

const OWNER_MAY_WRITE = 0o200;

/** A folder in a box. Paths are enough here: wherever a link leads, it is still in the box. */
export class BoxFolder implements Folder {
  readonly #session: FileSession;
  readonly #path: Buffer;

  constructor(session: FileSession, path: Buffer) {
    this.#session = session;
    this.#path = path;
  }

  #at(name: Buffer): { path: Buffer; flags: number } {
    return { path: joinBytes(this.#path, name), flags: FileFlag.noFollow };
  }

  pathOf(name: Buffer): string {
    return this.#at(name).path.toString();
  }

  async stat(name: Buffer): Promise<Entry | null> {
    try {
      return { ...(await this.#session.stat(this.#at(name))), name };
    } catch (error) {
      if (errorCode(error) === "not_found") return null;
      throw error;
    }
  }

  list(): Promise<Entry[]> {
    return this.#session.list({ path: this.#path });
  }

  async open(name: Buffer): Promise<Folder> {
    return new BoxFolder(this.#session, this.#at(name).path);
  }

  read(entry: Entry): AsyncIterable<Buffer> {
    return this.#session.read({ ...this.#at(entry.name), maxBytes: entry.size });
  }

  // A writable file is rewritten in place, because it may be a mount of its own.
  async write(name: Buffer, content: AsyncIterable<Buffer>, attributes: Attributes, existing: Entry | null) {
    if (existing && (existing.type === "symlink" || !(existing.mode & OWNER_MAY_WRITE))) {
      await this.#session.call("remove", this.#at(name));
    }
    await this.#session.write({ ...this.#at(name), ...attributes }, content);
  }

  async link(name: Buffer, target: Buffer, existing: Entry | null): Promise<void> {
    if (existing) await this.#session.call("remove", this.#at(name));
    await this.#session.call("symlink", { ...this.#at(name), other: target });
  }

  makeFolder(name: Buffer): Promise<void> {
    return this.#session.call("mkdir", { ...this.#at(name), mode: 0o700 });
  }

  setAttributes(attributes: Attributes): Promise<void> {
    return this.#session.call("setAttributes", { path: this.#path, ...attributes });
  }

  close(): void {}
}
