// Decides which of a backup's workspaces and boxes a database gets, and in what state.
import { newRouteId } from "../../box/route-id.ts";
import { columnsOf, storedIn } from "../../store/boxes.ts";
import { unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { recordOf, roleToUse, type Workspace, workspaceIn } from "../workspaces/record.ts";
import { freshToken, replaceToken } from "../workspaces/token.ts";
import { orgAccess } from "./access.ts";
import { inPool, onFreshRoot, renewedTenure, revive } from "./boxes.ts";
import { isClaimed } from "./host-homes.ts";
import { presenceOf } from "./keepers.ts";
import { addRows, type Merging } from "./merging.ts";
import type { Row } from "./tables.ts";

const DAMAGED = "Its record was damaged when the backup was made.";
const UNSETTLED = "It was being made or removed.";
const CLAIMED = "Its folder has gone to another org, or to a higher role.";
const NAME_START_CHARACTERS = 100;

type Known = Pick<Workspace, "name" | "boxId" | "home" | "token"> & { notes: string[] };

export class BoxMerge {
  readonly #merging: Merging;
  /** Those that have been added, by id. */
  readonly #workspaces = new Map<string, Known>();

  constructor(merging: Merging) {
    this.#merging = merging;
  }

  async #has(table: "workspaces" | "boxes", column: "id" | "name", row: Row<"workspaces" | "boxes">): Promise<boolean> {
    const query = this.#merging.queries.selectFrom(table).select("id").where("org_id", "=", row.org_id);
    return !!(await query.where(column, "=", row[column]).executeTakeFirst());
  }

  async #isNameTaken(row: Row<"workspaces" | "boxes">): Promise<boolean> {
    return (await this.#has("workspaces", "name", row)) || this.#has("boxes", "name", row);
  }

  async addWorkspace(row: Row<"workspaces">): Promise<void> {
    const { config, reporter, census, queries } = this.#merging;
    const { id, org_id: orgId, name } = row;
    if (await this.#has("workspaces", "id", row)) return;
    const old = unless(["corrupt"], () => workspaceIn(row));
    if (!old) return reporter.tell("workspace", orgId, name, "failed", DAMAGED);
    // A gateway would finish either by deleting the home of that name, which may be another's by now.
    if (!old.boxId || old.wanted === "removed") return reporter.tell("workspace", orgId, name, "left out", UNSETTLED);
    if (await this.#isNameTaken(row))
      return reporter.tell("workspace", orgId, name, "kept", "A newer one has its name.");
    if (old.home.kind === "host" && (await isClaimed(queries, old.home.folder, orgId, roleToUse(old))))
      return reporter.tell("workspace", orgId, name, "left out", CLAIMED);

    const access = orgAccess(config, orgId, reporter);
    const [root, workspace, notes] = [await presenceOf(access, old.boxId), { ...old }, [] as string[]];
    if (root?.isRunning) workspace.wanted = "running";
    if (!root) Object.assign(workspace, onFreshRoot(access, old));
    // Two roots never share a home.
    if (!root && census.withStrays.has(orgId) && old.wanted === "running") {
      workspace.wanted = "stopped";
      notes.push("It is stopped, since a running box that has no record may be a newer root of it.");
    }
    if (old.ports.some(({ hostname }) => hostname)) notes.push("It has ports that are open to anyone.");
    await addRows(this.#merging, "workspaces", [{ ...row, record: recordOf(workspace) }]);
    this.#workspaces.set(id, { name, boxId: old.boxId, home: old.home, token: old.token, notes });
  }

  async addBox(row: Row<"boxes">): Promise<void> {
    const { config, reporter, plan, queries } = this.#merging;
    const { id, org_id: orgId } = row;
    const workspace = this.#workspaces.get(row.workspace_id ?? "");
    // A gateway deletes any other root of a workspace, and that may be the one that it has been rebuilt on.
    if (row.workspace_id ? workspace?.boxId !== id : await this.#has("boxes", "id", row)) return;
    const [kind, shown] = workspace ? (["workspace", workspace.name] as const) : (["sandbox", row.name] as const);
    const record = unless(["corrupt"], () => storedIn(row).record);
    if (!record) return reporter.tell(kind, orgId, shown, "failed", DAMAGED);
    const access = orgAccess(config, orgId, reporter);
    const presence = await presenceOf(access, id);
    if (record.intent.wanted === "removed" || (row.is_unfinished && !presence))
      return reporter.tell(kind, orgId, shown, "left out", UNSETTLED);
    if (!workspace && !presence) {
      const isOver = record.spec.autoRemove || (row.expires_at ?? Infinity) <= Date.now();
      if (plan.isSequel) return reporter.tell(kind, orgId, shown, "left out", "It has been removed since.");
      if (isOver) return reporter.tell(kind, orgId, shown, "left out", "It would have been removed by now.");
    }

    const { spec: revived, intent, term, notes } = await revive(access, record, presence);
    const spec = workspace ? inPool(config, revived, orgId, workspace.home) : revived;
    const name = (await this.#isNameTaken(row)) ? `${row.name.slice(0, NAME_START_CHARACTERS)}-${id}` : row.name;
    if (name !== row.name) notes.push(`A newer one has its name, so it is ${quoted(name)}. Restart it, if it runs.`);
    const changes = { name, ...columnsOf({ ...record, spec, intent }) };
    await addRows(this.#merging, "boxes", [{ ...row, ...renewedTenure(row, presence, Date.now()), ...changes }]);
    if (presence && term > 0) {
      // Its first owner gets the term after its keeper's. A gateway that has no pool drops it.
      const route = { id: newRouteId(), box_id: id, org_id: orgId, generation: presence.generation };
      await queries
        .insertInto("routes")
        .values({ ...route, owner_id: null, term, cut_term: term })
        .execute();
    }
    reporter.tell(kind, orgId, shown, "restored", [...notes, ...(workspace?.notes ?? [])].join(" "));
  }

  /** After the tokens. Whoever has lost their access since may know the old one. */
  async giveTokens(): Promise<void> {
    const { queries, keys, added } = this.#merging;
    for (const [id, { token }] of this.#workspaces) {
      if (!added.has(`tokens ${token.id}`)) await replaceToken(queries, id, await freshToken(keys.vault));
    }
  }
}
