// The database's own boxes whose files are gone, as when PostgreSQL has outlived the gateway's machine.
import { columnsOf, storedIn } from "../../store/boxes.ts";
import { unless } from "../../support/failures.ts";
import { changeWorkspace, workspaceIn, workspaceRows } from "../workspaces/record.ts";
import { orgAccess } from "./access.ts";
import { inPool, onFreshRoot, revive } from "./boxes.ts";
import { presenceOf } from "./keepers.ts";
import type { Merging } from "./merging.ts";
import { type Row, rowsOf } from "./tables.ts";

async function renew({ config, queries, reporter }: Merging, row: Row<"boxes">): Promise<void> {
  const { id, org_id: orgId, workspace_id } = row;
  const [access, record] = [orgAccess(config, orgId, reporter), unless(["corrupt"], () => storedIn(row).record)];
  if (!record || row.is_unfinished || record.intent.wanted === "removed" || record.intent.bootFailure) return;
  if (await presenceOf(access, id)) return;
  const owner = workspace_id && (await workspaceRows(queries).where("id", "=", workspace_id).executeTakeFirst());
  const workspace = owner && unless(["corrupt"], () => workspaceIn(owner));
  if (workspace_id && (!workspace || workspace.boxId !== id)) return;

  const { spec, intent, notes } = await revive(access, record, null);
  const columns = columnsOf({
    ...record,
    intent,
    spec: workspace ? inPool(config, spec, orgId, workspace.home) : spec,
  });
  await queries.updateTable("boxes").set(columns).where("id", "=", id).execute();
  await queries.deleteFrom("routes").where("box_id", "=", id).execute();
  if (workspace) await changeWorkspace(queries, workspace.id, (old) => onFreshRoot(access, old));
  if (notes.length === 0) return;
  reporter.tell(workspace ? "workspace" : "sandbox", orgId, (workspace || row).name, "kept", notes.join(" "));
}

/** Before any of the backup's are added. */
export async function renewLostRoots(merging: Merging): Promise<void> {
  for await (const rows of rowsOf(merging.queries, "boxes")) for (const row of rows) await renew(merging, row);
}
