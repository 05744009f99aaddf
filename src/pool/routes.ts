// Routes, in the database. Whoever changes an owner or a term holds the pool's lock, and compares the term too.
import { sql } from "kysely";
import { newRouteId } from "../box/route-id.ts";
import { clock } from "../store/clock.ts";
import { falseIfOrphan, inParts, limitStall, transact } from "../store/database.ts";
import type { RouteRow, TakeoverRow } from "../store/pool-tables.ts";
import type { Queries } from "../store/tables.ts";
import type { Witness } from "./leases.ts";
import { type Loss, type Move, mustYield, type Ownership, planMoves, regrant, standingOf } from "./placement.ts";
import { loads, survey } from "./roster.ts";

export type Generation = Pick<RouteRow, "box_id" | "org_id" | "generation">;

/** It takes the place of an earlier generation's, and does nothing if this one has a route or the box has gone. */
export async function openRoute(queries: Queries, { box_id, org_id, generation }: Generation): Promise<void> {
  // A Pod is made with the route that it is to have.
  const pod = queries
    .selectFrom("pods")
    .select("route")
    .where("box_id", "=", box_id)
    .where("generation", "=", generation);
  const id = sql<string>`coalesce(${pod}, ${newRouteId()})`;
  const fresh = { id, generation, owner_id: null, term: 0, cut_term: 0 };
  await queries
    .insertInto("routes")
    .values({ box_id, org_id, ...fresh })
    .onConflict((conflict) => conflict.column("box_id").doUpdateSet(fresh).where("routes.generation", "<", generation))
    .execute()
    .catch(falseIfOrphan);
}

/** For a generation that has ended. */
export async function closeRoute(queries: Queries, { box_id, generation }: Generation): Promise<void> {
  await queries.deleteFrom("routes").where("box_id", "=", box_id).where("generation", "=", generation).execute();
}

/** Has every member read its assignments again. Within a transaction, it takes the pool's lock. */
export async function revise(queries: Queries): Promise<number> {
  const raising = queries.updateTable("pool").set({ revision: sql`revision + 1` });
  return (await raising.returning("revision").executeTakeFirstOrThrow()).revision;
}

/** A gateway that stalls in `work` for `stallMs` loses the lock, and all that it has written. */
export function underLock<T>(
  database: Queries,
  stallMs: number,
  work: (queries: Queries, revision: number) => Promise<T>,
): Promise<T> {
  return transact(database, async (queries) => {
    await limitStall(queries, stallMs);
    return work(queries, await revise(queries));
  });
}

/** Resolves to the ids of those that were still as they had been read. Changes that are alike share a statement. */
async function swap(queries: Queries, changes: { route: RouteRow; next: Ownership }[]): Promise<Set<string>> {
  const alike = new Map<string, { term: number; next: Ownership; ids: string[] }>();
  for (const { route, next } of changes) {
    const key = JSON.stringify([route.term, next]);
    const group = alike.get(key) ?? { term: route.term, next, ids: [] };
    alike.set(key, group);
    group.ids.push(route.id);
  }
  const swapped = new Set<string>();
  for (const { term, next, ids } of alike.values()) {
    for (const part of inParts(ids)) {
      const query = queries.updateTable("routes").set(next).where("id", "in", part).where("term", "=", term);
      for (const { id } of await query.returning("id").execute()) swapped.add(id);
    }
  }
  return swapped;
}

async function recordTakeovers(queries: Queries, takeovers: TakeoverRow[]): Promise<void> {
  if (takeovers.length === 0) return;
  for (const part of inParts(takeovers)) await queries.insertInto("takeovers").values(part).execute();
  const leaving = takeovers.filter(({ cause }) => cause === "leaving").length;
  const counts = {
    leaving_takeovers: sql<number>`leaving_takeovers + ${leaving}`,
    expired_takeovers: sql<number>`expired_takeovers + ${takeovers.length - leaving}`,
  };
  await queries.updateTable("pool").set(counts).execute();
}

/** Under the lock. Gives an owner to each route that needs one, and forgets the expired members that have none left. */
export async function placeRoutes(queries: Queries, revision: number, witness: Witness): Promise<TakeoverRow[]> {
  const { now, members } = await survey(queries);
  witness.look(now);
  const owned = await loads(queries);
  const candidates = members.map((member) => {
    const { id, is_leaving } = member;
    return { id, standing: standingOf(member, witness, now), isLeaving: !!is_leaving, load: owned.get(id) ?? 0 };
  });
  const yielding = candidates.filter(({ standing }) => mustYield(standing)).map(({ id }) => id);
  const routes = await queries
    .selectFrom("routes")
    .selectAll()
    .where((where) => where.or([where("owner_id", "is", null), ...yielding.map((id) => where("owner_id", "=", id))]))
    .execute();
  const moves = planMoves(candidates, routes);
  const moved = await swap(queries, moves);

  const names = new Map<string | null, string>(members.map(({ id, name }) => [id, name]));
  const takeovers = moves.flatMap(({ route, next, cause }: Move<RouteRow>) => {
    const between = { from_name: names.get(route.owner_id) ?? "", to_name: names.get(next.owner_id) ?? "" };
    const what = { revision, time: now, route: route.id, sandbox_id: route.box_id, term: next.term };
    return cause && moved.has(route.id) ? [{ ...what, ...between, cause }] : [];
  });
  await recordTakeovers(queries, takeovers);
  for (const { id } of candidates.filter(({ standing }) => standing === "expired")) {
    await queries
      .deleteFrom("supervisors")
      .where("id", "=", id)
      .where("lease_expires_at", "<=", clock(queries))
      .where(({ not, exists }) => not(exists(queries.selectFrom("routes").select("id").where("owner_id", "=", id))))
      .execute();
  }
  return takeovers;
}

/** Those of these that the member owns. */
export async function routesAmong(queries: Queries, memberId: string, losses: Loss[]): Promise<RouteRow[]> {
  const own = queries.selectFrom("routes").selectAll().where("owner_id", "=", memberId);
  const found: RouteRow[] = [];
  for (const part of inParts(losses.map(({ route }) => route)))
    found.push(...(await own.where("id", "in", part).execute()));
  return found;
}

/** Under the lock. Gives a member later terms for routes that it still owns. */
export async function regrantRoutes(queries: Queries, memberId: string, losses: Loss[]): Promise<void> {
  const byRoute = new Map(losses.map((loss) => [loss.route, loss]));
  const changes = (await routesAmong(queries, memberId, losses)).flatMap((route) => {
    const loss = byRoute.get(route.id);
    const next = loss && regrant(route, memberId, loss);
    return next ? [{ route, next }] : [];
  });
  await swap(queries, changes);
}
