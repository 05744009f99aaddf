// The pool and its routes, as people see them.
import type { BoxView, Output } from "../../api/operations/all.ts";
import { standingOf } from "../../pool/placement.ts";
import { loads, survey } from "../../pool/roster.ts";
import { clock } from "../../store/clock.ts";
import { isoTime } from "../../support/durations.ts";
import type { Gateway } from "../gateway.ts";
import type { Pool } from "./pool.ts";

const RECENT_TAKEOVERS = 100;

export const UNSUPERVISED =
  "No supervisor is attached for it, so it runs without a network. The gateway's operator can start one with " +
  "`holdfast supervisor`.";

export type RouteView = NonNullable<BoxView["route"]>;

/** By box, for those that have one. `supervisor` is null while none that owns it is known to be alive. */
export async function routesOf({ pool, database }: Gateway, ids: string[]): Promise<Map<string, RouteView>> {
  if (!pool || ids.length === 0) return new Map();
  const rows = await database
    .selectFrom("routes")
    .leftJoin("supervisors", (join) =>
      join.onRef("supervisors.id", "=", "owner_id").on("lease_expires_at", ">", clock(database)),
    )
    .select(["box_id", "routes.id", "term", "name as supervisor"])
    .where("box_id", "in", ids)
    .execute();
  return new Map(rows.map(({ box_id, ...route }) => [box_id, route]));
}

export async function isUnsupervised(gateway: Gateway, id: string): Promise<boolean> {
  return (await routesOf(gateway, [id])).get(id)?.supervisor === null;
}

export async function membersView({ database, witness }: Pool) {
  const [{ now, members: rows }, owned] = [await survey(database), await loads(database)];
  // One that has left in good order is only waiting to be forgotten.
  const present = rows.filter((row) => row.hasRoutes || !row.is_leaving || !witness.hasExpired(row, now));
  const members = present.map((row) => ({
    id: row.id,
    name: row.name,
    state: standingOf(row, witness, now),
    routes: owned.get(row.id) ?? 0,
    gateway: row.is_attached && row.lease_expires_at > now ? row.gateway : null,
    token_id: row.token_id,
    joined_at: isoTime(row.created_at),
    renewed_at: isoTime(row.renewed_at),
  }));
  const sum = (some: typeof members) => some.reduce((total, { routes }) => total + routes, 0);
  const gone = members.filter(({ state }) => state === "expired");
  const unplaced = owned.get(null) ?? 0;
  return { members, routes: sum(members) + unplaced, unsupervised: sum(gone) + unplaced };
}

export async function takeoverCounts({ database }: Pool): Promise<{ leaving: number; expired: number }> {
  const counts = database.selectFrom("pool").select(["leaving_takeovers as leaving", "expired_takeovers as expired"]);
  return counts.executeTakeFirstOrThrow();
}

export async function statusView(gateway: Gateway, pool: Pool): Promise<Output<"pool.status">> {
  const { database } = gateway;
  const live = database.selectFrom("gateways").select("name").where("lease_expires_at", ">", clock(database));
  const gateways = gateway.peers ? await live.where("is_revoked", "=", 0).orderBy("name").execute() : [gateway];
  const recent = database.selectFrom("takeovers").selectAll().orderBy("revision", "desc").orderBy("route", "desc");
  const takeovers = await recent.limit(RECENT_TAKEOVERS).execute();
  return {
    ...(await membersView(pool)),
    gateways: gateways.map(({ name }) => name),
    takeover_counts: await takeoverCounts(pool),
    takeovers: takeovers.map(({ time, sandbox_id, route, from_name: from, to_name: to, term, cause }) => {
      return { time: isoTime(time), sandbox_id, route, from, to, term, cause };
    }),
  };
}
