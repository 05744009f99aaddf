// The gateway's tables. Times are in ms, flags are 0 or 1, and what has no column of its own is versioned JSON.
import type { Generated, Kysely } from "kysely";
import type { Role } from "../api/operations/operation.ts";
import type { ClusterTables } from "./cluster-tables.ts";
import type { E2bTables } from "./e2b-tables.ts";
import type { PoolTables } from "./pool-tables.ts";
import type { WorkbenchTables } from "./workbench-tables.ts";

export type Flag = 0 | 1;

/** What is listed by pages, in the order of `position`. */
export interface Listed {
  org_id: string;
  position: string;
}

export interface OrgRow {
  id: string;
  name: string;
  position: string;
  created_at: number;
  settings: string;
}

export interface MemberRow extends Listed {
  id: string;
  name: string;
  role: Role;
  is_platform_admin: Flag;
  created_at: number;
}

export interface InviteRow extends Listed {
  id: string;
  name: string;
  role: Role;
  hash: string;
  inviter_id: string;
  /** It goes when the token that made it does. */
  token_id: string;
  created_at: number;
  expires_at: number;
}

export interface TokenRow extends Listed {
  id: string;
  /** A member's or a workspace's. */
  holder_id: string;
  holder: string;
  name: string;
  hash: string;
  role: Role;
  is_platform_admin: Flag;
  /** It is a member's first, which has whatever standing they have. Any other is never stronger than it was made. */
  is_whole: Flag;
  /** Only a workspace's own token is kept, encrypted, as it has to be delivered again. */
  sealed: string | null;
  /** Of a browser's session: the token that it stands in for, and goes with. That is never a session itself. */
  parent_id: string | null;
  created_at: number;
  expires_at: number | null;
}

export interface AuditRow extends Listed {
  time: number;
  actor: string;
  token_id: string | null;
  action: string;
  target: string | null;
  outcome: "done" | "refused" | "failed";
  detail: string;
}

/** What the gateway knows of a box, beside its record. */
export interface Tenure {
  /** Null for a sandbox. */
  workspace_id: string | null;
  creator_id: string;
  creator: string;
  is_shared: Flag;
  /** Until its volumes and its disk are ready. */
  is_unfinished: Flag;
  /** The gateway that finishes it, if there are several. */
  maker_id: string | null;
  expires_at: number | null;
  /** When it is to be paused, ahead of its expiry. To keep only its files, it is stopped. */
  pause_at: number | null;
  pause_keeps: "memory" | "files";
  idle_ms: number | null;
  on_idle: "remove" | "stop";
  active_at: number;
  /** Whether something may have run in it since `active_at`. */
  is_busy: Flag;
  /** When the reaper is next to look at it. Null for never. */
  due_at: number | null;
  /** Its holder's id, and what the client chose. */
  lease: string | null;
  lease_expires_at: number | null;
  idled_from: number | null;
  idled_to: number | null;
}

export interface BoxRow extends Listed, Tenure {
  id: string;
  name: string;
  revision: string;
  record: string;
  /** Its limits, for the quotas. */
  memory: number | null;
  cpus: number | null;
  disk: number | null;
}

export interface LabelRow extends Listed {
  box_id: string;
  /** Of the key and the value. */
  hash: string;
}

export interface IdempotencyRow {
  /** Of the caller, the org, the operation and the key. */
  hash: string;
  request_hash: string;
  /** Of what was made. */
  made_id: string;
  created_at: number;
}

export interface WorkspaceRow extends Listed {
  id: string;
  name: string;
  record: string;
  setup_log: string;
}

/** Whose a folder of the host was last, and the role that using it needed. */
export interface HostHomeRow {
  folder: string;
  org_id: string;
  role: Role;
}

export interface HostnameRow {
  hostname: string;
  workspace_id: string;
  port: number;
}

export interface SecretRow extends Listed {
  name: string;
  sealed: string;
  /** A JSON array. */
  hosts: string;
  reference: string | null;
  version: number;
  updated_at: number;
  updated_by: string;
  /** When its reference is next to be read. */
  poll_at: number | null;
  problem: string | null;
}

export interface MigrationRow {
  version: number;
  /** The oldest version whose code can still use the store. */
  usable_from: number;
}

export interface Tables extends ClusterTables, E2bTables, PoolTables, WorkbenchTables {
  migrations: MigrationRow;
  /** `amendment` rises with each change to what the org adds to its boxes' policies. */
  orgs: OrgRow & { amendment: Generated<number> };
  members: MemberRow;
  invites: InviteRow;
  tokens: TokenRow;
  audit: AuditRow;
  boxes: BoxRow;
  labels: LabelRow;
  idempotency: IdempotencyRow;
  workspaces: WorkspaceRow;
  host_homes: HostHomeRow;
  hostnames: HostnameRow;
  secrets: SecretRow;
}

/** The database, or one transaction. SQLite has one connection, so within a transaction only that may be used. */
export type Queries = Kysely<Tables>;
