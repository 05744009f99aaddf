import type { z } from "zod";
import { ACCESS } from "./access.ts";
import { CONTENTS } from "./contents.ts";
import type { Operation } from "./operation.ts";
import { ORGS } from "./orgs.ts";
import { POOL } from "./pool.ts";
import { SANDBOXES } from "./sandboxes.ts";
import { WORK } from "./work.ts";
import { WORKSPACES } from "./workspaces.ts";

const DECLARED = { ...ACCESS, ...ORGS, ...SANDBOXES, ...WORK, ...CONTENTS, ...WORKSPACES, ...POOL };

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
