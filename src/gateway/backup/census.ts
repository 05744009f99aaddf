// What is running on this machine as a restore begins. With no gateway up, nothing more can start.
import { writableSources } from "../../box/spec.ts";
import { volumeMounts } from "../../box/volumes/users.ts";
import { storedIn } from "../../store/boxes.ts";
import type { Queries } from "../../store/tables.ts";
import { unless } from "../../support/failures.ts";
import type { StorageConfig } from "../config.ts";
import { orgAccess } from "./access.ts";
import type { Archive } from "./archive.ts";
import { boxFolders, presenceOf } from "./keepers.ts";
import type { Reporter } from "./report.ts";
import { type Row, rowsIn, rowsOf } from "./tables.ts";

export interface Census {
  /** The name of a running box that mounts it, by "ORG-ID/VOLUME". */
  busyVolumes: Map<string, string>;
  /** The host's folders that running boxes can write to. */
  busyFolders: Set<string>;
  /** The orgs in which a box runs that neither the database nor the backup can tell of. It may mount anything. */
  withStrays: Set<string>;
}

export async function takeCensus(
  config: StorageConfig,
  database: Queries,
  archive: Archive,
  reporter: Reporter,
): Promise<Census> {
  const census: Census = { busyVolumes: new Map(), busyFolders: new Set(), withStrays: new Set() };
  /** Their orgs, by their ids. */
  const running = new Map<string, string>();
  for (const orgId of reporter.orgNames.keys()) {
    const access = orgAccess(config, orgId, reporter);
    for (const id of boxFolders(access)) if ((await presenceOf(access, id))?.isRunning) running.set(id, orgId);
  }
  const note = (row: Row<"boxes">) => {
    const record = running.has(row.id) && unless(["corrupt", "unsupported"], () => storedIn(row).record);
    if (!record) return;
    running.delete(row.id);
    for (const { volume } of volumeMounts(record)) census.busyVolumes.set(`${row.org_id}/${volume}`, row.name);
    for (const folder of writableSources(record.spec)) census.busyFolders.add(folder);
  };
  for await (const rows of rowsOf(database, "boxes")) rows.forEach(note);
  for await (const { entry, body } of running.size > 0 ? archive.read("table") : []) {
    if (entry.type !== "table" || entry.name !== "boxes") continue;
    for await (const rows of rowsIn(body, entry.name)) rows.forEach(note);
    break;
  }
  return { ...census, withStrays: new Set(running.values()) };
}
