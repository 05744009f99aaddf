// Brings each workspace to what its record wants, after the gateway or the whole machine has been down.
import { transact } from "../../store/database.ts";
import { mapLimited } from "../../support/async.ts";
import { logged } from "../../support/log.ts";
import { audit, GATEWAY } from "../audit.ts";
import { releaseClaim } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { refurnish } from "./furnish.ts";
import { bringDown, bringUp, discardRoots, eraseWorkspace, inTurn, STOP_GRACE_MS } from "./life.ts";
import { loadWorkspace, type RecordRow, workspaceRows } from "./record.ts";

const AT_ONCE = 8;

async function recover(gateway: Gateway, row: RecordRow): Promise<void> {
  const { database, setups } = gateway;
  const workspace = await loadWorkspace(database, row.id);
  const { id, orgId, name, wanted, boxId } = workspace;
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

/** It must have begun before any call is taken, as only then is a workspace with no root known to be abandoned. */
export async function recoverWorkspaces(gateway: Gateway): Promise<{ over: Promise<unknown> }> {
  const rows = await workspaceRows(gateway.database).execute();
  const over = mapLimited(rows, AT_ONCE, (row) =>
    inTurn(gateway, row.id, () => recover(gateway, row)).catch(logged("recovery_failed", { workspace: row.name })),
  );
  return { over };
}
