// Trees of files that belong to a box's ids, which only the keeper can read and write.
// A path is from the tree's top, with no slash at either end, and is empty for the top itself.
import type { IdMap } from "../id-map.ts";
import type { Place } from "../place.ts";

/** As for any system call. It also bounds a tree's depth, to 2,048 folders. */
export const MAX_PATH_BYTES = 4095;

/** A string stands for its UTF-8. "." and ".." are taken out by their spelling alone, and never lead above the top. */
export type TreePath = Buffer | string;

export interface TreeSource {
  /** Alone, it is the tree. With `lowers`, it is the upper of an overlay, and takes what is written. */
  place?: Place | undefined;
  /** Makes a missing `place`, for the box's root. Otherwise that is a `not_found`. */
  create?: boolean | undefined;
  /** Top first; a string is a real folder. With no `place`, the tree is a read-only view of them merged. */
  lowers?: readonly (string | Place)[] | undefined;
  /** For a `place` over `lowers`: a new folder on the same filesystem or disk, for the caller to delete afterwards. */
  work?: string | undefined;
}

export interface TreeOptions extends TreeSource {
  /** The path of the keeper's program. */
  keeper: string;
  ids: IdMap;
  /** Limits, up to each `finish`, on entries made (missing parents too) and on bytes that hard links copy from `lowers`. */
  allowance?: { entries: number; bytes: number } | undefined;
  /** Closes the tree. What is under way fails with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface Xattr {
  name: Buffer;
  value: Buffer;
}

/** A "whiteout" is an overlay's mark of a deletion. Sockets and devices are "other". */
export type EntryType = "file" | "folder" | "symlink" | "fifo" | "whiteout" | "other";

export interface TreeEntry {
  path: Buffer;
  type: EntryType;
  /** A folder in an overlay's upper that hides the lower ones of its name. */
  opaque: boolean;
  /** The twelve bits that chmod sets. */
  mode: number;
  /** As the box sees them. */
  uid: number;
  gid: number;
  /** 0 for all but files. */
  size: number;
  mtimeNs: bigint;
  ctimeNs: bigint;
  /** Together they identify a file: a merged view can span devices. */
  device: number;
  inode: bigint;
  links: number;
  /** Empty for all but symlinks. */
  target: Buffer;
  /** Sorted by name, without the overlay's own. */
  xattrs: Xattr[];
  /**
   * A file's, in a walk with `contents`, until the walk's next entry is asked for. It is always `size` bytes: a file
   * that shrinks meanwhile ends in zeros. The pieces may be kept, but not changed.
   */
  contents?: AsyncIterable<Buffer> | undefined;
}

/** A TreeEntry will do, unless it is "other". */
export interface NewEntry {
  path: TreePath;
  type: Exclude<EntryType, "other"> | "hardlink";
  opaque?: boolean | undefined;
  mode: number;
  /** Left out, they are the writer's. With one id they are ignored. Past 65535 they become 65534, with no set-id bits. */
  uid?: number | undefined;
  gid?: number | undefined;
  /** Left out, it is now. */
  mtimeNs?: bigint | undefined;
  /** What a symlink says, or the path in this tree of a hard link's file, whose attributes stay as they are. */
  target?: TreePath | undefined;
  /** Those that the id map or the filesystem does not allow are dropped. */
  xattrs?: readonly Xattr[] | undefined;
  contents?: Buffer | AsyncIterable<Buffer> | undefined;
}

export interface FindOptions {
  /** Follows links as if the tree were the root. Otherwise a path that leads through a link is not there. */
  follow?: boolean | undefined;
}

export interface WalkOptions extends FindOptions {
  /** Where to start: the first entry. The entries' paths begin with it. If it is not there, that is a `not_found`. */
  path?: TreePath | undefined;
  contents?: boolean | undefined;
  /** How many levels to go down: 1 gives a folder and what is directly in it. */
  depth?: number | undefined;
  /** Is told of a file or folder that cannot be opened, which then comes with nothing in it. Without this, the walk fails. */
  onUnreadable?: ((entry: TreeEntry) => void) | undefined;
}

export interface ChangeOptions {
  /**
   * The change is part of an archive: links among the path's folders are followed as if the tree were the root, and
   * the folder that it is in keeps its times. Otherwise a path that leads through a link is refused.
   */
  unpacking?: boolean | undefined;
}

/**
 * Reads may overlap, and one may be made in the middle of a walk. Changes are made in the order of the calls, and
 * resolve once they are queued: a failure comes from a later call, `finish` at the latest, and closes the tree.
 */
export interface Tree extends AsyncDisposable {
  /** Each folder comes before what is in it, which is sorted by the bytes of the names. A mount is an empty folder. */
  walk(options?: WalkOptions): AsyncGenerator<TreeEntry, void>;
  /** Null if it is not there. */
  stat(path: TreePath, options?: FindOptions): Promise<TreeEntry | null>;
  /** Fails with `not_found` if it is not there, and with `invalid_argument` if it is no file. */
  read(path: TreePath, options?: FindOptions): AsyncGenerator<Buffer, void>;

  /** Makes missing parents. It replaces what is there, but a folder over a folder keeps what is in it. */
  write(entry: NewEntry, options?: ChangeOptions): Promise<void>;
  /** With all that is in it. A path that is not there is no failure. */
  remove(path: TreePath, options?: ChangeOptions): Promise<void>;
  /** Removes what is at or under `path` and has not been unpacked since the last `finish`. `within` spares the path. */
  removeOlder(path: TreePath, options?: ChangeOptions & { within?: boolean }): Promise<void>;
  /** Waits for the changes so far, and gives folders their modes and times. `sync` also waits for the disk. */
  finish(options?: { sync?: boolean }): Promise<void>;

  /** Resolves when the keeper has gone. Changes since the last `finish` may be lost. It never fails. */
  close(): Promise<void>;
}
