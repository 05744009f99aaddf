// Adds to a database what a backup has and it lacks. What is there stays, and wins.
import { sql } from "kysely";
import type { Fields } from "../../support/json.ts";
import { WORKSPACE_HOLDER } from "../access/tokens.ts";
import { audit, GATEWAY } from "../audit.ts";
import type { Archive } from "./archive.ts";
import { renewLostRoots } from "./lost-roots.ts";
import { BoxMerge } from "./merge-boxes.ts";
import { addRows, type Merging } from "./merging.ts";
import { type Row, rowsIn, type TableName } from "./tables.ts";

/** A row that names one of these comes back only with it. Otherwise it was removed by itself, and on purpose. */
const PARENTS = {
  member_id: "members",
  workspace_id: "workspaces",
  box_id: "boxes",
  token_id: "tokens",
  host_id: "hosts",
  terminal_id: "terminals",
} satisfies Record<string, TableName>;

const OUTLAST_ORGS: TableName[] = ["audit", "host_homes"];

function hasParents({ added }: Merging, row: Fields): boolean {
  return Object.entries(PARENTS).every(([column, table]) => !row[column] || added.has(`${table} ${row[column]}`));
}

async function lacking<Each extends { id: string }>(
  { queries }: Merging,
  table: "members" | "tokens" | "pool_tokens",
  rows: Each[],
): Promise<Each[]> {
  const ids = rows.map(({ id }) => id);
  const present = await queries.selectFrom(table).select("id").where("id", "in", ids).execute();
  return rows.filter(({ id }) => !present.some((row) => row.id === id));
}

async function addMembers(merging: Merging, rows: Row<"members">[]): Promise<void> {
  const { reporter, plan, hasMembers } = merging;
  for (const { org_id, name } of hasMembers ? [] : await lacking(merging, "members", rows))
    reporter.tell("member", org_id, name, "left out", "They have been removed since.");
  const added = hasMembers ? await addRows(merging, "members", rows) : [];
  for (const { org_id, name } of plan.isSequel ? added : []) reporter.tell("member", org_id, name, "restored");
}

async function mayHold({ added, queries }: Merging, { holder, holder_id }: Row<"tokens">): Promise<boolean> {
  if (holder.startsWith(WORKSPACE_HOLDER)) return added.has(`workspaces ${holder_id}`);
  return !!(await queries.selectFrom("members").select("id").where("id", "=", holder_id).executeTakeFirst());
}

async function addTokens(merging: Merging, rows: Row<"tokens">[]): Promise<void> {
  const { reporter, plan, hasTokens, keys } = merging;
  for (const row of await lacking(merging, "tokens", rows)) {
    // A browser signs in again.
    if (row.parent_id || (row.expires_at ?? Infinity) <= Date.now()) continue;
    const isWanted = hasTokens && (await mayHold(merging, row));
    const sealed = isWanted && row.sealed ? await keys.reseal(row.sealed) : null;
    if (isWanted) await addRows(merging, "tokens", [{ ...row, sealed }]);
    if (plan.isSequel && !row.sealed)
      reporter.tell("token", row.org_id, `${row.id} of ${row.holder}`, isWanted ? "restored" : "left out");
  }
}

async function addPoolTokens(merging: Merging, rows: Row<"pool_tokens">[]): Promise<void> {
  const { reporter, plan, hasTokens } = merging;
  for (const { id } of plan.isSequel ? await lacking(merging, "pool_tokens", rows) : [])
    reporter.tell("token", null, `${id} of the pool`, hasTokens ? "restored" : "left out");
  if (hasTokens) await addRows(merging, "pool_tokens", rows);
}

async function addSecrets(merging: Merging, rows: Row<"secrets">[]): Promise<void> {
  const resealed = [];
  for (const row of rows) resealed.push({ ...row, sealed: await merging.keys.reseal(row.sealed) });
  for (const { org_id, name } of await addRows(merging, "secrets", resealed))
    merging.reporter.tell("secret", org_id, name, "restored");
}

/** A pool's members may have outlived the database, and go by counts that have risen since. None rises once a ms. */
function aheadOf(count: number | undefined): number {
  return Math.max(count ?? 0, Date.now());
}

type Adders = { [Name in TableName]?: (rows: Row<Name>[]) => Promise<unknown> };

function addersFor(merging: Merging, boxes: BoxMerge): Adders {
  const { plan, reporter } = merging;
  return {
    orgs(rows) {
      const taken = rows.filter(({ id }) => plan.taken.has(id));
      return addRows(
        merging,
        "orgs",
        taken.map((row) => ({ ...row, amendment: aheadOf(row.amendment) })),
      );
    },
    members: (rows) => addMembers(merging, rows),
    async workspaces(rows) {
      for (const row of rows) await boxes.addWorkspace(row);
    },
    async boxes(rows) {
      for (const row of rows) await boxes.addBox(row);
    },
    tokens: (rows) => addTokens(merging, rows),
    pool_tokens: (rows) => addPoolTokens(merging, rows),
    secrets: (rows) => addSecrets(merging, rows),
    async hosts(rows) {
      for (const { org_id, name } of await addRows(merging, "hosts", rows))
        reporter.tell("host", org_id, name, "restored");
    },
    audit: (rows) => addRows(merging, "audit", rows),
  };
}

export async function merge(merging: Merging, archive: Archive): Promise<void> {
  const [{ queries, plan }, boxes] = [merging, new BoxMerge(merging)];
  const adders = addersFor(merging, boxes);
  for (const [id, name] of plan.renames) await queries.updateTable("orgs").set({ name }).where("id", "=", id).execute();
  await renewLostRoots(merging);
  for await (const { entry, body } of archive.read("table")) {
    if (entry.type !== "table") continue;
    const { name } = entry;
    const withParents = (rows: Fields[]) =>
      addRows(
        merging,
        name,
        rows.filter((row) => hasParents(merging, row)),
      );
    const add = (adders[name] as ((rows: object[]) => Promise<unknown>) | undefined) ?? withParents;
    const isTaken = ({ org_id }: Fields) => !org_id || OUTLAST_ORGS.includes(name) || plan.taken.has(String(org_id));
    for await (const rows of rowsIn(body, name)) {
      const taken = (rows as object[] as Fields[]).filter(isTaken);
      if (taken.length > 0) await add(taken);
    }
  }
  await boxes.giveTokens();
  const least = aheadOf(0);
  await sql`update pool set revision = ${least} where revision < ${least}`.execute(queries);
  for (const orgId of plan.taken) {
    const [target, detail] = [merging.reporter.orgNames.get(orgId) ?? null, { backup: archive.createdAt }];
    await audit(queries, { orgId, actor: GATEWAY, action: "orgs.restore", target, detail });
  }
}
