// Tells whether a tree has changed without reading its files.
import type { Tree } from "../keeper/trees/model.ts";
import { sleep } from "../support/async.ts";
import { digestIn, newHash } from "./digest.ts";

// Files' times come from a clock that moves once in this long at the slowest.
const TICK_MS = 11;

/** It differs after any change that is made once this has resolved, other than through a mapping made before. */
export async function fingerprintOf(tree: Tree): Promise<string> {
  const hash = newHash();
  let newestNs = 0n;
  for await (const { path, inode, size, ctimeNs, mtimeNs } of tree.walk()) {
    hash.update(path).update(`\0${inode} ${size} ${ctimeNs} ${mtimeNs}\0`);
    if (ctimeNs > newestNs) newestNs = ctimeNs;
  }
  // A second change within the same tick would leave the same time.
  const leftMs = Number(newestNs / 1_000_000n) + TICK_MS - Date.now();
  if (leftMs > 0) await sleep(Math.min(leftMs, TICK_MS));
  return digestIn(hash);
}
