// What a policy must say to allow one event. The box chose the event's strings, so none may act as a pattern.

import type { DenialCode, NetworkCall, NetworkEvent } from "../api/network.ts";
import type { PolicyMatcher } from "../api/policy.ts";
import { CONTROL_PORTS } from "./addresses.ts";
import { STRICT_TOOL_NAME } from "./calls/rpc.ts";
import { escapeGlob, hasGlobSyntax } from "./glob.ts";
import { canonicalHost, isHostPattern } from "./hosts.ts";
import { OPERATION_TYPES, TOOL_CALL, WEBSOCKET_TEXT } from "./matchers.ts";
import { GATEWAY_HOST, INFERENCE_HOST } from "./model.ts";
import { canonicalTarget } from "./paths.ts";
import { MAX_PORT, whyUnreachable } from "./read/place.ts";

const GRAPHQL_NAME = /^[A-Za-z_]\w*$/;
const ALLOWABLE: readonly (DenialCode | null)[] = [
  null,
  "endpoint_not_listed",
  "program_not_listed",
  "policy_denied",
  "upstream_failed",
];

export interface RequestNeed {
  method: string;
  path: string;
  protocol: "rest" | "websocket" | "graphql" | "json-rpc" | "mcp";
  /** One for each call. */
  calls: PolicyMatcher[];
}

export interface Need {
  program: string;
  host: string;
  port: number;
  /** Null for a connection. */
  request: RequestNeed | null;
}

function operationMatcher({ operation_type = "", operation_name, fields = [] }: NetworkCall): PolicyMatcher | null {
  const names = operation_name === undefined ? fields : [operation_name, ...fields];
  if (!OPERATION_TYPES.includes(operation_type) || fields.length === 0) return null;
  if (!names.every((name) => GRAPHQL_NAME.test(name))) return null;
  return { operation_type, ...(operation_name ? { operation_name } : {}), fields: fields.toSorted() };
}

/** These names cannot be escaped: a policy refuses a pattern there, or reads it as one. */
function rpcMatcher({ method = "", tool = "" }: NetworkCall, isMcp: boolean): PolicyMatcher | null {
  if (!/^[!-~]+$/.test(method) || hasGlobSyntax(method)) return null;
  if (!isMcp || method !== TOOL_CALL) return { method };
  return STRICT_TOOL_NAME.test(tool) ? { method, tool } : null;
}

function protocolOf({ protocol, method }: NetworkEvent): RequestNeed["protocol"] {
  if (method === WEBSOCKET_TEXT || (protocol === "websocket" && method === "GET")) return "websocket";
  return protocol === "graphql" || protocol === "json-rpc" || protocol === "mcp" ? protocol : "rest";
}

function requestNeed(event: NetworkEvent, method: string, path: string): RequestNeed | string {
  const target = canonicalTarget(path);
  if (!/^[A-Z][A-Z_-]*$/.test(method) || "flaw" in target || target.path !== path) return "The request is malformed.";
  const protocol = protocolOf(event);
  if (protocol === "rest") return { method, path, protocol, calls: [] };
  // Such a path would be an endpoint's, and overlap others even when escaped.
  if (hasGlobSyntax(path)) return 'Its path has a "*". Write the endpoint by hand.';
  const isRpc = protocol === "json-rpc" || protocol === "mcp";
  const calls = (event.calls ?? []).map((call) =>
    isRpc ? rpcMatcher(call, protocol === "mcp") : operationMatcher(call),
  );
  if (!calls.every((call) => call !== null)) return "No rule can name exactly what it called.";
  const needsNoCall = protocol === "mcp" && (method === "DELETE" || event.reason !== "policy_denied");
  if (calls.length === 0 && protocol !== "websocket" && !needsNoCall) return "It has no call that a rule could name.";
  return { method, path, protocol, calls };
}

function whyNotHost(host: string, port: number): string | null {
  if (host === INFERENCE_HOST) return "That name is routed by --inference, and not by a policy.";
  if (host === GATEWAY_HOST) return "That name is routed by a gateway, and not by a policy.";
  if (isHostPattern(host) || !Number.isInteger(port) || port < 1 || port > MAX_PORT) return "There is no such place.";
  return whyUnreachable(host) ?? (CONTROL_PORTS.has(port) ? "That port controls a cluster." : null);
}

/** A string says why no policy can, or should, allow it. */
export function needOf(event: NetworkEvent): Need | string {
  const { program, port, method, path, reason } = event;
  const host = canonicalHost(event.host);
  const obstacle = whyNotHost(host, port);
  if (obstacle) return obstacle;
  if (!ALLOWABLE.includes(reason)) return `It was refused as ${reason}, and not for want of a rule.`;
  if (!program?.startsWith("/") || /[\p{Cc}\p{Cs}]/u.test(program)) return "Its program could not be identified.";
  const request = method === null ? null : requestNeed(event, method, path ?? "");
  if (typeof request === "string") return request;
  // A program's path is a glob only if it has a star.
  return { program: program.includes("*") ? escapeGlob(program) : program, host, port, request };
}
