// The part of an endpoint that says where it leads: host, ports and addresses.

import { quoted } from "../../support/text.ts";
import { CONTROL_PORTS, canonicalAddress, parseRange, touchesBlocked } from "../addresses.ts";
import { hostPatternProblem, isHostPattern } from "../hosts.ts";
import { HOST_ALIAS, HOST_ALIASES, INFERENCE_HOST } from "../model.ts";
import type { Spot } from "./findings.ts";
import type { WrittenEndpoint } from "./format.ts";
import { normalHost, whyUnreachable } from "./place.ts";
import { valuesOf } from "./shape.ts";

/** A shorter prefix is more often a slip than a wish. */
const MIN_QUIET_PREFIX_LENGTH = 16;

function whyUseless(host: string): string | null {
  if (host.includes("://")) return 'Leave out the scheme, and put the port in "port".';
  if (/^([^:]*|\[.*\]):\d+$/.test(host)) return 'Put the port in "port".';
  if (host.includes("/")) return 'Put a path in "path" or "rules", and a range of addresses in "allowed_ips".';
  if (host === INFERENCE_HOST) return "That name is answered before the policy is asked. Remove the endpoint.";
  return whyUnreachable(host);
}

export function readHost(written: string, at: Spot): string {
  const host = normalHost(written);
  const error = hostPatternProblem(host);
  const cause = whyUseless(host);
  if (error) at.error(error);
  else if (cause) at.warn(`The host ${quoted(written)} never matches. ${cause}`);
  return host;
}

export function readPorts(written: WrittenEndpoint, host: string | null, at: Spot): number[] {
  const { port, ports = port ? [[port, at.in("port")] as const] : [] } = written;
  if (port && written.ports)
    at.in("port").warn('"port" is dropped, as "ports" is here too. Move it into that list.', "key");
  const reachesPublicOnly = host !== null && isHostPattern(host) && !written.allowed_ips;
  for (const [number, spot] of ports) {
    if (!CONTROL_PORTS.has(number) || reachesPublicOnly) continue;
    spot.warn(`Port ${number} is one that controls a cluster, and is always refused. Serve on another port.`);
  }
  return [...new Set(ports.map(([number]) => number))];
}

export function readAllowedIps({ allowed_ips, host }: WrittenEndpoint): string[] {
  const isAlias = HOST_ALIASES.includes(host?.toLowerCase() ?? "");
  const outcome = isAlias
    ? "and the host's alias does not go by it"
    : "so every connection to this endpoint is refused";
  for (const [text, at] of allowed_ips ?? []) {
    const range = parseRange(text);
    if (!range) {
      at.warn(`${quoted(text)} is not an address or a range, ${outcome}. Write it like "10.0.5.0/24".`);
    } else if (touchesBlocked(range)) {
      const wayOut = `Narrow it, or for this machine allow the host ${HOST_ALIAS}.`;
      at.warn(`${quoted(text)} takes in loopback, link-local or unspecified addresses, ${outcome}. ${wayOut}`);
    } else if (range.prefixLength < MIN_QUIET_PREFIX_LENGTH) {
      at.warn(`${quoted(text)} is a very wide range. Narrow it to /${MIN_QUIET_PREFIX_LENGTH} or longer if you can.`);
    }
  }
  return valuesOf(allowed_ips);
}

export function checkTcpHost(host: string | null, at: Spot): void {
  if (host !== null && canonicalAddress(host) === null && !host.endsWith(".")) return;
  at.in("host").error(
    '"protocol: tcp" needs a host name, with no dot at its end. For an address, leave "protocol" out.',
  );
}
