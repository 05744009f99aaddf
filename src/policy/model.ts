// A policy once it has been read and checked: every default is filled in, and every name is in lower case.

/** The name of the host's loopback, and its other spelling. A policy that lists one allows both. */
export const HOST_ALIAS = "host.holdfast.internal";
export const HOST_ALIASES: readonly string[] = [HOST_ALIAS, "host.openshell.internal"];
/** It is answered before any policy is asked. */
export const INFERENCE_HOST = "inference.local";
/** A workspace's way to its gateway's API. No policy can allow it or refuse it, and it is never looked up. */
export const GATEWAY_HOST = "gateway.holdfast.internal";

export const ANY_PROGRAM = "/**";

export interface Policy {
  /** Null if the file has no `filesystem_policy`. */
  files: { readOnly: string[]; readWrite: string[]; includeWorkdir: boolean } | null;
  landlock: "best_effort" | "hard_requirement";
  /** "sandbox" or a number. */
  user: string | null;
  group: string | null;
  entries: Entry[];
}

export interface Entry {
  key: string;
  endpoints: Endpoint[];
  /** Exact paths and globs. */
  programs: string[];
}

export type Protocol = "tcp" | "rest" | "websocket" | "graphql" | "json-rpc" | "mcp" | "sql";

export interface Endpoint {
  /** A name, a pattern or an IP address without brackets. Null matches all of them but the host's aliases. */
  host: string | null;
  /** Null matches every port. No file can ask for that. */
  ports: number[] | null;
  protocol: Protocol | null;
  /** Null matches every path. */
  path: string | null;
  skipTls: boolean;
  enforce: boolean;
  access: "read-only" | "read-write" | "full" | null;
  allow: Matcher[];
  deny: Matcher[];
  /** As written. With none, and no host, only public addresses pass. */
  allowedIps: string[];
  /** Ranges that it does not lead to. No file can ask for these. */
  deniedIps?: string[];
  /** It takes no name, which would have to be looked up. Nor can a file ask for this. */
  byAddressOnly?: boolean;
  allowEncodedSlash: boolean;
  /** By hash or id. Empty unless `persisted_queries` is `allow_registered`. */
  persistedQueries: Map<string, Operation>;
  /** For GraphQL, JSON-RPC and MCP, whichever this is. */
  maxBodyBytes: number;
  strictToolNames: boolean;
  allowAllMcpMethods: boolean;
  rewriteBody: boolean;
  rewriteWebSocket: boolean;
  allowUninspectedCredentials: boolean;
  /** The provider whose secrets this endpoint gets. */
  credentialBinding: string | null;
}

/** Null, or an empty list, where the file leaves a key out. Methods and globs keep their case. */
export interface Matcher {
  method: string | null;
  path: string | null;
  /** Each key with its globs, of which any may match. */
  query: [key: string, globs: string[]][];
  operationType: string | null;
  operationName: string | null;
  fields: string[];
  /** From `tool` or `params.name`. */
  tools: string[];
}

export interface Operation {
  type: string;
  name: string | null;
  /** The root fields that it selects. */
  fields: string[];
}

/** An endpoint with every default: host and port only. */
export function plainEndpoint(host: string | null, ports: number[] | null): Endpoint {
  return {
    host,
    ports,
    protocol: null,
    path: null,
    skipTls: false,
    enforce: false,
    access: null,
    allow: [],
    deny: [],
    allowedIps: [],
    allowEncodedSlash: false,
    persistedQueries: new Map(),
    maxBodyBytes: 65_536,
    strictToolNames: true,
    allowAllMcpMethods: false,
    rewriteBody: false,
    rewriteWebSocket: false,
    allowUninspectedCredentials: false,
    credentialBinding: null,
  };
}

/** Whether requests to it are read and judged. SQL is not HTTP, so opening such a connection would only break it. */
export function isInspected({ protocol, skipTls }: Endpoint): boolean {
  return protocol !== null && protocol !== "tcp" && protocol !== "sql" && !skipTls;
}
