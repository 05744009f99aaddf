// How a request names a sandbox and a port of it.
import type { IncomingMessage } from "node:http";
import { MAX_PORT } from "../../policy/read/place.ts";
import { textOf } from "../../support/json.ts";
import type { Gateway } from "../gateway.ts";
import { hostnameOf, parsePreviewHostname } from "../ingress/names.ts";

/** Where E2B has a daemon in each sandbox. Here the gateway answers for it. */
export const ENVD_PORT = 49_983;
export const ADDRESS_HEADERS = ["e2b-sandbox-id", "e2b-sandbox-port"] as const;

export interface SandboxAddress {
  id: string;
  port: number;
  /** Otherwise it came to the gateway's own name, with headers. */
  isByName: boolean;
}

/** `getHost(port)` is PORT-ID, a dot, and this. */
export function sandboxDomain({ config, url }: Gateway): string {
  return url.port ? `${config.previewDomain}:${url.port}` : config.previewDomain;
}

export function sandboxAddressOf({ config }: Gateway, { headers }: IncomingMessage): SandboxAddress | null {
  const named = parsePreviewHostname(hostnameOf(headers.host) ?? "", config.previewDomain);
  if (named) return { id: named.workspaceId, port: named.port, isByName: true };
  const [id = "", digits] = ADDRESS_HEADERS.map((name) => textOf(headers[name]));
  const port = digits ? Number(digits) : ENVD_PORT;
  return id && Number.isInteger(port) && port > 0 && port <= MAX_PORT ? { id, port, isByName: false } : null;
}
