// Puts terminals and views into panes. Only a person's act ever comes here: never a reload, nor a lost link.
import type { HoldfastError } from "../../src/api/errors.ts";
import type { TerminalView } from "../../src/api/operations/all.ts";
import type { Pane } from "../../src/api/operations/terminals.ts";
import { asFailure, call } from "../api/client.ts";
import { can } from "../api/session.ts";
import { placeOf } from "../live/sites.ts";
import { noteTerminal, terminalWith } from "../live/terminals.ts";
import type { NewTerminal, View, Where } from "../shell/context.ts";
import { Store } from "../support/store.ts";
import { randomId } from "../support/text.ts";
import { screenIn } from "../terminal/screens.ts";
import { toastError } from "../ui/kit.ts";
import { focused, focusPane, lastUsedOf, paneOfTab } from "./focus.ts";
import { bindPane, boundTo, editLayout, layout, refreshLayout } from "./stored.ts";
import { panesOf, putPane, type Spot, tabWith } from "./tree.ts";

/** As a view may ask for, or by a certain pane. */
export type Target = Where | NonNullable<Spot["by"]>;

/** `typed` is entered at the shell's prompt, so that the user's PATH holds, and the shell is there afterwards. */
export type Launch = NewTerminal & { typed?: string | undefined };

/** The panes whose terminals this browser is starting, or has failed to. */
export const starts = new Store<ReadonlyMap<string, { launch: Launch; error?: HoldfastError }>>(new Map());

export function forgetStart(pane: string): void {
  starts.update((all) => new Map([...all].filter(([id]) => id !== pane)));
}

function isEmpty({ pane, view }: Pane): boolean {
  return !view && !boundTo(layout.get(), pane) && !starts.get().has(pane);
}

/** An empty pane that has the focus is filled first. */
function spotFor(target: Target): Spot {
  const [newTab, { pane }] = [randomId(), focused()];
  if (typeof target === "object") return { newTab, by: target };
  if (pane && isEmpty(pane)) return { newTab, by: { pane: pane.pane, side: "instead" } };
  if (!pane || target === "tab") return { newTab };
  return { newTab, by: { pane: pane.pane, side: target === "row" ? "right" : "down" } };
}

function put(pane: Pane, spot: Spot): Promise<boolean> {
  const stored = editLayout((tabs) => putPane(tabs, pane, spot));
  focusPane(pane.pane);
  return stored;
}

export function movePane(pane: Pane, target: Target): void {
  void put(pane, spotFor(target));
}

/** Goes to a pane that is open already, unless it is wanted at a certain spot. */
function reveal(pane: Pane, target: Target): void {
  const spot = spotFor(target);
  const isInSight = typeof target === "string" && tabWith(layout.get().tabs, pane.pane) === focused().tab;
  if (spot.by && !isInSight) void put(pane, spot);
  else focusPane(pane.pane);
}

/** It offers what there is to open. */
export function openEmpty(target: Target): void {
  void put({ pane: randomId() }, spotFor(target));
}

export function openView(view: View, target: Target = "tab"): void {
  const text = (one: View) => JSON.stringify(Object.entries(one).sort());
  const open = panesOf(layout.get().tabs).find((pane) => pane.view && text(pane.view) === text(view));
  if (open) reveal(open, target);
  else void put({ pane: randomId(), view }, spotFor(target));
}

/** One that no pane shows goes back to the tab and the pane that its environment names, as far as it can. */
export async function showTerminal(terminal: TerminalView, target: Target = "tab"): Promise<void> {
  const panes = panesOf(layout.get().tabs);
  const open = lastUsedOf(panes.filter(({ pane, view }) => !view && boundTo(layout.get(), pane) === terminal.id));
  if (open) return reveal(open, target);
  const own = panes.find(({ pane }) => pane === terminal.pane);
  const pane = own && !isEmpty(own) ? randomId() : terminal.pane;
  const home = paneOfTab(layout.get().tabs.find(({ id }) => id === terminal.tab));
  const spot = spotFor(target);
  if (!home) spot.newTab = terminal.tab;
  else spot.by ??= { pane: home, side: home === pane ? "instead" : "right" };
  await bindPane(pane, terminal.id).then(() => put({ pane }, spot), toastError);
}

function noteStart(pane: string, start: { launch: Launch; error?: HoldfastError }): void {
  starts.update((all) => new Map(all).set(pane, start));
}

/** Resolves to whether it has started. The pane shows a failure. */
export async function startIn(pane: string, launch: Launch): Promise<boolean> {
  const { typed, ...wanted } = launch;
  noteStart(pane, { launch });
  focusPane(pane);
  try {
    const tab = tabWith(layout.get().tabs, pane)?.id;
    const terminal = await call("terminals.create", { ...wanted, ...screenIn(pane)?.fittingSize(), tab, pane });
    if (!terminalWith(terminal.id)) noteTerminal(terminal);
    if (typed) await call("terminals.send", { terminal: terminal.id, text: typed, enter: true }).catch(toastError);
    await refreshLayout();
    forgetStart(pane);
    return true;
  } catch (error) {
    noteStart(pane, { launch, error: asFailure(error) });
    return false;
  }
}

export async function openTerminal(launch: Launch, target: Target = "tab"): Promise<void> {
  const [pane, spot] = [randomId(), spotFor(target)];
  noteStart(pane, { launch });
  if ((await put({ pane }, spot)) && tabWith(layout.get().tabs, pane)) await startIn(pane, launch);
  else forgetStart(pane);
}

function launchLike({ place, worktree }: TerminalView): Launch {
  return { ...placeOf(place), worktree: worktree ?? undefined };
}

/** A shell in the same place and worktree as the focused pane. If it has none, the new pane asks. */
export function openSibling(target: Where): void {
  const { pane } = focused();
  const { host, sandbox, workspace, worktree } = pane?.view ?? {};
  const [terminal, box] = [terminalWith(boundTo(layout.get(), pane?.pane)), sandbox ?? workspace];
  const ofView = host ? { host, worktree } : box ? { sandbox: box, worktree } : undefined;
  const launch = terminal ? launchLike(terminal) : (starts.get().get(pane?.pane ?? "")?.launch ?? ofView);
  if (launch && can("terminals.create")) void openTerminal({ ...launch, typed: undefined, command: undefined }, target);
  else if (!pane || target === "tab") void put({ pane: randomId() }, { newTab: randomId() });
  else openEmpty({ pane: pane.pane, side: target === "row" ? "right" : "down" });
}

/** Starts a shell in an exited terminal's pane. The old output goes only once that has started. */
export async function restart(pane: string, terminal: TerminalView): Promise<void> {
  const name = terminal.command.length === 0 ? (terminal.name ?? undefined) : undefined;
  if (await startIn(pane, { ...launchLike(terminal), name })) {
    await call("terminals.close", { terminal: terminal.id }).catch(toastError);
  } else {
    toastError(starts.get().get(pane)?.error);
    forgetStart(pane);
  }
}
