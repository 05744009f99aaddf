// Allow and deny rules, as each protocol reads them.

import { quoted } from "../../support/text.ts";
import { compileGlob, hasGlobSyntax } from "../glob.ts";
import { OPERATION_TYPES, TOOL_CALL, WEBSOCKET_TEXT } from "../matchers.ts";
import type { Endpoint, Matcher } from "../model.ts";
import type { Spot } from "./findings.ts";
import type { WrittenEndpoint, WrittenMatcher } from "./format.ts";
import { checkGlob, checkPathGlob, Scope } from "./path-globs.ts";
import { type Items, valuesOf } from "./shape.ts";
import { likelyWord, offer } from "./spelling.ts";

type Key = keyof WrittenMatcher;

const HTTP_KEYS: readonly Key[] = ["method", "path", "query"];
const GRAPHQL_KEYS: readonly Key[] = ["operation_type", "operation_name", "fields"];
const MCP_KEYS: readonly Key[] = ["method", "tool", "params"];
/** Those of HTTP and WebDAV. Node has a longer list, but loading it would slow every box's start. */
const METHODS =
  "GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY PURGE PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH".split(
    " ",
  );
/** Only for catching slips: the protocol may gain others. */
const MCP_METHODS = [
  ...["initialize", "ping", "tools/list", TOOL_CALL, "prompts/list", "prompts/get", "completion/complete"],
  ...["resources/list", "resources/read", "resources/subscribe", "resources/unsubscribe", "resources/templates/list"],
  ...["logging/setLevel", "notifications/initialized", "notifications/cancelled", "notifications/progress"],
];

function has(written: WrittenMatcher, keys: readonly Key[]): boolean {
  return keys.some((key) => key in written);
}

function toolsOf({ tool, params }: WrittenMatcher): string[] {
  return valuesOf((params?.name ?? tool)?.any);
}

export function checkOperationType(type: string | undefined, at: Spot): void {
  if (type === undefined) {
    if (at.isWhole) at.error(`This lacks "operation_type". ${offer("", OPERATION_TYPES)}`);
  } else if (!OPERATION_TYPES.includes(type.toLowerCase())) {
    at.in("operation_type").error(`There is no operation type ${quoted(type)}. ${offer(type, OPERATION_TYPES)}`);
  }
}

function checkHttp({ method, path, query }: WrittenMatcher, endpoint: Endpoint, at: Spot): void {
  const known = endpoint.protocol === "websocket" ? ["GET", WEBSOCKET_TEXT] : METHODS;
  if (at.isWhole && !(method && path)) {
    const lacking = [method ? [] : 'method: "*"', path ? [] : 'path: "**"'].flat().join(" and ");
    at.warn(`This rule never matches, as it needs both "method" and "path". To match any, add ${lacking}.`);
  }
  if (method && method !== "*" && !known.includes(method.toUpperCase())) {
    const likely = /^[\w-]+$/.test(method) ? likelyWord(method, known) : undefined;
    const wayOut = likely ? `Did you mean "${likely}"?` : 'Give each rule one method, such as GET, or "*".';
    at.in("method").warn(`${quoted(method)} is not a method of "protocol: ${endpoint.protocol}". ${wayOut}`);
  }
  const isSound = path && checkPathGlob(path, endpoint.allowEncodedSlash, at.in("path"));
  if (isSound && endpoint.path && !new Scope(endpoint.path).meets(new Scope(path))) {
    const scope = quoted(endpoint.path);
    at.in("path").warn(
      `This never matches, as the endpoint covers only ${scope}. Write the whole path, from its root.`,
    );
  }
  for (const [[, { any }], spot] of query ?? []) for (const glob of valuesOf(any)) checkGlob(glob, spot);
}

function checkGraphql(written: WrittenMatcher, endpoint: Endpoint, at: Spot): void {
  const isWebSocket = endpoint.protocol === "websocket";
  if (!isWebSocket || written.operation_type !== "*") checkOperationType(written.operation_type, at);
  if (isWebSocket && has(written, HTTP_KEYS)) {
    at.error('A GraphQL rule cannot also have "method", "path" or "query". Write two rules.');
  }
  if (written.operation_name) checkGlob(written.operation_name, at.in("operation_name"));
  for (const [glob, spot] of written.fields ?? []) checkGlob(glob, spot);
}

function checkJsonRpc({ method }: WrittenMatcher, at: Spot): void {
  if (!method && at.isWhole) at.error('A JSON-RPC rule needs "method". Name one, or write "*".');
  if (method && method !== "*" && hasGlobSyntax(method)) {
    at.in("method").error(`A JSON-RPC method cannot be a pattern such as ${quoted(method)}. Name one, or write "*".`);
  }
}

function checkMcpMethod(method: string, at: Spot): void {
  if (!hasGlobSyntax(method)) {
    const likely = MCP_METHODS.includes(method) ? undefined : likelyWord(method, MCP_METHODS);
    if (likely) at.warn(`${quoted(method)} is not a known MCP method. Did you mean "${likely}"?`);
  } else if (method.startsWith("tools/")) checkGlob(method, at);
  else
    at.error(
      'An MCP method is exact, or a pattern that begins "tools/". For all, set mcp.allow_all_known_mcp_methods.',
    );
}

function checkMcp(written: WrittenMatcher, endpoint: Endpoint, at: Spot): void {
  const { method, tool, params } = written;
  const tools = toolsOf(written);
  const toolsAt = params?.name ? at.in("params").in("name") : at.in("tool");
  if (method) checkMcpMethod(method, at.in("method"));
  else if (at.isWhole && !endpoint.allowAllMcpMethods) {
    at.error(`An MCP rule needs "method", such as "${TOOL_CALL}", unless mcp.allow_all_known_mcp_methods is true.`);
  }
  if (tool && params?.name) at.in("tool").error('"tool" and "params.name" are the same thing. Keep one.', "key");
  if (tools.length > 0 && method && method !== TOOL_CALL) {
    toolsAt.error(`Only "${TOOL_CALL}" has a tool. Change the method to that, or remove the tool.`);
  }
  if (!endpoint.strictToolNames && tools.some(hasGlobSyntax)) {
    toolsAt.error("A pattern for tools needs mcp.strict_tool_names. Leave that true, or name each tool.");
  }
  for (const glob of tools) checkGlob(glob, toolsAt);
}

/** Gives the keys that count. Null if nothing is inspected, which is said once for the whole endpoint. */
function check(written: WrittenMatcher, endpoint: Endpoint, at: Spot): readonly Key[] | null {
  const { protocol } = endpoint;
  if (protocol === "graphql" || (protocol === "websocket" && has(written, GRAPHQL_KEYS))) {
    checkGraphql(written, endpoint, at);
    return protocol === "graphql" ? GRAPHQL_KEYS : [...GRAPHQL_KEYS, ...HTTP_KEYS];
  }
  switch (protocol) {
    case "rest":
    case "websocket":
      checkHttp(written, endpoint, at);
      return HTTP_KEYS;
    case "json-rpc":
      checkJsonRpc(written, at);
      return ["method"];
    case "mcp":
      checkMcp(written, endpoint, at);
      return MCP_KEYS;
    default:
      return null;
  }
}

function readMatcher(written: WrittenMatcher, endpoint: Endpoint, at: Spot): Matcher {
  const { protocol } = endpoint;
  const keys = check(written, endpoint, at);
  const kept = { ...written };
  for (const key of Object.keys(written) as Key[]) {
    if (!keys || keys.includes(key)) continue;
    const isError = (protocol === "json-rpc" || protocol === "mcp") && [...HTTP_KEYS, ...MCP_KEYS].includes(key);
    const wayOut = key === "path" ? "Move it to the endpoint." : "Remove it, or change the protocol.";
    at.in(key)[isError ? "error" : "warn"](
      `"${key}" plays no part in a rule of "protocol: ${protocol}". ${wayOut}`,
      "key",
    );
    delete kept[key];
  }
  return {
    method: kept.method ?? null,
    path: kept.path ?? null,
    query: valuesOf(kept.query).map(([key, { any }]) => [key, valuesOf(any)]),
    operationType: kept.operation_type?.toLowerCase() ?? null,
    operationName: kept.operation_name ?? null,
    fields: valuesOf(kept.fields),
    tools: toolsOf(kept),
  };
}

function checkTogether(allow: Items<Matcher>, deny: Items<Matcher>, { protocol }: Endpoint): void {
  const all = [...allow, ...deny];
  if (protocol === "websocket" && all.some(([{ operationType }]) => operationType)) {
    for (const [{ method }, at] of allow) {
      if (method?.toUpperCase() !== WEBSOCKET_TEXT) continue;
      at.error(`Allowing ${WEBSOCKET_TEXT} would let every message past the GraphQL rules. Remove one or the other.`);
    }
  }
  if (protocol === "mcp" && allow.some(([{ tools }]) => tools.length > 0)) {
    for (const [{ method, tools }, at] of all) {
      if (tools.length > 0 || !at.isWhole || (method && !compileGlob(method, ".")(TOOL_CALL))) continue;
      at.error(
        'This rule covers every tool, and so undoes those that allow some by name. Give it a "tool", or remove it.',
      );
    }
  }
}

/** `endpoint` has all but its rules. */
export function readRules(written: WrittenEndpoint, endpoint: Endpoint, at: Spot): Pick<Endpoint, "allow" | "deny"> {
  const allows: Items<WrittenMatcher> = (written.rules ?? []).flatMap(([{ allow }, spot]) =>
    allow ? [[allow, spot.in("allow")]] : [],
  );
  const allEmpty = allows.every(([matcher]) => Object.keys(matcher).length === 0);
  if (allows.length > 0 && allEmpty && at.in("rules").isWhole && !endpoint.allowAllMcpMethods) {
    at.in("rules").error('Every rule is empty, so nothing is allowed. Say what to allow, or use "access".');
    return { allow: [], deny: [] };
  }
  const [allow = [], deny = []] = [allows, written.deny_rules ?? []].map(
    (items): Items<Matcher> => items.map(([matcher, spot]) => [readMatcher(matcher, endpoint, spot), spot]),
  );
  checkTogether(allow, deny, endpoint);
  return { allow: valuesOf(allow), deny: valuesOf(deny) };
}
