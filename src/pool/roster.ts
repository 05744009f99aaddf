// The pool's members, in the database. Each call is one statement, so a gateway that freezes holds no lock on them.
import { sql } from "kysely";
import { clock, freshLease } from "../store/clock.ts";
import type { SupervisorRow } from "../store/pool-tables.ts";
import type { Queries } from "../store/tables.ts";
import type { Assignments } from "./messages.ts";

/** One assignment stream of one member. */
export type Seat = Pick<SupervisorRow, "id" | "link">;

type Applicant = Seat & Pick<SupervisorRow, "name" | "token_id" | "gateway">;

function seated(queries: Queries, { id, link }: Seat) {
  return queries.updateTable("supervisors").where("id", "=", id).where("link", "=", link);
}

/** False if the member has a later stream. A member that is leaving stays so. */
export async function enrol(queries: Queries, given: Applicant, isLeaving: boolean, leaseMs: number): Promise<boolean> {
  const row = {
    ...given,
    ...freshLease(queries, leaseMs),
    is_attached: 1,
    ...(isLeaving && { is_leaving: 1 as const }),
  } as const;
  const enrolled = await queries
    .insertInto("supervisors")
    .values({ is_leaving: 0, applied: 0, created_at: clock(queries), ...row })
    .onConflict((conflict) => conflict.column("id").doUpdateSet(row).where("supervisors.link", "<", given.link))
    .returning("id")
    .executeTakeFirst();
  return !!enrolled;
}

/** Resolves to the pool's revision, or to nothing if the stream or its credential is no longer good. */
export async function renew(
  queries: Queries,
  seat: Seat,
  { applied, is_leaving }: { applied: number; is_leaving: boolean },
  leaseMs: number,
): Promise<number | undefined> {
  const renewed = await seated(queries, seat)
    .set({ ...freshLease(queries, leaseMs), applied, ...(is_leaving && { is_leaving: 1 as const }) })
    .where("is_attached", "=", 1)
    .where("token_id", "in", queries.selectFrom("pool_tokens").select("id"))
    .returning(sql<number>`(select revision from pool)`.as("revision"))
    .executeTakeFirst();
  return renewed?.revision;
}

/** It keeps its routes for the rest of its lease, and is given no more. */
export async function detach(queries: Queries, seat: Seat): Promise<void> {
  await seated(queries, seat).set({ is_attached: 0 }).execute();
}

export async function endLease(queries: Queries, seat: Seat): Promise<void> {
  await seated(queries, seat)
    .set({ is_attached: 0, is_leaving: 1, ...freshLease(queries, 0) })
    .execute();
}

/** Every member, and the time. It costs the same however many routes there are. */
export async function survey(queries: Queries) {
  // With an order, each is one look into an index. Asked for a match alone, PostgreSQL would read the table.
  const nextOwner = sql<string | null>`(select min(owner_id) from routes where owner_id >= supervisors.id)`;
  const unplaced = sql<string | null>`(select min(id) from routes where owner_id is null)`;
  const rows = await queries
    .selectFrom("pool")
    .leftJoin("supervisors", (join) => join.onTrue())
    .selectAll("supervisors")
    .select([clock(queries).as("now"), nextOwner.as("next_owner"), unplaced.as("unplaced")])
    .where("pool.id", "=", 1)
    .orderBy("supervisors.created_at")
    .execute();
  const members = rows.flatMap(({ now: _now, next_owner, unplaced: _unplaced, ...row }) =>
    row.id === null ? [] : [{ ...(row as SupervisorRow), hasRoutes: next_owner === row.id }],
  );
  return { now: rows[0]?.now ?? 0, hasUnplaced: !!rows[0]?.unplaced, members };
}

/** By the owner's id, which is null for those that have none. */
export async function loads(queries: Queries): Promise<Map<string | null, number>> {
  const query = queries.selectFrom("routes").select(({ fn }) => ["owner_id", fn.countAll<number>().as("load")]);
  return new Map((await query.groupBy("owner_id").execute()).map(({ owner_id, load }) => [owner_id, load]));
}

/** The revision is read first, so the rest is at least as new. */
export async function assignmentsOf(queries: Queries, id: string): Promise<Assignments> {
  const successors = queries
    .selectFrom("supervisors")
    .select("id")
    .where("is_attached", "=", 1)
    .where("is_leaving", "=", 0)
    .where("lease_expires_at", ">", clock(queries));
  const { revision, is_leaving, successor } = await queries
    .selectFrom("pool")
    .select([
      "revision",
      queries.selectFrom("supervisors").select("is_leaving").where("id", "=", id).as("is_leaving"),
      successors.limit(1).as("successor"),
    ])
    .executeTakeFirstOrThrow();
  const routes = await queries
    .selectFrom("routes")
    .select(["id as route", "term", "cut_term", "box_id as sandbox_id", "generation", "org_id as org"])
    .where("owner_id", "=", id)
    .execute();
  // Of every org, since a member may still carry connections of a route that is no longer its own.
  const orgs = await queries.selectFrom("orgs").select(["id", "amendment"]).where("amendment", ">", 0).execute();
  const amendments = Object.fromEntries(orgs.map((org) => [org.id, org.amendment]));
  return { type: "assignments", revision, routes, amendments, is_leaving: !!is_leaving, has_successor: !!successor };
}
