// What `holdfast-keeper tree` and its client say. keeper/trees/protocol.h is the twin, and gives the layouts.
import type { EntryType, NewEntry } from "./model.ts";

export const Request = {
  open: 0,
  walk: 1,
  more: 2,
  drop: 3,
  make: 4,
  data: 5,
  zeros: 6,
  settle: 7,
  remove: 8,
  finish: 9,
} as const;

export const WalkFlag = { follow: 1, contents: 2 } as const;
export const ChangeFlag = { unpacking: 1, older: 2, within: 4 } as const;
export const SettleFlag = { opaque: 1, time: 2, xattrs: 4 } as const;
export const Event = { entry: 0, data: 1, zeros: 2, end: 3, failed: 4 } as const;

export const ENTRY_TYPES: readonly EntryType[] = ["file", "folder", "symlink", "fifo", "whiteout", "other"];
export const NEW_ENTRY_TYPES: readonly (EntryType | NewEntry["type"])[] = [...ENTRY_TYPES, "hardlink"];

/** A hole is read as pieces of this, by which it is known again when it is written. */
export const ZEROS = Buffer.alloc(1024 * 1024);

/** The overlay's marks, and what only real root may set, mean nothing in another tree. Nor do the host's labels. */
export function isPortableXattr(name: Buffer): boolean {
  return !/^(?:$|user\.overlay\.|trusted\.|security\.selinux$|system\.nfs4_acl$)|\0/.test(name.toString("latin1"));
}
