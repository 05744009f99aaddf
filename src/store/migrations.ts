// Brings a database up to this release's tables. The SQL is the same for SQLite and PostgreSQL.
import { sql } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import type { Queries } from "./tables.ts";

export interface Migration {
  /** The oldest version whose code can still use the store afterwards. For rolling upgrades, never the new one. */
  usableFrom: number;
  statements: string[];
}

const OF_ORG = "org_id text not null references orgs (id) on delete cascade, position text not null";
const ROLE = "role text not null";
const MADE = "name text not null, created_at bigint not null";
const BY = "creator_id text not null, creator text not null";
const OF_MEMBER = `org_id text not null references orgs (id) on delete cascade,
  member_id text not null references members (id) on delete cascade`;

/** A released one is never changed. The version of each is its place here, from 1. */
export const MIGRATIONS: readonly Migration[] = [
  {
    usableFrom: 1,
    statements: [
      `create table orgs (id text primary key, ${MADE}, position text not null unique, settings text not null,
         unique (name))`,
      `create table members (id text primary key, ${OF_ORG}, ${MADE}, ${ROLE}, is_platform_admin integer not null,
         unique (org_id, name))`,
      `create table tokens (id text primary key, ${OF_ORG}, ${MADE}, ${ROLE}, hash text not null unique,
         holder_id text not null, holder text not null, is_platform_admin integer not null,
         is_whole integer not null, sealed text, expires_at bigint)`,
      `create table invites (id text primary key, ${OF_ORG}, ${MADE}, ${ROLE}, hash text not null unique,
         inviter_id text not null, token_id text not null references tokens (id) on delete cascade,
         expires_at bigint not null)`,
      // These two outlast their org.
      `create table host_homes (folder text primary key, org_id text not null, ${ROLE})`,
      `create table audit (org_id text not null, position text primary key, time bigint not null, actor text not null,
         token_id text, action text not null, target text, outcome text not null, detail text not null)`,
      `create table boxes (id text primary key, org_id text not null references orgs (id), position text not null,
         name text not null, revision text not null, workspace_id text, creator_id text not null,
         creator text not null, is_shared integer not null, is_unfinished integer not null, memory bigint,
         cpus double precision, disk bigint, expires_at bigint, idle_ms bigint, on_idle text not null,
         active_at bigint not null, is_busy integer not null, due_at bigint, lease text, lease_expires_at bigint,
         idled_from integer, idled_to integer, record text not null, unique (org_id, name))`,
      `create table labels (${OF_ORG}, box_id text not null references boxes (id) on delete cascade,
         hash text not null, primary key (box_id, hash))`,
      `create table idempotency (hash text primary key, request_hash text not null, made_id text not null,
         created_at bigint not null)`,
      `create table workspaces (id text primary key, org_id text not null references orgs (id), position text not null,
         name text not null, record text not null, setup_log text not null, unique (org_id, name))`,
      `create table hostnames (hostname text primary key,
         workspace_id text not null references workspaces (id) on delete cascade, port integer not null)`,
      `create table secrets (${OF_ORG}, name text not null, sealed text not null, hosts text not null, reference text,
         version integer not null, updated_at bigint not null, updated_by text not null, poll_at bigint,
         problem text, primary key (org_id, name))`,
      ...["members", "invites", "tokens", "audit", "boxes", "workspaces", "secrets"].map(
        (table) => `create index ${table}_in_order on ${table} (org_id, position)`,
      ),
      "create index tokens_by_holder on tokens (holder_id, position)",
      "create index invites_by_token on invites (token_id)",
      "create index boxes_by_creator on boxes (org_id, creator_id, position)",
      "create index boxes_by_sharing on boxes (org_id, is_shared, position)",
      "create index boxes_by_due_time on boxes (due_at)",
      "create index boxes_by_lease on boxes (lease) where lease is not null",
      "create index boxes_by_lease_end on boxes (lease_expires_at) where lease_expires_at is not null",
      "create index boxes_by_workspace on boxes (workspace_id) where workspace_id is not null",
      "create index idempotency_by_thing on idempotency (made_id)",
      "create index secrets_to_poll on secrets (poll_at) where poll_at is not null",
      "create index labels_in_order on labels (org_id, hash, position)",
    ],
  },
  {
    usableFrom: 1,
    statements: [
      `create table pool (id integer primary key, revision bigint not null, leaving_takeovers bigint not null,
         expired_takeovers bigint not null)`,
      "insert into pool values (1, 0, 0, 0)",
      `create table pool_tokens (id text primary key, ${MADE}, hash text not null unique, created_by text not null)`,
      `create table supervisors (id text primary key, ${MADE}, token_id text not null, link bigint not null,
         is_attached integer not null, gateway text not null, renewed_at bigint not null,
         lease_expires_at bigint not null, is_leaving integer not null, applied bigint not null)`,
      `create table routes (id text primary key, box_id text not null unique references boxes (id) on delete cascade,
         org_id text not null, generation integer not null, owner_id text, term bigint not null,
         cut_term bigint not null)`,
      `create table takeovers (revision bigint not null, route text not null, time bigint not null,
         sandbox_id text not null, from_name text not null, to_name text not null, term bigint not null,
         cause text not null, primary key (revision, route))`,
      `create table gateways (id text primary key, ${MADE}, home_key text not null, renewed_at bigint not null,
         lease_expires_at bigint not null, is_revoked integer not null)`,
      "create table turns (name text primary key, gateway_id text not null references gateways (id) on delete cascade)",
      `create table departures (box_id text primary key, time bigint not null, box text not null,
         farewell text not null)`,
      "alter table orgs add column amendment bigint not null default 0",
      "alter table boxes add column maker_id text",
      "create index routes_by_owner on routes (owner_id)",
      "create index routes_unplaced on routes (id) where owner_id is null",
      "create index routes_by_org on routes (org_id)",
      "create index departures_by_time on departures (time)",
    ],
  },
  {
    usableFrom: 1,
    statements: [
      `create table hosts (id text primary key, ${OF_ORG}, ${MADE}, ${BY}, record text not null,
         unique (org_id, name))`,
      `create table terminals (id text primary key, ${OF_ORG}, ${BY}, created_at bigint not null,
         host_id text references hosts (id) on delete cascade, box_id text references boxes (id) on delete cascade,
         stage text not null, pid integer, exit_code integer, cols integer not null, lines integer not null,
         record text not null)`,
      `create table layouts (${OF_MEMBER}, revision bigint not null, record text not null,
         primary key (org_id, member_id))`,
      `create table bindings (${OF_MEMBER}, pane text not null, bound_at bigint not null,
         terminal_id text not null references terminals (id) on delete cascade, primary key (org_id, member_id, pane))`,
      `create table repositories (id text primary key, ${OF_ORG}, ${MADE}, path text not null,
         host_id text references hosts (id) on delete cascade, box_id text references boxes (id) on delete cascade,
         workspace_id text references workspaces (id) on delete cascade)`,
      `create table sign_ins (hash text primary key, token_id text not null references tokens (id) on delete cascade,
         expires_at bigint not null)`,
      ...["terminals", "repositories"].flatMap((table) => [
        `create index ${table}_in_order on ${table} (org_id, position)`,
        `create index ${table}_by_host on ${table} (host_id)`,
        `create index ${table}_by_box on ${table} (box_id)`,
      ]),
      "create index repositories_by_workspace on repositories (workspace_id)",
      "create index bindings_by_terminal on bindings (terminal_id)",
      "alter table tokens add column parent_id text references tokens (id) on delete cascade",
      "create index tokens_by_parent on tokens (parent_id)",
      "create index sign_ins_by_token on sign_ins (token_id)",
    ],
  },
  {
    usableFrom: 1,
    statements: [
      `create table cluster (id integer primary key, namespace text not null, instance text not null,
         authority_hash text not null, admin_hash text not null, pool_hash text not null)`,
      `create table pods (box_id text primary key references boxes (id) on delete cascade, generation integer not null,
         route text not null unique, pod text not null, ending text, events bigint not null, output text)`,
      `create table network_events (box_id text not null references boxes (id) on delete cascade,
         number bigint not null, event text not null, primary key (box_id, number))`,
    ],
  },
  {
    usableFrom: 1,
    statements: [
      "alter table boxes add column pause_at bigint",
      "alter table boxes add column pause_keeps text not null default 'memory'",
      `create table e2b_sandboxes (box_id text primary key references boxes (id) on delete cascade,
         template text not null, record text not null)`,
      `create table e2b_grants (box_id text not null references boxes (id) on delete cascade,
         token_id text not null references tokens (id) on delete cascade, position text not null unique,
         primary key (box_id, token_id))`,
      `create table e2b_snapshots (${OF_ORG}, name text not null, digest text not null, sandbox_id text not null,
         primary key (org_id, name))`,
      "create index e2b_grants_by_token on e2b_grants (token_id)",
      "create index e2b_snapshots_in_order on e2b_snapshots (org_id, position)",
    ],
  },
];

/** It must be given a transaction that no other migration runs beside. */
export async function migrate(queries: Queries, migrations: readonly Migration[]): Promise<void> {
  const create = "create table if not exists migrations (version integer primary key, usable_from integer not null)";
  await sql.raw(create).execute(queries);
  const done = await queries.selectFrom("migrations").selectAll().execute();
  if (done.some(({ usable_from }) => usable_from > migrations.length)) {
    throw new HoldfastError("unsupported", "The gateway's database is from a newer Holdfast. Upgrade.");
  }
  for (const [index, { usableFrom, statements }] of [...migrations.entries()].slice(done.length)) {
    for (const statement of statements) await sql.raw(statement).execute(queries);
    await queries
      .insertInto("migrations")
      .values({ version: index + 1, usable_from: usableFrom })
      .execute();
  }
}
