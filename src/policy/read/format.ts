// Every key of a policy file, and its type. docs/policy.schema.json says the same to editors.
import { MAX_PORT } from "./place.ts";
import {
  absentIfZero,
  anything,
  choice,
  exactText,
  type Format,
  flag,
  integer,
  label,
  list,
  named,
  orBare,
  type Read,
  record,
  text,
} from "./shape.ts";

const MAX_INT32 = 2 ** 31 - 1;
const MAX_UINT32 = 2 ** 32 - 1;

export const port = integer(1, MAX_PORT);
export const count = absentIfZero(integer(1, MAX_UINT32));
export const texts = list(text);

const globs = orBare("any", record({ any: list(exactText) }, { required: { any: "[a, b]" }, strict: true }), (glob) => [
  glob,
]);

const matcherFields = {
  method: text,
  path: text,
  query: named(globs),
  command: text,
  operation_type: text,
  operation_name: text,
  fields: texts,
  tool: globs,
  params: record(
    { name: globs },
    { strict: true, advice: { "*": 'Only a tool\'s "name" can be matched. Remove it.' } },
  ),
};

const matcher = record(matcherFields);
const denial = record({ ...matcherFields }, { advice: { allow: unwrap("allow"), deny: unwrap("deny") } });
const rule = record(
  { allow: matcher },
  { required: { allow: "{ method: GET, path: /** }" }, advice: { deny: 'Put what it holds in "deny_rules".' } },
);

function unwrap(key: string): string {
  return `Write a deny rule's keys directly in the list, with no "${key}" around them.`;
}

const USE_REST = 'Use "rest" to judge HTTP requests, or leave "protocol" out to allow them all.';

/** Those that a provider's profile has too. */
export const sharedEndpointFields = {
  host: text,
  port: absentIfZero(port),
  ports: list(port),
  protocol: choice(["tcp", "rest", "websocket", "graphql", "json-rpc", "mcp", "sql"], {
    anyCase: true,
    advice: { http: USE_REST, https: USE_REST, grpc: 'Leave "protocol" out: gRPC passes where nothing is inspected.' },
  }),
  path: text,
  tls: label,
  enforcement: choice(["enforce", "audit"]),
  access: choice(["read-only", "read-write", "full"]),
  rules: list(rule),
  deny_rules: list(denial),
  allowed_ips: texts,
  allow_encoded_slash: flag,
  persisted_queries: choice(["deny", "allow_registered"]),
  graphql_persisted_queries: named(record({ operation_type: text, operation_name: text, fields: texts })),
  graphql_max_body_bytes: count,
  mcp: record({ max_body_bytes: count, strict_tool_names: flag, allow_all_known_mcp_methods: flag }),
  request_body_credential_rewrite: flag,
  websocket_credential_rewrite: flag,
  allow_uninspected_credentials: flag,
  credential_signing: choice(["sigv4", "sigv4:body", "sigv4:no_body"]),
  signing_service: text,
  signing_region: text,
};

const endpoint = record({
  ...sharedEndpointFields,
  json_rpc: record({ max_body_bytes: count }),
  credential_binding: record({ provider: text }, { required: { provider: "github" } }),
});

export const binary = record({ path: text, harness: flag }, { required: { path: "/usr/bin/curl" } });

const entry = record({ name: label, endpoints: list(endpoint), binaries: list(binary) });

const middleware = record(
  {
    middleware: text,
    name: label,
    order: integer(-MAX_INT32 - 1, MAX_INT32),
    config: named(anything),
    on_error: choice(["fail_closed", "fail_open"]),
    endpoints: record({ include: texts, exclude: texts }, { required: { include: "[api.example.com]" } }),
  },
  { required: { middleware: "NAME", endpoints: "{ include: [api.example.com] }" } },
);

const policy = record(
  {
    version: anything,
    filesystem_policy: record({ include_workdir: flag, read_only: texts, read_write: texts }),
    landlock: record({ compatibility: choice(["best_effort", "hard_requirement"]) }),
    process: record({ run_as_user: label, run_as_group: label }),
    network_policies: named(entry),
    network_middlewares: named(middleware),
  },
  {
    required: { version: "1" },
    advice: {
      inference: "It is from an older form of the format. Remove it: inference.local is set up on the box, not here.",
      display_name: "If this is a provider's profile, give it to --provider instead.",
    },
  },
);

export const POLICY_FORMAT = { root: policy, lenient: false } satisfies Format;

export type WrittenPolicy = Read<typeof policy>;
export type WrittenEntry = Read<typeof entry>;
/** A profile spells the JSON-RPC limit in its own way. */
export type WrittenEndpoint = Read<typeof endpoint> & { json_rpc_max_body_bytes?: number };
export type WrittenMatcher = Read<typeof matcher>;
