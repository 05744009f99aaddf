import type { Abortable } from "./types.ts";

interface Selection extends Abortable {
  /** Only these files and folders: each as a change names it, or by its absolute path on the host or in the box. */
  paths?: readonly string[];
}

export interface DiffOptions extends Selection {
  /** With false, `patch` is left empty, which saves time and has no limit on its size. */
  patch?: boolean;
}

export interface ApplyOptions extends Selection {
  /** Whether to bring the box's git commits over as branches. By default it does, unless `paths` is given. */
  commits?: boolean;
  /** The `id` of a diff of the same paths. If the changes are no longer those, nothing is applied. */
  reviewed?: string;
}

/** What is at a path, on one side of a change. */
export interface FileVersion {
  type: "file" | "symlink" | "directory";
  /** The permission bits, such as 0o644. */
  mode: number;
  /** In bytes. */
  size: number;
}

/** A folder is a change of its own only if it is empty, or takes a file's place, or gives its place to one. */
export interface Change {
  /** From the diff's `folder`. A byte that is not UTF-8 is the lone surrogate U+DC00 plus that byte. */
  path: string;
  status: "added" | "modified" | "deleted" | "renamed";
  /** Where a renamed file was. */
  from: string | null;
  /** In the real folder. */
  before: FileVersion | null;
  /** In the box. */
  after: FileVersion | null;
  /** Null for a binary file or a folder. */
  lines: { added: number; deleted: number } | null;
  /** Whether the real path has changed too since the box was created, so that `apply` would refuse. */
  conflict: boolean;
}

/** A path that the box has written to, and that is neither shown nor applied. A folder stands for what is in it. */
export interface SkippedPath {
  path: string;
  /** Git ignores it; it is a `.git`; or it is a socket, a FIFO or a device. */
  reason: "ignored" | "git" | "special";
}

export interface ChangeSet {
  /** The real folder. With several mounts for review, the nearest folder that holds them all. */
  folder: string;
  /** In the order of their paths. */
  changes: Change[];
  skipped: SkippedPath[];
}

export interface Diff extends ChangeSet {
  /** Stands for exactly these changes, contents included. See `reviewed`. */
  id: string;
  /** For `git apply` in `folder`. It holds bytes, since files need not be UTF-8. */
  patch: Buffer;
}

/** A branch of the real repository that holds commits of the box's. */
export interface Branch {
  /** The repository's top folder. */
  repository: string;
  /** Such as "holdfast/NAME". */
  name: string;
  /** The id of its last commit. */
  commit: string;
  /** How many commits it has gained that none of your own branches has. */
  commits: number;
}

export interface ApplyResult extends ChangeSet {
  /** Those that were made or moved on. */
  branches: Branch[];
}
