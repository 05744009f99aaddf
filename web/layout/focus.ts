// Which pane has the focus, and so which tab is shown. Each browser has its own.
import { flushSync } from "react-dom";
import { MAX_PANES, type Pane } from "../../src/api/operations/terminals.ts";
import { isDrawerOpen } from "../shell/preferences.ts";
import { keptStore, Store, useStore } from "../support/store.ts";
import { neighbourOf } from "./geometry.ts";
import { layout } from "./stored.ts";
import { panesOf, type Side, type Tab, tabWith } from "./tree.ts";

/** Panes' ids, the last to have had the focus first. */
const recentPanes = keptStore<string[]>("recent-panes", []);
/** It fills its tab, for as long as it has the focus. */
export const zoomedPane = new Store<string | undefined>(undefined);

export function lastUsedOf(panes: Pane[]): Pane | undefined {
  const id = recentPanes.get().find((id) => panes.some(({ pane }) => pane === id));
  return panes.find(({ pane }) => pane === id) ?? panes[0];
}

export function focused(): { tab: Tab | undefined; pane: Pane | undefined } {
  const { tabs } = layout.get();
  const pane = lastUsedOf(panesOf(tabs));
  return { tab: tabWith(tabs, pane?.pane), pane };
}

export function useFocused(): ReturnType<typeof focused> {
  useStore(layout);
  useStore(recentPanes);
  return focused();
}

/** Leaves the keyboard where it is. */
export function showPane(id: string): void {
  if (zoomedPane.get() !== id) zoomedPane.set(undefined);
  if (recentPanes.get()[0] === id) return;
  recentPanes.update((ids) => [id, ...ids.filter((other) => other !== id)].slice(0, MAX_PANES));
}

function paneElement(id: string | undefined): HTMLElement | null {
  return document.querySelector(`[data-pane="${CSS.escape(id ?? "")}"]`);
}

export function takeKeyboard(): void {
  const element = paneElement(focused().pane?.pane);
  (element?.querySelector<HTMLElement>(".xterm-helper-textarea, [data-autofocus]") ?? element)?.focus({
    preventScroll: true,
  });
}

/** Shows a pane, and has the very next key go to it. */
export function focusPane(id: string | undefined): void {
  if (id === undefined) return;
  flushSync(() => {
    showPane(id);
    isDrawerOpen.set(false);
  });
  // A dialog that is about to close gives the focus back to what opened it.
  if (document.querySelector("dialog[open]")) setTimeout(takeKeyboard);
  else takeKeyboard();
}

export function paneOfTab(tab: Tab | undefined): string | undefined {
  return tab && lastUsedOf(panesOf([tab]))?.pane;
}

/** The one that many after the active one, going round. */
export function tabAfter(steps: number): Tab | undefined {
  const { tabs } = layout.get();
  return tabs.at((tabs.findIndex(({ id }) => id === focused().tab?.id) + steps) % tabs.length);
}

export function focusNeighbour(side: Side): void {
  const { tab, pane } = focused();
  if (tab && pane) focusPane(neighbourOf(tab.root, pane.pane, side));
}

export function toggleZoom(id: string): void {
  focusPane(id);
  zoomedPane.update((zoomed) => (zoomed === id ? undefined : id));
}
