import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { allowing, enforced, outcome, route, rpc, rulesOf, say, send, toolCall, UPGRADE } from "./decisions-support.ts";

const DENIED = "policy_denied";
const INVALID = "invalid_request";
const VIEWER = enforced("graphql", allowing({ operation_type: "query", fields: ["viewer"] }));
const NO_DROP = enforced("json-rpc", { ...allowing({ method: "*" }), deny_rules: [{ method: "drop" }] });
const GETTERS = enforced("mcp", allowing({ method: "tools/call", tool: "get_*" }));

const post = (endpoint, body, headers?) => outcome(send(rulesOf(endpoint), "POST /x", body, headers));
const persisted = (sha256Hash) => ({ extensions: { persistedQuery: { version: 1, sha256Hash } } });

test.each([
  ["{viewer{id}}", "allow"],
  ["{viewer{id} admin{id}}", DENIED],
  ["mutation{viewer{id}}", DENIED],
  ["{admin: viewer{id}}", "allow"],
  ["{viewer: admin{id}}", DENIED],
  ["{...on Query{...F}} fragment F on Query{admin}", DENIED],
  ["{...F} fragment F on Query{viewer ...F}", "allow"],
  ["{viewer{...F}} fragment F on User{admin} # fine\r\n", "allow"],
  ["{...F} fragment F on Query{...F}", INVALID],
  ["{...F} fragment F on Query{viewer} fragment F on Query{admin}", INVALID],
  ["{viewer ...Missing}", INVALID],
  ["query A{viewer} query B{admin}", INVALID],
  ["{viewer} type T{a: Int}", INVALID],
  ["{viewer #\u2028admin\n}", INVALID],
  ["{viewer", INVALID],
])("where only viewer may be queried, %j is %s by POST and by GET", (query, expected) => {
  expect(post(VIEWER, { query })).toBe(expected);
  expect(outcome(send(rulesOf(VIEWER), `GET /x?query=${encodeURIComponent(query)}`))).toBe(expected);
});

test("operationName picks the operation that is judged, and that is reported", () => {
  const query = "query A{viewer} mutation B{drop}";
  const calls = [{ operation_type: "query", operation_name: "A", fields: ["viewer"] }];
  expect(send(rulesOf(VIEWER), "POST /x", { query, operationName: "A" })).toEqual({
    verdict: "allow",
    rule: "a",
    calls,
  });
  expect(post(VIEWER, { query, operationName: "B" })).toBe(DENIED);
  expect(post(VIEWER, { query, operationName: "C" })).toBe(INVALID);
  expect(post(VIEWER, { query: "query A{viewer} query A{admin}", operationName: "A" })).toBe(INVALID);
});

test("presets go by the operation's type, and a deny needs only one field", () => {
  const deny_rules = [{ operation_type: "mutation", operation_name: "Do*", fields: ["delete*"] }];
  const ask = (query) => post(enforced("graphql", { access: "read-write", deny_rules }), { query });
  const queries = ["mutation DoIt{add}", "mutation DoIt{add deleteAll}", "mutation{deleteAll}", "subscription{a}"];
  expect(queries.map(ask)).toEqual(["allow", DENIED, "allow", DENIED]);
});

test("one bad operation sinks a batch, and a rest endpoint can forbid GraphQL but not rescue it", () => {
  const rest = enforced("rest", { access: "full", deny_rules: [{ method: "GET", path: "/x" }] });
  const rules = rulesOf(rest, { ...VIEWER, path: "/x" });
  expect(send(rules, "POST /x", [{ query: "{viewer}" }, { query: "{viewer}" }])).toMatchObject({ rule: "b" });
  expect(outcome(send(rules, "POST /x", [{ query: "{viewer}" }, { query: "{admin}" }]))).toBe(DENIED);
  expect(send(rules, "GET /x?query={viewer}")).toMatchObject({ verdict: "deny", rule: "a" });
});

test("a persisted query is judged as what is registered for it", () => {
  const graphql_persisted_queries = {
    good: { operation_type: "query", operation_name: "Me", fields: ["viewer"] },
    bad: { operation_type: "query", fields: ["admin"] },
  };
  const registry = { ...VIEWER, persisted_queries: "allow_registered", graphql_persisted_queries };
  expect([persisted("good"), { id: "good" }].map((body) => post(registry, body))).toEqual(["allow", "allow"]);
  for (const body of [persisted("bad"), { documentId: "other" }, { id: "good", operationName: "Other" }]) {
    expect(post(registry, body)).toBe(DENIED);
  }
  expect(post({ ...VIEWER, graphql_persisted_queries }, persisted("good"))).toBe(DENIED);
});

test("a harmless text does not carry the id of another query past the rules", () => {
  const query = "{viewer}";
  expect(post(VIEWER, { query, ...persisted(createHash("sha256").update(query).digest("hex")) })).toBe("allow");
  expect(post(VIEWER, { query, ...persisted("another") })).toBe(DENIED);
  expect(post(VIEWER, { query, doc_id: 7 })).toBe(DENIED);
});

test.each([
  ["POST /x?query={admin}", { query: "{viewer}" }],
  ["POST /x?a=1;operationName=B", { query: "{viewer}" }],
  ["GET /x?query={viewer}", { query: "{admin}" }],
  ["GET /x?query={viewer}&query={admin}"],
  ["GET /x?query={viewer}&Query={admin}"],
  ["GET /x?query={viewer}&a=1;query={admin}"],
  ["GET /x?query={viewer}&extensions[persistedQuery][sha256Hash]=a"],
  ["GET /x?query={viewer}%23%ff"],
  ["PUT /x"],
  ["POST /x", { query: ["{viewer}"] }],
  ["POST /x", { query: "{viewer}", operation_name: "B" }],
])("%s with %j is ambiguous, and refused under audit too", (line, body?) => {
  expect(outcome(send(rulesOf({ ...VIEWER, enforcement: "audit" }), line, body))).toBe(INVALID);
});

test("fragments that fan out are read once each, and excess in depth or length is refused", () => {
  const roomy = { ...VIEWER, graphql_max_body_bytes: 1_000_000 };
  const fan = Array.from({ length: 2000 }, (_, n) => `fragment F${n} on Q{...F${n + 1} ...F${n + 1}}`).join(" ");
  expect(post(roomy, { query: `{...F0} ${fan} fragment F2000 on Q{viewer}` })).toBe("allow");
  expect(post(roomy, { query: `{viewer(a:${"[".repeat(9000)}${"]".repeat(9000)})}` })).toBe(INVALID);
  expect(post(roomy, { query: `{${"viewer ".repeat(40_000)}}` })).toBe(INVALID);
  expect(post(roomy, `{"query":"{viewer}","variables":${"[".repeat(200_000)}${"]".repeat(200_000)}}`)).toBe("allow");
});

test("a body over the endpoint's limit is refused", () => {
  const small = { ...NO_DROP, json_rpc: { max_body_bytes: 20 } };
  expect(route(rulesOf(small), "POST /x").maxBodyBytes).toBe(20);
  expect(post(small, rpc("list"))).toBe("limit_exceeded");
});

test("one denied JSON-RPC call sinks its batch", () => {
  expect(post(NO_DROP, rpc("list"))).toBe("allow");
  expect(send(rulesOf(NO_DROP), "POST /x", [rpc("list"), rpc("drop")])).toMatchObject({
    detail: "POST /x blocked by deny rule",
    calls: [{ method: "list" }, { method: "drop" }],
  });
  expect(post(NO_DROP, '{"jsonrpc":"2.0","m\\u0065thod":"dr\\u006fp"}')).toBe(DENIED);
  expect(outcome(send(rulesOf(NO_DROP), "GET /x?method=drop"))).toBe(DENIED);
});

test.each([
  '{"jsonrpc":"2.0","method":"drop","method":"list"}',
  '{"jsonrpc":"2.0","m\\u0065thod":"drop","method":"list"}',
  '{"jsonrpc":"2.0","method":"list","METHOD":"drop"}',
  '{"jsonrpc":"2.0","method\\u0000":"drop","method":"list"}',
  '{"jsonrpc":"2.0","method":"list","params":{},"paramſ":{}}',
  '{"jsonrpc":"2.0","method":"drop\\u0000"}',
  '{"jsonrpc":"2.0","method":"drop\\ud800"}',
  '{"jsonrpc":"2.0","method":["drop"]}',
  '{"jsonrpc":"2.0","method":"list"}{"jsonrpc":"2.0","method":"drop"}',
  '\ufeff{"jsonrpc":"2.0","method":"list"}',
  '{"jsonrpc":"2.0","id":1,"result":1}',
  '{"method":"list"}',
  '[[{"jsonrpc":"2.0","method":"drop"}]]',
  "[]",
  "",
  Buffer.from('{"jsonrpc":"2.0","method":"dr\xffop"}', "latin1"),
])("the body %s is refused under audit too", (body) => {
  expect(post({ ...NO_DROP, enforcement: "audit" }, body)).toBe(INVALID);
});

test.each([
  [{ "content-type": 'Application/JSON; charset="UTF-8"' }, "allow"],
  [{ "content-type": undefined }, "allow"],
  [{ "content-type": "application/json; charset=utf-7" }, INVALID],
  [{ "content-type": "application/x-www-form-urlencoded" }, "allow"],
  [{ "content-type": "multipart/form-data; boundary=x" }, INVALID],
  [{ "content-type": ["application/json", "multipart/form-data"] }, INVALID],
  [{ "content-encoding": "gzip" }, INVALID],
  [{ "x-http-method-override": "GET" }, INVALID],
])("a call sent with %j is %s", (headers, expected) => {
  expect(post(NO_DROP, rpc("list"), headers)).toBe(expected);
});

test("a body of no type may not also read as a form", () => {
  const body = { query: "{viewer}", note: "&query={admin}&" };
  expect([post(VIEWER, body), post(VIEWER, body, { "content-type": undefined })]).toEqual(["allow", INVALID]);
});

test("no honest parameters are taken for repeated keys, and no bytes make a verdict throw", () => {
  const [anyCall, ...others] = [NO_DROP, VIEWER, GETTERS].map((endpoint) => rulesOf(endpoint));
  fc.assert(fc.property(fc.jsonValue(), (value) => outcome(send(anyCall, "POST /x", rpc("a", value))) === "allow"));
  fc.assert(
    fc.property(fc.oneof(fc.uint8Array(), fc.json()), (body) =>
      [anyCall, ...others].every((rules) => send(rules, "POST /x", body).verdict === "deny"),
    ),
  );
});

test.each([
  [toolCall("get_x"), "allow"],
  [toolCall("put_x"), DENIED],
  [toolCall("get_x.y"), DENIED],
  [rpc("initialize"), DENIED],
  [{ jsonrpc: "2.0", id: 1, result: {} }, "allow"],
  [[{ jsonrpc: "2.0", id: 1, error: {} }, toolCall("put_x")], DENIED],
  [{ ...toolCall("put_x"), result: {} }, INVALID],
  [{ jsonrpc: "2.0", id: 1, result: {}, Method: "tools/call" }, INVALID],
  [rpc("tools/call", { name: "get_x", Name: "put_x" }), INVALID],
  [rpc("tools/call"), INVALID],
  [toolCall("get_ x"), INVALID],
])("where only get_* tools may be called, %j is %s", (body, expected) => {
  expect(post(GETTERS, body)).toBe(expected);
});

test("allowing all MCP methods still narrows tools to those named, and obeys denies", () => {
  const all = (settings) => enforced("mcp", { mcp: { allow_all_known_mcp_methods: true }, ...settings });
  const outcomes = (endpoint) => [rpc("ping"), toolCall("a"), toolCall("b")].map((body) => post(endpoint, body));
  expect(outcomes(all({}))).toEqual(["allow", "allow", "allow"]);
  expect(outcomes(all(allowing({ tool: "a" })))).toEqual(["allow", "allow", DENIED]);
  expect(outcomes(all({ deny_rules: [{ params: { name: "a" } }] }))).toEqual(["allow", DENIED, "allow"]);
  expect(outcomes(enforced("mcp", allowing({ method: "tools/*" })))).toEqual([DENIED, "allow", "allow"]);
});

test("any tool's name may be listed once strict names are off", () => {
  const loose = enforced("mcp", {
    mcp: { strict_tool_names: false },
    ...allowing({ method: "tools/call", tool: "a b" }),
  });
  expect(post(loose, toolCall("a b"))).toBe("allow");
});

test("MCP's event stream passes, but carries no call and no upgrade", () => {
  const stream = (body?, headers?) =>
    outcome(send(rulesOf(GETTERS), "GET /x", body, { accept: "text/event-stream", ...headers }));
  expect([stream(), stream(toolCall("put_x"))]).toEqual(["allow", INVALID]);
  expect([stream(undefined, UPGRADE), stream(undefined, { accept: "*/*" })]).toEqual([DENIED, DENIED]);
});

test("ending an MCP session takes a rest rule", () => {
  const ending = enforced("rest", allowing({ method: "DELETE", path: "/x" }));
  expect(outcome(send(rulesOf(GETTERS), "DELETE /x"))).toBe(DENIED);
  expect(outcome(send(rulesOf({ ...GETTERS, path: "/x" }, ending), "DELETE /x"))).toBe("allow");
});

test.each(["subscribe", "start"])("a GraphQL %s message is judged by its operation", (type) => {
  const listed = allowing({ method: "GET", path: "/ws" }, { operation_type: "subscription", fields: ["news"] });
  const allBut = { access: "full", deny_rules: [{ operation_type: "mutation" }] };
  const start = (query) => ({ id: "1", type, payload: { query } });
  const messages = [{ type: "connection_init" }, start("subscription{news}"), start("mutation{news}")];
  for (const settings of [listed, allBut]) {
    const rules = rulesOf(enforced("websocket", settings));
    expect(route(rules, "GET /ws", UPGRADE).judgesMessages).toBe(true);
    const outcomes = [...messages, { binary: true }, { type: "next" }, "text"].map((each) => outcome(say(rules, each)));
    expect(outcomes).toEqual(["allow", "allow", DENIED, DENIED, INVALID, INVALID]);
  }
});

test("a body that is called a form may not hide a form's field", () => {
  const asForm = { "content-type": "application/x-www-form-urlencoded" };
  expect(post(NO_DROP, rpc("list", { a: "&method=drop" }), asForm)).toBe(INVALID);
});

test("an MCP client may end its session where every method is allowed", () => {
  const all = enforced("mcp", { mcp: { allow_all_known_mcp_methods: true } });
  expect([all, GETTERS].map((endpoint) => outcome(send(rulesOf(endpoint), "DELETE /x")))).toEqual(["allow", DENIED]);
});

test("a GraphQL message is held to the endpoint's limit before it is parsed", () => {
  const rules = rulesOf(
    enforced("websocket", allowing({ method: "GET", path: "/ws" }, { operation_type: "subscription" })),
  );
  const pings = [1, 70_000].map((length) => outcome(say(rules, { type: "ping", payload: "x".repeat(length) })));
  expect(pings).toEqual(["allow", "limit_exceeded"]);
});
