import { expect, test } from "vitest";
import { plainEndpoint } from "../../src/policy/model.ts";
import { judgeAddresses, Rules } from "../../src/policy/rules.ts";
import { CURL, connect, enforced, entry, HOST, load, outcome, resolving, rulesOf } from "./decisions-support.ts";

const PUBLIC = "93.184.216.34";
const ALIAS = "host.holdfast.internal";

const forProgram = (path, links?) => load({ version: 1, network_policies: { a: entry({}, path) } }, links);
const forAnyone = (...endpoints) => new Rules([{ key: "flags", programs: ["/**"], endpoints }]);
const run = (rules, ...programs) => outcome(connect(rules, { programs }));

test("a policy with no entries denies every connection", () => {
  expect(connect(load({ version: 1 }))).toEqual({
    verdict: "deny",
    rule: null,
    reason: "endpoint_not_listed",
    detail: "api.example.com:443 not permitted by policy: no entry has that host and port",
  });
});

test.each([
  [{}, "API.Example.com", 443, "allow"],
  [{}, HOST, 8443, "endpoint_not_listed"],
  [{}, `${HOST}.`, 443, "endpoint_not_listed"],
  [{ port: 80, ports: [443] }, HOST, 443, "allow"],
  [{ port: 80, ports: [443] }, HOST, 80, "endpoint_not_listed"],
  [{ host: "*.example.com" }, "a.example.com", 443, "allow"],
  [{ host: "*.example.com" }, "example.com", 443, "endpoint_not_listed"],
  [{ host: "*.example.com" }, "a.b.example.com", 443, "endpoint_not_listed"],
  [{ host: "**.example.com" }, "a.b.example.com", 443, "allow"],
  [{ host: "**.example.com" }, "example.com", 443, "endpoint_not_listed"],
  [{ host: "*.s3.*.example.com" }, "b.s3.eu.example.com", 443, "allow"],
  [{ host: "*.s3.*.example.com" }, "s3.eu.example.com", 443, "endpoint_not_listed"],
  [{ host: "10.0.0.5" }, "::ffff:a00:5", 443, "allow"],
  [{ host: "host.openshell.internal" }, ALIAS, 443, "allow"],
  [{ host: "*.holdfast.internal" }, ALIAS, 443, "endpoint_not_listed"],
  [{ host: undefined, allowed_ips: ["10.0.0.0/24"] }, "any.test", 443, "allow"],
  [{ host: undefined, allowed_ips: ["10.0.0.0/24"] }, ALIAS, 443, "endpoint_not_listed"],
])("the endpoint %j takes %s:%i as %s", (endpoint, host, port, expected) => {
  expect(outcome(connect(rulesOf(endpoint), { host, port }))).toBe(expected);
});

test("an entry with no binaries matches no program", () => {
  const rules = load({ version: 1, network_policies: { a: { endpoints: entry({}).endpoints } } });
  expect(run(rules, CURL)).toBe("program_not_listed");
});

test("the endpoint and the program must be in the same entry", () => {
  const network_policies = { a: entry({}), b: entry({ host: "b.example.com" }, "/usr/bin/git") };
  expect(connect(load({ version: 1, network_policies }), { programs: ["/usr/bin/git"] })).toMatchObject({
    reason: "program_not_listed",
    detail: expect.stringContaining('not for the program "/usr/bin/git"'),
  });
});

test("a program's glob stays in its folder, and a path with no star is exact", () => {
  expect(run(forProgram("/usr/bin/*"), CURL)).toBe("allow");
  expect(run(forProgram("/usr/bin/*"), "/usr/bin/x/curl")).toBe("program_not_listed");
  expect(run(forProgram("/usr/bin/cur?"), CURL)).toBe("program_not_listed");
});

test("a listed ancestor is enough, and is the one reported as listed", () => {
  const passage = connect(forProgram("/usr/bin/bash"), { programs: [CURL, "/usr/bin/bash"] });
  expect(passage).toMatchObject({ verdict: "allow", listed: [1] });
});

test("listing a script grants its interpreter nothing", () => {
  expect(run(forProgram("/app/tool.py"), "/usr/bin/python3")).toBe("program_not_listed");
});

test("a listed link counts in both spellings", () => {
  const rules = forProgram("/usr/bin/python3", new Map([["/usr/bin/python3", "/usr/bin/python3.12"]]));
  expect([run(rules, "/usr/bin/python3.12"), run(rules, "/usr/bin/python3")]).toEqual(["allow", "allow"]);
});

test("a changed or unknown program matches /** and nothing else", () => {
  const changed = { path: CURL, changed: true };
  expect(run(forProgram(CURL), changed)).toBe("program_changed");
  expect(run(forProgram("/usr/**"), changed)).toBe("program_changed");
  expect(run(forProgram("/bin/sh"), changed)).toBe("program_not_listed");
  expect(run(forProgram("**"))).toBe("program_not_listed");
  for (const programs of [[changed], [], [CURL]]) {
    expect(connect(forProgram("/**"), { programs })).toMatchObject({ verdict: "allow", listed: [] });
  }
});

test("the first key in alphabetical order is named, and one inspected endpoint makes the passage inspected", () => {
  const network_policies = { z: entry(enforced("rest", { access: "full" })), b: entry({}) };
  const passage = connect(load({ version: 1, network_policies }));
  expect(passage).toMatchObject({ rule: "b", inspected: true, matches: [{ key: "b" }, { key: "z" }] });
});

test.each([
  {},
  { protocol: "tcp" },
  { protocol: "sql", access: "full" },
  { protocol: "rest", access: "full", tls: "skip" },
])("%j is not inspected", (endpoint) => expect(connect(rulesOf(endpoint)).inspected).toBe(false));

const WILD = { host: "*.example.com" };
test.each([
  [{}, ["10.0.0.5"], "allow"],
  [{}, ["127.0.0.1"], "ssrf_denied"],
  [{}, [PUBLIC, "64:ff9b::169.254.169.254"], "ssrf_denied"],
  [{}, ["no address"], "ssrf_denied"],
  [WILD, [PUBLIC], "allow"],
  [WILD, [PUBLIC, "10.0.0.5"], "ssrf_denied"],
  [{ ...WILD, allowed_ips: ["10.0.0.0/24"] }, ["10.0.0.5", "::ffff:10.0.0.6"], "allow"],
  [{ ...WILD, allowed_ips: ["10.0.0.0/24"] }, [PUBLIC], "ssrf_denied"],
  [{ allowed_ips: ["10.0.0.0/24", "0.0.0.0/0"] }, ["10.0.0.5"], "ssrf_denied"],
  [{ allowed_ips: ["10.0.0.0/33"] }, [], "ssrf_denied"],
  [{ protocol: "rest", access: "full", enforcement: "audit" }, ["::1"], "ssrf_denied"],
])("under %j, a name that resolves to %j is %s", (endpoint, addresses, expected) => {
  expect(resolving(rulesOf(endpoint), addresses)).toBe(expected);
});

test("a control port is refused before resolving, except where only public names can be reached", () => {
  expect(judgeAddresses(connect(rulesOf({ port: 6443 }), { port: 6443 }), [])).toEqual({
    verdict: "deny",
    rule: "a",
    reason: "ssrf_denied",
    detail: "api.example.com:6443 blocked: 6443 is a cluster's control port",
  });
  expect(resolving(rulesOf({ ...WILD, port: 6443 }), [PUBLIC], { port: 6443 })).toBe("allow");
  expect(resolving(forAnyone(plainEndpoint(null, null)), [], { host: PUBLIC, port: 2379 })).toBe("ssrf_denied");
});

test("an IP literal is judged before resolving, and leads only to itself", () => {
  const judge = (host, addresses) => resolving(rulesOf({ host }), addresses, { host });
  expect(judge("10.0.0.5", ["10.0.0.5"])).toBe("allow");
  expect(judge("10.0.0.5", ["10.0.0.6"])).toBe("ssrf_denied");
  expect(judge("169.254.169.254", [])).toBe("ssrf_denied");
});

test("allowing the internet passes public addresses only, unless another endpoint names the host", () => {
  const rules = forAnyone(plainEndpoint(null, null), plainEndpoint("db.test", [443]));
  expect(resolving(rules, [], { host: PUBLIC, port: 22 })).toBe("allow");
  expect(resolving(rules, [], { host: "10.0.0.5" })).toBe("ssrf_denied");
  expect(resolving(rules, ["10.0.0.5"])).toBe("ssrf_denied");
  expect(resolving(rules, ["10.0.0.5"], { host: "db.test" })).toBe("allow");
});

test("only the port of the host's alias is judged", () => {
  const rules = rulesOf({ host: ALIAS, ports: [443, 6443] });
  expect(resolving(rules, ["127.0.0.1"], { host: ALIAS })).toBe("allow");
  expect(resolving(rules, [], { host: ALIAS, port: 6443 })).toBe("ssrf_denied");
});

test("a name that resolvers read as an address matches no endpoint that leaves the host open", () => {
  const rules = forAnyone(plainEndpoint(null, null));
  const outcomes = [PUBLIC, "a.test", "127.1", "0x7f.1", "2130706433"].map((host) => outcome(connect(rules, { host })));
  expect(outcomes).toEqual(["allow", "allow", ...Array(3).fill("endpoint_not_listed")]);
});
