// Hosts and ports as people write them.

import { domainToASCII } from "node:url";
import { invalid } from "../../support/failures.ts";
import { hostAndPort, quoted } from "../../support/text.ts";
import { SCHEME_PORTS } from "../../support/urls.ts";
import { canonicalAddress, isBlockedAddress } from "../addresses.ts";
import { hostPatternProblem } from "../hosts.ts";
import { HOST_ALIAS } from "../model.ts";

export const MAX_PORT = 65_535;
const MAX_NAME_LENGTH = 253;

export interface Place {
  host: string;
  port: number | null;
}

/** Lower case, in ASCII, and with an address in its one spelling. It need not be a valid host. */
export function normalHost(written: string): string {
  const host = written.toLowerCase();
  if (host.length > 4 * MAX_NAME_LENGTH) return host; // no name, and Punycode takes the square of its length
  const address = canonicalAddress(host.replace(/^\[(.*:.*)\]$/, "$1"));
  return address ?? (/^[\0-\x7f]*$|[\s/\\?#:@]/.test(host) ? host : domainToASCII(host) || host);
}

export function isLoopback(host: string): boolean {
  const isAddress = canonicalAddress(host) !== null;
  return isAddress ? /^127\.|^::1?$|^0\.0\.0\.0$/.test(host) : /(^|\.)localhost\.?$/.test(host);
}

/** Why no connection can have that normal host, or be allowed to it. A sound pattern passes. */
export function whyUnreachable(host: string): string | null {
  if (isLoopback(host)) {
    const wayOut = `For this machine, use --host-port PORT, or allow ${HOST_ALIAS} and connect to that.`;
    return `In a box, that is the box itself. ${wayOut}`;
  }
  if (canonicalAddress(host) !== null) {
    return isBlockedAddress(host) ? "That address is link-local or reserved, and always refused. Remove it." : null;
  }
  if (host.endsWith(".")) return "Remove the dot at its end.";
  if (host.startsWith(".")) return `For the names under a domain, write ${quoted(`**${host}`)}.`;
  if (host.length > MAX_NAME_LENGTH || !/^[\w*-]+(\.[\w*-]+)*$/.test(host)) {
    return 'Give one name such as "api.example.com", a pattern such as "*.example.com", or an IP address.';
  }
  return /(^|\.)\d+$|^\d+\.[\d.*]+$/.test(host)
    ? "An IPv4 address is four numbers from 0 to 255, with no wildcard or leading zero."
    : null;
}

function split(authority: string): [host: string, port?: string] {
  const colon = authority.lastIndexOf(":");
  const isBare = colon < 0 || authority.endsWith("]") || canonicalAddress(authority) !== null;
  return isBare ? [authority] : [authority.slice(0, colon), authority.slice(colon + 1)];
}

/** Reads `HOST[:PORT]`, or a URL with no path. `what` names the option that it was given to. */
export function parsePlace(text: string, what: string): Place {
  // Neither a password nor a query is shown back, as either may be a secret.
  const shown = quoted(text.replace(/^(\s*\w+:\/\/)?.*@/s, "$1…@").replace(/\?.+/s, "?…"));
  const refusal = (cause: string) => invalid(`${what} cannot take ${shown}. ${cause}`);
  const [, scheme, authority = "", rest = ""] = /^(?:([a-z][a-z\d+.-]*):\/\/)?([^/?#]*)(.*)$/is.exec(text.trim()) ?? [];
  if (authority.includes("@")) throw refusal("Leave out the user and the password.");
  const [writtenHost, writtenPort] = split(authority);
  const host = normalHost(writtenHost);
  if (/^\/\d+$/.test(rest) && !scheme && canonicalAddress(host) !== null) {
    throw refusal('For a range of addresses, use "allowed_ips" in a policy file (--policy).');
  }
  if (rest !== "" && rest !== "/") {
    throw refusal("Give the host alone. To allow only some paths, write a policy file (--policy).");
  }
  if (host === "*" || host === "**") throw refusal("To allow every public host, use --allow-internet.");
  const problem = whyUnreachable(host) ?? hostPatternProblem(host);
  if (problem) throw refusal(problem);
  if (writtenPort !== undefined) {
    const port = /^\d+$/.test(writtenPort) ? Number(writtenPort) : 0;
    if (port < 1 || port > MAX_PORT) throw refusal(`A port is one number from 1 to ${MAX_PORT}.`);
    return { host, port };
  }
  const port = scheme ? SCHEME_PORTS.get(scheme.toLowerCase()) : null;
  if (port === undefined) throw refusal("The port of that scheme is not known. Write HOST:PORT.");
  return { host, port };
}

/** What `parsePlace` reads back as that host and port. */
export function placeText(host: string, port: number | null): string {
  return port === null ? host : hostAndPort(host, port);
}
