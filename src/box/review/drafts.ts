// Writes what is to be applied beside where it belongs, under other names. All that can run out of space happens here,
// before any real path changes.
import {
  accessSync,
  chownSync,
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  fstatSync,
  fsync,
  mkdirSync,
  openSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { promisify } from "node:util";
import { mapLimited } from "../../support/async.ts";
import { explained } from "../../support/failures.ts";
import { randomId } from "../../support/text.ts";
import type { Edit } from "./compare.ts";
import { draftName, joined, nameOf, parentOf } from "./names.ts";
import type { Pace } from "./pace.ts";
import { anchorOf, O_PATH, type Owner, type RealFolder } from "./real-folder.ts";
import type { Review } from "./reviews.ts";
import type { Version } from "./versions.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, W_OK } = constants;
const SET_GID = 0o2000;
// A filesystem commits the syncs that overlap in one go.
const WRITES_AT_ONCE = 32;
const sync = promisify(fsync);

export function withOpen<T>(fd: number, work: (fd: number) => T): T {
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

function makeFolder(place: Buffer, { mode }: Version, owner: Owner | undefined): void {
  mkdirSync(place, 0o700);
  withOpen(openSync(place, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), (fd) => {
    if (owner) fchownSync(fd, owner.uid, owner.gid);
    // In a folder that a group shares, a new one inherits this bit.
    fchmodSync(fd, mode | (fstatSync(fd).mode & SET_GID));
  });
}

function makeLink(place: Buffer, link: Version, owner: Owner | undefined): void {
  symlinkSync(Buffer.concat([...link.read()]), place);
  if (!owner) return;
  // The folder's owner could have put something else there by now, to have root give that away.
  withOpen(openSync(place, O_PATH | O_NOFOLLOW), (fd) => {
    if (fstatSync(fd).isSymbolicLink()) chownSync(anchorOf(fd), owner.uid, owner.gid);
  });
}

async function makeFile(place: Buffer, file: Version, owner: Owner | undefined, pace: Pace): Promise<void> {
  const fd = openSync(place, "wx", 0o600);
  try {
    if (owner) fchownSync(fd, owner.uid, owner.gid);
    for (const chunk of file.read()) {
      writeFileSync(fd, chunk);
      await pace();
    }
    fchmodSync(fd, file.mode);
    await sync(fd);
  } finally {
    closeSync(fd);
  }
}

function erase(folder: RealFolder, path: string): void {
  const type = folder.stat(path)?.type;
  if (type === "directory") for (const name of folder.names(path, Infinity)) erase(folder, joined(path, name));
  if (type) folder.at("delete", path, (place) => (type === "directory" ? rmdirSync(place) : unlinkSync(place)));
}

/** Those of this apply, or of one that was killed. */
export function eraseDrafts({ folder, ledger }: Review): void {
  for (const path of ledger.drafts) erase(folder, path);
  ledger.drafts = [];
}

/** Resolves to the draft that is to take each path's place. A new folder is one draft, with all that is in it. */
export async function writeDrafts(review: Review, edits: Edit[], pace: Pace): Promise<Map<string, string>> {
  const { folder, ledger } = review;
  const [id, owner] = [randomId(), folder.owner];
  const [drafts, places] = [new Map<string, string>(), new Map<string, string>()];
  for (const { path } of edits.filter(({ box }) => box)) {
    const holder = places.get(parentOf(path));
    if (!holder) drafts.set(path, joined(parentOf(path), draftName(id, drafts.size)));
    places.set(path, drafts.get(path) ?? `${holder}/${nameOf(path)}`);
  }
  for (const parent of new Set(edits.filter(({ real }) => real).map(({ path }) => parentOf(path)))) {
    folder.at("change what is in", joined(parent, "."), (place) => accessSync(place, W_OK));
  }
  ledger.drafts = [...drafts.values()];
  ledger.save();

  const failures: unknown[] = [];
  // Each is begun in order, and a folder is made at once, so it is there for what goes in it.
  await mapLimited(edits, WRITES_AT_ONCE, async ({ path, box }) => {
    if (!box || failures.length > 0) return;
    try {
      const place = folder.placeOf(places.get(path) ?? "");
      if (box.type === "file") await makeFile(place, box, owner, pace);
      else (box.type === "directory" ? makeFolder : makeLink)(place, box, owner);
    } catch (error) {
      failures.push(explained(`write ${folder.describe(path)}`, error));
    }
  });
  if (failures.length > 0) throw failures[0];
  return drafts;
}
