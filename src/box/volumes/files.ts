// A volume's files. They are never changed in place: new ones are made beside them, and the record then names those.
import { opendirSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { IdMap } from "../../keeper/id-map.ts";
import { StepFailed } from "../../keeper/program.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { openTree, withTree } from "../../keeper/trees/tree.ts";
import { describeErrno, unless } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { randomId } from "../../support/text.ts";
import type { HomeAccess } from "../home-access.ts";
import { idMapFor } from "../images/identity.ts";
import { makeDisk } from "./disks.ts";
import { writeRecord } from "./folders.ts";
import { CALLER, withCallerAs } from "./owners.ts";
import { placeOf } from "./place.ts";
import type { Owner, VolumeRecord } from "./record.ts";

export interface Replacement extends Omit<VolumeRecord, "files" | "createdAt"> {
  /** Left out for a new volume. */
  createdAt?: string | undefined;
  ids: IdMap;
  signal?: AbortSignal | undefined;
}

/** For reading, with owners as a box or an archive has them. The caller closes it. */
export async function openFiles(access: HomeAccess, folder: string, record: VolumeRecord, signal?: AbortSignal) {
  const [keeper, ids, { user }] = [await access.keeper(), idMapFor(access.driver, CALLER), record];
  return withCallerAs(await openTree({ keeper, ids, place: placeOf(folder, record), signal }), user);
}

export async function holdsFiles(tree: Tree, path = ""): Promise<boolean> {
  let count = 0;
  for await (const _ of tree.walk({ path, follow: true, depth: 1 })) if (++count > 1) return true;
  return false;
}

export async function isEmpty(access: HomeAccess, folder: string, record: VolumeRecord): Promise<boolean> {
  const place = placeOf(folder, record);
  const top = place.disk ? undefined : unless(["EACCES"], () => opendirSync(place.folder));
  if (top) return !(await top.read().finally(() => top.close()));
  const tree = await openFiles(access, folder, record);
  return !(await holdsFiles(tree).finally(() => tree.close()));
}

export function writeTop(tree: Tree, owner: Owner): Promise<void> {
  return tree.write({ path: "", type: "folder", mode: 0o755, ...owner });
}

function explainOverflow(error: unknown, size: number | null): unknown {
  const cause = error instanceof HoldfastError && error.cause;
  if (size === null || !(cause instanceof StepFailed) || describeErrno(cause.errno).name !== "ENOSPC") return error;
  const message = `The files do not fit in a volume of ${formatSize(size)}. Give it a larger size.`;
  return new HoldfastError("limit_exceeded", message, { cause });
}

/**
 * It needs the volume's lock, and that no box has its files mounted. `fill` must finish the tree. Whichever files the
 * record does not name afterwards go when the lock is given up.
 */
export async function replaceFiles(
  access: HomeAccess,
  folder: string,
  { createdAt = new Date().toISOString(), size, user, claimed, ids, signal }: Replacement,
  fill: (tree: Tree) => Promise<void>,
): Promise<VolumeRecord> {
  const record = { createdAt, size, files: `files-${randomId()}`, user, claimed };
  const place = placeOf(folder, record);
  if (place.disk && size) await makeDisk(access, place.disk, size);
  await withTree({ keeper: await access.keeper(), ids, place, create: true, signal }, fill).catch((error) => {
    throw explainOverflow(error, size);
  });
  signal?.throwIfAborted();
  await writeRecord(folder, record);
  return record;
}

/** Replaces them with none, under a top that is the `user`'s. */
export function makeEmpty(access: HomeAccess, folder: string, replacement: Replacement): Promise<VolumeRecord> {
  return replaceFiles(access, folder, replacement, async (tree) => {
    await writeTop(tree, replacement.user);
    await tree.finish();
  });
}
