import fc from "fast-check";
import { expect, test } from "vitest";
import { compileGlob, compileScope, escapeGlob, globProblem } from "../../src/policy/glob.ts";
import { hostMatches, hostPatternProblem, hostsCanMeet } from "../../src/policy/hosts.ts";
import { plainEndpoint } from "../../src/policy/model.ts";
import { Rules } from "../../src/policy/rules.ts";

const MANY = { numRuns: 3000 };
const joined = (pieces, maxLength, glue = "", minLength = 0) =>
  fc.array(fc.constantFrom(...pieces), { minLength, maxLength }).map((chosen) => chosen.join(glue));

test.each([
  ["**", "/", ["", "/a/b"], []],
  ["/a/**", "/", ["/a/", "/a/b/c"], ["/a", "/ab"]],
  ["/*/**", "/", ["/a/", "/.a/b/c"], ["/a"]],
  ["/a/**/b", "/", ["/a/b", "/a/x/y/b"], ["/a/xb", "/ab"]],
  ["**/b", "/", ["b", "/a/b"], ["/ab"]],
  ["/a**", "/", ["/a", "/ab"], ["/a/b"]],
  ["/a?b", "/", ["/a-b", "/a😀b"], ["/a/b", "/ab", "/A-b"]],
  ["/v[0-9][!0]", "/", ["/v12"], ["/v10", "/v1/", "/vx1"]],
  ["[]a-]", "/", ["]", "a", "-"], ["b"]],
  ["/{a,b{c,},x/**}", "/", ["/a", "/b", "/bc", "/x/y/z"], ["/", "/c", "/x"]],
  ["/\\*,", "/", ["/*,"], ["/a,"]],
  ["*", ".", ["a/b", ""], ["a.b"]],
  ["a.**", ".", ["a.b.c"], ["a"]],
])("the glob %s, with the separator %s, matches %j and not %j", (pattern, separator, hits, misses) => {
  expect([...hits, ...misses].filter(compileGlob(pattern, separator))).toEqual(hits);
  expect(globProblem(pattern)).toBeNull();
});

test.each(["/a[", "/a{b", "/a}", "/a\\", "[z-a]", "{".repeat(9000)])(
  "malformed glob %# matches nothing, and says so",
  (glob) => {
    expect(globProblem(glob)).toContain("matches nothing");
    expect(compileGlob(glob, "/")(glob)).toBe(false);
  },
);

test("an endpoint's scope crosses slashes, and includes the bare folder", () => {
  expect(["/v1", "/v1/a/b", "/v10"].filter(compileScope("/v1/**"))).toEqual(["/v1", "/v1/a/b"]);
  expect(compileScope("/a/*/c")("/a/x/y/c")).toBe(true);
});

test("a glob that would make a regular expression backtrack for ever is answered", () => {
  expect(compileGlob(`${"*a".repeat(30)}b`, "/")("a".repeat(4096))).toBe(false);
  expect(compileGlob(`${"{a,a}".repeat(200)}b`, "/")("a".repeat(201))).toBe(false);
});

const AS_REGEX = { a: "a", b: "b", "*": "[^/]*", "?": "[^/]", "[a-b]": "[ab]", "[!a]": "[^a/]", "{a,bb,}": "(a|bb|)" };

function naiveMatch([glob, ...globs], segments) {
  if (glob === undefined) return segments.length === 0;
  if (glob.join("") === "**") {
    if (globs.length === 0) return segments.length > 0;
    return segments.some((_, skipped) => naiveMatch(globs, segments.slice(skipped)));
  }
  const regex = new RegExp(`^${glob.map((piece) => AS_REGEX[piece]).join("")}$`);
  return segments.length > 0 && regex.test(segments[0]) && naiveMatch(globs, segments.slice(1));
}

test("globs agree with a naive matcher that goes segment by segment", () => {
  const segment = fc.oneof(
    fc.array(fc.constantFrom(...Object.keys(AS_REGEX)), { maxLength: 3 }),
    fc.constant(["*", "*"]),
  );
  const globs = fc.array(segment, { minLength: 1, maxLength: 4 });
  const property = fc.property(
    globs,
    joined(["a", "b", "/"], 6),
    fc.constantFrom("/", "."),
    (glob, text, separator) => {
      const pattern = glob.map((pieces) => pieces.join("")).join(separator);
      expect(compileGlob(pattern, separator)(text.replaceAll("/", separator))).toBe(naiveMatch(glob, text.split("/")));
    },
  );
  fc.assert(property, MANY);
});

test("an escaped text matches itself alone", () => {
  const text = joined([..."a/*?[]{},\\!"], 4);
  fc.assert(
    fc.property(text, text, (own, other) => {
      const glob = compileGlob(escapeGlob(own), "/");
      return glob(own) && glob(other) === (own === other);
    }),
    MANY,
  );
});

test.each([
  "*",
  "**",
  "*.com",
  "*.com.",
  "a**.example.com",
  "a.**.example.com",
  "a.us-*.example.com",
  "*[ab].example.com",
])("%s is no host pattern", (host) => expect(hostPatternProblem(host)).toContain(`"${host}"`));

test.each(["*.co.uk", "**.example.com", "*-api.example.com", "s3.*.example.com", "localhost"])(
  "%s may be a host",
  (host) => expect(hostPatternProblem(host)).toBeNull(),
);

test("no wildcard matches an address or the host's aliases", () => {
  for (const host of [
    "10.0.0.1",
    "0xa.0.0.1",
    "::ffff:10.0.0.1",
    "host.holdfast.internal",
    "HOST.openshell.internal",
  ]) {
    expect([hostMatches("**.*.*", host), hostsCanMeet(host, "**.*.*")]).toEqual([false, false]);
  }
  expect(hostsCanMeet("host.holdfast.internal", "host.openshell.internal")).toBe(true);
});

const LABELS = ["a", "b", "ab", "ba", "aba"];
const names = joined(LABELS, 4, ".", 3);
const firstLabels = fc.constantFrom("a", "*", "**", "a*", "*a", "a*a", "*b*", "b*");
const patterns = fc.tuple(firstLabels, joined(["a", "b", "*"], 3, ".", 2)).map((labels) => labels.join("."));

test("host patterns agree with their regular expressions", () => {
  const asRegex = (pattern) =>
    pattern.replace(/\*\*|\*|\./g, (sign) => ({ "**": ".+", "*": "[^.]*", ".": "\\." })[sign]);
  const agrees = (pattern, name) =>
    hostMatches(pattern, name.toUpperCase()) === RegExp(`^${asRegex(pattern)}$`).test(name);
  fc.assert(fc.property(patterns, names, agrees), MANY);
});

test("two patterns can meet exactly when some name matches both", () => {
  const under = (domains) => domains.flatMap((domain) => ["a", "b"].map((label) => `${label}.${domain}`));
  const domains = [under(["a", "b"]), under(under(["a", "b"]))].flat();
  const all = domains.flatMap((domain) => LABELS.map((label) => `${label}.${domain}`));
  const agrees = (a, b) => hostsCanMeet(a, b) === all.some((name) => hostMatches(a, name) && hostMatches(b, name));
  fc.assert(fc.property(patterns, patterns, agrees), { numRuns: 1000 });
});

test("the index finds what a search of every endpoint finds, in the same order", () => {
  const odd = fc.constantFrom("10.0.0.1", "::ffff:a00:1", "host.holdfast.internal", "host.openshell.internal");
  const ports = fc.constantFrom([1], [2], [1, 2, 1], null);
  const endpoint = fc.tuple(fc.oneof(patterns, patterns, names, odd, fc.constant(null)), ports);
  const lists = fc.array(endpoint, { maxLength: 40, size: "max" });
  const property = fc.property(lists, fc.oneof(names, names, odd), fc.constantFrom(1, 2), (list, host, port) => {
    const endpoints = list.map(([pattern, own]) => plainEndpoint(pattern, own));
    const passage = new Rules([{ key: "a", programs: ["/**"], endpoints }]).judge({ host, port, programs: [] });
    const expected = endpoints.filter((each) => hostMatches(each.host, host) && (each.ports?.includes(port) ?? true));
    expect(passage.matches?.map((match) => match.endpoint) ?? []).toEqual(expected);
  });
  fc.assert(property, { numRuns: 1000 });
});

test("a decision looks at no endpoint of another host, however many there are", () => {
  const looked = new Set();
  const hosts = Array.from({ length: 250 }, (_, n) => [
    `h${n}.x.test`,
    `*.d${n}.test`,
    `**.e${n}.test`,
    `s${n}-*.x.test`,
  ]);
  const watch = (host) => new Proxy(plainEndpoint(host, [443]), { get: (own, key) => looked.add(host) && own[key] });
  const rules = new Rules([{ key: "a", programs: ["/**"], endpoints: hosts.flat().map(watch) }]);
  looked.clear();
  for (const host of ["h7.x.test", "a.d7.test", "a.b.e7.test", "s7-a.x.test"])
    rules.judge({ host, port: 443, programs: [] });
  expect([...looked]).toEqual(hosts[7]);
});
