// Copies between the host and a box by Docker's rules: a source goes into an existing folder under its own name,
// and otherwise takes the destination's; `folder/.` means its contents; links are copied as links.
import { posix } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import type { CopyResult } from "../../api/types.ts";
import { begun } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { FileFlag } from "../protocol.ts";
import { BoxFolder } from "./box-folder.ts";
import type { Folder } from "./folder.ts";
import { HostFolder } from "./host-folder.ts";
import type { Entry, FileSession } from "./session.ts";

// Each level holds a descriptor, and a box can make folders without end.
const MAX_DEPTH = 256;
// Each holds its listing too. This is room for some two million usual entries.
const MAX_LISTED_BYTES = 512 * 1024 * 1024;
const BYTES_BESIDE_A_NAME = 256;
const MAX_SKIPPED_NAMED = 1000;
const OWNER_MAY_ALL = 0o700;
const ITSELF = Buffer.from(".");

/** A path as the user typed it, cut into a folder to open and a name in that. */
interface Place {
  folder: string;
  name: Buffer;
  /** It ends in a slash, so it can only be a folder, and a link to one is followed. */
  slash: boolean;
}

function placeOf(path: string): Place {
  const name = posix.basename(path);
  if (name === "" || name === "." || name === "..") return { folder: path, name: ITSELF, slash: false };
  return { folder: posix.dirname(path), name: Buffer.from(name), slash: path.endsWith("/") };
}

class Copy {
  readonly skipped: string[] = [];
  #listedBytes = 0;

  /** They count as held until the last has been taken. */
  *#held(entries: Entry[]): Generator<Entry> {
    const bytes = entries.reduce((sum, { name, target }) => sum + name.length + target.length + BYTES_BESIDE_A_NAME, 0);
    this.#listedBytes += bytes;
    if (this.#listedBytes > MAX_LISTED_BYTES) {
      throw new HoldfastError(
        "limit_exceeded",
        "Too many large folders lie one in another. Pack them with tar instead.",
      );
    }
    yield* entries;
    this.#listedBytes -= bytes;
  }

  async entry(from: Folder, entry: Entry, to: Folder, name: Buffer, existing: Entry | null, depth: number) {
    if (entry.type === "other") {
      if (this.skipped.length < MAX_SKIPPED_NAMED) this.skipped.push(from.pathOf(entry.name));
      return;
    }
    if (existing && (existing.type === "other" || (existing.type === "directory") !== (entry.type === "directory"))) {
      throw new HoldfastError(
        "already_exists",
        `Cannot copy a ${entry.type} over ${quoted(to.pathOf(name))}, which is a ` +
          `${existing.type === "other" ? "special file" : existing.type}. Remove it, or copy somewhere else.`,
      );
    }
    const attributes = { mode: entry.mode, mtimeMs: entry.mtimeMs };
    if (entry.type === "symlink") return to.link(name, entry.target, existing);
    if (entry.type === "file") return to.write(name, await begun(from.read(entry)), attributes, existing);

    if (depth >= MAX_DEPTH) {
      throw new HoldfastError("limit_exceeded", `Folders nest over ${MAX_DEPTH} deep. Pack them with tar instead.`);
    }
    if (!existing) await to.makeFolder(name);
    await using(await from.open(entry.name), async (source) => {
      await using(await to.open(name), async (destination) => {
        const closed = existing && (existing.mode & OWNER_MAY_ALL) !== OWNER_MAY_ALL;
        if (closed) await destination.setAttributes({ ...existing, mode: existing.mode | OWNER_MAY_ALL });
        for (const child of this.#held(await source.list())) {
          const there = existing ? await destination.stat(child.name) : null;
          await this.entry(source, child, destination, child.name, there, depth + 1);
        }
        // Last, so that a read-only folder can be filled. One that was there keeps its own mode.
        if (!existing || closed) await destination.setAttributes({ ...attributes, mode: (existing ?? entry).mode });
      });
    });
  }
}

async function using<T>(folder: Folder, work: (folder: Folder) => Promise<T>): Promise<T> {
  try {
    return await work(folder);
  } finally {
    folder.close();
  }
}

type Opener = (path: string) => Folder;

async function copy(openFrom: Opener, fromPath: string, openTo: Opener, toPath: string): Promise<CopyResult> {
  const [source, destination] = [placeOf(fromPath), placeOf(toPath)];
  const job = new Copy();
  await using(openFrom(source.folder), async (from) => {
    const entry = await from.stat(source.name);
    if (!entry) throw new HoldfastError("not_found", `Cannot copy ${quoted(fromPath)}: there is no such file.`);

    await using(openTo(destination.folder), async (parent) => {
      const existing = await parent.stat(destination.name);
      if (existing?.type === "directory" || (existing && destination.slash)) {
        const folder = existing.type === "directory" ? await parent.open(destination.name) : openTo(toPath);
        return using(folder, async (to) => job.entry(from, entry, to, entry.name, await to.stat(entry.name), 0));
      }
      if (destination.slash && entry.type !== "directory") {
        throw new HoldfastError("not_found", `There is no folder ${quoted(toPath)}. Make it, or drop the slash.`);
      }
      if (existing?.type === "symlink" && entry.type !== "symlink") {
        throw invalid(
          `${quoted(toPath)} is a symbolic link, which a copy never writes through. Remove it, name the real ` +
            "path, or end it with a slash if it leads to a folder that you trust.",
        );
      }
      return job.entry(from, entry, parent, destination.name, existing, 0);
    });
  });
  return { skipped: job.skipped };
}

function inBox(session: FileSession): Opener {
  return (path) => new BoxFolder(session, Buffer.from(path));
}

export interface Ends {
  session: FileSession;
  boxPath: string;
  hostPath: string;
  /** The host's folders that the box can write to. */
  shared: readonly string[];
}

export async function upload({ session, boxPath, hostPath, shared }: Ends): Promise<CopyResult> {
  await session.call("mkdir", { path: placeOf(boxPath).folder, flags: FileFlag.recursive });
  return copy((path) => HostFolder.open(path, shared), hostPath, inBox(session), boxPath);
}

export function download({ session, boxPath, hostPath, shared }: Ends): Promise<CopyResult> {
  return copy(inBox(session), boxPath, (path) => HostFolder.open(path, shared), hostPath);
}
