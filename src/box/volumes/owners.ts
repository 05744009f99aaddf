// Who owns a volume's files. Root's boxes all have the same ids, so its volumes hold those. For an ordinary user,
// each box's main user is the caller on the host, and so a volume's record says which id the caller's files stand for.
import { BOX_IDS, type IdMap } from "../../keeper/id-map.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import type { Owner } from "./record.ts";

const NOBODY = 65534;
/** With the caller beyond a box's ids, the whole of the subordinate range is mapped. */
export const CALLER: Owner = { uid: BOX_IDS, gid: BOX_IDS };
export const ROOT: Owner = { uid: 0, gid: 0 };

/** As a tree stores an owner. */
export function withinRange({ uid, gid }: Owner): Owner {
  return { uid: uid < BOX_IDS ? uid : NOBODY, gid: gid < BOX_IDS ? gid : NOBODY };
}

/** Two files have the same owner on the host if they have the same key. */
export function hostKey(ids: IdMap, { uid, gid }: Owner): string {
  if (ids.scheme === "single") return "caller:caller";
  if (ids.scheme !== "subordinate") return `${uid}:${gid}`;
  return `${uid === ids.uid ? "caller" : uid}:${gid === ids.gid ? "caller" : gid}`;
}

/** The same tree, but that a walk of it gives other owners. */
export function withOwners(tree: Tree, ownerOf: (stored: Owner) => Owner): Tree {
  return {
    ...tree,
    async *walk(options) {
      for await (const entry of tree.walk(options)) yield { ...entry, ...ownerOf(entry) };
    },
  };
}

/** For a tree that was opened as the `CALLER`. */
export function withCallerAs(tree: Tree, user: Owner): Tree {
  return withOwners(tree, ({ uid, gid }) => ({
    uid: uid === CALLER.uid ? user.uid : uid,
    gid: gid === CALLER.gid ? user.gid : gid,
  }));
}
