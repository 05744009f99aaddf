// This machine's files, behind the calls that a box's have.
import { createReadStream, promises as fs } from "node:fs";
import { basename, dirname } from "node:path";
import type { FileInfo } from "../../api/types.ts";
import { typeOfMode } from "../../keeper/files/session.ts";
import { ignore, mapLimited } from "../../support/async.ts";
import { explained } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { WorkFiles } from "./workplace.ts";

const STATS_AT_ONCE = 16;

function explaining<T>(verb: string, path: string, work: Promise<T>): Promise<T> {
  return work.catch((error) => Promise.reject(explained(`${verb} ${quoted(path)}`, error)));
}

async function describe(path: string, follow = false): Promise<FileInfo> {
  const { mode, size, uid, gid, mtimeMs } = await (follow ? fs.stat(path) : fs.lstat(path));
  const type = typeOfMode(mode);
  const target = type === "symlink" ? await fs.readlink(path) : null;
  return { name: basename(path), type, size, mode: mode & 0o7777, uid, gid, mtimeMs, target };
}

async function list(path: string): Promise<FileInfo[]> {
  const names = (await fs.readdir(path)).sort();
  const found = await mapLimited(names, STATS_AT_ONCE, (name) => describe(`${path}/${name}`).catch(ignore));
  return found.filter((info) => info !== undefined);
}

const write: WorkFiles["write"] = async (path, data, { mode, append } = {}) => {
  await fs.mkdir(dirname(path), { recursive: true });
  await fs.writeFile(path, data, { flag: append ? "a" : "w", mode: mode === undefined ? 0o666 : 0o600 });
  if (mode !== undefined) await fs.chmod(path, mode);
};

export const HOST_FILES: WorkFiles = {
  stat: (path, options) => explaining("look at", path, describe(path, options?.follow)),
  list: (path) => explaining("list", path, list(path)),
  createReadStream: (path, options) => createReadStream(path, options),
  write: (path, data, options) => explaining("write", path, write(path, data, options)),
  rename: (from, to) => explaining("rename", from, fs.rename(from, to)),
  remove: (path) => explaining("remove", path, fs.unlink(path)),
};
