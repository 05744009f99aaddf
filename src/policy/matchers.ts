// Whether one endpoint allows, or denies, one thing that a request asks for.
import { compileGlob, type Glob } from "./glob.ts";
import { memoized } from "./memo.ts";
import type { Endpoint, Matcher, Operation } from "./model.ts";
import type { Parameters } from "./query.ts";

export const WEBSOCKET_TEXT = "WEBSOCKET_TEXT";
export const TOOL_CALL = "tools/call";
export const OPERATION_TYPES = ["query", "mutation", "subscription"];

const READS = ["GET", "HEAD", "OPTIONS"];
const HTTP_PRESETS = { "read-only": READS, "read-write": [...READS, "POST", "PUT", "PATCH"], full: ["*"] };
const WEBSOCKET_PRESETS = {
  "read-only": ["GET"],
  "read-write": ["GET", WEBSOCKET_TEXT],
  full: ["GET", WEBSOCKET_TEXT],
};
const GRAPHQL_PRESETS = { "read-only": ["query"], "read-write": ["query", "mutation"], full: OPERATION_TYPES };

export interface Question {
  isAllowedBy(endpoint: Endpoint): boolean;
  isDeniedBy(endpoint: Endpoint): boolean;
}

export interface HttpRequest {
  /** The canonical path, which alone an allow has to match; then its other readings, which a deny may match too. */
  paths: readonly [string, ...string[]];
  readings: readonly Parameters[];
}

export interface RpcCall {
  method: string;
  /** For MCP's `tools/call`. */
  tool?: string;
}

function anyValue(patterns: string[]): Glob {
  const globs = patterns.map((pattern) => compileGlob(pattern, "."));
  return (text) => globs.some((glob) => glob(text));
}

const globsOf = memoized(({ method, path, query, operationName, fields, tools }: Matcher) => ({
  path: path === null ? () => false : compileGlob(path, "/"),
  query: query.map(([key, patterns]) => ({ key, accepts: anyValue(patterns) })),
  operationName: compileGlob(operationName ?? "**", "."),
  field: anyValue(fields),
  tool: anyValue(tools),
  toolsMethod: anyValue(method?.startsWith("tools/") ? [method] : []),
}));

function coversMethod(listed: string | null, method: string): boolean {
  const name = listed?.toUpperCase();
  return name === "*" || name === method || (name === "GET" && method === "HEAD");
}

function presetMethods({ protocol, access }: Endpoint): string[] {
  if (access === null || protocol === "graphql") return [];
  return (protocol === "websocket" ? WEBSOCKET_PRESETS : HTTP_PRESETS)[access];
}

/** `method` is in upper case. */
export function httpQuestion(method: string, { paths, readings }: HttpRequest): Question {
  const allows = (matcher: Matcher) => {
    const { path, query } = globsOf(matcher);
    const fits = (reading: Parameters) => query.every(({ key, accepts }) => reading.get(key)?.every(accepts));
    return coversMethod(matcher.method, method) && path(paths[0]) && readings.every(fits);
  };
  const denies = (matcher: Matcher) => {
    const { path, query } = globsOf(matcher);
    const fits = (reading: Parameters) => query.every(({ key, accepts }) => reading.get(key)?.some(accepts));
    return coversMethod(matcher.method, method) && paths.some(path) && readings.some(fits);
  };
  return {
    isAllowedBy: (endpoint) =>
      presetMethods(endpoint).some((listed) => coversMethod(listed, method)) || endpoint.allow.some(allows),
    isDeniedBy: (endpoint) => endpoint.deny.some(denies),
  };
}

export function operationQuestion({ type, name, fields }: Operation): Question {
  const covers = (matcher: Matcher, quantifier: "every" | "some") => {
    const listedType = matcher.operationType?.toLowerCase();
    if (listedType !== "*" && listedType !== type.toLowerCase()) return false;
    const { operationName, field } = globsOf(matcher);
    if (!operationName(name ?? "")) return false;
    return matcher.fields.length === 0 || (fields.length > 0 && fields[quantifier](field));
  };
  return {
    isAllowedBy: ({ protocol, access, allow }) =>
      (protocol === "graphql" && access !== null && GRAPHQL_PRESETS[access].includes(type.toLowerCase())) ||
      allow.some((matcher) => covers(matcher, "every")),
    isDeniedBy: ({ deny }) => deny.some((matcher) => covers(matcher, "some")),
  };
}

export function jsonRpcQuestion({ method }: RpcCall): Question {
  const covers = (matcher: Matcher) => matcher.method === "*" || matcher.method === method;
  return {
    isAllowedBy: ({ protocol, allow }) => protocol === "json-rpc" && allow.some(covers),
    isDeniedBy: ({ protocol, deny }) => protocol === "json-rpc" && deny.some(covers),
  };
}

export function mcpQuestion({ method, tool }: RpcCall): Question {
  const namesTools = ({ tools }: Matcher) => tools.length > 0;
  const covers = (matcher: Matcher) => {
    const globs = globsOf(matcher);
    if (namesTools(matcher) && (tool === undefined || !globs.tool(tool))) return false;
    return matcher.method === null ? namesTools(matcher) : matcher.method === method || globs.toolsMethod(method);
  };
  return {
    isAllowedBy: ({ protocol, allow, allowAllMcpMethods }) =>
      protocol === "mcp" &&
      (allow.some(covers) || (allowAllMcpMethods && !(method === TOOL_CALL && allow.some(namesTools)))),
    isDeniedBy: ({ protocol, deny }) => protocol === "mcp" && deny.some(covers),
  };
}
