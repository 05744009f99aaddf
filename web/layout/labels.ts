// What panes and tabs are called.
import type { TerminalView } from "../../src/api/operations/all.ts";
import type { Pane } from "../../src/api/operations/terminals.ts";
import { terminalWith, titleOf, whereIs } from "../live/terminals.ts";
import { baseName } from "../support/text.ts";
import type { IconName } from "../ui/kit.ts";
import { kindOf } from "../views/registry.tsx";
import { starts } from "./opening.ts";
import { boundTo, layout } from "./stored.ts";
import { panesIn, type Tab } from "./tree.ts";

export interface Label {
  icon: IconName;
  title: string;
  detail?: string | undefined;
}

export function terminalIn({ pane, view }: Pane): TerminalView | undefined {
  return view ? undefined : terminalWith(boundTo(layout.get(), pane));
}

export function terminalsIn(panes: Pane[]): TerminalView[] {
  return panes.flatMap((pane) => terminalIn(pane) ?? []);
}

export function labelOfPane(pane: Pane): Label {
  if (pane.view) return { icon: kindOf(pane.view).icon, title: kindOf(pane.view).title(pane.view) };
  const terminal = terminalIn(pane);
  if (terminal) return { icon: "terminal", title: titleOf(terminal), detail: whereIs(terminal) };
  const isComing = starts.get().has(pane.pane) || boundTo(layout.get(), pane.pane);
  return isComing ? { icon: "terminal", title: "Terminal" } : { icon: "plus", title: "New pane" };
}

/** It is named for where its first pane is, and not for a program's title, which changes too often to be found by. */
export function labelOfTab({ title, root }: Tab): Label {
  const [first = { pane: "" }] = panesIn(root);
  const [label, terminal] = [labelOfPane(first), terminalIn(first)];
  if (title || !terminal) return { icon: label.icon, title: title ?? label.title };
  const { name, worktree, place } = terminal;
  if (worktree) return { icon: "branch", title: baseName(worktree), detail: place.name };
  return name ? { icon: "terminal", title: name, detail: place.name } : { icon: "terminal", title: place.name };
}
