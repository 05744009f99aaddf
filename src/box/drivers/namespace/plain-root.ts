// For a home on a filesystem that overlayfs refuses (NFS, eCryptfs, another overlay): the box gets a copy of the layers.
import {
  chmodSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { errorCode, explained, unless } from "../../../support/failures.ts";
import { quoted, randomId } from "../../../support/text.ts";

function copyOver(from: string, to: string, keepOwners: boolean): void {
  const stats = lstatSync(from);
  if (stats.isDirectory()) {
    unless(["EEXIST"], () => mkdirSync(to));
    for (const name of readdirSync(from)) copyOver(`${from}/${name}`, `${to}/${name}`, keepOwners);
  } else {
    rmSync(to, { force: true });
    if (stats.isSymbolicLink()) symlinkSync(readlinkSync(from), to);
    else writeFileSync(to, readFileSync(from), { flag: "wx" });
  }
  if (keepOwners) lchownSync(to, stats.uid, stats.gid);
  if (!stats.isSymbolicLink()) chmodSync(to, stats.mode & 0o7777);
}

/** `layers` are top first. Returns false for a box that already has files in an overlay, which a copy would hide. */
export function makePlainRoot(folder: string, layers: readonly string[], keepOwners: boolean): boolean {
  const temporary = `${folder}/.new-${randomId()}`;
  try {
    if (readdirSync(`${folder}/upper`).length > 0) return false;
    for (const layer of layers.toReversed()) copyOver(layer, temporary, keepOwners);
    renameSync(temporary, `${folder}/root`);
  } catch (error) {
    rmSync(temporary, { recursive: true, force: true });
    if (errorCode(error) !== "ENOTEMPTY") throw explained(`copy the image into ${quoted(folder)}`, error);
  }
  return true;
}
