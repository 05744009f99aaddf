import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalTarget } from "../../src/policy/paths.ts";
import { enforced, rulesOf, send } from "./decisions-support.ts";

test.each([
  ["/", "/"],
  ["//a///b//", "/a/b/"],
  ["/a/./b/../c", "/a/c"],
  ["/a/b/..", "/a/"],
  ["/a/.", "/a/"],
  ["/a/%2e%2E/b", "/b"],
  ["/a/..;x/b%3By", "/b"],
  ["/%61%7e%2a", "/a~*"],
  ["/a%2fb", "/a%2Fb"],
  ["/%252e%252e", "/%252e%252e"],
  ["/%c3%a9%ff%20%3f%23", "/%C3%A9%FF%20%3F%23"],
  ['/"[\\]', "/%22%5B%5C%5D"],
  ["/.../.a", "/.../.a"],
])("%s is %s", (target, path) => expect(canonicalTarget(target)).toEqual({ path, query: "" }));

test.each([
  ...[
    "",
    "*",
    "a",
    "http://a/",
    "/a#b",
    "/a?b#c",
    "/é",
    "/a?é",
    "/a\tb",
    "/a b",
    "/%00",
    "/%0a",
    "/%7F",
    "/%",
    "/%2",
    "/%zz",
  ],
  ...["/..", "/a/../..", "/%2e%2e/a", "/a/..%2fb", "/a%2f.", "/a%2F%2e%2e%2Fb", "/a/..\\b", "/a/..%5cb"],
])("%j is refused", (target) => expect(canonicalTarget(target)).toHaveProperty("flaw"));

test("a path may have 4096 bytes, as written and as sent", () => {
  const isSound = (path) => "path" in canonicalTarget(`/${path}?${"q".repeat(5000)}`);
  expect(["a".repeat(4095), "a".repeat(4096), "[".repeat(2000)].map(isSound)).toEqual([true, false, false]);
});

test("a canonical path stays as it is, and has no dot segment, doubled slash or parameter", () => {
  const piece = fc.constantFrom(..."////..ab;%\\[", "..", "%2e", "%2f", "%2F", "%25", "%3b", "%5c", "2e", "%ff");
  const property = fc.property(fc.array(piece, { maxLength: 12 }), (pieces) => {
    const { path } = canonicalTarget(`/${pieces.join("")}`);
    if (path === undefined) return;
    expect(canonicalTarget(path)).toEqual({ path, query: "" });
    expect(path).not.toMatch(/\/\/|;|(\/|%2F|%5C)\.\.?(\/|%2F|%5C|$)/);
    expect(new URL(path, "http://a.test").pathname).toBe(path);
  });
  fc.assert(property, { numRuns: 5000 });
});

test("no spelling of a path escapes a deny rule", () => {
  const deny_rules = [{ method: "*", path: "/admin/keys" }];
  const rules = rulesOf(enforced("rest", { access: "full", allow_encoded_slash: true, deny_rules }));
  const detours = ["/", "//", "/./", "/%2e/", "/x/../", "/x/%2E%2e/", "/x/..;a/", "/;a/", ";a/", "%3ba/"];
  const slash = fc.constantFrom(...detours, "%2f", "%2F%2f", "/%2f", "/x%2f..%2f", "%2f.%2f");
  const letter = (sign) => fc.constantFrom(sign, `%${sign.charCodeAt(0).toString(16)}`);
  const spelling = fc.tuple(...[..."/admin/keys"].map((sign) => (sign === "/" ? slash : letter(sign))));
  const property = fc.property(spelling, fc.constantFrom("", ";a", "?a"), (pieces, end) => {
    expect(send(rules, `GET /${pieces.join("")}${end}`).verdict).toBe("deny");
  });
  fc.assert(property, { numRuns: 2000 });
});
