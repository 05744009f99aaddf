// What is stored of a workspace. docs/storage.md has the format.
import { HoldfastError } from "../../api/errors.ts";
import { ROLES, type Role } from "../../api/operations/operation.ts";
import type { BoxSpec } from "../../box/spec.ts";
import type { BoxRecord } from "../../box/store.ts";
import { MAIN_PROCESS_ID } from "../../keeper/protocol.ts";
import { storedIn } from "../../store/boxes.ts";
import { readDocument, writeDocument } from "../../store/documents.ts";
import type { Queries, WorkspaceRow } from "../../store/tables.ts";
import { invalid } from "../../support/failures.ts";
import { type Fields, isFields } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast, requireRole, stronger } from "../access/roles.ts";
import type { Caller } from "../access/tokens.ts";
import type { Setup } from "./setup-state.ts";

/** Each of a workspace's roots is a box, named this, the workspace's name and an id. */
export const WORKSPACE_BOX_PREFIX = "workspace.";

export type Home = { kind: "volume"; volume: string; pool: string } | { kind: "host"; folder: string };

export interface Port {
  port: number;
  addedBy: string;
  addedAt: number;
  hostname: string | null;
  isAuto: boolean;
}

/** Sizes are in bytes and times in ms. Null is no limit. */
export interface Workspace {
  id: string;
  orgId: string;
  name: string;
  /** What was last asked of it. It is recorded before it is acted on. */
  wanted: "running" | "stopped" | "removed";
  /** Its present root. Null until it has been made whole. */
  boxId: string | null;
  user: string;
  image: string;
  /** Whether it was a platform admin who chose that. */
  isOperatorsImage: boolean;
  /** Unless the org requires "vm". */
  driver: BoxSpec["driver"];
  cpus: number | null;
  memory: number | null;
  rootSize: number | null;
  homeSize: number | null;
  home: Home;
  env: Record<string, string>;
  labels: Record<string, string>;
  secrets: string[];
  policy: Fields | null;
  /** The hosts that have been allowed since its policy was set. */
  allow: string[];
  tokenRole: Role;
  token: { id: string; hash: string };
  script: string | null;
  scriptTimeoutMs: number;
  setup: Setup;
  ports: Port[];
  /** Of its making, and of the last delivery of its files. */
  warnings: { made: string[]; furnished: string[] };
  creatorId: string;
  createdBy: string;
  createdAt: number;
  updatedAt: number;
  rebuiltAt: number | null;
}

export type RecordRow = Pick<WorkspaceRow, "id" | "org_id" | "name" | "record">;

export function workspaceIn({ id, org_id, name, record }: RecordRow): Workspace {
  const content = readDocument<Workspace>(
    record,
    `The record of workspace ${quoted(name)}`,
    ({ home, env, labels, token, setup, warnings, secrets, allow, ports, tokenRole, createdAt, updatedAt }) =>
      [home, env, labels, token, setup, warnings].every(isFields) &&
      [secrets, allow, ports].every(Array.isArray) &&
      [createdAt, updatedAt].every(Number.isFinite) &&
      ROLES.includes(tokenRole as Role),
  );
  return { ...content, driver: content.driver ?? "namespace", id, orgId: org_id, name };
}

export function recordOf({ id: _id, orgId: _org, name: _name, ...content }: Workspace): string {
  return writeDocument(content, content.driver);
}

export function missingWorkspace(name: string): HoldfastError {
  return new HoldfastError(
    "not_found",
    `There is no workspace ${quoted(name)}. \`holdfast workspace ls\` lists those there are.`,
  );
}

export function workspaceRows(queries: Queries) {
  return queries.selectFrom("workspaces").select(["id", "org_id", "name", "position", "record"]);
}

export function workspaceRow(queries: Queries, orgId: string, name: string): Promise<RecordRow | undefined> {
  return workspaceRows(queries).where("org_id", "=", orgId).where("name", "=", name).executeTakeFirst();
}

export async function findWorkspace(queries: Queries, orgId: string, name: string): Promise<Workspace | undefined> {
  const row = await workspaceRow(queries, orgId, name);
  return row && workspaceIn(row);
}

export async function loadWorkspace(queries: Queries, id: string): Promise<Workspace> {
  const row = await workspaceRows(queries).where("id", "=", id).executeTakeFirst();
  if (!row) throw missingWorkspace(id);
  return workspaceIn(row);
}

/** Those whose records can be read. */
export async function workspacesOf(queries: Queries, orgId: string): Promise<Workspace[]> {
  return (await workspaceRows(queries).where("org_id", "=", orgId).execute()).flatMap((row) => {
    try {
      return [workspaceIn(row)];
    } catch {
      return [];
    }
  });
}

/** Within a transaction. `change` is given the record as it is now, which nobody else can change meanwhile. */
export async function changeWorkspace(
  queries: Queries,
  id: string,
  change: (workspace: Workspace) => Partial<Workspace> | Promise<Partial<Workspace>>,
): Promise<Workspace> {
  const query = queries.updateTable("workspaces").where("id", "=", id);
  const row = await query.set({ id }).returning(["id", "org_id", "name", "record"]).executeTakeFirst();
  if (!row) throw missingWorkspace(id);
  const before = workspaceIn(row);
  const after = { ...before, ...(await change(before)) };
  await query.set({ record: recordOf(after) }).execute();
  return after;
}

/** Its present root. */
export async function rootOf(queries: Queries, { name, boxId, wanted }: Workspace): Promise<BoxRecord> {
  const row =
    boxId &&
    wanted !== "removed" &&
    (await queries.selectFrom("boxes").selectAll().where("id", "=", boxId).executeTakeFirst());
  if (row) return storedIn(row).record;
  const what = `Workspace ${quoted(name)}`;
  if (wanted === "removed") throw new HoldfastError("unavailable", `${what} is being removed.`);
  if (!boxId) throw new HoldfastError("unavailable", `${what} is still being made. Wait for that.`);
  throw new HoldfastError("corrupt", `${what} has lost its root. Rebuild it.`);
}

/** Whoever can run anything in it, or read its files, has its token. */
export function roleToUse({ tokenRole }: Workspace): Role {
  return stronger(tokenRole, "member");
}

/** `what` starts a sentence. A workspace's token never expires, so one that does would be made stronger by it. */
export function requireTokenRole(caller: Pick<Caller, "role" | "standsUntil">, role: Role, what: string): void {
  requireRole(caller, role, what);
  if (caller.standsUntil === null || !isAtLeast(role, "admin")) return;
  throw new HoldfastError("permission_denied", `${what} needs a token that does not expire. Use another.`);
}

export function requireUse(caller: Caller, workspace: Workspace): void {
  requireTokenRole(caller, roleToUse(workspace), `Using workspace ${quoted(workspace.name)}`);
}

export function strongerTokenWarning(former: Role, { tokenRole }: Workspace): string {
  return (
    `Whatever a ${former} has left in it, running or in its files, now has a token with the role ` +
    `${tokenRole}. If you cannot vouch for that, use a new workspace with an empty home.`
  );
}

/** What stands in for its main command only keeps it up, and a signal to that would stop it. */
export function refuseMainProcess(processId: string | undefined): void {
  if (processId !== MAIN_PROCESS_ID) return;
  throw invalid(
    "A workspace has no main command. Use `holdfast workspace shell`, or name a process that `holdfast inspect` lists.",
  );
}
