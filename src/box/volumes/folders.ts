// Changes to a volume's folder. Its lock is the folder itself, and whoever holds that may delete all that the record
// does not name. So whatever a killed process has left there is harmless, and goes at the next change.
import { closeSync, constants, fstatSync, mkdirSync, openSync, readdirSync, rmdirSync, unlinkSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { withLock } from "../../keeper/lock.ts";
import { StepFailed } from "../../keeper/program.ts";
import { removeTree } from "../../keeper/remove.ts";
import { ignore, mapLimited } from "../../support/async.ts";
import { errnoError, explained, unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { HomeAccess } from "../home-access.ts";
import { isBoxName } from "../spec.ts";
import { RECORD_FILE, RECORD_VERSION, readRecord, type VolumeRecord, volumeFolder } from "./record.ts";

const SWEEPS_AT_ONCE = 8;

/** Of every volume, and of whatever is on its way to being one or has been one. */
export function folderNames(home: string): string[] {
  try {
    const entries = unless(["ENOENT"], () => readdirSync(volumeFolder(home, ""), { withFileTypes: true })) ?? [];
    return entries.flatMap((entry) => (entry.isDirectory() && isBoxName(entry.name) ? [entry.name] : [])).sort();
  } catch (error) {
    throw explained(`list the volumes in ${quoted(home)}`, error);
  }
}

async function sync(path: string, text?: string): Promise<void> {
  const file = await open(path, text === undefined ? "r" : "w", 0o600);
  try {
    if (text !== undefined) await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** The files that it names must be on the disk already. */
export async function writeRecord(folder: string, record: VolumeRecord): Promise<void> {
  const path = `${folder}/${RECORD_FILE}`;
  await sync(`${path}.new`, `${JSON.stringify({ version: RECORD_VERSION, ...record })}\n`);
  await rename(`${path}.new`, path);
  await Promise.all([sync(folder), sync(dirname(folder))]);
}

export async function deleteRecord(folder: string): Promise<void> {
  unlinkSync(`${folder}/${RECORD_FILE}`);
  await sync(folder);
}

/** Null if the folder itself is left over. Throws if the record cannot be read, as nothing is then known to be. */
function leftoversIn(folder: string): string[] | null {
  const record = readRecord(folder);
  return record && readdirSync(folder).filter((name) => name !== RECORD_FILE && name !== record.files);
}

// The folder goes last, since another may be made in its place at once, with a lock of its own.
async function tidy({ keeper }: HomeAccess, folder: string): Promise<void> {
  const leftovers = leftoversIn(folder);
  for (const name of leftovers ?? readdirSync(folder)) await removeTree(keeper, `${folder}/${name}`);
  if (!leftovers) rmdirSync(folder);
}

async function holding<T>(
  { keeper }: HomeAccess,
  folder: string,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  for (;;) {
    mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
    unless(["EEXIST"], () => mkdirSync(folder, 0o700));
    const fd = unless(["ENOENT"], () => openSync(folder, constants.O_DIRECTORY | constants.O_NOFOLLOW));
    if (fd === undefined) continue;
    // The folder may have been deleted during the wait, and only a descriptor can tell.
    const request = { keeper, path: `/proc/self/fd/${fd}`, mode: "exclusive", signal } as const;
    const done = await withLock(request, async () => fstatSync(fd).nlink > 0 && { result: await work() }).finally(() =>
      closeSync(fd),
    );
    if (done) return done.result;
  }
}

/** Runs `work` with the volume's folder to itself. `action` completes "Cannot …". */
export async function changing<T>(
  access: HomeAccess,
  { name, action, signal }: { name: string; action: string; signal?: AbortSignal | undefined },
  work: (folder: string) => Promise<T>,
): Promise<T> {
  const folder = volumeFolder(access.home, name);
  try {
    return await holding(access, folder, signal, async () => {
      const result = await work(folder).catch(async (error) => {
        await tidy(access, folder).catch(ignore);
        throw error;
      });
      await tidy(access, folder);
      return result;
    });
  } catch (error) {
    throw error instanceof StepFailed ? errnoError(action, error.errno, error) : explained(action, error);
  }
}

/** Deletes what killed processes have left. A volume that is being changed is passed over, after a moment. */
export async function sweepVolumes(access: HomeAccess): Promise<void> {
  const sweep = async (name: string) => {
    if (leftoversIn(volumeFolder(access.home, name))?.length === 0) return;
    await changing(access, { name, action: "tidy a volume", signal: AbortSignal.abort() }, async () => {});
  };
  await mapLimited(folderNames(access.home), SWEEPS_AT_ONCE, (name) => sweep(name).catch(ignore));
}
