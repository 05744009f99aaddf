// The volumes of a home. Names and options have been checked by now.
import { existsSync } from "node:fs";
import { Readable } from "node:stream";
import { HoldfastError } from "../../api/errors.ts";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import { checkFreeDisk } from "../disk-floor.ts";
import type { HomeAccess } from "../home-access.ts";
import { idMapFor } from "../images/identity.ts";
import { exportVolume } from "./export.ts";
import { makeEmpty } from "./files.ts";
import { changing, deleteRecord, folderNames, sweepVolumes } from "./folders.ts";
import { importVolume } from "./import.ts";
import { ROOT } from "./owners.ts";
import { missingError, readRecord, type VolumeRecord, volumeFolder } from "./record.ts";
import { checkUnused, usersByVolume } from "./users.ts";

function describe(name: string, { size, createdAt }: VolumeRecord, usedBy: string[] = []): VolumeInfo {
  return { name, size, usedBy, createdAt };
}

async function create(access: HomeAccess, name: string, size: number | undefined): Promise<VolumeRecord> {
  const action = `create the volume ${quoted(name)}`;
  checkFreeDisk(access.home, action);
  const fresh = { size: size ?? null, user: ROOT, claimed: false, ids: idMapFor(access.driver, ROOT) };
  const make = async (folder: string) => readRecord(folder) ?? makeEmpty(access, folder, fresh);
  // One that exists is not waited for, since an import may hold its lock for hours.
  const record = readRecord(volumeFolder(access.home, name)) ?? (await changing(access, { name, action }, make));
  if (size === undefined || size === record.size) return record;
  throw new HoldfastError(
    "already_exists",
    `The volume ${quoted(name)} exists, with ${record.size ? `a size of ${formatSize(record.size)}` : "no size"}. ` +
      "To change that, export it, and import the archive with a size under another name.",
  );
}

/** A box's record that cannot be read is no reason to hide the volumes. */
function knownUsers(access: HomeAccess): Promise<Map<string, string[]>> {
  return usersByVolume(access).catch((error) => {
    access.warn(`Which boxes mount volumes is not known. ${errorMessage(error)}`);
    return new Map();
  });
}

async function list(access: HomeAccess): Promise<VolumeInfo[]> {
  await sweepVolumes(access);
  const users = await knownUsers(access);
  return folderNames(access.home).flatMap((name) => {
    try {
      const record = readRecord(volumeFolder(access.home, name));
      return record ? [describe(name, record, users.get(name))] : [];
    } catch (error) {
      access.warn(errorMessage(error));
      return [];
    }
  });
}

/** One whose record is damaged can still be removed. */
function checkRemovable(folder: string, name: string): void {
  try {
    if (!readRecord(folder)) throw missingError(name);
  } catch (error) {
    if (errorCode(error) !== "corrupt") throw error;
  }
}

async function remove(access: HomeAccess, name: string): Promise<void> {
  const action = `remove the volume ${quoted(name)}`;
  // Taking the lock of a missing volume would need space.
  if (!existsSync(volumeFolder(access.home, name))) throw missingError(name);
  await changing(access, { name, action }, async (folder) => {
    checkRemovable(folder, name);
    await checkUnused(access, name, action);
    await deleteRecord(folder);
  });
}

export function openVolumes(access: HomeAccess): Volumes {
  const told = async (name: string, record: VolumeRecord) =>
    describe(name, record, (await knownUsers(access)).get(name));
  const bytes = (size: unknown) => size as number | undefined;
  return {
    create: async (name, { size } = {}) => told(name, await create(access, name, bytes(size))),
    list: () => list(access),
    async get(name) {
      const record = readRecord(volumeFolder(access.home, name));
      return record && told(name, record);
    },
    remove: (name) => remove(access, name),
    export: (name, { signal } = {}) => Readable.from(exportVolume(access, name, { signal }), { objectMode: false }),
    import: async (name, archive, { size, signal } = {}) =>
      told(name, await importVolume(access, { name, archive, size: bytes(size), signal })),
  };
}
