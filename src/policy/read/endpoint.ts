// One endpoint, of a policy or of a provider's profile.
import { quoted } from "../../support/text.ts";
import { type Endpoint, isInspected, type Operation, plainEndpoint } from "../model.ts";
import { checkTcpHost, readAllowedIps, readHost, readPorts } from "./destination.ts";
import type { Spot } from "./findings.ts";
import type { WrittenEndpoint } from "./format.ts";
import { checkOperationType, readRules } from "./matchers.ts";
import { checkPathGlob } from "./path-globs.ts";
import { valuesOf } from "./shape.ts";
import { likelyWord } from "./spelling.ts";

export interface ReadEndpoint {
  endpoint: Endpoint;
  written: WrittenEndpoint;
  at: Spot;
}

type Key = keyof WrittenEndpoint;

const QUIET_TLS = ["skip", "terminate", "auto"];
const JUDGING_KEYS: readonly Key[] = ["access", "rules", "deny_rules", "enforcement"];
const GRAPHQL_KEYS: readonly Key[] = ["persisted_queries", "graphql_persisted_queries", "graphql_max_body_bytes"];
const JSON_RPC_KEYS: readonly Key[] = ["json_rpc", "json_rpc_max_body_bytes"];
const REWRITE_KEYS: readonly Key[] = ["request_body_credential_rewrite", "websocket_credential_rewrite"];
const SIGNING_KEYS: readonly Key[] = ["credential_signing", "signing_service", "signing_region"];
const REQUEST_KEYS: readonly Key[] = [
  ...(["path", "allow_encoded_slash", "mcp"] as const),
  ...[JUDGING_KEYS, GRAPHQL_KEYS, JSON_RPC_KEYS, REWRITE_KEYS, SIGNING_KEYS].flat(),
];

function present(written: WrittenEndpoint, keys: readonly Key[]): Key[] {
  return keys.filter((key) => written[key]);
}

function checkTls(tls: string | undefined, at: Spot): void {
  if (tls === undefined || QUIET_TLS.includes(tls)) return;
  const likely = likelyWord(tls, QUIET_TLS);
  const wayOut = likely ? `Did you mean "${likely}"?` : 'Remove it, or write "skip" to leave the traffic unopened.';
  at.in("tls").warn(`${quoted(tls)} changes nothing: TLS is still opened where a rule or a secret needs it. ${wayOut}`);
}

function checkWhatAllows({ endpoint, written, at }: ReadEndpoint): void {
  const { protocol, allowAllMcpMethods } = endpoint;
  const isRpc = protocol === "json-rpc" || protocol === "mcp";
  if (written.access && written.rules) {
    at.in("access").error(
      '"access" and "rules" cannot stand together. Keep one; "deny_rules" can narrow "access".',
      "key",
    );
  } else if (written.access && isRpc) {
    at.in("access").error(`"protocol: ${protocol}" has no presets. Use "rules" in place of "access".`, "key");
  }
  if (!at.isWhole) return;
  if (protocol === null && written.deny_rules) {
    at.in("deny_rules").error('"deny_rules" needs a protocol, and something to narrow. Add "protocol: rest".', "key");
  } else if (protocol !== null && !written.access && !written.rules && !allowAllMcpMethods) {
    const other = protocol === "mcp" ? ", or set mcp.allow_all_known_mcp_methods" : isRpc ? "" : ' or "access"';
    at.in("protocol").error(`"protocol: ${protocol}" needs something that allows requests. Add "rules"${other}.`);
  }
}

function checkEnforcement({ endpoint, written, at }: ReadEndpoint): void {
  const { protocol, enforce } = endpoint;
  const [key] = present(written, JUDGING_KEYS);
  if (protocol === "sql" && enforce) {
    at.in("enforcement").error('SQL is not inspected, so it cannot be enforced. Use "audit", or "protocol: tcp".');
    return;
  }
  // Deny rules with no protocol are an error already.
  if (!at.isWhole || !key || (protocol === null && written.deny_rules)) return;
  if (protocol === null) {
    const wayOut = 'Add "protocol: rest" and "enforcement: enforce", or remove it.';
    at.in(key).warn(
      `"${key}" restricts nothing, as the endpoint has no protocol. It can only widen an inspected one of the same host. ${wayOut}`,
      "key",
    );
  } else if (endpoint.skipTls) {
    at.in(key).warn(`"${key}" restricts nothing, as "tls: skip" leaves requests unread. Remove one of them.`, "key");
  } else if (protocol === "sql") {
    at.in(key).warn(`"${key}" restricts nothing, as SQL is not inspected. Limit the database's user instead.`, "key");
  }
}

function checkAudit({ endpoint, written, at }: ReadEndpoint): void {
  if (!at.isWhole || !isInspected(endpoint) || endpoint.enforce) return;
  at.in(written.enforcement ? "enforcement" : "protocol").warn(
    'This endpoint only audits: a request that its rules forbid is logged and sent on. Set "enforcement: enforce".',
  );
}

function checkUnused({ endpoint, written, at }: ReadEndpoint, bindsSecrets: boolean): void {
  const { protocol } = endpoint;
  if (!at.isWhole) return;
  const unused = (keys: readonly Key[], cause: string) => {
    for (const key of present(written, keys)) at.in(key).warn(`"${key}" has no effect ${cause}`, "key");
  };
  if (!isInspected(endpoint)) {
    const cause = 'where requests are not inspected. Set a protocol and no "tls: skip", or remove it.';
    unused(bindsSecrets && !endpoint.skipTls ? ["allow_encoded_slash"] : ["allow_encoded_slash", "path"], cause);
  }
  if (endpoint.skipTls) unused([...REWRITE_KEYS, "credential_binding"], 'under "tls: skip". Remove one of them.');
  if (protocol !== "graphql" && protocol !== "websocket")
    unused(GRAPHQL_KEYS, 'without "protocol: graphql". Remove it.');
  else if (written.persisted_queries !== "allow_registered" && written.graphql_persisted_queries?.length) {
    unused(["graphql_persisted_queries"], 'without "persisted_queries: allow_registered". Add that.');
  }
  if (protocol !== "json-rpc" && protocol !== "mcp") {
    unused([...JSON_RPC_KEYS, "mcp"], 'unless the protocol is "json-rpc" or "mcp". Remove it.');
  } else if (written.mcp) unused(JSON_RPC_KEYS, 'beside "mcp". Put the limit in mcp.max_body_bytes.');
}

function checkMcpOptions({ endpoint, written, at }: ReadEndpoint): void {
  if (endpoint.protocol === "mcp" || (endpoint.protocol === null && !at.isWhole)) return;
  for (const key of ["strict_tool_names", "allow_all_known_mcp_methods"] as const) {
    if (written.mcp?.[key] === undefined) continue;
    at.in("mcp").in(key).error(`"${key}" needs "protocol: mcp". Set that, or remove it.`, "key");
  }
}

function checkSigning({ written, at }: ReadEndpoint): void {
  const [key] = present(written, SIGNING_KEYS);
  if (!key) return;
  at.in(key).unsupported(
    `Holdfast does not sign requests, so it cannot honour "${key}". Remove it, and sign in the box.`,
  );
  if (!written.credential_signing) return;
  if (!written.signing_service && at.isWhole)
    at.in(key).error('Signing needs "signing_service", such as "s3". Add it.');
  if (written.request_body_credential_rewrite) {
    at.in(key).error('A signed body cannot be rewritten. Remove this or "request_body_credential_rewrite".');
  }
}

function readPersistedQueries({
  graphql_persisted_queries,
  persisted_queries,
}: WrittenEndpoint): Map<string, Operation> {
  const operations = new Map<string, Operation>();
  for (const [[id, { operation_type, operation_name, fields }], at] of graphql_persisted_queries ?? []) {
    checkOperationType(operation_type, at);
    if (persisted_queries !== "allow_registered") continue;
    operations.set(id, {
      type: operation_type?.toLowerCase() ?? "",
      name: operation_name ?? null,
      fields: valuesOf(fields),
    });
  }
  return operations;
}

function bodyLimit(written: WrittenEndpoint): number | undefined {
  const { protocol, mcp, json_rpc } = written;
  if (protocol === "graphql" || protocol === "websocket") return written.graphql_max_body_bytes;
  if (protocol !== "json-rpc" && protocol !== "mcp") return undefined;
  return mcp ? mcp.max_body_bytes : (json_rpc?.max_body_bytes ?? written.json_rpc_max_body_bytes);
}

function modelOf(written: WrittenEndpoint, at: Spot): Endpoint {
  const host = written.host ? readHost(written.host, at.in("host")) : null;
  const plain = plainEndpoint(host, readPorts(written, host, at));
  return {
    ...plain,
    protocol: written.protocol ?? null,
    path: written.path ?? null,
    skipTls: written.tls === "skip",
    enforce: written.enforcement === "enforce",
    access: written.access ?? null,
    allowedIps: readAllowedIps(written),
    allowEncodedSlash: written.allow_encoded_slash ?? false,
    persistedQueries: readPersistedQueries(written),
    maxBodyBytes: bodyLimit(written) ?? plain.maxBodyBytes,
    strictToolNames: written.mcp?.strict_tool_names ?? true,
    allowAllMcpMethods: written.protocol === "mcp" && (written.mcp?.allow_all_known_mcp_methods ?? false),
    rewriteBody: written.request_body_credential_rewrite ?? false,
    rewriteWebSocket: written.websocket_credential_rewrite ?? false,
    allowUninspectedCredentials: written.allow_uninspected_credentials ?? false,
    credentialBinding: written.credential_binding?.provider ?? null,
  };
}

/** `bindsSecrets` is for a profile with credentials, where `path` also says which requests get them. */
export function readEndpoint(written: WrittenEndpoint, at: Spot, bindsSecrets: boolean): ReadEndpoint {
  const endpoint = modelOf(written, at);
  const read = { endpoint, written, at };
  const { host, path } = endpoint;
  if (at.isWhole && host === null && !written.allowed_ips) {
    at.error('This endpoint lacks "host". Add one, or "allowed_ips" for any name that leads to those addresses.');
  }
  if (at.isWhole && !endpoint.ports?.length)
    at.error('This endpoint lacks a port. Add "port: 443", or "ports: [80, 443]".');
  checkTls(written.tls, at);
  if (endpoint.protocol === "tcp") {
    if (host !== null || at.isWhole) checkTcpHost(host, at);
    for (const key of present(written, REQUEST_KEYS)) {
      at.in(key).error(`"${key}" is about requests, and "protocol: tcp" has none. Remove one of them.`, "key");
    }
    return read;
  }
  if (path?.startsWith("/")) checkPathGlob(path, endpoint.allowEncodedSlash, at.in("path"));
  else if (path && path !== "**") at.in("path").error(`The path ${quoted(path)} must begin with "/", or be "**".`);
  checkWhatAllows(read);
  checkEnforcement(read);
  checkAudit(read);
  checkMcpOptions(read);
  checkUnused(read, bindsSecrets || endpoint.credentialBinding !== null);
  checkSigning(read);
  Object.assign(endpoint, readRules(written, endpoint, at));
  return read;
}
