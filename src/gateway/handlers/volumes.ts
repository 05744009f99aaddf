import { Readable } from "node:stream";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import { volumeName } from "../../box/spec.ts";
import { VOLUME_SIZE, volumesOver } from "../../box/volumes/handle.ts";
import { missingError } from "../../box/volumes/record.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { checkQuotas } from "../orgs/quotas.ts";
import { maySee } from "../sandboxes/find.ts";
import { volumeBytes } from "../sandboxes/making.ts";
import { refuseHomeVolume } from "../workspaces/homes.ts";
import { requireUse, workspacesOf } from "../workspaces/record.ts";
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
    used_by: rows.flatMap((row) => (row && maySee(caller, row) ? [row.name] : [])),
    created_at: createdAt,
  };
}

/** Volumes are files, and no part of a transaction, so those that count against a quota are made one at a time. */
function making(call: Call, volume: string, size: unknown, make: () => Promise<VolumeInfo>) {
  const { org, gateway } = call;
  refuseHomeVolume(org, volumeName(volume, "A volume's name"));
  const disk = size === undefined ? null : VOLUME_SIZE(size, "size");
  const withinQuota = async () => {
    const [known, bytes] = [await volumesOf(call).get(volume), await volumeBytes(call)];
    const wanted = known && (disk === null || disk === known.size) ? {} : { disk };
    await call.change((queries) => checkQuotas(queries, org, { wanted, volumeBytes: bytes }));
    return volumeView(call, await make());
  };
  return org.settings.quotas.disk === undefined ? withinQuota() : gateway.turns.take(`disk ${org.id}`, withinQuota);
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

  "volumes.create": async (call, { volume, size }) =>
    making(call, volume, size, () => volumesOf(call).create(volume, { size })),

  "volumes.import": async (call, { volume, size }) =>
    making(call, volume, size, () =>
      volumesOf(call).import(volume, call.carried.body ?? Readable.from([]), { size, signal: call.signal }),
    ),

  async "volumes.remove"(call, { volume }) {
    refuseHomeVolume(call.org, volume);
    await call.audit();
    await volumesOf(call)
      .remove(volume)
      .catch((error) => Promise.reject(withoutNames(call, error)));
    return {};
  },

  async "volumes.export"(call, { volume }) {
    const homeOf = async () =>
      (await workspacesOf(call.database, call.org.id)).find(
        ({ home }) => home.kind === "volume" && home.volume === volume,
      );
    const workspace = await homeOf();
    if (!workspace) refuseHomeVolume(call.org, volume);
    call.stillMay = async (caller) => workspace && requireUse(caller, (await homeOf()) ?? workspace);
    await call.stillMay(call.caller);
    await call.audit();
    const pool = workspace?.home.kind === "volume" ? workspace.home.pool : undefined;
    return opened(volumesOf(call, pool).export(volume, { signal: call.signal }));
  },
};
