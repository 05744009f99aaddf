// Workspaces' homes that are folders of the host. One may lie where a box can write, so no link on the way is followed.
import { closeSync, constants, fstatSync, mkdirSync, openSync, readdirSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import type { Role } from "../../api/operations/operation.ts";
import { checkFreeDisk } from "../../box/disk-floor.ts";
import type { HomeAccess } from "../../box/home-access.ts";
import { idMapFor } from "../../box/images/identity.ts";
import { entriesOf, writerFor } from "../../box/volumes/import.ts";
import { CALLER, withCallerAs } from "../../box/volumes/owners.ts";
import type { Owner } from "../../box/volumes/record.ts";
import { makeWhole } from "../../image/layers/draft.ts";
import { type PackOptions, packTree } from "../../image/layers/pack.ts";
import type { TarEntry } from "../../image/tar/read.ts";
import type { IdMap } from "../../keeper/id-map.ts";
import { openTree } from "../../keeper/trees/tree.ts";
import type { Queries } from "../../store/tables.ts";
import { explained, unless } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast } from "../access/roles.ts";
import type { Census } from "./census.ts";
import type { Body, EntryOf } from "./entries.ts";

const PLAIN_MODE = 0o1777;

/** Root mounts such a folder with its owner as the box's user, so its files have the machine's own ids. */
export function hasHostIds({ driver }: HomeAccess): boolean {
  return driver.capabilities().manyUsers;
}

function idsFor(access: HomeAccess, user: Owner): IdMap {
  return hasHostIds(access) ? { scheme: "host" } : idMapFor(access.driver, user);
}

function ledAway(folder: string): HoldfastError {
  return new HoldfastError("conflict", `A link on the way to ${quoted(folder)} leads elsewhere. Put the folder there.`);
}

export async function* packFolder(
  access: HomeAccess,
  { folder, user }: EntryOf<"folder">,
  packing: PackOptions,
): AsyncGenerator<Buffer> {
  let fd: number | undefined;
  try {
    fd = openSync(folder, constants.O_DIRECTORY);
    if (readlinkSync(`/proc/self/fd/${fd}`) !== folder) throw ledAway(folder);
    const tree = await openTree({ keeper: await access.keeper(), ids: idsFor(access, CALLER), place: { folder } });
    try {
      const [top, { ino, dev }] = [await tree.stat(""), fstatSync(fd, { bigint: true })];
      if (top?.inode !== ino || top.device !== Number(dev)) throw ledAway(folder);
      yield* packTree(hasHostIds(access) ? tree : withCallerAs(tree, user), packing);
    } finally {
      await tree.close();
    }
  } catch (error) {
    throw explained(`read ${quoted(folder)}`, error);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Whether the folder has gone to another org since, or to a role above that one. */
export async function isClaimed(queries: Queries, folder: string, orgId: string, role: Role): Promise<boolean> {
  const claim = await queries.selectFrom("host_homes").selectAll().where("folder", "=", folder).executeTakeFirst();
  return !!claim && (claim.org_id !== orgId || !isAtLeast(role, claim.role));
}

/** What a box's root owned must not become the machine's root's. */
function disarmed(entry: TarEntry, user: Owner): TarEntry {
  const xattrs = entry.xattrs.filter(({ name }) => name.toString().startsWith("user."));
  return { ...entry, ...user, mode: entry.mode & PLAIN_MODE, xattrs };
}

/** False if the folder has files or is in use, and so is not touched. */
export async function unpackFolder(
  access: HomeAccess,
  entry: EntryOf<"folder">,
  archive: Body,
  { busyFolders }: Census,
): Promise<boolean> {
  const { folder, user } = entry;
  const [action, parent] = [`restore ${quoted(folder)}`, dirname(folder)];
  try {
    if (realPath(folder) !== folder) throw ledAway(folder);
    const names = unless(["ENOENT"], () => readdirSync(folder));
    if (names && (names.length > 0 || busyFolders.has(folder))) return false;
    const outer = [...busyFolders].find((other) => isWithin(parent, other));
    if (outer) {
      const problem = `Cannot ${action}: a running box can write to ${quoted(outer)}, and could lead it elsewhere.`;
      throw new HoldfastError("conflict", `${problem} Stop that box, and restore again.`);
    }
    mkdirSync(parent, { recursive: true, mode: 0o700 });
    const isForeign = hasHostIds(access) && !entry.hasHostIds;
    await makeWhole({ keeper: await access.keeper(), ids: idsFor(access, user), destination: folder }, async (tree) => {
      const write = writerFor(tree);
      for await (const each of entriesOf({ archive, signal: undefined }, () => checkFreeDisk(parent, action)))
        await write(isForeign ? disarmed(each, user) : each);
    });
    return true;
  } catch (error) {
    throw explained(action, error);
  }
}
