// Changes to a member's tabs, as pure functions. Each may be made twice, or to tabs that another browser has changed.
import type { Layout } from "../../src/api/operations/all.ts";
import type { Pane, Split } from "../../src/api/operations/terminals.ts";

export type Node = Pane | Split;
export type Tab = Layout["tabs"][number];
export type Side = "left" | "right" | "up" | "down";

/** Where a pane goes: at a side of another, or in its place. If there is no such other, it goes in a new tab. */
export interface Spot {
  newTab: string;
  by?: { pane: string; side: Side | "instead" } | undefined;
}

export function panesIn(node: Node): Pane[] {
  return "pane" in node ? [node] : node.parts.flatMap((part) => panesIn(part.node));
}

export function panesOf(tabs: Tab[]): Pane[] {
  return tabs.flatMap(({ root }) => panesIn(root));
}

export function tabWith(tabs: Tab[], id: string | undefined): Tab | undefined {
  return tabs.find(({ root }) => panesIn(root).some(({ pane }) => pane === id));
}

/** Rebuilds from the leaves up. What `change` makes null is left out, and a split of one part becomes that part. */
function rebuild(node: Node, change: (node: Node) => Node | null): Node | null {
  if ("pane" in node) return change(node);
  const parts = node.parts.flatMap(({ share, node }) => {
    const changed = rebuild(node, change);
    return changed ? [{ share, node: changed }] : [];
  });
  return parts.length > 1 ? change({ ...node, parts }) : (parts[0]?.node ?? null);
}

function changeNodes(tabs: Tab[], change: (node: Node) => Node | null): Tab[] {
  return tabs.flatMap((tab) => {
    const root = rebuild(tab.root, change);
    return root ? [{ ...tab, root }] : [];
  });
}

function isPane(node: Node, id: string): boolean {
  return "pane" in node && node.pane === id;
}

export function removePanes(tabs: Tab[], ids: string[]): Tab[] {
  return changeNodes(tabs, (node) => (ids.some((id) => isPane(node, id)) ? null : node));
}

export function replacePane(tabs: Tab[], id: string, replacement: Node): Tab[] {
  return changeNodes(tabs, (node) => (isPane(node, id) ? replacement : node));
}

/** In a split that already runs that way, it is one more part, of the mean size. */
function putBeside(tabs: Tab[], added: Pane, anchor: string, side: Side): Tab[] {
  const split = side === "left" || side === "right" ? "row" : "column";
  const offset = side === "right" || side === "down" ? 1 : 0;
  const joined = changeNodes(tabs, (node) => {
    if ("pane" in node || node.split !== split) return node;
    const index = node.parts.findIndex((part) => isPane(part.node, anchor));
    const share = node.parts.reduce((sum, part) => sum + part.share, 0) / node.parts.length;
    return index < 0 ? node : { split, parts: node.parts.toSpliced(index + offset, 0, { share, node: added }) };
  });
  if (tabWith(joined, added.pane)) return joined;
  return changeNodes(tabs, (node) =>
    isPane(node, anchor)
      ? { split, parts: [{ share: 1, node }].toSpliced(offset, 0, { share: 1, node: added }) }
      : node,
  );
}

/** Adds a pane, or moves it if it is there already. */
export function putPane(tabs: Tab[], added: Pane, { newTab, by }: Spot): Tab[] {
  const isDone = by ? by.pane === added.pane || !tabWith(tabs, by.pane) : tabs.some(({ id }) => id === newTab);
  if (isDone && tabWith(tabs, added.pane)) return tabs;
  const others = removePanes(tabs, [added.pane]);
  if (!by || !tabWith(others, by.pane)) return [...others, { id: newTab, title: null, root: added }];
  return by.side === "instead" ? replacePane(others, by.pane, added) : putBeside(others, added, by.pane, by.side);
}

/** What tells a split from any other, for as long as its parts begin with the same panes. */
export function keyOf({ parts }: Split): string {
  return parts.map(({ node }) => panesIn(node)[0]?.pane).join();
}

export function setShares(tabs: Tab[], key: string, shares: number[]): Tab[] {
  return changeNodes(tabs, (node) =>
    "pane" in node || keyOf(node) !== key
      ? node
      : { ...node, parts: node.parts.map((part, index) => ({ ...part, share: shares[index] ?? part.share })) },
  );
}

export function renameTab(tabs: Tab[], id: string, title: string | null): Tab[] {
  return tabs.map((tab) => (tab.id === id ? { ...tab, title } : tab));
}

export function moveTab(tabs: Tab[], id: string, index: number): Tab[] {
  const moved = tabs.filter((tab) => tab.id === id);
  return tabs.filter((tab) => tab.id !== id).toSpliced(Math.max(0, index), 0, ...moved);
}
