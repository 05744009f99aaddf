// Every terminal that the caller may see: listed, and then kept up by what the gateway tells.
import { useSyncExternalStore } from "react";
import type { HoldfastError } from "../../src/api/errors.ts";
import type { TerminalView } from "../../src/api/operations/all.ts";
import { asFailure, call } from "../api/client.ts";
import { Store } from "../support/store.ts";
import { baseName } from "../support/text.ts";

export const terminals = new Store<ReadonlyMap<string, TerminalView>>(new Map());
/** Of the last listing. What was known before it is kept. */
export const terminalsError = new Store<HoldfastError | undefined>(undefined);

/** What has been told since the listing that is under way began, and so may be newer than it. */
let toldMeanwhile: Map<string, TerminalView> | undefined;
let isStale = false;

export async function listTerminals(): Promise<void> {
  isStale = true;
  if (toldMeanwhile) return;
  while (isStale) {
    isStale = false;
    const told = new Map<string, TerminalView>();
    toldMeanwhile = told;
    try {
      const { items } = await call("terminals.list", {});
      terminals.set(new Map(items.map((terminal) => [terminal.id, told.get(terminal.id) ?? terminal])));
      terminalsError.set(undefined);
    } catch (error) {
      terminalsError.set(asFailure(error));
    }
  }
  toldMeanwhile = undefined;
}

export function noteTerminal(terminal: TerminalView): void {
  toldMeanwhile?.set(terminal.id, terminal);
  if (!terminals.get().has(terminal.id)) void listTerminals();
  terminals.update((known) => new Map(known).set(terminal.id, terminal));
}

export function terminalWith(id: string | undefined): TerminalView | undefined {
  return terminals.get().get(id ?? "");
}

/** Renders again only when that one changes. */
export function useTerminal(id: string | undefined): TerminalView | undefined {
  return useSyncExternalStore(terminals.subscribe, () => terminalWith(id));
}

export function titleOf({ name, title, command }: TerminalView): string {
  return name || title || command.join(" ") || "Shell";
}

/** Such as "gpu-1 · fix-login". */
export function whereIs({ place, worktree }: TerminalView): string {
  return worktree ? `${place.name} · ${baseName(worktree)}` : place.name;
}
