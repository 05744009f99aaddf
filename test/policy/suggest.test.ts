import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { readPolicyText } from "../../src/policy/read/read.ts";
import { suggestPolicy } from "../../src/policy/suggest.ts";
import {
  allowing,
  CURL,
  connect,
  enforced,
  HOST,
  load,
  outcome,
  rpc,
  say,
  send,
  UPGRADE,
} from "./decisions-support.ts";

function event(settings) {
  const connection = { type: "network", program: CURL, host: HOST, port: 443, method: null, path: null };
  return { ...connection, rule: null, verdict: "allow", reason: null, detail: null, ...settings };
}

const suggest = (...events) => suggestPolicy(events.map(event));
const call = (protocol, path, ...calls) => ({ protocol, method: "POST", path, calls });

function asGraphql({ operation_type, operation_name = "", fields }) {
  return { query: `${operation_type} ${operation_name}{${fields.join(" ")}}` };
}

/** Does again what the event tells of. */
function replay(rules, { program, host, port, method, path, protocol, calls = [] }) {
  const attempt = { host, port, programs: [program] };
  const passage = connect(rules, attempt);
  if (method === null || passage.verdict !== "allow") return passage;
  if (method === "WEBSOCKET_TEXT") {
    const upgrade = send(rules, `GET ${path}`, undefined, UPGRADE, attempt);
    const message = calls[0] ? { type: "subscribe", payload: asGraphql(calls[0]) } : { type: "ping" };
    return upgrade.verdict === "allow" ? say(rules, message, attempt, path) : upgrade;
  }
  const body = calls.map((each) => (protocol === "graphql" ? asGraphql(each) : rpc(each.method, { name: each.tool })));
  const headers = protocol === "websocket" ? UPGRADE : { accept: "text/event-stream" };
  return send(rules, `${method} ${path}`, body.length > 0 ? body : undefined, headers, attempt);
}

test("connections are grouped by program and by host, whatever their verdict", () => {
  const denied = { verdict: "deny", reason: "endpoint_not_listed" };
  const failed = { verdict: "error", reason: "upstream_failed" };
  expect(suggest({}, { port: 80, ...denied }, {}, { program: "/opt/curl", ...failed })).toEqual({
    notes: [],
    document: {
      version: 1,
      network_policies: {
        curl: { endpoints: [{ host: HOST, ports: [80, 443] }], binaries: [{ path: CURL }] },
        curl_2: { endpoints: [{ host: HOST, port: 443 }], binaries: [{ path: "/opt/curl" }] },
      },
    },
  });
});

test("requests and calls become enforced rules, with no plain endpoint beside them", () => {
  const operation = { operation_type: "query", operation_name: "Me", fields: ["viewer"] };
  const tool = { method: "tools/call", tool: "get" };
  const stream = { protocol: "mcp", method: "GET", path: "/mcp" };
  const events = [
    {},
    { method: "GET", path: "/a" },
    call("graphql", "/gql", operation),
    stream,
    call("mcp", "/mcp", tool),
  ];
  const { document, notes } = suggest(...events);
  const place = { host: HOST, port: 443 };
  expect(document.network_policies.curl.endpoints).toEqual([
    enforced("rest", { ...place, ...allowing({ method: "GET", path: "/a" }) }),
    enforced("graphql", { ...place, path: "/gql", ...allowing(operation) }),
    enforced("mcp", { ...place, path: "/mcp", ...allowing(tool) }),
  ]);
  expect(notes).toEqual([]);
  expect(readPolicyText(stringify(document)).findings).toEqual([]);
});

test("a star in a program or a path matches only a star", () => {
  const rules = load(suggest({ program: "/**" }, { method: "GET", path: "/**" }, { program: "/bin/[a]" }).document);
  const connecting = (path) => outcome(connect(rules, { programs: [path] }));
  expect(["/**", "/bin/[a]", "/bin/a"].map(connecting)).toEqual(["allow", "allow", "program_not_listed"]);
  expect([outcome(send(rules, "GET /**")), outcome(send(rules, "GET /a"))]).toEqual(["allow", "policy_denied"]);
});

test.each([
  ...["ssrf_denied", "request_authority_mismatch", "invalid_request", "program_changed"].map((reason) => ({ reason })),
  ...["*.example.com", "inference.local", "localhost", "169.254.169.254", "", "a b"].map((host) => ({ host })),
  { program: null },
  { program: "**" },
  { port: 0 },
  { port: 6443 },
  { method: "*", path: "/" },
  { method: "GET", path: "**" },
  { method: "GET", path: "/{a,b}" },
  { protocol: "mcp", method: "GET", path: "/" },
  call("json-rpc", "/", { method: "*" }),
  call("json-rpc", "/*", { method: "a" }),
  call("mcp", "/", { method: "tools/*" }),
  call("mcp", "/", { method: "tools/call" }),
  call("mcp", "/", { method: "tools/call", tool: "*" }),
  call("graphql", "/"),
  call("graphql", "/", { operation_type: "query", fields: ["*"] }),
  call("graphql", "/", { operation_type: "query", fields: [] }),
])("%j is left out, with a note", (settings) => {
  expect(suggest(settings)).toEqual({
    document: { version: 1, network_policies: {} },
    notes: [expect.stringContaining("left out")],
  });
});

test.each([
  ["paths", (n) => ({ method: "GET", path: `/item/${n}` })],
  ["hosts", (n) => ({ host: `h${n}.test`, method: "GET", path: "/a%2Fb" })],
  ["programs", (n) => ({ program: `/${n}/x`, ...call("mcp", "/mcp", { method: "ping" }) })],
  ["fields", (n) => call("graphql", "/", { operation_type: "query", fields: [..."abcdefgh", `f${n}`] })],
])("a flood of %s gives a file that still loads", (_, make) => {
  const { document, notes } = suggestPolicy(Array.from({ length: 10_000 }, (_, n) => event(make(n))));
  expect(readPolicyText(stringify(document)).findings).toEqual([]);
  expect(notes[0]).toContain("too large");
  expect(notes.length).toBeLessThanOrEqual(101);
});

const places = {
  program: fc.constantFrom(CURL, "/opt/curl", "/**", "/a/{b,*}\\", "/_provider_x", "/__proto__", "/é"),
  host: fc.constantFrom(HOST, HOST, "10.0.0.1", "::ffff:10.0.0.1", "host.openshell.internal", "host.holdfast.internal"),
  port: fc.constantFrom(80, 443),
};

test("the policy loads, and allows every event that it was made from", () => {
  const one = fc.constantFrom;
  const path = one("/", "/a", "/b", "/a/", "/c%2Fd", "/a/b");
  const some = (item) => fc.array(item, { minLength: 1, maxLength: 2 });
  const operation = fc.record(
    { operation_type: one("query", "mutation"), operation_name: one("A", "B"), fields: some(one("x", "y")) },
    { requiredKeys: ["operation_type", "fields"] },
  );
  const mcpCall = one({ method: "ping" }, { method: "tools/call", tool: "a.b" }, { method: "tools/list" });
  const kinds = [
    {},
    {
      method: one("GET", "POST", "DELETE"),
      path: fc.oneof(path, one("/*", "/**", "/a,!")),
      protocol: one("rest", undefined),
    },
    { method: one("POST"), path, protocol: one("graphql"), calls: some(operation) },
    {
      method: one("POST"),
      path,
      protocol: one("json-rpc"),
      calls: some(one({ method: "a" }, { method: "tools/call" })),
    },
    { method: one("POST"), path, protocol: one("mcp"), calls: some(mcpCall) },
    { method: one("DELETE"), path, protocol: one("mcp") },
    { method: one("GET", "WEBSOCKET_TEXT"), path, protocol: one("websocket") },
    { method: one("WEBSOCKET_TEXT"), path, protocol: one("websocket"), calls: some(operation) },
  ];
  const events = fc.oneof(...kinds.map((kind) => fc.record({ ...places, ...kind }))).map(event);
  const property = fc.property(fc.array(events, { maxLength: 60, size: "max" }), (tried) => {
    const rules = load(suggestPolicy(tried).document);
    expect(tried.filter((each) => replay(rules, each).verdict !== "allow")).toEqual([]);
  });
  fc.assert(property);
});

test("the policy loads whatever strings a box chose", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.string(), fc.constantFrom("*", "**", "query", "tools/call"));
  const path = text.map((rest) => `/${rest}`);
  const calls = fc.array(fc.record({ method: text, tool: text, operation_type: text, fields: fc.array(text) }), {
    maxLength: 2,
  });
  const events = fc.record({
    program: fc.oneof(places.program, path),
    host: fc.oneof(places.host, text),
    method: fc.oneof(fc.constantFrom(null, "GET", "POST", "WEBSOCKET_TEXT"), text),
    protocol: fc.constantFrom("rest", "websocket", "graphql", "json-rpc", "mcp", "sql"),
    path: fc.oneof(fc.constant("/"), path),
    calls,
  });
  fc.assert(
    fc.property(fc.array(events, { maxLength: 30, size: "max" }), (tried) => void load(suggest(...tried).document)),
  );
});
