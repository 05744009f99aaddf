// The tables that a pool's members and several gateways go by. Their times are by the database's own clock.
import type { Flag } from "./tables.ts";

/** The only one. Whoever moves routes holds its lock. */
export interface PoolRow {
  id: 1;
  /** It rises with every change that a member must hear of. */
  revision: number;
  leaving_takeovers: number;
  expired_takeovers: number;
}

export interface PoolTokenRow {
  id: string;
  name: string;
  hash: string;
  created_at: number;
  created_by: string;
}

export interface Leased {
  renewed_at: number;
  lease_expires_at: number;
}

/** One run of `holdfast supervisor`. */
export interface SupervisorRow extends Leased {
  id: string;
  name: string;
  created_at: number;
  token_id: string;
  /** The number of its latest assignment stream. A gateway that has an earlier one can change nothing. */
  link: number;
  is_attached: Flag;
  /** The name of the one that it last attached to. */
  gateway: string;
  is_leaving: Flag;
  /** The pool's revision whose amendments it has put in force. */
  applied: number;
}

export interface RouteRow {
  id: string;
  box_id: string;
  org_id: string;
  generation: number;
  /** Null, with term 0, until it is first placed. */
  owner_id: string | null;
  term: number;
  /** The last term whose connections are to be reset, and not left to finish. */
  cut_term: number;
}

export interface TakeoverRow {
  revision: number;
  route: string;
  time: number;
  sandbox_id: string;
  from_name: string;
  to_name: string;
  term: number;
  cause: "leaving" | "expired";
}

/** One unbroken presence of a gateway. One that was given up for dead comes back under a new id. */
export interface GatewayRow extends Leased {
  id: string;
  name: string;
  created_at: number;
  /** Gateways of one home have the same. */
  home_key: string;
  /** It cannot renew, and another is finishing what it left. */
  is_revoked: Flag;
}

export interface TurnRow {
  name: string;
  gateway_id: string;
}

/** A box that was removed as it ended, for a client that asks another gateway how. */
export interface DepartureRow {
  box_id: string;
  time: number;
  /** Its last row. */
  box: string;
  farewell: string;
}

export interface PoolTables {
  pool: PoolRow;
  pool_tokens: PoolTokenRow;
  supervisors: SupervisorRow;
  routes: RouteRow;
  takeovers: TakeoverRow;
  gateways: GatewayRow;
  turns: TurnRow;
  departures: DepartureRow;
}
