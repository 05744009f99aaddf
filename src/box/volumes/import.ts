// Fills a volume from a tar archive, which may be anyone's. It is not unpacked as a layer is: its first entry chooses
// the id map, and the disk's floor is its only limit, since a backup may be of any size.
import { HoldfastError } from "../../api/errors.ts";
import { decompress } from "../../image/tar/compression.ts";
import { BLOCK_BYTES, damaged, paddingAfter } from "../../image/tar/format.ts";
import { readTar, type TarEntry } from "../../image/tar/read.ts";
import type { Tree } from "../../keeper/trees/model.ts";
import { plainPath } from "../../keeper/trees/paths.ts";
import { abortable, ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { checkFreeDisk } from "../disk-floor.ts";
import type { HomeAccess } from "../home-access.ts";
import { idMapFor } from "../images/identity.ts";
import { isEmpty, replaceFiles, writeTop } from "./files.ts";
import { changing } from "./folders.ts";
import { ROOT, withinRange } from "./owners.ts";
import { type Owner, readRecord, type VolumeRecord } from "./record.ts";
import { checkUnused } from "./users.ts";

const UNPACKING = { unpacking: true };
// The paths of some 200,000 folders. Past this, a folder that the archive leaves out is the box's root's.
const MAX_REMEMBERED_CHARACTERS = 16 * 1024 * 1024;

export interface ImportRequest {
  name: string;
  archive: AsyncIterable<Uint8Array>;
  size: number | undefined;
  signal: AbortSignal | undefined;
}

type Source = Pick<ImportRequest, "archive" | "signal">;

/** The source may be a pipe that never ends, so nothing waits for it past an abort. */
async function* bytesOf({ archive, signal }: Source): AsyncGenerator<Buffer, void> {
  const chunks = archive[Symbol.asyncIterator]();
  try {
    for (;;) {
      const { done, value } = await abortable(chunks.next(), signal);
      if (done) return;
      if (!(value instanceof Uint8Array))
        throw invalid("An archive must be a stream of bytes. Read it with no encoding.");
      yield Buffer.from(value.buffer, value.byteOffset, value.length);
    }
  } finally {
    Promise.resolve(chunks.return?.()).catch(ignore);
  }
}

/** Images often lack the mark at an archive's end. Here that is how a pipe looks whose writer failed. */
export async function* entriesOf(request: Source, checkRoom: () => void): AsyncGenerator<TarEntry, void> {
  let [total, entriesEnd] = [0, 0];
  async function* counted(): AsyncGenerator<Buffer, void> {
    for await (const chunk of decompress(bytesOf(request))) {
      total += chunk.length;
      checkRoom();
      yield chunk;
    }
  }
  for await (const entry of readTar(counted())) {
    entriesEnd = entry.offset + entry.size + paddingAfter(entry.size);
    checkRoom();
    yield entry;
  }
  if (total < entriesEnd + BLOCK_BYTES) throw damaged(total === 0 ? "is empty" : "is cut short");
}

/** Writes entries to the tree. A folder that the archive leaves out belongs to whoever owns the first thing in it. */
export function writerFor(tree: Tree): (entry: TarEntry) => Promise<void> {
  const passable = new Set<string>();
  let room = MAX_REMEMBERED_CHARACTERS;
  const remember = (path: string) => {
    room -= path.length;
    if (room > 0) passable.add(path);
  };
  const makeWayTo = async (path: string, owner: Owner) => {
    const parent = path.slice(0, Math.max(path.lastIndexOf("/"), 0));
    if (!parent || passable.has(parent) || room <= 0) return;
    await makeWayTo(parent, owner);
    remember(parent);
    await tree.write({ path: Buffer.from(parent, "latin1"), type: "folder", mode: 0o755, ...owner }, UNPACKING);
  };
  return async ({ type, ...entry }) => {
    if (type === "device") return;
    const path = plainPath(entry.path).toString("latin1");
    await makeWayTo(path, { uid: entry.uid, gid: entry.gid });
    if (type === "folder" || type === "symlink") remember(path);
    await tree.write({ ...entry, type }, UNPACKING);
  };
}

async function checkVacant(access: HomeAccess, name: string, folder: string, record: VolumeRecord, action: string) {
  if (await isEmpty(access, folder, record)) {
    await checkUnused(access, name, action);
    // A box that has just gone may have written in between.
    if (await isEmpty(access, folder, record)) return;
  }
  throw new HoldfastError(
    "already_exists",
    `Cannot ${action}: it holds files already. Choose another name, or delete them with \`holdfast volume rm ${name}\`.`,
  );
}

export function importVolume(access: HomeAccess, request: ImportRequest): Promise<VolumeRecord> {
  const { name, signal } = request;
  const action = `import into the volume ${quoted(name)}`;
  const checkRoom = () => checkFreeDisk(access.home, action);
  checkRoom();
  return changing(access, { name, action, signal }, async (folder) => {
    const before = readRecord(folder);
    if (before) await checkVacant(access, name, folder, before, action);
    else await access.admitVolume?.(name);
    const entries = entriesOf(request, checkRoom);
    try {
      let next = await entries.next();
      // It is usually the top, and most often the owner of all the rest.
      const user = withinRange(next.value ?? ROOT);
      const size = request.size ?? before?.size ?? null;
      const replacement = { ...before, size, user, claimed: false, ids: idMapFor(access.driver, user), signal };
      return await replaceFiles(access, folder, replacement, async (tree) => {
        await writeTop(tree, user);
        for (const write = writerFor(tree); !next.done; next = await entries.next()) await write(next.value);
        await tree.finish({ sync: true });
      });
    } finally {
      entries.return().catch(ignore);
    }
  });
}
