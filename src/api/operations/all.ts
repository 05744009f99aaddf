import type { z } from "zod";
import { ACCESS } from "./access.ts";
import { CONTENTS } from "./contents.ts";
import { HOSTS } from "./hosts.ts";
import type { Operation } from "./operation.ts";
import { ORGS } from "./orgs.ts";
import { POOL } from "./pool.ts";
import { SANDBOXES } from "./sandboxes.ts";
import { TERMINALS } from "./terminals.ts";
import { WORK } from "./work.ts";
import { WORKSPACES } from "./workspaces.ts";
import { WORKTREES } from "./worktrees.ts";

const DECLARED = {
  ...ACCESS,
  ...ORGS,
  ...SANDBOXES,
  ...WORK,
  ...CONTENTS,
  ...WORKSPACES,
  ...POOL,
  ...HOSTS,
  ...TERMINALS,
  ...WORKTREES,
};

export type OperationName = keyof typeof DECLARED;
export const OPERATIONS: Record<OperationName, Operation> = DECLARED;
export const OPERATION_NAMES = Object.keys(DECLARED) as OperationName[];

/** As a caller gives it. */
export type Given<Name extends OperationName> = z.input<(typeof DECLARED)[Name]["input"]>;
/** With its defaults. */
export type Input<Name extends OperationName> = z.output<(typeof DECLARED)[Name]["input"]>;
export type Output<Name extends OperationName> = z.output<(typeof DECLARED)[Name]["output"]>;

export type BoxView = Output<"sandboxes.get">;
export type WorkspaceView = Output<"workspaces.get">;
export type Settings = Output<"orgs.update">["settings"];
export type HostView = Output<"hosts.get">;
export type TerminalView = Output<"terminals.get">;
export type PlaceView = TerminalView["place"];
export type Layout = Output<"layout.get">;
export type RepositoryView = Output<"repositories.create">;
export type WorktreeView = Output<"worktrees.create">;
export type DiffView = Output<"worktrees.diff">;
