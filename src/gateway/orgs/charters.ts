// What an org adds to the charters of its boxes. It is read afresh for each, so that a change is one write.
import { sql } from "kysely";
import type { BoxRecord } from "../../box/store.ts";
import type { Charter } from "../../egress/charter.ts";
import type { Fence } from "../../policy/fence.ts";
import { type Amendment, amended, fenceWith } from "../../pool/brief.ts";
import type { Queries } from "../../store/tables.ts";
import { connectLocally } from "../../support/sockets.ts";
import type { Gateway } from "../gateway.ts";
import { placeholderOf, secretsOf } from "../secrets/secrets.ts";
import { loadWorkspace } from "../workspaces/record.ts";
import { loadOrg, type Org } from "./org.ts";

async function workspacePart(gateway: Gateway, id: string): Promise<Amendment["workspace"]> {
  const workspace = await loadWorkspace(gateway.database, id);
  const bound = (await secretsOf(gateway, workspace)).filter(({ hosts }) => hosts.length > 0);
  const secrets = bound.map((secret) => ({ ...secret, placeholder: placeholderOf(workspace, secret.name) }));
  return { orgId: workspace.orgId, hasPolicy: !!workspace.policy, secrets };
}

export async function amendmentOf(gateway: Gateway, { settings }: Org, workspaceId: string | null): Promise<Amendment> {
  const workspace = workspaceId ? await workspacePart(gateway, workspaceId) : null;
  const { open_ranges: openRanges, ceiling } = settings;
  return { openRanges, internalRanges: internalRangesOf(gateway), ceiling, workspace };
}

function internalRangesOf({ config }: Gateway): string[] {
  return config.cluster?.internalRanges ?? [];
}

/** For what a gateway dials itself on an org's behalf. */
export function fenceOf(gateway: Gateway, { settings }: Org): Fence {
  return fenceWith(settings.open_ranges, internalRangesOf(gateway));
}

/** For a gateway that supervises its boxes itself. */
export async function amendCharter(gateway: Gateway, charter: Charter, { scope, name }: BoxRecord): Promise<Charter> {
  const org = await loadOrg(gateway.database, scope);
  const workspaceId = (await gateway.store.rowNamed(scope, name))?.workspace_id ?? null;
  return amended(charter, await amendmentOf(gateway, org, workspaceId), () => connectLocally(gateway.apiSocket));
}

/** Within the transaction of a change to any of that, so that a pool comes to hear of it whatever happens next. */
export async function countAmendment(queries: Queries, orgId: string): Promise<void> {
  await queries.updateTable("orgs").set({ amendment: sql`amendment + 1` }).where("id", "=", orgId).execute();
}

/** After that transaction. Resolves when none of the org's boxes goes by what was before. */
export function enforceAmendment({ pool, tenants }: Gateway, orgId: string): Promise<void> {
  return pool ? pool.enforce(orgId) : tenants.of(orgId).lifecycle.reloadCharters();
}
