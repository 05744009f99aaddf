import type { PolicyDocument } from "./policy.ts";

/** What a box may reach. With none of these, it reaches nothing. */
export interface NetworkOptions {
  /** A policy file's path, or the same data as an object. */
  policy?: string | PolicyDocument;
  /** `HOST[:PORT]`, for any program. Without a port, 80 and 443. */
  allow?: readonly string[];
  /** Any public address, for any program. */
  allowInternet?: boolean;
  /** Named sets of hosts, such as "github" or "npm". */
  presets?: readonly string[];
  secrets?: readonly Secret[];
  /** Provider profiles, by name, by a file's path or as data. Their values come from `env` or this process's environment. */
  providers?: readonly (string | object)[];
  /** Where `https://inference.local` leads. */
  inference?: Inference;
  /** Ports of the host that lead to the box's localhost, while it runs. */
  ports?: readonly PublishedPort[];
  /** Ports of the box's localhost that lead to the same port of the host's. */
  hostPorts?: readonly number[];
  /** What `host.holdfast.internal` and `hostPorts` lead to. Default: HOLDFAST_HOST_ADDRESS, or the host's loopback. */
  hostAddress?: string;
}

export interface Secret {
  /** The variable that holds the placeholder in the box. */
  name: string;
  /** `HOST[:PORT]`: the only places that get the value. */
  hosts: readonly string[];
  /** Default: this process's variable of that name. */
  value?: string;
  /** Gives it the same placeholder in every box, for a program that stores its key or asks about a new one. */
  stable?: boolean;
}

export interface Inference {
  /** The API's base, such as "https://api.openai.com/v1". */
  url: string;
  /** Default: "openai". */
  api?: "openai" | "anthropic";
  /** Replaces the model that a request names. */
  model?: string;
  key?: string;
}

export interface PublishedPort {
  host: number;
  box: number;
  /** The host's address to listen on. Default: "127.0.0.1". */
  address?: string;
}

export interface NetworkInfo {
  /** It rises with every change. */
  revision: number;
  policy: PolicyDocument | null;
  /** With the hosts of presets. */
  allow: string[];
  allowInternet: boolean;
  /** Their ids. */
  providers: string[];
  /** A provider's secret has no hosts of its own. */
  secrets: Pick<Secret, "name" | "hosts">[];
  inference: Omit<Inference, "key"> | null;
  ports: Required<PublishedPort>[];
  hostPorts: number[];
}

/** Stable names for why something was refused. Later releases may add to them. */
export type DenialCode =
  /** No entry has that host and port. */
  | "endpoint_not_listed"
  /** One has, but not for that program. */
  | "program_not_listed"
  /** The listed program is no longer the file that it was at its first use. */
  | "program_changed"
  /** The name leads to an address, or names a port, that is not allowed. */
  | "ssrf_denied"
  /** No rule allows the request or the message, or a deny rule matches it. */
  | "policy_denied"
  /** The Host header or the TLS server name is not the host that was connected to. */
  | "request_authority_mismatch"
  | "invalid_request_target"
  /** Malformed HTTP, GraphQL or JSON-RPC. */
  | "invalid_request"
  | "unsupported_l7_protocol"
  /** A placeholder was sent to a host that its secret is not for. */
  | "credential_endpoint_mismatch"
  | "credential_unavailable"
  /** The box's record, or the key to its secrets, cannot be read. */
  | "policy_unavailable"
  | "limit_exceeded"
  /** It was allowed, but the name has no address, the server did not answer, or its certificate is not trusted. */
  | "upstream_failed";

/** What a GraphQL, JSON-RPC or MCP request asked for, in the words of the rule that would allow it. */
export interface NetworkCall {
  operation_type?: string;
  operation_name?: string;
  fields?: string[];
  method?: string;
  tool?: string;
}

/** One decision on a connection, a request or a WebSocket message. */
export interface NetworkEvent {
  /** Later releases may add other types. */
  type: "network";
  /** In ISO 8601. */
  time: string;
  /** The executable's path in the box. Null if it could not be told. */
  program: string | null;
  host: string;
  port: number;
  /** Null for a connection. "WEBSOCKET_TEXT" for a message. */
  method: string | null;
  /** Canonical, and without the query. */
  path: string | null;
  /** The key of the policy's entry that decided. Null if none matched. An org's ceiling is "ceiling" or "ceiling:KEY". */
  rule: string | null;
  /** "audit" is a denial that was only logged, and "error" a failure of something that was allowed. */
  verdict: "allow" | "deny" | "audit" | "error";
  /** Null when allowed. */
  reason: DenialCode | null;
  detail: string | null;
  /** The protocol that a request was read as. */
  protocol?: string;
  calls?: NetworkCall[];
}
