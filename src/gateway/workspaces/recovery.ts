// Brings each workspace to what its record wants, after a gateway or the whole machine has been down.
import { transact } from "../../store/database.ts";
import { mapLimited } from "../../support/async.ts";
import { logged } from "../../support/log.ts";
import { audit, GATEWAY } from "../audit.ts";
import { releaseClaim } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { refurnish } from "./furnish.ts";
import { bringDown, bringUp, discardRoots, eraseWorkspace, inTurn, STOP_GRACE_MS } from "./life.ts";
import { workspaceIn, workspaceRows } from "./record.ts";

const AT_ONCE = 8;

async function recover(gateway: Gateway, id: string): Promise<void> {
  const { database, setups } = gateway;
  const row = await workspaceRows(database).where("id", "=", id).executeTakeFirst();
  if (!row) return;
  const workspace = workspaceIn(row);
  const { orgId, name, wanted, boxId } = workspace;
  if (boxId === null && wanted !== "removed") {
    await transact(database, async (queries) => {
      await releaseClaim(queries, id);
      const detail = { id, reason: "its creation was interrupted" };
      await audit(queries, { orgId, actor: GATEWAY, action: "workspaces.remove", target: name, detail });
    });
  }
  if (boxId === null || wanted === "removed") return eraseWorkspace(gateway, row);
  await discardRoots(gateway, id, boxId);
  // First, so that a run which has been lost is known to be before another could begin.
  if (workspace.setup.state === "running") await setups.advance(workspace);
  if (wanted === "stopped") return void (await bringDown(gateway, workspace, STOP_GRACE_MS));
  // A rotation or a new secret may have been recorded, and not yet delivered.
  await refurnish(gateway, id);
  await bringUp(gateway, workspace);
}

/** In its turn, so a workspace that has no root by then has been abandoned. */
export function recoverWorkspace(gateway: Gateway, id: string): Promise<void> {
  return inTurn(gateway, id, () => recover(gateway, id));
}

export async function recoverWorkspaces(gateway: Gateway): Promise<{ over: Promise<unknown> }> {
  const rows = await workspaceRows(gateway.database).execute();
  const over = mapLimited(rows, AT_ONCE, ({ id, name }) =>
    recoverWorkspace(gateway, id).catch(logged("recovery_failed", { workspace: name })),
  );
  return { over };
}
