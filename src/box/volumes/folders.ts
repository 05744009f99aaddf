// Changes to a volume's folder. Its lock is the folder itself, and whoever holds that may delete the files that the
// record does not name. So what a killed process has left there is harmless, and goes at the next change.
import { closeSync, constants, fstatSync, mkdirSync, openSync, readdirSync, rmdirSync, unlinkSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { type LockRequest, withLock } from "../../keeper/lock.ts";
import { StepFailed } from "../../keeper/program.ts";
import { removeTree } from "../../keeper/remove.ts";
import { abortable, ignore, mapLimited } from "../../support/async.ts";
import { errnoError, explained, unless } from "../../support/failures.ts";
import { syncPath } from "../../support/files.ts";
import { quoted } from "../../support/text.ts";
import type { HomeAccess } from "../home-access.ts";
import { isBoxName } from "../spec.ts";
import { RECORD_FILE, RECORD_VERSION, readRecord, type VolumeRecord, volumeFolder } from "./record.ts";

const SWEEPS_AT_ONCE = 8;
// Longer than a crowd of new boxes keeps one another waiting.
const SILENT_WAIT_MS = 10_000;
// The home may be a folder that had "volumes" of its own, and nothing of those must be taken for a leftover.
const OWN_NAMES = /^(files-[0-9a-f]{12}(\.new)?|volume\.json\.new)$/;

/** By folder, the end of this process's last change. */
const lines = new Map<string, Promise<void>>();

/** Of every volume, and of whatever is on its way to being one or has been one. */
export function folderNames(home: string): string[] {
  try {
    const entries = unless(["ENOENT"], () => readdirSync(volumeFolder(home, ""), { withFileTypes: true })) ?? [];
    return entries.flatMap((entry) => (entry.isDirectory() && isBoxName(entry.name) ? [entry.name] : [])).sort();
  } catch (error) {
    throw explained(`list the volumes in ${quoted(home)}`, error);
  }
}

/** The files that it names must be on the disk already. */
export async function writeRecord(folder: string, record: VolumeRecord): Promise<void> {
  const path = `${folder}/${RECORD_FILE}`;
  await writeFile(`${path}.new`, `${JSON.stringify({ version: RECORD_VERSION, ...record })}\n`, { mode: 0o600 });
  await syncPath(`${path}.new`);
  await rename(`${path}.new`, path);
  await Promise.all([syncPath(folder), syncPath(dirname(folder))]);
}

export async function deleteRecord(folder: string): Promise<void> {
  unlinkSync(`${folder}/${RECORD_FILE}`);
  await syncPath(folder);
}

/** Throws if the record cannot be read, as nothing is then known to be left over. */
function leftoversIn(folder: string): string[] {
  const record = readRecord(folder);
  return readdirSync(folder).filter((name) => OWN_NAMES.test(name) && name !== record?.files);
}

// The folder goes last, since another may be made in its place at once, with a lock of its own.
async function tidy({ keeper, warn }: HomeAccess, folder: string): Promise<void> {
  try {
    for (const name of leftoversIn(folder)) await removeTree(keeper, `${folder}/${name}`);
    unless(["ENOTEMPTY", "EEXIST"], () => rmdirSync(folder));
  } catch (error) {
    if (error instanceof StepFailed) warn(errnoError(error.step, error.errno).message);
  }
}

/** Null if the folder went during the wait, which only a descriptor can tell. */
async function tryHolding<T>(lock: Omit<LockRequest, "mode">, work: () => Promise<T>): Promise<{ result: T } | null> {
  mkdirSync(dirname(lock.path), { recursive: true, mode: 0o700 });
  unless(["EEXIST"], () => mkdirSync(lock.path, 0o700));
  const fd = unless(["ENOENT"], () => openSync(lock.path, constants.O_DIRECTORY | constants.O_NOFOLLOW));
  if (fd === undefined) return null;
  return withLock({ ...lock, path: `/proc/self/fd/${fd}`, mode: "exclusive" }, async () =>
    fstatSync(fd).nlink > 0 ? { result: await work() } : null,
  ).finally(() => closeSync(fd));
}

/** Each that waits for the lock costs a process, so of this process's only the first in line does. */
async function inLine<T>(folder: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  const ahead = lines.get(folder);
  const turn = ahead ? abortable(ahead, signal).then(work) : work();
  const end = Promise.allSettled([ahead, turn]).then(() => {
    if (lines.get(folder) === end) lines.delete(folder);
  });
  lines.set(folder, end);
  return turn;
}

/** Runs `work` with the volume's folder to itself. `action` completes "Cannot …". */
export async function changing<T>(
  access: HomeAccess,
  { name, action, signal }: { name: string; action: string; signal?: AbortSignal | undefined },
  work: (folder: string) => Promise<T>,
): Promise<T> {
  const folder = volumeFolder(access.home, name);
  const remark = setTimeout(
    access.warn,
    SILENT_WAIT_MS,
    `Waiting to ${action}: something else is filling or removing it.`,
  );
  const holding = () => {
    clearTimeout(remark);
    return work(folder).finally(() => tidy(access, folder));
  };
  try {
    return await inLine(folder, signal, async () => {
      for (;;) {
        const done = await tryHolding({ keeper: access.keeper, path: folder, signal }, holding);
        if (done) return done.result;
      }
    });
  } catch (error) {
    throw error instanceof StepFailed ? errnoError(action, error.errno, error) : explained(action, error);
  } finally {
    clearTimeout(remark);
  }
}

/** Deletes what killed processes have left. A volume that is being changed is passed over, after a moment. */
export async function sweepVolumes(access: HomeAccess): Promise<void> {
  const sweep = async (name: string) => {
    const folder = volumeFolder(access.home, name);
    if (leftoversIn(folder).length === 0 && readdirSync(folder).length > 0) return;
    await changing(access, { name, action: "tidy a volume", signal: AbortSignal.abort() }, async () => {});
  };
  await mapLimited(folderNames(access.home), SWEEPS_AT_ONCE, (name) => sweep(name).catch(ignore));
}
