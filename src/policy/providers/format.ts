// Every key of a provider's profile, and its type.
import { binary, count, port, sharedEndpointFields, texts } from "../read/format.ts";
import {
  absentIfZero,
  anything,
  choice,
  type Format,
  flag,
  label,
  list,
  named,
  orBare,
  type Read,
  record,
  text,
} from "../read/shape.ts";

const refresh = record(
  {
    strategy: choice([
      "static",
      "external",
      "oauth2_refresh_token",
      "oauth2_client_credentials",
      "google_service_account_jwt",
      "aws_sts_assume_role",
    ]),
    token_url: text,
    scopes: texts,
    refresh_before_seconds: count,
    max_lifetime_seconds: count,
    material: list(record({ name: text, description: text, required: flag, secret: flag })),
    additional_outputs: list(record({ output: text, credential: text })),
  },
  { required: { strategy: "static" } },
);

const tokenGrant = record({
  token_endpoint: text,
  audience: text,
  jwt_svid_audience: text,
  client_assertion_type: text,
  scopes: texts,
  cache_ttl_seconds: count,
  audience_overrides: list(record({ host: text, port: absentIfZero(port), path: text, audience: text, scopes: texts })),
});

const credential = record(
  {
    name: label,
    description: label,
    env_vars: texts,
    required: flag,
    auth_style: choice(["basic", "bearer", "header", "query", "path"], { anyCase: true }),
    header_name: text,
    query_param: text,
    path_template: text,
    refresh,
    token_grant: tokenGrant,
  },
  { required: { name: "api_key" } },
);

const endpoint = record(
  { ...sharedEndpointFields, json_rpc_max_body_bytes: count },
  {
    required: { host: "api.example.com" },
    advice: {
      json_rpc: 'In a profile, write "json_rpc_max_body_bytes".',
      credential_binding: "Remove it: a profile's endpoints get its credentials.",
    },
  },
);

const profile = record(
  {
    id: label,
    display_name: label,
    description: label,
    category: choice(["other", "inference", "agent", "source_control", "messaging", "data", "knowledge"]),
    inference_capable: flag,
    annotations: named(anything),
    resource_version: anything,
    discovery: record({ credentials: texts }),
    credentials: list(credential),
    endpoints: list(endpoint),
    binaries: list(orBare("path", binary)),
  },
  {
    required: { id: "my-api", display_name: "My API" },
    advice: { network_policies: "If this is a policy, give it to --policy instead." },
  },
);

export const PROFILE_FORMAT = { root: profile, lenient: true } satisfies Format;

export type WrittenProfile = Read<typeof profile>;
export type WrittenCredential = Read<typeof credential>;
