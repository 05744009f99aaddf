// Each member's tabs, and the terminals that their panes show.
import { HoldfastError } from "../../api/errors.ts";
import type { Layout } from "../../api/operations/all.ts";
import { MAX_PANES, MAX_SPLIT_DEPTH, type Pane, type Split } from "../../api/operations/terminals.ts";
import { lockOrg, transact } from "../../store/database.ts";
import { readDocument, writeDocument } from "../../store/documents.ts";
import type { Queries } from "../../store/tables.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import { requireMember } from "../access/tokens.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { bindPane } from "../workbench/bindings.ts";
import { findTerminal, missingTerminal } from "../workbench/places.ts";

// Room for every pane to have a view of a long path.
const MAX_LAYOUT_BYTES = 256 * 1024;
// A page binds a new pane and stores its tabs in two calls, and may lose its link between them.
const UNPLACED_BINDING_LIFE_MS = 5 * MINUTE_MS;

type Tabs = Layout["tabs"];

interface Owner {
  org_id: string;
  member_id: string;
}

function ownerOf({ org, caller }: Call): Owner {
  requireMember(caller, "Having a layout");
  return { org_id: org.id, member_id: caller.holderId };
}

function panesUnder(node: Pane | Split, depth = 0): string[] {
  if ("pane" in node) return [node.pane];
  if (depth >= MAX_SPLIT_DEPTH) throw invalid(`Splits nest at most ${MAX_SPLIT_DEPTH} deep. Use another tab.`);
  return node.parts.flatMap((part) => panesUnder(part.node, depth + 1));
}

function panesOf(tabs: Tabs): string[] {
  return tabs.flatMap(({ root }) => panesUnder(root));
}

function requireDistinct(ids: string[], what: string): void {
  const repeated = ids.find((id, index) => ids.indexOf(id) < index);
  if (repeated) throw invalid(`Two ${what} have the id ${quoted(repeated)}. Give each its own.`);
}

function recordOf(tabs: Tabs): string {
  const [panes, tabIds, record] = [panesOf(tabs), tabs.map(({ id }) => id), writeDocument({ tabs })];
  const tooMuch = (most: string) =>
    new HoldfastError("limit_exceeded", `A layout has at most ${most}. Close some tabs.`);
  if (panes.length > MAX_PANES) throw tooMuch(`${MAX_PANES} panes`);
  if (Buffer.byteLength(record) > MAX_LAYOUT_BYTES) throw tooMuch(formatSize(MAX_LAYOUT_BYTES));
  requireDistinct(tabIds, "tabs");
  requireDistinct(panes, "panes");
  return record;
}

async function loadTabs(queries: Queries, owner: Owner): Promise<Omit<Layout, "bindings">> {
  const query = queries.selectFrom("layouts").select(["revision", "record"]);
  const row = await query.where(({ and }) => and(owner)).executeTakeFirst();
  if (!row) return { revision: 0, tabs: [] };
  const { tabs } = readDocument<{ tabs: Tabs }>(row.record, "Your layout", ({ tabs }) => Array.isArray(tabs));
  return { revision: row.revision, tabs };
}

async function loadLayout(queries: Queries, owner: Owner): Promise<Layout> {
  const stored = await loadTabs(queries, owner);
  const bindings = await queries
    .selectFrom("bindings")
    .innerJoin("terminals", "terminals.id", "terminal_id")
    .select(["pane", "terminal_id"])
    .where("bindings.org_id", "=", owner.org_id)
    .where("member_id", "=", owner.member_id)
    .where("stage", "!=", "closing")
    .execute();
  return { ...stored, bindings: Object.fromEntries(bindings.map(({ pane, terminal_id }) => [pane, terminal_id])) };
}

async function unbind(queries: Queries, owner: Owner, panes: string[]): Promise<void> {
  if (panes.length === 0) return;
  await queries
    .deleteFrom("bindings")
    .where(({ and }) => and(owner))
    .where("pane", "in", panes)
    .execute();
}

/** Drops the bindings of the panes that have left the tabs, and of those that have had their time to come. */
async function pruneBindings(queries: Queries, owner: Owner, before: Tabs, now: Tabs): Promise<void> {
  const [had, has] = [new Set(panesOf(before)), new Set(panesOf(now))];
  const query = queries.selectFrom("bindings").select(["pane", "bound_at"]).orderBy("bound_at", "desc");
  const unplaced = (await query.where(({ and }) => and(owner)).execute()).filter(({ pane }) => !has.has(pane));
  const oldest = Date.now() - UNPLACED_BINDING_LIFE_MS;
  const dropped = unplaced.flatMap(({ pane, bound_at }, index) =>
    had.has(pane) || bound_at < oldest || index >= MAX_PANES ? [pane] : [],
  );
  await unbind(queries, owner, dropped);
}

/** `work` is given the tabs as they are, and resolves to them as it has left them. */
async function changeLayout(
  call: Call,
  work: (queries: Queries, owner: Owner, stored: Omit<Layout, "bindings">) => Promise<Tabs>,
): Promise<Layout> {
  const owner = ownerOf(call);
  const layout = await transact(call.database, async (queries) => {
    await lockOrg(queries, owner.org_id);
    const stored = await loadTabs(queries, owner);
    await pruneBindings(queries, owner, stored.tabs, await work(queries, owner, stored));
    return loadLayout(queries, owner);
  });
  call.gateway.workbench.announce(owner.org_id, "layout", owner.member_id);
  return layout;
}

export const LAYOUT: Handlers<Under<"layout">> = {
  "layout.get": async (call) => loadLayout(call.database, ownerOf(call)),

  "layout.set": (call, { revision, tabs }) =>
    changeLayout(call, async (queries, owner, stored) => {
      const next = { revision: revision + 1, record: recordOf(tabs) };
      if (stored.revision !== revision) {
        throw new HoldfastError(
          "conflict",
          `Your layout is at revision ${stored.revision}, not ${revision}. Read it again, and redo the change.`,
        );
      }
      await queries
        .insertInto("layouts")
        .values({ ...owner, ...next })
        .onConflict((conflict) => conflict.columns(["org_id", "member_id"]).doUpdateSet(next))
        .execute();
      return tabs;
    }),

  async "layout.bind"(call, { pane, terminal }) {
    if (terminal !== null) await findTerminal(call, terminal);
    return changeLayout(call, async (queries, owner, { tabs }) => {
      if (terminal === null) {
        await unbind(queries, owner, [pane]);
        return tabs;
      }
      // It may have been closed since it was found.
      const query = queries.selectFrom("terminals").select("id").where("id", "=", terminal);
      if (!(await query.executeTakeFirst())) throw missingTerminal(terminal);
      await bindPane(queries, call, pane, terminal);
      return tabs;
    });
  },
};
