import { Readable } from "node:stream";
import { HoldfastError } from "../../api/errors.ts";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import { volumeName } from "../../box/spec.ts";
import { VOLUME_SIZE, volumesOver } from "../../box/volumes/handle.ts";
import { missingError } from "../../box/volumes/record.ts";
import { transact } from "../../store/database.ts";
import { ignore } from "../../support/async.ts";
import { unless } from "../../support/failures.ts";
import { requireRole } from "../access/roles.ts";
import type { Caller } from "../access/tokens.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { withVolumeBytes } from "../orgs/disk.ts";
import { checkQuotas } from "../orgs/quotas.ts";
import { maySee } from "../sandboxes/find.ts";
import { findHomeVolume, homeVolume, isHomeVolume, refuseHomeVolume } from "../workspaces/homes.ts";
import { type RecordRow, requireUse, workspaceIn, workspaceRows } from "../workspaces/record.ts";
import { withoutNames } from "./images.ts";
import { opened } from "./work.ts";

function volumesOf({ tenant }: Call, pool?: string): Volumes {
  return volumesOver(() => tenant.volumes(pool));
}

/** It names only the boxes that the caller may see. */
async function volumeView({ gateway, org, caller }: Call, { name, size, usedBy, createdAt }: VolumeInfo) {
  const rows = await Promise.all(usedBy.map((box) => gateway.store.rowNamed(org.id, box)));
  return {
    name,
    size,
    used_by: rows.flatMap((row) =>
      row && maySee(caller, row) ? [row.workspace_id ? (row.name.split(".")[1] ?? "") : row.name] : [],
    ),
    created_at: createdAt,
  };
}

async function createVolume(call: Call, volume: string, size: string | number | undefined) {
  const { org, database } = call;
  refuseHomeVolume(org, volumeName(volume, "A volume's name"));
  const disk = size === undefined ? null : VOLUME_SIZE(size, "size");
  return withVolumeBytes(call, async (volumeBytes) => {
    const known = await volumesOf(call).get(volume);
    const isThere = known && (disk === null || disk === known.size);
    if (!isThere) await transact(database, (queries) => checkQuotas(queries, org, { wanted: { disk }, volumeBytes }));
    await call.auditAhead();
    return { isNew: !known, info: isThere ? known : await volumesOf(call).create(volume, { size }) };
  });
}

async function workspaceWithHome({ database, org }: Call, volume: string): Promise<RecordRow | undefined> {
  const rows = await workspaceRows(database).where("org_id", "=", org.id).execute();
  return rows.find(({ name }) => homeVolume(org.name, name) === volume);
}

/** A home is for those who may use its workspace. If there is no record to say who that is, it is for owners. */
async function requireHomeAccess(call: Call, caller: Caller, volume: string): Promise<void> {
  const row = await workspaceWithHome(call, volume);
  const workspace = row && unless(["corrupt"], () => workspaceIn(row));
  if (workspace) requireUse(caller, workspace);
  else requireRole(caller, "owner", "Using a home whose workspace has no sound record");
}

export const VOLUMES: Handlers<Under<"volumes">> = {
  "volumes.list": async (call) => ({
    items: await Promise.all((await call.tenant.allVolumes()).map((info) => volumeView(call, info))),
  }),

  async "volumes.get"(call, { volume }) {
    const found = (await call.tenant.allVolumes()).find(({ name }) => name === volume);
    if (!found) throw missingError(volume);
    return volumeView(call, found);
  },

  "volumes.create": async (call, { volume, size }) => volumeView(call, (await createVolume(call, volume, size)).info),

  async "volumes.import"(call, { volume, size }) {
    const [volumes, { signal, carried }] = [volumesOf(call), call];
    // It is made first, so that it counts against the quota for as long as the archive takes.
    const { isNew } = await createVolume(call, volume, size);
    try {
      return await volumeView(call, await volumes.import(volume, carried.body ?? Readable.from([]), { size, signal }));
    } catch (error) {
      if (isNew) await volumes.remove(volume).catch(ignore);
      throw withoutNames(call, error);
    }
  },

  async "volumes.remove"(call, { volume }) {
    const pool = isHomeVolume(call.org, volume) ? await findHomeVolume(call, volume) : undefined;
    const holder = await workspaceWithHome(call, volume);
    if (holder)
      throw new HoldfastError(
        "in_use",
        `That is a workspace's home. It goes with \`holdfast workspace rm ${holder.name}\`.`,
      );
    if (pool) await requireHomeAccess(call, call.caller, volume);
    await call.auditAhead();
    await volumesOf(call, pool)
      .remove(volume)
      .catch((error) => Promise.reject(withoutNames(call, error)));
    return {};
  },

  async "volumes.export"(call, { volume }) {
    const isHome = isHomeVolume(call.org, volume);
    if (isHome) call.stillMay = (caller) => requireHomeAccess(call, caller, volume);
    await call.stillMay(call.caller);
    await call.auditAhead();
    const volumes = volumesOf(call, isHome ? await findHomeVolume(call, volume) : undefined);
    return opened(volumes.export(volume, { signal: call.signal }));
  },
};
