// Records an org's new boxes, each with its tenure, within the org's quotas.
import type { BoxRef } from "../../box/backend.ts";
import type { CreateRequest } from "../../box/spec.ts";
import type { BoxRecord } from "../../box/store.ts";
import { boxRow, type Rider, withRider } from "../../store/boxes.ts";
import type { BoxRow, Queries, Tenure } from "../../store/tables.ts";
import { ignore } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { requirePlatform } from "../access/roles.ts";
import { type Call, releaseClaim } from "../call.ts";
import { fenced, type Gateway } from "../gateway.ts";
import { withVolumeBytes } from "../orgs/disk.ts";
import { checkQuotas, checkUncountedVolume, claimOf } from "../orgs/quotas.ts";
import { undoLater } from "../undoing.ts";
import { dueAt } from "./deadlines.ts";

// No quota counts processes, and the machine has only so many.
const MAX_PIDS = 16_384;

export interface Making {
  terms(record: BoxRecord): Partial<Tenure>;
  /** These go into each record's transaction: the one before its row is written, and the other after. */
  alongside?(queries: Queries, record: BoxRecord): Promise<void>;
  afterwards?(queries: Queries, record: BoxRecord): Promise<void>;
}

/**
 * A platform admin is the operator, whose pull has the machine's own credentials and network. So that no member can
 * leave a name for them to pull, `isTheirs` says that it is this caller's choice or another platform admin's.
 */
export async function pulledAsOperator(call: Call, request: CreateRequest, isTheirs: boolean): Promise<CreateRequest> {
  return call.caller.isPlatformAdmin && isTheirs ? call.tenant.withOperatorsImage(request) : request;
}

/** The quick refusal, ahead of a pull. The one that holds against a removal meanwhile is the tenant's. */
export async function requireVolumes({ org, tenant }: Call, { mounts = [] }: CreateRequest): Promise<void> {
  if (org.settings.quotas.disk === undefined) return;
  for (const { volume } of mounts.filter((mount) => "volume" in mount)) {
    if (!(await (await tenant.volumes()).get(volume))) checkUncountedVolume(org, volume);
  }
}

/** `make` creates them through the lifecycle. A crash before this resolves leaves none that is half made. */
export function recordBoxes(call: Call, making: Making, make: () => Promise<BoxRef[]>): Promise<BoxRow[]> {
  return fenced(call.gateway, (makerId) => recordAs(makerId, call, making, make));
}

async function recordAs(maker_id: string | null, call: Call, making: Making, make: () => Promise<BoxRef[]>) {
  const { gateway, org, caller, database } = call;
  const begun: string[] = [];
  const tenureOf = async (queries: Queries, record: BoxRecord, volumeBytes: number): Promise<Tenure> => {
    const { limits, image, mounts } = record.spec;
    if ((limits.pids ?? 0) > MAX_PIDS) requirePlatform(caller, `A limit of more than ${MAX_PIDS} processes`);
    const tenure: Tenure = {
      workspace_id: null,
      creator_id: caller.holderId,
      creator: call.actor,
      is_shared: 0,
      on_idle: "remove",
      expires_at: null,
      pause_at: null,
      pause_keeps: "memory",
      idle_ms: null,
      active_at: Date.now(),
      is_busy: 0,
      due_at: null,
      lease: null,
      lease_expires_at: null,
      idled_from: null,
      idled_to: null,
      is_unfinished: (image && !gateway.cluster) || limits.disk || mounts.length > 0 ? 1 : 0,
      maker_id,
      ...making.terms(record),
    };
    await checkQuotas(queries, org, { wanted: claimOf(limits), volumeBytes, except: tenure.workspace_id ?? undefined });
    await making.alongside?.(queries, record);
    begun.push(record.id);
    return { ...tenure, due_at: dueAt(tenure) };
  };
  const onCreate: Rider["onCreate"] = (record, write) =>
    withVolumeBytes(call, (bytes) => write((queries) => tenureOf(queries, record, bytes), making.afterwards));
  try {
    return await finish(
      database,
      (await withRider({ onCreate }, make)).map(({ id }) => id),
    );
  } catch (error) {
    for (const id of begun) await releaseClaim(database, id).catch(ignore);
    if (errorCode(error) === "unavailable") undoLater(gateway, () => discardIfUnfinished(gateway, begun));
    throw error;
  }
}

async function discardIfUnfinished(gateway: Gateway, ids: string[]): Promise<void> {
  for (const id of ids) {
    const row = await boxRow(gateway.database, id);
    if (row?.is_unfinished) await releaseClaim(gateway.database, id).then(() => discard(gateway, row));
  }
}

async function finish(database: Queries, ids: string[]): Promise<BoxRow[]> {
  const rows = await database.selectFrom("boxes").selectAll().where("id", "in", ids).execute();
  if (rows.some(({ is_unfinished }) => is_unfinished)) {
    await database.updateTable("boxes").set({ is_unfinished: 0 }).where("id", "in", ids).execute();
  }
  const byId = new Map(rows.map((row) => [row.id, row]));
  return ids.flatMap((id) => byId.get(id) ?? []);
}

/** Ends a box and deletes all of it, whatever its record holds. */
export async function discard(
  { tenants, database }: Gateway,
  { id, org_id }: Pick<BoxRow, "id" | "org_id">,
): Promise<void> {
  await tenants.of(org_id).site.driver.destroy(id);
  await database.deleteFrom("boxes").where("id", "=", id).execute();
}
