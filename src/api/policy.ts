// A policy file's content, as an object. The format is OpenShell's version 1; docs/policy.md gives its meaning.

export interface PolicyDocument {
  version: number;
  filesystem_policy?: { include_workdir?: boolean; read_only?: string[]; read_write?: string[] };
  landlock?: { compatibility?: "best_effort" | "hard_requirement" };
  process?: { run_as_user?: string; run_as_group?: string };
  network_policies?: Record<string, PolicyEntry>;
  /** These parse, but a box that would need one is refused. */
  network_middlewares?: Record<string, unknown>;
}

export interface PolicyEntry {
  name?: string;
  endpoints?: PolicyEndpoint[];
  /** With none, the entry matches no program. */
  binaries?: { path: string; harness?: boolean }[];
}

export interface PolicyEndpoint {
  host?: string;
  port?: number;
  ports?: number[];
  protocol?: "tcp" | "rest" | "websocket" | "graphql" | "json-rpc" | "mcp" | "sql";
  path?: string;
  tls?: string;
  /** Default: "audit", which blocks no request. */
  enforcement?: "enforce" | "audit";
  access?: "read-only" | "read-write" | "full";
  rules?: { allow: PolicyMatcher }[];
  deny_rules?: PolicyMatcher[];
  allowed_ips?: string[];
  allow_encoded_slash?: boolean;
  persisted_queries?: "deny" | "allow_registered";
  graphql_persisted_queries?: Record<string, { operation_type?: string; operation_name?: string; fields?: string[] }>;
  graphql_max_body_bytes?: number;
  json_rpc?: { max_body_bytes?: number };
  mcp?: { max_body_bytes?: number; strict_tool_names?: boolean; allow_all_known_mcp_methods?: boolean };
  request_body_credential_rewrite?: boolean;
  websocket_credential_rewrite?: boolean;
  allow_uninspected_credentials?: boolean;
  credential_binding?: { provider: string };
  /** These three parse, but a box that would need them is refused. */
  credential_signing?: string;
  signing_service?: string;
  signing_region?: string;
}

export interface PolicyMatcher {
  method?: string;
  path?: string;
  query?: Record<string, string | { any: string[] }>;
  command?: string;
  operation_type?: string;
  operation_name?: string;
  fields?: string[];
  tool?: string | { any: string[] };
  params?: { name?: string | { any: string[] } };
}
