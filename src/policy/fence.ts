// What an org's traffic is kept from, whatever its policies say: the gateway's machine and the networks round it.
import { canonicalAddress, destinationsOf, isInRange, isPublicAddress, parseRange, type Range } from "./addresses.ts";
import { endsInNumber } from "./hosts.ts";

export interface Fence {
  /** What the operator has opened, as `parseOpening` reads it. One that is malformed opens nothing. */
  open: readonly string[];
  /** The addresses of the machine's own interfaces, which may be public. */
  own: readonly string[];
  /** Ranges that are not public here, though they are elsewhere. */
  internal?: readonly string[];
}

export interface Opening {
  range: Range;
  /** Null for every port. */
  port: number | null;
}

const MAX_PORT = 65_535;
const UNSPECIFIED = ["0.0.0.0/8", "::"];
const LINK_LOCAL = ["169.254.0.0/16", "fe80::/10"];
// Those of Alibaba, Azure, Oracle, AWS and Google that are not link-local.
const METADATA = [
  "100.100.100.200",
  "168.63.129.16",
  "192.0.0.192",
  "fd00:c1::a9fe:a9fe",
  "fd00:ec2::/32",
  "fd20:ce::254",
];
const LOCALHOST_NAME = /(^|\.)localhost(\.localdomain)?$|^ip6-(localhost|loopback)$/;

let neverOpen: Range[] | undefined;

/** Read on first use, since Node takes milliseconds to compile its test for IPv6. */
function neverOpenRanges(): Range[] {
  neverOpen ??= [...UNSPECIFIED, ...LINK_LOCAL, ...METADATA].flatMap((text) => parseRange(text) ?? []);
  return neverOpen;
}

/**
 * A range or an address, with or without a port: "10.0.0.0/8", "10.0.0.0/8:443", "[::1]:5000", "[fd00::/8]:443".
 * Null if it is malformed, or has only addresses that can never be opened.
 */
export function parseOpening(text: string): Opening | null {
  const [, place = text, digits] = /^\[(.*:.*)\](?::(\d+))?$/.exec(text) ?? /^([^:]*):(\d+)$/.exec(text) ?? [];
  const [range, port] = [parseRange(place), digits === undefined ? null : Number(digits)];
  if (!range || (port !== null && (port < 1 || port > MAX_PORT))) return null;
  return neverOpenRanges().some(({ first, last }) => first <= range.first && range.last <= last)
    ? null
    : { range, port };
}

function hasOpening({ open }: Fence, address: string, port: number): boolean {
  return open.some((text) => {
    const opening = parseOpening(text);
    if (!opening || (opening.port ?? port) !== port) return false;
    // "::/0" spans the mapped form of every IPv4 address, which is not what its writer meant.
    const isOtherFamily = !address.includes(":") && opening.range.last - opening.range.first > 0xffff_ffffn;
    return !isOtherFamily && isInRange(opening.range, address);
  });
}

export function isInternal(address: string, ranges: readonly string[] = []): boolean {
  const inRange = (text: string) => [parseRange(text) ?? []].flat().some((range) => isInRange(range, address));
  return !isPublicAddress(address) || ranges.some(inRange);
}

/** Completes a refusal of that address and port. */
export function howToOpen(address: string, port: number): string {
  const opening = `${address.includes(":") ? `[${address}]` : address}:${port}`;
  return `A platform admin can add "${opening}" to the org's open_ranges`;
}

/** Null if the org may connect there. Otherwise the cause and the way out. */
export function whyFenced(fence: Fence, address: string, port: number): string | null {
  const destinations = destinationsOf(address);
  if (destinations.length === 0) return "It is no IP address, so it cannot be checked against the org's open_ranges";
  if (destinations.some((each) => neverOpenRanges().some((range) => isInRange(range, each)))) {
    return `${address} is link-local, unspecified or a metadata service, which the org's open_ranges can never open`;
  }
  for (const each of destinations) {
    const isOwn = fence.own.some((own) => canonicalAddress(own) === each);
    if ((isOwn || isInternal(each, fence.internal)) && !hasOpening(fence, each, port)) {
      return `${address} is ${isOwn ? "the gateway's own machine" : "not public"}. ${howToOpen(each, port)}`;
    }
  }
  return null;
}

/** Whether it passes by the operator's own choice, and not merely by being public. */
export function isOpened(fence: Fence, address: string, port: number): boolean {
  return hasOpening(fence, canonicalAddress(address) ?? address, port) && whyFenced(fence, address, port) === null;
}

/** Of all the addresses that a host has here. With none, it says whether the operator's proxy may be given the name. */
export function whyHostFenced(fence: Fence, host: string, addresses: readonly string[], port: number): string | null {
  for (const address of addresses) {
    const why = whyFenced(fence, address, port);
    if (why !== null) return why;
  }
  const name = host.toLowerCase().replace(/\.+$/, "");
  if (addresses.length > 0 || !(name.includes(":") || endsInNumber(name) || LOCALHOST_NAME.test(name))) return null;
  return (
    "A proxy would take that for an address or for itself. Use an address in the org's open_ranges, " +
    "which a platform admin sets"
  );
}
