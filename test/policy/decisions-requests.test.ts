import { expect, test } from "vitest";
import { explain } from "../../src/policy/explain.ts";
import { plainEndpoint } from "../../src/policy/model.ts";
import { Rules } from "../../src/policy/rules.ts";
import { allowing, CURL, enforced, HOST, outcome, route, rulesOf, say, send, UPGRADE } from "./decisions-support.ts";

const rest = (settings) => enforced("rest", settings);
const get = (path, query?) => rest(allowing({ method: "GET", path, query }));
const fullBut = (...deny_rules) => rest({ access: "full", deny_rules });
const READ_ONLY = rest({ access: "read-only" });
const DENIED = "policy_denied";
const REFUSED = "invalid_request_target";

const CASES = {
  "read-only allows reading alone": [READ_ONLY, { "GET /": "allow", "OPTIONS /": "allow", "POST /": DENIED }],
  "read-write leaves out DELETE": [rest({ access: "read-write" }), { "PATCH /x": "allow", "DELETE /x": DENIED }],
  "audit forwards what is not allowed, and what is denied": [
    { protocol: "rest", access: "read-only", deny_rules: [{ method: "*", path: "**" }] },
    { "POST /x": "audit", "GET /x": "audit", "GET /../x": REFUSED },
  ],
  "with no protocol, a preset restricts nothing": [
    { access: "read-only", enforcement: "enforce" },
    { "DELETE /x": "allow", "GET /a%2fb": "allow", "GET /../x": REFUSED },
  ],
  "GET covers HEAD, and a star stays in its segment": [
    get("/repos/*/issues"),
    { "HEAD /repos/a/issues": "allow", "GET /repos/a/b/issues": DENIED },
  ],
  "a folder's glob leaves out the bare name": [
    get("/v1/**"),
    { "GET /v1/a/b": "allow", "GET /v1/": "allow", "GET /v1": DENIED },
  ],
  "a deny with no path never matches": [fullBut({ method: "DELETE" }), { "DELETE /x": "allow" }],
  "a deny of GET covers HEAD, in any case": [fullBut({ method: "get", path: "/x" }), { "HEAD /x": DENIED }],
  "an allow needs every value of a listed key, however the query is split": [
    get("/s", { tag: "a-*" }),
    {
      "GET /s?tag=a-1&z=9": "allow",
      "GET /s?t%61g=a%2D1": "allow",
      "GET /s?tag=a-1&tag=b": DENIED,
      "GET /s": DENIED,
      "GET /s?tag=a-1.2": DENIED,
      "GET /s?tag=a-1;tag=b": DENIED,
      "GET /s?z=1;tag=a-1": DENIED,
    },
  ],
  "a deny needs one value, however the query is split": [
    fullBut({ method: "GET", path: "/s", query: { force: { any: ["true", "a b"] } } }),
    {
      "GET /s?force=no&force=true": DENIED,
      "GET /s?force=a+b": DENIED,
      "GET /s?x=1;force=true": DENIED,
      "GET /s": "allow",
      "GET /s?force=%u0074rue": "invalid_request",
    },
  ],
  "a query that no rule reads may be anything": [READ_ONLY, { "GET /s?q=100%&r=%ff%0a": "allow" }],
  "the canonical path is judged": [
    get("/pub/**"),
    { "GET /pub/%2e%2e/key": DENIED, "GET //pub/./a;x=1": "allow", "GET /../pub/a": REFUSED },
  ],
  "an encoded slash is refused": [rest({ access: "full" }), { "GET /@s%2fp": REFUSED, "GET /@s%252fp": "allow" }],
  "an encoded slash that is allowed does not slip past a deny": [
    { ...fullBut({ method: "*", path: "/admin/**" }), allow_encoded_slash: true },
    { "GET /@s%2fp": "allow", "GET /admin%2fx": DENIED, "GET /%2Fadmin/x": DENIED },
  ],
  "a path that no endpoint covers is refused under audit too": [
    { protocol: "rest", access: "full", path: "/v1/**" },
    { "GET /v1/x": "allow", "GET /v1": "audit", "GET /v2": DENIED },
  ],
};

test.each(Object.entries(CASES))("%s", (_, [endpoint, expected]) => {
  const rules = rulesOf(endpoint);
  const outcomes = Object.keys(expected).map((line) => [line, outcome(send(rules, line))]);
  expect(Object.fromEntries(outcomes)).toEqual(expected);
});

test("what is sent is the canonical path, with the query untouched", () => {
  const rules = rulesOf(rest({ access: "full", allow_encoded_slash: true }));
  expect(route(rules, "GET //pub/./a;x=1?b=%2f/../;")).toMatchObject({ path: "/pub/a", query: "?b=%2f/../;" });
  expect(route(rules, "GET /@s%2fp")).toMatchObject({ path: "/@s%2Fp", query: "", maxBodyBytes: null });
});

test("a deny in one entry overrules an allow in another, and is named", () => {
  const rules = rulesOf(rest({ access: "full" }), {
    ...READ_ONLY,
    deny_rules: [{ method: "POST", path: "/admin/**" }],
  });
  const detail = "POST /admin/x blocked by deny rule";
  expect(send(rules, "POST /admin/x")).toEqual({ verdict: "deny", rule: "b", reason: DENIED, detail });
  expect(send(rules, "POST /x")).toEqual({ verdict: "allow", rule: "a" });
});

test("a plain endpoint beside an inspected one opens nothing", () => {
  const rules = rulesOf({}, READ_ONLY);
  expect(send(rules, "POST /x")).toMatchObject({ rule: "b", detail: "POST /x not permitted by policy" });
  expect(send(rules, "GET /x")).toEqual({ verdict: "allow", rule: "b" });
});

test("the most specific endpoint supplies the enforcement", () => {
  const rules = rulesOf(READ_ONLY, { protocol: "rest", access: "read-only", path: "/beta/**" });
  expect([outcome(send(rules, "POST /beta/x")), outcome(send(rules, "POST /x"))]).toEqual(["audit", DENIED]);
});

test("of endpoints that tie, one that enforces wins, and then one that reads the body", () => {
  const tied = (...settings) => {
    const endpoints = settings.map((own) => ({ ...plainEndpoint(HOST, [443]), access: "read-only", ...own }));
    return new Rules([{ key: "a", programs: [CURL], endpoints }]);
  };
  expect(outcome(send(tied({ protocol: "rest" }, { protocol: "rest", enforce: true }), "POST /x"))).toBe(DENIED);
  expect(route(tied({ protocol: "rest" }, { protocol: "graphql" }), "POST /x").protocol).toBe("graphql");
  expect(route(tied({ protocol: "rest" }, { protocol: "websocket" }), "GET /x", UPGRADE).protocol).toBe("websocket");
});

test("an encoded slash does not lead from a lenient endpoint into a strict one", () => {
  const rules = rulesOf(rest({ access: "full", allow_encoded_slash: true }), { ...READ_ONLY, path: "/api/**" });
  expect([outcome(send(rules, "GET /api%2Fx")), outcome(send(rules, "GET /a%2Fx"))]).toEqual([REFUSED, "allow"]);
});

test.each(["x-http-method-override", "x-http-method", "x-method-override", "x_http_method_override"])(
  "the method in %s must pass the rules too",
  (name) => {
    const post = (value) =>
      outcome(send(rulesOf(rest({ access: "read-write" })), "POST /x", undefined, { [name]: value }));
    expect([post("patch"), post("delete"), post(["PUT", "DELETE"])]).toEqual(["allow", DENIED, DENIED]);
    expect([post("DEL ETE"), post("A,B,C,D,E")]).toEqual(["invalid_request", "invalid_request"]);
  },
);

test("so must a method in the query", () => {
  const verdict = send(rulesOf(rest({ access: "read-write" })), "POST /x?_method=delete");
  expect(verdict.detail).toBe("DELETE /x not permitted by policy");
});

test("an upgrade to WebSocket on a rest endpoint is judged as its GET, and no other upgrade passes", () => {
  const rules = rulesOf(get("/ws"));
  expect(outcome(send(rules, "GET /ws", undefined, UPGRADE))).toBe("allow");
  expect(outcome(send(rules, "GET /other", undefined, UPGRADE))).toBe(DENIED);
  expect(route(rules, "GET /ws", UPGRADE).judgesMessages).toBe(false);
  expect(outcome(route(rules, "GET /ws", { upgrade: "websocket, h2c" }))).toBe("unsupported_l7_protocol");
});

test("a read-only WebSocket opens, but takes no message of either kind, and no plain HTTP", () => {
  const rules = rulesOf(enforced("websocket", { access: "read-only" }));
  expect(outcome(send(rules, "GET /ws", undefined, UPGRADE))).toBe("allow");
  expect(route(rules, "GET /ws", UPGRADE).judgesMessages).toBe(true);
  expect(say(rules, "hello").detail).toBe("WEBSOCKET_TEXT /ws not permitted by policy");
  expect(outcome(say(rules, { binary: true }))).toBe(DENIED);
  expect(outcome(send(rules, "GET /ws"))).toBe(DENIED);
});

test("messages are judged on their upgrade's path", () => {
  const deny_rules = [{ method: "WEBSOCKET_TEXT", path: "/feed" }];
  const rules = rulesOf(enforced("websocket", { access: "read-write", deny_rules }));
  expect(outcome(say(rules, { binary: true }))).toBe("allow");
  expect(outcome(say(rules, "hello", {}, "/feed"))).toBe(DENIED);
});

const EXPLAINED = rulesOf(
  get("/pub/**"),
  { host: "2001:db9::1", ports: [80, 5432, 6443] },
  enforced("websocket", { host: "ws.test", access: "read-only" }),
  enforced("graphql", { host: "gql.test", access: "read-only" }),
);
const ask = (url, method = null, body = null) =>
  explain(EXPLAINED, { url, programs: [CURL], method, body: body && Buffer.from(body) });

test.each([
  ["https://API.example.com/pub/a?x#y", null, null, "allow", "a", true],
  ["https://api.example.com/pub/a", "post", null, DENIED, "a", true],
  ["https://api.example.com/../pub/a", null, null, REFUSED, "a", true],
  ["https://api.example.com", null, null, DENIED, "a", true],
  ["http://api.example.com/pub/a", null, null, "endpoint_not_listed", null, false],
  ["tcp://api.example.com:443", null, null, "allow", "a", true],
  ["tcp://[2001:db9:0::1]:80", null, null, "allow", "b", false],
  ["http://[2001:db9::1]/../x", "DELETE", null, "allow", "b", false],
  ["tcp://[2001:db9::1]:6443", null, null, "ssrf_denied", "b", false],
  ["wss://ws.test/x", null, null, "allow", "c", true],
  ["wss://ws.test/x", null, "hello", DENIED, "c", true],
  ["https://gql.test/", null, '{"query":"{a}"}', "allow", "d", true],
  ["https://gql.test/", null, '{"query":"mutation{a}"}', DENIED, "d", true],
])("explain takes %s by %s with the body %s as %s", (url, method, body, expected, rule, inspected) => {
  const explanation = ask(url, method, body);
  expect([outcome(explanation), explanation.rule, explanation.inspected]).toEqual([expected, rule, inspected]);
});

test.each(["example.com", "ftp://example.com", "tcp://example.com", "https://", "https://a:99999"])(
  "explain says what to give in place of %s",
  (url) => expect(() => ask(url)).toThrow("tcp://HOST:PORT"),
);

test("an escape that a server reads as a slash leads past no deny rule, and into no stricter endpoint", () => {
  const rules = rulesOf(fullBut({ method: "*", path: "/admin/**" }));
  expect(["/other%5Cx", "/admin%5Cx"].map((path) => outcome(send(rules, `GET ${path}`)))).toEqual(["allow", DENIED]);
  const slashes = { allow_encoded_slash: true };
  const both = rulesOf(
    rest({ access: "full", ...slashes }),
    enforced("graphql", { path: "/api/graphql", access: "read-only", ...slashes }),
  );
  const mutate = (path) => outcome(send(both, `POST ${path}`, { query: "mutation { a }" }));
  expect(["/api%2Fother", "/api/graphql", "/api%2Fgraphql", "/api%5Cgraphql"].map(mutate)).toEqual([
    "allow",
    DENIED,
    REFUSED,
    REFUSED,
  ]);
});
