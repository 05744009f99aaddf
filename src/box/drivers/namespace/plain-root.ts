// For a home on a filesystem that overlayfs refuses (NFS, eCryptfs, another overlay): the box gets a copy of the layers.
import * as fs from "node:fs";
import { errorCode, explained, unless } from "../../../support/failures.ts";
import { quoted, randomId } from "../../../support/text.ts";

function copyOver(from: string, to: string, keepOwners: boolean): void {
  const stats = fs.lstatSync(from);
  if (stats.isDirectory()) {
    unless(["EEXIST"], () => fs.mkdirSync(to));
    for (const name of fs.readdirSync(from)) copyOver(`${from}/${name}`, `${to}/${name}`, keepOwners);
  } else {
    fs.rmSync(to, { force: true });
    if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(from), to);
    else fs.writeFileSync(to, fs.readFileSync(from), { flag: "wx" });
  }
  if (keepOwners) fs.lchownSync(to, stats.uid, stats.gid);
  if (!stats.isSymbolicLink()) fs.chmodSync(to, stats.mode & 0o7777);
}

/** `layers` are top first. Returns false for a box that already has files in an overlay, which a copy would hide. */
export function makePlainRoot(folder: string, layers: readonly string[], keepOwners: boolean): boolean {
  const temporary = `${folder}/.new-${randomId()}`;
  try {
    if (fs.readdirSync(`${folder}/upper`).length > 0) return false;
    for (const layer of layers.toReversed()) copyOver(layer, temporary, keepOwners);
    fs.renameSync(temporary, `${folder}/root`);
  } catch (error) {
    fs.rmSync(temporary, { recursive: true, force: true });
    if (errorCode(error) !== "ENOTEMPTY") throw explained(`copy the image into ${quoted(folder)}`, error);
  }
  return true;
}
