// Finds the box that a call is about, among those that its caller may have.
import { type RawBuilder, sql } from "kysely";
import { HoldfastError } from "../../api/errors.ts";
import { missingError } from "../../box/describe.ts";
import type { BoxRecord } from "../../box/store.ts";
import { boxRow, storedIn } from "../../store/boxes.ts";
import type { BoxRow } from "../../store/tables.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast } from "../access/roles.ts";
import type { Caller } from "../access/tokens.ts";
import type { Call } from "../call.ts";
import { findWorkspace, loadWorkspace, requireUse, type Workspace } from "../workspaces/record.ts";

/** To see how it is; to use it or see its output; or to decide who may. */
export type Need = "see" | "use" | "own";

export interface Target {
  row: BoxRow;
  readonly record: BoxRecord;
  /** Null for a sandbox. */
  workspace: Workspace | null;
}

function owns(caller: Caller, { creator_id }: BoxRow): boolean {
  return creator_id === caller.holderId || isAtLeast(caller.role, "admin");
}

export function maySee(caller: Caller, row: BoxRow): boolean {
  return row.workspace_id !== null || !!row.is_shared || owns(caller, row);
}

/** The sandboxes that one who is no admin may see, as a condition on their rows. */
export function ownOrShared({ holderId }: Caller): RawBuilder<boolean> {
  return sql<boolean>`(creator_id = ${holderId} or is_shared = 1)`;
}

async function byId({ database, org, caller }: Call, prefix: string): Promise<BoxRow | undefined> {
  if (prefix.length === 12) return boxRow(database, prefix);
  const query = database.selectFrom("boxes").selectAll();
  const rows = await query.where("id", ">=", prefix).where("id", "<=", prefix.padEnd(12, "f")).execute();
  const [first, ...others] = rows.filter((row) => row.org_id === org.id && maySee(caller, row));
  if (others.length > 0) throw invalid(`${others.length + 1} boxes have an id that starts ${prefix}. Give more of it.`);
  return first;
}

/** A whole id comes first, so that nobody can catch the calls for a box by naming another after it. */
async function locate(call: Call, key: string, orEnded: boolean): Promise<BoxRow | undefined> {
  const { gateway, org, caller, database } = call;
  const workspaceBox = async () => {
    const boxId = (await findWorkspace(database, org.id, key))?.boxId;
    return boxId ? byId(call, boxId) : undefined;
  };
  const isId = /^[0-9a-f]{12}$/.test(key);
  const ways = [
    () => (isId ? byId(call, key) : undefined),
    () => (orEnded && isId ? gateway.store.departed(key) : undefined),
    () => gateway.store.rowNamed(org.id, key),
    workspaceBox,
    () => (/^[0-9a-f]{4,11}$/.test(key) ? byId(call, key) : undefined),
  ];
  for (const way of ways) {
    const row = await way();
    if (row?.org_id === org.id && !row.is_unfinished && maySee(caller, row)) return row;
  }
  return undefined;
}

export async function authorize(call: Call, caller: Caller, row: BoxRow, need: Need): Promise<Workspace | null> {
  if (row.workspace_id !== null) {
    const workspace = await loadWorkspace(call.database, row.workspace_id);
    if (need !== "see") requireUse(caller, workspace);
    return workspace;
  }
  if (!maySee(caller, row))
    throw new HoldfastError("permission_denied", `Box ${quoted(row.name)} is no longer shared. Ask its creator.`);
  if (need === "own" && !owns(caller, row)) {
    throw new HoldfastError("permission_denied", `Box ${quoted(row.name)} is ${row.creator}'s. Ask them, or an admin.`);
  }
  return null;
}

/** With `orEnded`, one that was removed as it ended is found too, by its id. */
export async function findBox(call: Call, key: string, need: Need, { orEnded = false } = {}): Promise<Target> {
  const epoch = call.gateway.watches.epoch;
  const row = await locate(call, key, orEnded);
  if (!row) throw missingError(key);
  const workspace = await authorize(call, call.caller, row, need);
  call.target = workspace?.name ?? row.name;
  call.detail = { id: workspace?.id ?? row.id };
  call.stillMay = async (caller) => authorize(call, caller, (await byId(call, row.id)) ?? row, need);
  if (epoch !== call.gateway.watches.epoch) await call.stillMay(call.caller);
  let record: BoxRecord | undefined;
  return {
    row,
    workspace,
    // Only when it is asked for, so that a box whose record is damaged can still be removed.
    get record() {
      record ??= storedIn(row).record;
      return record;
    },
  };
}

/** For what a workspace has a command of its own for, or cannot do. */
export async function findSandbox(
  call: Call,
  key: string,
  need: Need,
  options?: { orEnded: boolean },
): Promise<Target> {
  const target = await findBox(call, key, need, options);
  if (!target.workspace) return target;
  throw invalid(
    `${quoted(target.workspace.name)} is a workspace, and this is for sandboxes. ` +
      "Use `holdfast workspace rm`, `update` or another of those that `holdfast workspace` lists.",
  );
}
