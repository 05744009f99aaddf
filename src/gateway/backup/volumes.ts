// Restores volumes. One that is there keeps its files, which are newer, unless it is named to be replaced.
import { existsSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { checkFreeDisk } from "../../box/disk-floor.ts";
import { idMapFor } from "../../box/images/identity.ts";
import { replaceFiles, writeTop } from "../../box/volumes/files.ts";
import { changing } from "../../box/volumes/folders.ts";
import { entriesOf, writerFor } from "../../box/volumes/import.ts";
import { RECORD_FILE, volumeFolder } from "../../box/volumes/record.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { StorageConfig } from "../config.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import { orgAccess } from "./access.ts";
import type { Contents } from "./archive.ts";
import type { Census } from "./census.ts";
import type { Body, EntryOf } from "./entries.ts";
import type { Reporter } from "./report.ts";

type Volume = EntryOf<"volume">;

export function volumesIn({ entries }: Contents): Volume[] {
  return [...entries.values()].filter((entry) => entry.type === "volume");
}

export function checkPools({ pools }: StorageConfig, volumes: Volume[]): void {
  const missing = volumes.find(({ pool }) => pool !== DEFAULT_POOL && !pools.has(pool))?.pool;
  if (missing)
    throw invalid(`The backup has homes in the pool ${missing}. Say where that is: --storage-pool ${missing}=FOLDER.`);
}

/** `names` are "ORG/VOLUME". Gives them as "ORG-ID/VOLUME", if all can be replaced. */
export function checkReplacements(names: string[], volumes: Volume[], census: Census, { orgNames }: Reporter) {
  const keyOf = (text: string) => {
    const volume = volumes.find(({ orgId, name }) => `${orgNames.get(orgId)}/${name}` === text);
    if (!volume) {
      throw invalid(
        `The backup has no volume ${quoted(text)}. Give ORG/VOLUME, as \`holdfast restore --check\` lists.`,
      );
    }
    const key = `${volume.orgId}/${volume.name}`;
    const user = census.busyVolumes.get(key);
    if (!user && !census.withStrays.has(volume.orgId)) return key;
    const who = user ? `the box ${quoted(user)} is running with it` : "a box that has no record is running in its org";
    throw new HoldfastError("in_use", `Cannot replace the volume ${quoted(text)}: ${who}. Stop that first.`);
  };
  return new Set(names.map(keyOf));
}

export async function restoreVolume(
  config: StorageConfig,
  { orgId, pool, name, createdAt, size: oldSize, user, claimed }: Volume,
  archive: Body,
  replaces: boolean,
  reporter: Reporter,
): Promise<void> {
  const hasIt = (each: string) =>
    existsSync(`${volumeFolder(`${poolFolder(config, each)}/${orgId}`, name)}/${RECORD_FILE}`);
  const holder = [pool, DEFAULT_POOL, ...config.pools.keys()].find(hasIt);
  if (holder && !replaces) return reporter.tell("volume", orgId, name, "kept");
  const [access, action] = [orgAccess(config, orgId, reporter, holder ?? pool), `restore the volume ${quoted(name)}`];
  const size = access.driver.capabilities().manyUsers ? oldSize : null;
  // It is as ready for boxes as it was, since those that mount it are not made anew.
  const replacement = { createdAt, size, user, claimed, ids: idMapFor(access.driver, user) };
  await changing(access, { name, action }, (folder) =>
    replaceFiles(access, folder, replacement, async (tree) => {
      const write = writerFor(tree);
      await writeTop(tree, user);
      for await (const entry of entriesOf({ archive, signal: undefined }, () => checkFreeDisk(access.home, action)))
        await write(entry);
      await tree.finish({ sync: true });
    }),
  );
  const note = size === oldSize ? undefined : "Only root can limit its size, so that limit is gone.";
  reporter.tell("volume", orgId, name, holder ? "replaced" : "restored", note);
}
