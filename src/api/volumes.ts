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

export interface VolumeOptions {
  /** The most that it holds, from 8 MiB up. Only root can set one. */
  size?: Size | undefined;
}

/** Named folders that outlive the boxes that mount them. */
export interface Volumes {
  /** One that is there already is left as it is, unless another size is asked for, which is `already_exists`. */
  create(name: string, options?: VolumeOptions): Promise<VolumeInfo>;
  /** In order of name. */
  list(): Promise<VolumeInfo[]>;
  get(name: string): Promise<VolumeInfo | null>;
  /** Deletes it and its files. One that a box mounts is refused with `in_use`. */
  remove(name: string): Promise<void>;
  /** Its files, as a tar archive. Boxes that mount it are not held still meanwhile. */
  export(name: string, options?: Abortable): Readable;
  /**
   * Fills a new volume, or an empty one that no box mounts, from a tar archive: plain, gzip or zstd. If that fails or
   * is aborted, nothing has changed.
   */
  import(name: string, archive: AsyncIterable<Uint8Array>, options?: Abortable & VolumeOptions): Promise<VolumeInfo>;
}
