// What a member and a gateway say to each other: one JSON text for each WebSocket message. See docs/protocol.md.
import type { WebSocket } from "ws";
import { z } from "zod";
import { parseJson } from "../support/json.ts";
import { bootId } from "../support/machine.ts";
import type { Brief } from "./brief.ts";
import { MAX_KEEPERS_TERM, MAX_ROUTES_PER_MEMBER } from "./placement.ts";

/** With the protocol's version. Within one, fields and types may be added, and those that are unknown are ignored. */
const POOL_PREFIX = "/pool/v1";
export const ASSIGNMENTS_PATH = `${POOL_PREFIX}/assignments`;
/** The bytes of one connection from a workspace to the gateway's API. */
export const WORKSPACE_API_PATH = `${POOL_PREFIX}/api`;
export const POOL_TOKEN_PREFIX = "hfp";
export const MEMBER_NAME = /^\w[\w.-]{0,127}$/;

// A beat that reports the loss of every route is a third of this.
export const MAX_MEMBER_MESSAGE_BYTES = 1024 * 1024;
// A brief holds a box's policies and all of its secrets.
export const MAX_GATEWAY_MESSAGE_BYTES = 64 * 1024 * 1024;

const count = z.int().min(0);
const route = z.string().regex(/^rt-[0-9a-f]{32}$/);
const term = count;

const FROM_MEMBER = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("hello"),
    /** Secret, and new at each start. Its hash is the member's id, so that no other can pass for it. */
    key: z.string().min(32).max(256),
    name: z.string().regex(MEMBER_NAME),
    /** It rises with each attempt. */
    link: count,
    /** Where it reaches keepers from. */
    vantage: z.string().max(256),
    is_leaving: z.boolean(),
  }),
  z.object({
    type: z.literal("beat"),
    is_leaving: z.boolean(),
    /** That of the last assignments that it has had on this link, and of the last whose amendments are in force. */
    revision: count.nullable(),
    applied: count,
    losses: z.array(z.object({ route, term, keeper_term: term.max(MAX_KEEPERS_TERM) })).max(MAX_ROUTES_PER_MEMBER),
  }),
  z.object({ type: z.literal("brief"), id: count, route }),
  /** By route, for boxes whose journals it cannot write itself. */
  z.object({ type: z.literal("events"), events: z.record(route, z.array(z.looseObject({ type: z.string() }))) }),
  /** It serves nothing any more, so nobody need wait for its lease. */
  z.object({ type: z.literal("left") }),
]);

const FROM_GATEWAY = z.discriminatedUnion("type", [
  z.object({ type: z.literal("welcome"), id: z.string(), lease_ms: count.min(1) }),
  z.object({ type: z.literal("refused"), message: z.string() }),
  z.object({ type: z.literal("renewed") }),
  z.object({
    type: z.literal("assignments"),
    revision: count,
    routes: z.array(
      z.object({ route, term, cut_term: term, sandbox_id: z.string(), generation: count, org: z.string() }),
    ),
    /** By org, for those that have had any. */
    amendments: z.record(z.string(), count),
    is_leaving: z.boolean(),
    /** Whether another member could take its routes. */
    has_successor: z.boolean(),
  }),
  /** Null if the route is not this member's, or cannot be read for now. */
  z.object({ type: z.literal("brief"), id: count, brief: z.custom<Brief | null>() }),
]);

export type FromMember = z.infer<typeof FROM_MEMBER>;
export type FromGateway = z.infer<typeof FROM_GATEWAY>;
export type Hello = Extract<FromMember, { type: "hello" }>;
export type Beat = Extract<FromMember, { type: "beat" }>;
export type RouteEvents = Extract<FromMember, { type: "events" }>["events"];
export type Assignments = Extract<FromGateway, { type: "assignments" }>;
export type Assignment = Assignments["routes"][number];

/** Keepers' addresses mean the same to processes for which this is the same: a cluster's, or one user's on one machine. */
export function vantage(isInCluster: boolean): string {
  return isInCluster ? "kubernetes" : `namespace ${bootId()} ${process.geteuid?.()}`;
}

export function readFromMember(data: Buffer): FromMember | undefined {
  return FROM_MEMBER.safeParse(parseJson(data)).data;
}

export function readFromGateway(data: Buffer): FromGateway | undefined {
  return FROM_GATEWAY.safeParse(parseJson(data)).data;
}

export function send(socket: WebSocket, message: FromMember | FromGateway): void {
  if (socket.readyState === socket.OPEN) socket.send(JSON.stringify(message));
}
