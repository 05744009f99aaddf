// Who is to own which route, and at what term, as pure functions. Each change is then written by compare-and-swap.
import type { STANDINGS } from "../api/operations/pool.ts";
import type { RouteRow, SupervisorRow, TakeoverRow } from "../store/pool-tables.ts";
import type { Witness } from "./leases.ts";

/** Each takes three descriptors while it is idle, and a place in every message of assignments. */
export const MAX_ROUTES_PER_MEMBER = 4096;

/** Far beyond any real one. What a keeper says of its term is believed up to here, so that it can never use them up. */
export const MAX_KEEPERS_TERM = 2 ** 40;

export type Standing = (typeof STANDINGS)[number];

export type Membership = Pick<SupervisorRow, "id" | "is_attached" | "is_leaving" | "renewed_at" | "lease_expires_at">;
export type Ownership = Pick<RouteRow, "owner_id" | "term" | "cut_term">;

export interface Candidate {
  id: string;
  standing: Standing;
  isLeaving: boolean;
  /** How many routes it owns. */
  load: number;
}

export interface Move<Route extends Ownership> {
  route: Route;
  next: Ownership;
  /** Null for a route's first owner. */
  cause: TakeoverRow["cause"] | null;
}

/** A member's word that it does not serve a route that it was given. */
export interface Loss {
  route: string;
  term: number;
  /** The highest that it knows the keeper to have seen. */
  keeper_term: number;
}

export function standingOf(member: Membership, witness: Witness, now: number): Standing {
  if (witness.hasExpired(member, now)) return "expired";
  if (member.is_leaving) return "leaving";
  return member.is_attached && member.lease_expires_at > now ? "attached" : "detached";
}

export function mustYield(standing: Standing): boolean {
  return standing === "leaving" || standing === "expired";
}

function leastLoaded(takers: Candidate[]): Candidate | undefined {
  const least = takers.reduce((best, next) => (best && best.load <= next.load ? best : next), takers[0]);
  return least && least.load < MAX_ROUTES_PER_MEMBER ? least : undefined;
}

/** A route that nobody can take stays as it is: its owner may be serving it still, and may yet come back. */
export function planMoves<Route extends Ownership>(members: Candidate[], routes: Route[]): Move<Route>[] {
  const byId = new Map<string | null, Candidate>(members.map((member) => [member.id, member]));
  const takers = members.filter(({ standing }) => standing === "attached").map((taker) => ({ ...taker }));
  return routes.flatMap((route): Move<Route>[] => {
    const { standing = "expired", isLeaving = false } = byId.get(route.owner_id) ?? {};
    const taker = mustYield(standing) && leastLoaded(takers);
    if (!taker) return [];
    taker.load++;
    // An owner that cannot be reached cannot be told of a change either, so what it carries may not go on.
    const cut_term = standing === "expired" ? route.term : route.cut_term;
    const cause = route.owner_id === null ? null : isLeaving ? "leaving" : "expired";
    return [{ route, next: { owner_id: taker.id, term: route.term + 1, cut_term }, cause }];
  });
}

/** A keeper takes each term once, so an owner that has lost its hold needs another. Null if that is old news. */
export function regrant({ owner_id, term, cut_term }: Ownership, memberId: string, loss: Loss): Ownership | null {
  if (owner_id !== memberId || term !== loss.term) return null;
  return { owner_id, term: Math.max(term, loss.keeper_term) + 1, cut_term };
}
