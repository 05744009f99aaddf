import { createHash } from "node:crypto";
import { onTestFinished } from "vitest";
import { extract } from "../../src/image/layers/extract.ts";
import { unpackLimits } from "../../src/image/layers/limits.ts";
import { unpackLayers } from "../../src/image/layers/unpack.ts";
import { subordinateRanges } from "../../src/keeper/subordinate.ts";
import { openTree, withTree } from "../../src/keeper/trees/tree.ts";
import { isRoot, KEEPER } from "../support/machine.ts";

export const HOST = { scheme: "host" };
export const SINGLE = { scheme: "single", uid: 0, gid: 0 };
const ranges = !isRoot && subordinateRanges();

/** The maps with many ids that this user can have, as rows for `test.each`. */
export const MANY_IDS = [
  ...(isRoot ? [["shifted ids", { scheme: "shifted" }]] : []),
  ...(ranges ? [0, 1000] : []).map((id) => [
    `subordinate ids around ${id}`,
    { scheme: "subordinate", uid: id, gid: id, ...ranges },
  ]),
];
export const BOX_MAPS = [...MANY_IDS, ["one id", SINGLE]];
export const ALL_MAPS = [...BOX_MAPS, ["the host's ids", HOST]];
/** The best that this user can have. */
export const IDS = BOX_MAPS[0][1];

/** A source that is a string is a folder, which is made if it is missing. */
export async function open(ids, source) {
  const given = typeof source === "string" ? { place: { folder: source }, create: true } : source;
  const tree = await openTree({ keeper: KEEPER, ids, ...given });
  onTestFinished(() => tree.close());
  return tree;
}

export async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function bytesOf(pieces) {
  return Buffer.concat(await all(pieces));
}

export async function pathsIn(tree, options = {}) {
  return (await all(tree.walk(options))).map(({ path }) => path.toString("latin1"));
}

export function xattrsOf(values) {
  return Object.entries(values).map(([name, value]) => ({ name: Buffer.from(name), value: Buffer.from(value) }));
}

export function file(path, contents = "", more = {}) {
  return { path, type: "file", mode: 0o644, contents: Buffer.from(contents), ...more };
}

export function folder(path, more = {}) {
  return { path, type: "folder", mode: 0o755, ...more };
}

export function symlink(path, target, more = {}) {
  return { path, type: "symlink", mode: 0o777, target, ...more };
}

export async function writeAll(tree, entries) {
  for (const entry of entries) await tree.write(entry);
  await tree.finish();
  return tree;
}

/** All that a copy must keep, by path in Latin-1. `sameAs` is the first name of a file that has several. */
export async function describeTree(tree) {
  const [found, firstNames] = [{}, new Map()];
  for await (const entry of tree.walk({ contents: true })) {
    const { type, opaque, mode, uid, gid, mtimeNs, device, inode } = entry;
    const [path, key] = [`/${entry.path.toString("latin1")}`, `${device}:${inode}`];
    const bytes = await bytesOf(entry.contents ?? []);
    const contents = bytes.length > 100 ? createHash("sha256").update(bytes).digest("hex") : bytes.toString("latin1");
    const xattrs = Object.fromEntries(entry.xattrs.map(({ name, value }) => [name, value.toString("hex")]));
    const [target, sameAs] = [entry.target.toString("latin1"), type === "folder" ? undefined : firstNames.get(key)];
    if (!sameAs) firstNames.set(key, path);
    found[path] =
      type === "whiteout" ? { type } : { type, opaque, mode, uid, gid, mtimeNs, target, contents, xattrs, sameAs };
  }
  return found;
}

export function unpackLayer(options) {
  return unpackLayers({ ...options, layers: [options] });
}

/** Straight into a folder, with no digest to check. */
export function unpackArchive(ids, place, archive) {
  const limits = unpackLimits();
  return withTree({ keeper: KEEPER, ids, place, create: true }, (tree) => extract(tree, archive, { limits }));
}
