// Starting, stopping, rebuilding and removing workspaces. Each records what is wanted and then acts, in its turn.
import { isDeepStrictEqual } from "node:util";
import { isUp } from "../../box/describe.ts";
import type { BoxRecord } from "../../box/store.ts";
import { transact } from "../../store/database.ts";
import { errorCode } from "../../support/failures.ts";
import { logged } from "../../support/log.ts";
import type { Call } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { loadOrg } from "../orgs/org.ts";
import { discard } from "../sandboxes/making.ts";
import { furnish, refurnish } from "./furnish.ts";
import { DEFAULT_POOL, homeVolume, requireHome } from "./homes.ts";
import { changeWorkspace, loadWorkspace, type RecordRow, requireUse, rootOf, type Workspace } from "./record.ts";
import { conformer, imposePolicy, makeRoot, policyOf } from "./roots.ts";
import { nextSetup } from "./setup-state.ts";
import { revokeTokensOf } from "./token.ts";

export const STOP_GRACE_MS = 10_000;

export function inTurn<T>({ turns }: Gateway, id: string, work: () => Promise<T>): Promise<T> {
  return turns.take(`workspace ${id}`, work);
}

/** In its turn, as it is by then, for a caller who may use it by then. */
export function actOn<T>(
  { gateway, caller, signal }: Call,
  id: string,
  work: (workspace: Workspace) => Promise<T>,
): Promise<T> {
  return inTurn(gateway, id, async () => {
    const workspace = await loadWorkspace(gateway.database, id);
    signal.throwIfAborted();
    requireUse(caller, workspace);
    return work(workspace);
  });
}

/** What its script had installed went with its last Pod. */
async function forgetSetup({ database }: Gateway, { id }: Workspace): Promise<void> {
  await transact(database, (queries) =>
    changeWorkspace(queries, id, ({ setup }) => ({ setup: nextSetup(setup, { type: "new root" }, Date.now()) })),
  );
}

/** Resolves to the generation. Nothing runs in it before it has its files. */
export async function bootRoot(gateway: Gateway, workspace: Workspace, root: BoxRecord): Promise<number> {
  const tenant = gateway.tenants.of(workspace.orgId);
  const { lifecycle } = tenant;
  const info = await lifecycle.inspect(root);
  if (isUp(info)) return info.generation;
  await requireHome(tenant, workspace);
  const conform = await conformer(gateway.database, workspace);
  const [spec, policy] = [conform(root.spec), policyOf(workspace)];
  const isChanged = JSON.stringify(spec) !== JSON.stringify(root.spec);
  if (isChanged) await lifecycle.respecify(root, conform);
  // What a policy lets a box read depends on the rest of its spec.
  if (isChanged || !isDeepStrictEqual(policy, spec.network?.policy)) await imposePolicy(tenant, root, workspace);
  if (root.spec.driver === "kubernetes" && info.status === "stopped") await forgetSetup(gateway, workspace);
  await furnish(gateway, workspace.id, root, await lifecycle.prepare(root, { detach: true }));
  return lifecycle.start(root, { detach: true });
}

export async function bringUp(gateway: Gateway, workspace: Workspace): Promise<number> {
  const generation = await bootRoot(gateway, workspace, await rootOf(gateway.database, workspace));
  await gateway.setups.advance(await loadWorkspace(gateway.database, workspace.id));
  return generation;
}

export async function bringDown(gateway: Gateway, workspace: Workspace, graceMs: number): Promise<number | null> {
  // It may be another gateway that follows its script.
  if (workspace.setup.state === "running") await gateway.setups.advance(workspace);
  const stopped = await gateway.tenants
    .of(workspace.orgId)
    .lifecycle.stop(await rootOf(gateway.database, workspace), graceMs);
  await gateway.setups.settled(workspace.id);
  return stopped;
}

async function want(call: Call, workspace: Workspace, wanted: Workspace["wanted"]): Promise<Workspace> {
  await rootOf(call.database, workspace);
  return workspace.wanted === wanted
    ? workspace
    : call.change((queries) => changeWorkspace(queries, workspace.id, () => ({ wanted })));
}

export async function startWorkspace(call: Call, id: string): Promise<number> {
  // One that is up does not wait for its turn, which a rebuild's pull may hold for minutes.
  const seen = await loadWorkspace(call.database, id);
  const info = await call.tenant.lifecycle.inspect(await rootOf(call.database, seen));
  if (seen.wanted === "running" && isUp(info)) return info.generation;
  return actOn(call, id, async (workspace) => bringUp(call.gateway, await want(call, workspace, "running")));
}

export function stopWorkspace(call: Call, id: string, graceMs: number): Promise<number | null> {
  return actOn(call, id, async (workspace) => bringDown(call.gateway, await want(call, workspace, "stopped"), graceMs));
}

/** Removes all of a workspace's roots but that one. */
export async function discardRoots(gateway: Gateway, id: string, keptId: string | null): Promise<void> {
  const rows = await gateway.database
    .selectFrom("boxes")
    .select(["id", "org_id"])
    .where("workspace_id", "=", id)
    .execute();
  for (const row of rows) if (row.id !== keptId) await discard(gateway, row);
}

/** The old root is kept until the new one runs, and one write puts that in its place. */
export async function rebuildWorkspace(
  call: Call,
  old: Workspace,
  chosen: Pick<Workspace, "image" | "isOperatorsImage">,
  pull: "missing" | "always",
): Promise<void> {
  const { gateway, database, tenant } = call;
  const next = { ...old, ...chosen };
  const oldRoot = await rootOf(database, old).catch((error) =>
    errorCode(error) === "corrupt" ? null : Promise.reject(error),
  );
  await requireHome(tenant, old);
  let rebuilt: Workspace;
  try {
    const root = await makeRoot(call, next, pull);
    // Two roots never share the home.
    if (oldRoot) await bringDown(gateway, old, STOP_GRACE_MS);
    else await discardRoots(gateway, old.id, root.id);
    await bootRoot(gateway, next, root);
    if (old.wanted === "stopped") await tenant.lifecycle.stop(root, 0);
    const time = Date.now();
    rebuilt = await call.change((queries) =>
      changeWorkspace(queries, old.id, ({ setup }) => {
        return {
          ...chosen,
          boxId: root.id,
          rebuiltAt: time,
          updatedAt: time,
          setup: nextSetup(setup, { type: "new root" }, time),
        };
      }),
    );
  } catch (error) {
    const restore = async () => {
      await discardRoots(gateway, old.id, (await loadWorkspace(database, old.id)).boxId);
      if (oldRoot && old.wanted === "running") await bringUp(gateway, old);
    };
    await restore().catch(logged("restore_failed", { workspace: old.name }));
    throw error;
  }
  // A secret may have changed while the new root was not yet the workspace's.
  await refurnish(gateway, old.id);
  await gateway.setups.advance(rebuilt);
  await discardRoots(gateway, old.id, rebuilt.boxId);
}

/** It needs no more than the row, so it works on a damaged record too. A folder of the host is never touched. */
export async function eraseWorkspace(gateway: Gateway, { id, org_id, name }: Omit<RecordRow, "record">): Promise<void> {
  const { database, config, tenants } = gateway;
  await revokeTokensOf(database, id);
  await discardRoots(gateway, id, null);
  const volume = homeVolume((await loadOrg(database, org_id)).name, name);
  for (const pool of [DEFAULT_POOL, ...config.pools.keys()]) {
    await tenants
      .of(org_id)
      .removeHome(pool, volume)
      .catch((error) => errorCode(error) === "not_found" || Promise.reject(error));
  }
  await transact(database, (queries) => queries.deleteFrom("workspaces").where("id", "=", id).execute());
}
