// What the tools for files have in common.
import { posix } from "node:path";
import type { FileInfo } from "../../api/types.ts";
import { ignore } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { MAX_LINK_HOPS } from "../../support/links.ts";
import { quoted, randomId } from "../../support/text.ts";
import type { WorkFiles, Workplace } from "../workplace/workplace.ts";
import { badInput } from "./tool.ts";

const MAX_PATH_CHARACTERS = 4096;
/** Of a file that is held in memory whole. */
export const MAX_FILE_BYTES = 16 * 1024 * 1024;

export const PATH_FIELD = { type: "string", description: "Absolute, or from the working folder." } as const;

/** Not normalised: what ".." means after a link is for the kernel to say. */
export function absolutePath({ folder }: Workplace, path: string): string {
  if (path === "" || path.includes("\0") || path.length > MAX_PATH_CHARACTERS) {
    throw badInput("path is empty, is too long, or has a NUL in it.");
  }
  if (/^~(\/|$)/.test(path)) throw badInput('"~" is not expanded here. Give the whole path.');
  return path.startsWith("/") ? path : `${folder}/${path}`;
}

export function statIfThere(files: WorkFiles, path: string): Promise<FileInfo | undefined> {
  return files.stat(path).catch((error) => (errorCode(error) === "not_found" ? undefined : Promise.reject(error)));
}

/** Where an absolute path leads, whether or not anything is there. */
export async function followLinks(files: WorkFiles, path: string): Promise<string> {
  const names = path.split("/");
  let [real, hops] = ["/", 0];
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    const next = posix.join(real, name);
    const target = next === real ? null : (await statIfThere(files, next))?.target;
    if (!target) {
      real = next;
      continue;
    }
    if (++hops > MAX_LINK_HOPS) throw badInput(`The links in ${quoted(path)} go round in circles.`);
    names.unshift(...target.split("/"));
    if (target.startsWith("/")) real = "/";
  }
  return real;
}

/** A FIFO or a device might never end. */
export function requirePlainFile(path: string, { type }: FileInfo): void {
  if (type === "directory") throw badInput(`${quoted(path)} is a folder. Use list.`);
  if (type !== "file") throw badInput(`${quoted(path)} is not a plain file.`);
}

/** All of a file, or else more than `maxBytes` of it. */
export async function readUpTo(files: WorkFiles, path: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
  const content = new Gathered();
  for await (const chunk of files.createReadStream(path, { signal })) {
    content.add(chunk);
    if (content.length > maxBytes) break;
  }
  return content.bytes;
}

/** False if a draft cannot take the file's place, or would have another owner. */
async function replaceByDraft(files: WorkFiles, path: string, content: Buffer, old: FileInfo): Promise<boolean> {
  const draft = `${posix.dirname(path)}/.holdfast-draft-${randomId()}`;
  try {
    await files.write(draft, content, { mode: old.mode & 0o777 });
    const { uid, gid } = await files.stat(draft);
    // A file that is mounted by itself cannot be renamed over.
    if (uid === old.uid && gid === old.gid && (await files.rename(draft, path).then(() => true, ignore))) return true;
  } catch (error) {
    if (errorCode(error) !== "permission_denied") throw error;
  } finally {
    await files.remove(draft).catch(ignore);
  }
  return false;
}

/** `path` is a real path. Wherever it can be helped, a full disk or a kill leaves the old content whole. */
export async function saveFile(
  files: WorkFiles,
  path: string,
  content: Buffer,
  old: FileInfo | undefined,
): Promise<void> {
  // A rename would get round a mode that forbids writing.
  if (old && old.mode & 0o200 && (await replaceByDraft(files, path, content, old))) return;
  await files.write(path, content);
}
