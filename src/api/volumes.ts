import type { Readable } from "node:stream";
import type { Size } from "./limits.ts";
import type { Abortable } from "./types.ts";

export interface VolumeInfo {
  name: string;
  /** The most that it holds, in bytes, or null for no limit. */
  size: number | null;
  /** The names of the boxes that mount it, running or not. */
  usedBy: string[];
  /** In ISO 8601. */
  createdAt: string;
}

export interface Volumes {
  create(name: string, options?: { size?: Size }): Promise<VolumeInfo>;
  list(): Promise<VolumeInfo[]>;
  get(name: string): Promise<VolumeInfo | null>;
  /** Deletes it and its files. One that a box mounts is refused. */
  remove(name: string): Promise<void>;
  /** Its files, as a tar archive. */
  export(name: string, options?: Abortable): Readable;
  import(name: string, archive: AsyncIterable<Uint8Array>, options?: Abortable & { size?: Size }): Promise<VolumeInfo>;
}
