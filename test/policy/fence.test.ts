// The fence round an org. Nothing here is dialled.
import { expect, test } from "vitest";
import { isOpened, parseOpening, whyFenced, whyHostFenced } from "../../src/policy/fence.ts";

const PUBLIC = "192.31.196.1";
const OWN = ["192.31.196.9", "2620:4F:8000:0::9%eth0"];
const fenceOf = (...open) => ({ open, own: OWN });

test.each([
  ["127.0.0.1", "127.0.0.1:443"],
  ["::1", "[::1]:443"],
  ["::ffff:7f00:1", "127.0.0.0/8"],
  ["10.1.2.3", "10.0.0.0/8:443"],
  ["100.64.0.1", "0.0.0.0/0"],
  ["fd12::1", "[fd00::/8]:443"],
  ["64:ff9b::a01:203", "10.0.0.0/8"],
  ["192.31.196.9", "192.31.196.9"],
  ["::ffff:192.31.196.9", "192.31.196.9"],
  ["64:ff9b::192.31.196.9", "192.31.196.9"],
  ["2002:c01f:c409::1", "192.31.196.9"],
  ["2620:4f:8000::9", "2620:4f:8000::/48"],
])("%s is closed until %s is opened", (address, opening) => {
  expect(whyFenced(fenceOf(opening), address, 443)).toBeNull();
  expect(whyFenced(fenceOf(), address, 443)).toMatch(/platform admin .* open_ranges/);
});

test("a cluster's own range is closed as a private one is", () => {
  const internal = ["192.31.196.0/24"];
  expect(whyFenced(fenceOf(), PUBLIC, 443)).toBeNull();
  for (const address of [PUBLIC, `64:ff9b::${PUBLIC}`])
    expect(whyFenced({ ...fenceOf(), internal }, address, 443)).toMatch("is not public");
  expect(whyFenced({ ...fenceOf(`${PUBLIC}:443`), internal }, PUBLIC, 443)).toBeNull();
});

test("an opening holds for its own port, range and family only", () => {
  expect(whyFenced(fenceOf("127.0.0.1:3142"), "127.0.0.1", 3143)).toContain('"127.0.0.1:3143"');
  for (const [opening, address] of [
    ["127.0.0.1", "127.0.0.2"],
    ["127.0.0.1", "::1"],
    ["::/0", "127.0.0.1"],
    ["::/0", "64:ff9b::7f00:1"],
    ["2002::/16", "2002:a01:203::1"],
    ["nonsense", "10.1.2.3"],
  ]) {
    expect(whyFenced(fenceOf(opening), address, 80), `${opening} ${address}`).not.toBeNull();
  }
});

test("a public address passes, but has not been opened", () => {
  expect([whyFenced(fenceOf(), PUBLIC, 80), isOpened(fenceOf(), PUBLIC, 80)]).toEqual([null, false]);
  expect(isOpened(fenceOf(PUBLIC), PUBLIC, 80)).toBe(true);
});

test("link-local, metadata and unspecified addresses can never be opened", () => {
  const spellings = ["169.254.169.254", "::ffff:a9fe:a9fe", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "fe80::1%eth0"];
  for (const address of [...spellings, "fd00:ec2::254", "100.100.100.200", "168.63.129.16", "0.0.0.0", "::"]) {
    expect(whyFenced(fenceOf("0.0.0.0/0", "::/0", address), address, 80), address).toContain("never");
  }
  expect(whyFenced(fenceOf("0.0.0.0/0"), "example.com", 80)).not.toBeNull();
});

test("a bad opening is not read", () => {
  const bad = ["", "localhost", "10.0.0.0/33", "10.0.0.1:0", "10.0.0.1:65536", "10.0.0.1:", "[10.0.0.1]:80", " ::1"];
  expect([...bad, "169.254.169.254:80", "fe80::/64"].filter(parseOpening)).toEqual([]);
  expect(["::1:5000", "[::1]", "[::1]:5000"].map((text) => parseOpening(text).port)).toEqual([null, null, 5000]);
});

test("every address of a host counts, and one with none is left to a proxy only if it is a plain name", () => {
  expect(whyHostFenced(fenceOf(), "a.test", [PUBLIC], 80)).toBeNull();
  expect(whyHostFenced(fenceOf(), "a.test", [PUBLIC, "10.0.0.1"], 80)).not.toBeNull();
  const names = ["a.test", "localhost", "a.LOCALHOST.", "ip6-localhost", "0x7f.1", "2130706433", "127.1.", "::1"];
  expect(names.filter((name) => whyHostFenced(fenceOf(), name, [], 80) === null)).toEqual(["a.test"]);
});
