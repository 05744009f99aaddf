// Classes of IP addresses. An address is a 128-bit number here, and an IPv4 address is its IPv4-mapped form.
import { isIPv4, isIPv6 } from "node:net";

/** Those of etcd, the Kubernetes API and the kubelet. */
export const CONTROL_PORTS: ReadonlySet<number> = new Set([2379, 2380, 6443, 10250, 10255]);

// The longest IPv6 spelling, with room for a zone.
const MAX_ADDRESS_LENGTH = 80;
const IPV4_MASK = 0xffff_ffffn;
const MAPPED_PREFIX = 0xffffn << 32n;

export interface Range {
  first: bigint;
  last: bigint;
  /** As written: out of 32 for IPv4, and out of 128 for IPv6. */
  prefixLength: number;
}

function ipv4Number(text: string): number {
  return text.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
}

function ipv6Groups(text: string): number[] {
  if (text === "") return [];
  return text.split(":").flatMap((group) => {
    if (!group.includes(".")) return Number.parseInt(group, 16);
    const ipv4 = ipv4Number(group);
    return [ipv4 >>> 16, ipv4 & 0xffff];
  });
}

function numberOf(text: string): bigint {
  if (!text.includes(":")) return MAPPED_PREFIX | BigInt(ipv4Number(text));
  const [withoutZone = ""] = text.split("%");
  const [head = [], tail = []] = withoutZone.split("::").map(ipv6Groups);
  const groups = [...head, ...Array<number>(8 - head.length - tail.length).fill(0), ...tail];
  return groups.reduce((sum, group) => (sum << 16n) | BigInt(group), 0n);
}

// Node's test for IPv6 takes milliseconds to compile, so it is left alone until a text could be that.
function parseAddress(text: string): bigint | null {
  // Node takes 8 ms to compile its pattern for IPv6, which HOST:PORT can be spared.
  const isAddress = text.length <= MAX_ADDRESS_LENGTH && (/:.*:/.test(text) ? isIPv6(text) : isIPv4(text));
  return isAddress ? numberOf(text) : null;
}

/** The one spelling of an address: dotted if it is IPv4 or IPv4-mapped, and with no zone. Null for a name. */
export function canonicalAddress(text: string): string | null {
  const address = parseAddress(text);
  return address === null ? null : spelt(address);
}

function spelt(address: bigint): string {
  if ((address & ~IPV4_MASK) === MAPPED_PREFIX) {
    return [24n, 16n, 8n, 0n].map((shift) => (address >> shift) & 0xffn).join(".");
  }
  const groups = address.toString(16).padStart(32, "0").match(/.{4}/g) ?? [];
  return new URL(`http://[${groups.join(":")}]`).hostname.slice(1, -1);
}

/** Of a text that is known to be an address: 4 bytes or 16, as it is spelt. */
export function addressBytes(text: string): Buffer {
  return Buffer.from(numberOf(text).toString(16).padStart(32, "0"), "hex").subarray(-widthOf(text) / 8);
}

function widthOf(base: string): number {
  return base.includes(":") ? 128 : 32;
}

function rangeAt(base: string, prefixLength: number): Range {
  const [address, hostBits] = [numberOf(base), (1n << BigInt(widthOf(base) - prefixLength)) - 1n];
  return { first: address & ~hostBits, last: address | hostBits, prefixLength };
}

/** A CIDR range, or one address. */
export function parseRange(text: string): Range | null {
  const [base = "", length = String(widthOf(base)), ...excess] = text.split("/");
  const isSound = !base.includes("%") && parseAddress(base) !== null && excess.length === 0 && /^\d{1,3}$/.test(length);
  return isSound && Number(length) <= widthOf(base) ? rangeAt(base, Number(length)) : null;
}

function known(text: string): Range {
  const [base = "", length] = text.split("/");
  return rangeAt(base, Number(length));
}

const THIS_NETWORK = known("0.0.0.0/8");
const NAT64 = known("64:ff9b::/96");
const LOCAL_NAT64 = known("64:ff9b:1::/48");
const SIX_TO_FOUR = known("2002::/16");
const TEREDO = known("2001::/32");
const ENDING_IN_IPV4 = [NAT64, known("::/96"), known("::ffff:0:0:0/96")];
const BLOCKED = [THIS_NETWORK, ...["127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10"].map(known)];
const PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "fec0::/10"];
const DOCUMENTATION = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32"];
const RESERVED = ["192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4"];
const MULTICAST = ["224.0.0.0/4", "ff00::/8"];
const NOT_PUBLIC = [...BLOCKED, LOCAL_NAT64, ...[PRIVATE, DOCUMENTATION, RESERVED, MULTICAST].flat().map(known)];

function holds(range: Range, address: bigint): boolean {
  return range.first <= address && address <= range.last;
}

function ipv4At(address: bigint, shift: bigint): bigint {
  return MAPPED_PREFIX | ((address >> shift) & IPV4_MASK);
}

/** A site chooses its own prefix length, which the address does not reveal, so every layout of RFC 6052 is read. */
function localNat64Targets(address: bigint): bigint[] {
  const withoutReservedOctet = ((address >> 64n) << 56n) | (address & ((1n << 56n) - 1n));
  const readings = [40n, 32n, 24n, 0n].map((shift) => ipv4At(withoutReservedOctet, shift));
  // A reading that begins with zero is most likely the padding of another layout.
  const likely = readings.filter((reading) => !holds(THIS_NETWORK, reading));
  return likely.length > 0 ? likely : readings;
}

/** The IPv4 addresses that a translator or a tunnel would take it to. */
function embeddedIn(address: bigint): bigint[] {
  if (ENDING_IN_IPV4.some((range) => holds(range, address))) return [ipv4At(address, 0n)];
  if (holds(SIX_TO_FOUR, address)) return [ipv4At(address, 80n)];
  if (holds(TEREDO, address)) return [ipv4At(address, 64n), ipv4At(~address, 0n)];
  return holds(LOCAL_NAT64, address) ? localNat64Targets(address) : [];
}

/** The address, and those that a translator or a tunnel would take it to, all canonical. Empty for a name. */
export function destinationsOf(text: string): string[] {
  const address = parseAddress(text);
  if (address === null) return [];
  // "::" and "::1" only look like the old IPv4-compatible form.
  return [address, ...(address > 1n ? embeddedIn(address) : [])].map(spelt);
}

/** What is no address at all may lead anywhere. */
function mayLeadInto(ranges: readonly Range[], address: bigint | null): boolean {
  if (address === null) return true;
  return [address, ...embeddedIn(address)].some((target) => ranges.some((range) => holds(range, target)));
}

/** Whether no policy can allow it: loopback, link-local, unspecified or unparsable. */
export function isBlockedAddress(text: string): boolean {
  return mayLeadInto(BLOCKED, parseAddress(text));
}

export function isPublicAddress(text: string): boolean {
  return !mayLeadInto(NOT_PUBLIC, parseAddress(text));
}

/** A range that merely spans a translation prefix, as 2000::/3 does, is sound: each address is still judged. */
export function touchesBlocked({ first, last }: Range): boolean {
  if (BLOCKED.some((blocked) => blocked.first <= last && first <= blocked.last)) return true;
  return mayLeadInto(BLOCKED, first) && mayLeadInto(BLOCKED, last);
}

/** An IPv4 range also holds what DNS64 makes of its addresses. */
export function isInRange(range: Range, text: string): boolean {
  const address = parseAddress(text);
  if (address === null) return false;
  return holds(range, address) || (holds(NAT64, address) && holds(range, ipv4At(address, 0n)));
}
