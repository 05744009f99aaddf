// What a view or a dialog may ask of the page around it.
import { createContext, use } from "react";
import { OPERATIONS, type OperationName, type Output } from "../../src/api/operations/all.ts";
import { ROLES } from "../../src/api/operations/operation.ts";

export type Me = Output<"whoami">;

/** As operations take it. */
export type Place = { host: string; sandbox?: undefined } | { sandbox: string; host?: undefined };

/** A pane's `view`, as the layout stores it. Its `kind` says what the other fields are. */
export type View = Record<string, string>;

export type NewTerminal = Place & { worktree?: string; cwd?: string; command?: string[]; name?: string };

/** In a tab of its own, or beside the pane that has the focus. */
export type Where = "tab" | "row" | "column";

export interface Workbench {
  /** Its `org` is the one that the page acts in. */
  me: Me;
  /** Whether the caller's role is enough for an operation. What it acts on may need more. */
  can(operation: OperationName): boolean;
  /** If a pane has that view already, it goes there. */
  openView(view: View, where?: Where): void;
  /** Starts a terminal. A failure is shown, and not thrown. */
  openTerminal(terminal: NewTerminal, where?: Where): void;
}

export const WorkbenchContext = createContext<Workbench | null>(null);

export function useWorkbench(): Workbench {
  const workbench = use(WorkbenchContext);
  if (!workbench) throw new Error("Nobody is signed in.");
  return workbench;
}

export function mayCall(me: Me, operation: OperationName): boolean {
  const { role } = OPERATIONS[operation];
  if (me.platform_admin || role === "anyone") return true;
  return role !== "platform" && ROLES.indexOf(me.role) >= ROLES.indexOf(role);
}
