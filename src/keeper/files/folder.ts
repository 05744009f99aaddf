import type { Entry } from "./session.ts";

export type Attributes = Pick<Entry, "mode" | "mtimeMs">;

/** One side of a copy: an open folder, whose entries are reached by name and never through a symlink. */
export interface Folder {
  /** For messages. */
  pathOf(name: Buffer): string;
  /** Null if there is no such entry. */
  stat(name: Buffer): Promise<Entry | null>;
  list(): Promise<Entry[]>;
  open(name: Buffer): Promise<Folder>;
  /** At most `entry.size` bytes, however the file grows meanwhile. */
  read(entry: Entry): AsyncIterable<Buffer>;
  /** `existing` is the file or symlink that is to be replaced. */
  write(name: Buffer, content: AsyncIterable<Buffer>, attributes: Attributes, existing: Entry | null): Promise<void>;
  link(name: Buffer, target: Buffer, existing: Entry | null): Promise<void>;
  /** Private to its owner, until `setAttributes`. */
  makeFolder(name: Buffer): Promise<void>;
  /** Of this folder itself. */
  setAttributes(attributes: Attributes): Promise<void>;
  close(): void;
}

export function joinBytes(folder: Buffer, name: Buffer): Buffer {
  return Buffer.concat(folder.at(-1) === 0x2f ? [folder, name] : [folder, Buffer.from("/"), name]);
}
