import type { Queries } from "../../store/tables.ts";
import type { Call } from "../call.ts";

/** Shows that terminal in one of the caller's panes, in place of any other. */
export async function bindPane(
  queries: Queries,
  { org, caller }: Call,
  pane: string,
  terminal_id: string,
): Promise<void> {
  const bound = { terminal_id, bound_at: Date.now() };
  await queries
    .insertInto("bindings")
    .values({ org_id: org.id, member_id: caller.holderId, pane, ...bound })
    .onConflict((conflict) => conflict.columns(["org_id", "member_id", "pane"]).doUpdateSet(bound))
    .execute();
}
