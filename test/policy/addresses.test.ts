import fc from "fast-check";
import { expect, test } from "vitest";
import {
  canonicalAddress,
  isBlockedAddress,
  isInRange,
  isPublicAddress,
  parseRange,
  touchesBlocked,
} from "../../src/policy/addresses.ts";

const classOf = (text) => (isBlockedAddress(text) ? "blocked" : isPublicAddress(text) ? "public" : "internal");

test.each(
  Object.entries({
    blocked: `127.0.0.1 127.255.255.255 169.254.169.254 0.0.0.0 0.1.2.3 :: ::1 fe80::1 febf::1 FE80::1%eth0
      64:ff9b:1::7f00:1 64:ff9b:1:7f00:0:100:: 64:ff9b:1:a9:fe:a9fe:: 64:ff9b:1:0:7f:0:100:0 64:ff9b:1::
      127.1 0x7f.0.0.1 010.0.0.1 2130706433 [::2] 8.8.8.8%x example.com`,
    internal: `10.0.0.1 172.16.0.1 172.31.255.255 192.168.0.1 100.64.0.1 192.0.0.1 198.19.0.1 192.0.2.1 198.51.100.1
      203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 fc00::1 fd00::1%2 fec0::1 ff02::1 2001:db8::1
      64:ff9b:1::8.8.8.8 64:ff9b:1:808:8:800::`,
    public: "8.8.8.8 172.32.0.1 100.128.0.1 128.0.0.1 169.255.0.1 198.20.0.1 2606:4700::1111 2001:4860::1",
  }),
)("addresses that are %s are known as such", (expected, list) => {
  expect(list.split(/\s+/).filter((text) => classOf(text) !== expected)).toEqual([]);
});

const octet = fc.integer({ min: 0, max: 255 });
const ipv4 = fc.tuple(
  fc.oneof(fc.constantFrom(0, 10, 127, 169, 192), octet),
  fc.constantFrom(0, 168, 254),
  octet,
  octet,
);
const groups = ([a, b, c, d]) => [a * 256 + b, c * 256 + d].map((group) => group.toString(16)).join(":");

test("an IPv4 address has the same class in every IPv6 spelling", () => {
  fc.assert(
    fc.property(ipv4, (octets) => {
      const [dotted, hex, inverted] = [octets.join("."), groups(octets), groups(octets.map((each) => 255 - each))];
      const mapped = [`::ffff:${dotted}`, `::FFFF:${hex}`, `0:0:0:0:0:ffff:${hex}`, `::ffff:${hex}%eth0`];
      const translated = [`::${dotted}`, `::ffff:0:${hex}`, `64:ff9b::${dotted}`];
      const tunnelled = [`2002:${hex}::1`, `2001:0:808:808::${inverted}`, `2001:0:${hex}::f7f7:f7f7`];
      for (const text of [...mapped, ...translated, ...tunnelled]) expect(classOf(text), text).toBe(classOf(dotted));
      for (const text of mapped) expect(canonicalAddress(text)).toBe(dotted);
    }),
  );
});

test("an address has one spelling, which is in its own range", () => {
  expect(["2001:0DB9:0:0::0001", "fe80::1%eth0", "a.test", ""].map(canonicalAddress)).toEqual([
    "2001:db9::1",
    "fe80::1",
    null,
    null,
  ]);
  fc.assert(
    fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), (text) => {
      const canonical = canonicalAddress(text);
      return canonicalAddress(canonical) === canonical && isInRange(parseRange(text), canonical);
    }),
  );
});

test.each(["", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "10.0.0.0/8/8", "10/8", "::/129", "fd00::%a/8"])(
  "%j is no range",
  (text) => expect(parseRange(text)).toBeNull(),
);

test("a range keeps its prefix length as written, and holds what DNS64 makes of it", () => {
  expect(["10.0.0.5/24", "10.0.0.5", "fd00::/8"].map((text) => parseRange(text).prefixLength)).toEqual([24, 32, 8]);
  const inside = ["10.0.0.0", "10.0.0.255", "64:ff9b::10.0.0.1"];
  const all = [...inside, "10.0.1.0", "2002:a00:1::", "name"];
  expect(all.filter((text) => isInRange(parseRange("10.0.0.5/24"), text))).toEqual(inside);
});

test("a range touches what is blocked if it takes in any of it", () => {
  const touching = [
    "0.0.0.0/0",
    "126.0.0.0/7",
    "169.254.1.1",
    "::/0",
    "::ffff:0:0/96",
    "fe00::/8",
    "64:ff9b::7f00:0/104",
  ];
  const clear = ["10.0.0.0/8", "126.0.0.0/8", "fc00::/7", "2000::/3", "64:ff9b::/96"];
  expect([...touching, ...clear].filter((text) => touchesBlocked(parseRange(text)))).toEqual(touching);
});
