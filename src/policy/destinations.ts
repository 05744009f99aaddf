// Whether an allowed connection may go to the addresses that its name turned out to have.

import { hostAndPort, quoted } from "../support/text.ts";
import {
  CONTROL_PORTS,
  canonicalAddress,
  destinationsOf,
  isBlockedAddress,
  isInRange,
  isPublicAddress,
  parseRange,
  type Range,
  touchesBlocked,
} from "./addresses.ts";
import { canonicalHost, isHostPattern } from "./hosts.ts";
import { memoized } from "./memo.ts";
import { type Endpoint, HOST_ALIAS } from "./model.ts";
import type { Attempt, Denial, Passage } from "./verdicts.ts";

/** The ranges, or else the first item that is malformed or can never be allowed. */
const allowedRanges = memoized(({ allowedIps }: Endpoint): Range[] | string => {
  const ranges: Range[] = [];
  for (const text of allowedIps) {
    const range = parseRange(text);
    if (!range || touchesBlocked(range)) return text;
    ranges.push(range);
  }
  return ranges;
});

/** Null stands for one that is malformed, which may have meant any address. */
const deniedRanges = memoized(({ deniedIps = [] }: Endpoint) => deniedIps.map(parseRange));

function isDenied(endpoint: Endpoint, address: string): boolean {
  return deniedRanges(endpoint).some((range) => !range || destinationsOf(address).some((to) => isInRange(range, to)));
}

function objection(endpoint: Endpoint, { host, port }: Attempt, resolved: readonly string[]): string | null {
  const literal = canonicalAddress(host);
  const isNamed = endpoint.host !== null && !isHostPattern(endpoint.host);
  const mayBePrivate = isNamed || endpoint.allowedIps.length > 0;
  if (CONTROL_PORTS.has(port) && (mayBePrivate || literal !== null)) return `${port} is a cluster's control port`;
  if (canonicalHost(host) === HOST_ALIAS) return null;
  if (endpoint.byAddressOnly && literal === null) return "the box may reach only the names that it lists";

  const ranges = allowedRanges(endpoint);
  if (typeof ranges === "string") return `allowed_ips has ${quoted(ranges)}, which is malformed or always blocked`;
  for (const address of literal === null ? resolved : [literal, ...resolved]) {
    if (isBlockedAddress(address)) return `${address} is an address that no policy can allow`;
    if (literal !== null && canonicalAddress(address) !== literal) return `${address} is not the address asked for`;
    if (ranges.length > 0 && !ranges.some((range) => isInRange(range, address))) {
      return `${address} is outside allowed_ips`;
    }
    if (isDenied(endpoint, address)) return `${address} is in a range that the box is denied`;
    if (!mayBePrivate && !isPublicAddress(address)) {
      return `${address} is not public, so it needs an exact host or allowed_ips`;
    }
  }
  return null;
}

/**
 * Null if one of the passage's endpoints accepts every address. With no addresses, it judges what is known before
 * resolving. The host's alias leads where the owner says, so only its port is judged.
 */
export function judgeAddresses({ attempt, matches, rule }: Passage, addresses: readonly string[]): Denial | null {
  const objections = matches.map(({ endpoint }) => objection(endpoint, attempt, addresses));
  if (objections.includes(null)) return null;
  const detail = `${hostAndPort(attempt.host, attempt.port)} blocked: ${objections[0]}`;
  return { verdict: "deny", rule, reason: "ssrf_denied", detail };
}
