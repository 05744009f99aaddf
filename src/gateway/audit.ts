// The log of what was done in an org, and refused. Nothing that may be a secret goes in: no value, variable or
// argument.
import type { BoxRecord } from "../box/store.ts";
import { nextPosition, positionAt } from "../store/pages.ts";
import type { AuditRow, Queries } from "../store/tables.ts";
import type { Fields } from "../support/json.ts";

// A target may be whatever a caller sent.
const MAX_TARGET_CHARACTERS = 300;

export interface Actor {
  name: string;
  tokenId: string | null;
}

/** For what the gateway does by itself. No member can have this name. */
export const GATEWAY: Actor = { name: "(gateway)", tokenId: null };

export interface Entry {
  orgId: string;
  actor: Actor;
  action: string;
  target: string | null;
  outcome?: AuditRow["outcome"];
  detail?: Fields;
}

/** Resolves to the entry's position. */
export async function audit(queries: Queries, entry: Entry): Promise<string> {
  const position = nextPosition();
  const { orgId, actor, action, target, outcome = "done", detail = {} } = entry;
  await queries
    .insertInto("audit")
    .values({
      org_id: orgId,
      position,
      time: Date.now(),
      actor: actor.name,
      token_id: actor.tokenId,
      action,
      target: target?.slice(0, MAX_TARGET_CHARACTERS).replaceAll("\0", "").toWellFormed() ?? null,
      outcome,
      detail: JSON.stringify(detail),
    })
    .execute();
  return position;
}

export async function forgetAuditBefore(queries: Queries, timeMs: number): Promise<void> {
  await queries
    .deleteFrom("audit")
    .where("position", "<", positionAt(Math.max(0, timeMs)))
    .execute();
}

/** For a box that goes with no call to account for it, as one does that is removed when it ends. */
export async function auditSweep(queries: Queries, { id, scope, name }: BoxRecord): Promise<void> {
  const detail = { id, reason: "it has ended" };
  await audit(queries, { orgId: scope, actor: GATEWAY, action: "sandboxes.remove", target: name, detail });
}
