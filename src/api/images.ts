import type { Abortable } from "./types.ts";

export interface ImageInfo {
  /** As Docker would show it, such as "alpine:latest". Null for one that has no name any more, or that a fork made. */
  name: string | null;
  /** Of its manifest: "sha256:" and 64 hex digits. */
  digest: string;
  /** In bytes, as it is downloaded. */
  size: number;
  layers: number;
  /** Such as "linux/amd64". */
  platform: string;
  /** When it was built, in ISO 8601, if it says. */
  createdAt: string | null;
}

/** How one layer of a pull or a push is doing. */
export interface ImageProgress {
  image: string;
  /** The layer's digest. */
  layer: string;
  phase: "waiting" | "downloading" | "unpacking" | "uploading" | "done";
  /** How much of this phase is done, out of `totalBytes`. */
  bytes: number;
  totalBytes: number;
}

export interface TransferOptions extends Abortable {
  /** Called often. It must not throw. */
  onProgress?: (progress: ImageProgress) => void;
}

export interface PruneResult {
  /** The images that went. */
  images: ImageInfo[];
  /** Of downloads and unpacked layers together. */
  freedBytes: number;
}

/** Where a call takes `image`, that is a name, a digest, or 12 or more of the digest's first hex digits. */
export interface Images {
  /** Fetches what the name stands for now, and unpacks it. What an aborted pull has fetched is kept for the next. */
  pull(name: string, options?: TransferOptions): Promise<ImageInfo>;
  /** One for each name, sorted by name, and then those that have none. */
  list(): Promise<ImageInfo[]>;
  get(image: string): Promise<ImageInfo | null>;
  /** Gives the image another name as well. */
  tag(image: string, name: string): Promise<ImageInfo>;
  /** Sends it to a registry, as `to` or else under its own name. Resolves to the digest that it has there. */
  push(image: string, options?: TransferOptions & { to?: string }): Promise<string>;
  /** Removes a name, and with its last name the image. If a box uses it that needs `force`, and the box keeps it. */
  remove(image: string, options?: { force?: boolean }): Promise<void>;
  /** Deletes what no name and no box needs. With `all`, also every pulled image that no box uses; never a snapshot. */
  prune(options?: { all?: boolean }): Promise<PruneResult>;
}
