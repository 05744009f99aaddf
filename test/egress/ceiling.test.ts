// Requests and messages, under both a box's policy and an org's ceiling.
import { once } from "node:events";
import { expect, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { serveInference } from "../../src/egress/http/inference.ts";
import { certificates, FULL, HOST, openProxy, PLACEHOLDER, READ_ONLY, SECRET, webServer } from "./rig.ts";

const RULE = "ceiling:the_api";
const JSON_TYPE = { "Content-Type": "application/json" };
const QUERIES = { protocol: "graphql", enforcement: "enforce", rules: [{ allow: { operation_type: "query" } }] };
const NO_ADMIN = { ...FULL, deny_rules: [{ method: "*", path: "/admin/**" }] };
const LISTEN_ONLY = { ...READ_ONLY, protocol: "websocket" };
const post = (body) => ({ method: "POST", headers: JSON_TYPE, body: JSON.stringify(body) });
const secretOf = (value) => [{ ...SECRET, value }];

async function open(options, handler?) {
  const web = await webServer(handler, options);
  return { ...(await openProxy(web, options)), web, requests: web.requests };
}

test.each([
  ["a method", READ_ONLY, "/", { method: "DELETE" }, {}],
  ["a path", NO_ADMIN, "/x/../admin/y", {}, {}],
  ["a path, where the box has no rules", NO_ADMIN, "/admin/y", {}, { endpoint: { tls: "skip" } }],
  ["a body", QUERIES, "/", post({ query: "mutation { x }" }), {}],
  ["a body too long to read", QUERIES, "/", post({ query: `{ x }${" ".repeat(70_000)}` }), {}],
  ["a path that a secret spells", NO_ADMIN, `/${PLACEHOLDER}/y`, {}, { secrets: secretOf("admin") }],
  [
    "a body that a secret spells",
    { ...QUERIES, rules: [{ allow: { operation_type: "query", fields: ["x"] } }] },
    "/",
    post({ query: `{ x(a: "${PLACEHOLDER}") }` }),
    { secrets: secretOf('") admin(a: "'), endpoint: { ...FULL, request_body_credential_rewrite: true } },
  ],
])("the ceiling refuses %s", async (_, ceiling, path, request, options) => {
  expect((await (await open(options)).fetch(path, request)).status).toBe(200);
  const proxy = await open({ ...options, ceiling });
  const reply = await proxy.fetch(path, request);
  expect([reply.status, proxy.dialled]).toEqual([403, []]);
  expect(proxy.events).toMatchObject([
    { verdict: "deny", rule: RULE, detail: expect.stringContaining("org's ceiling") },
  ]);
  if (options.secrets) expect(reply.text + JSON.stringify(proxy.events)).not.toContain("admin");
});

test("what both allow passes whole, and a ceiling neither allows nor rewrites", async () => {
  const ceiling = { ...QUERIES, request_body_credential_rewrite: true };
  const request = post({ query: `{ x(a: "${PLACEHOLDER}") }` });
  const proxy = await open({ ceiling, secrets: [SECRET] });
  await proxy.fetch("/", request);
  expect(proxy.requests).toMatchObject([{ body: request.body }]);
  expect((await (await open({ ceiling, endpoint: READ_ONLY })).fetch("/", request)).json().policy).toBe("the_api");
});

test.each([
  ["audit", "enforce", 403, [`deny ${RULE}`]],
  ["enforce", "audit", 403, ["deny the_api"]],
  ["audit", "audit", 200, ["audit the_api", `audit ${RULE}`]],
])("a box with %s under a ceiling with %s", async (own, orgs, status, events) => {
  const [endpoint, ceiling] = [own, orgs].map((enforcement) => ({ ...READ_ONLY, enforcement }));
  const proxy = await open({ endpoint, ceiling });
  expect((await proxy.fetch("/", { method: "DELETE" })).status).toBe(status);
  expect(proxy.events.map(({ verdict, rule }) => `${verdict} ${rule}`)).toEqual(events);
});

async function openSocket(options) {
  const proxy = await open(options);
  new WebSocketServer({ server: proxy.web.server }).on("connection", (peer) => peer.on("message", (m) => peer.send(m)));
  const client = new WebSocket(`ws://${HOST}/ws`, { createConnection: () => proxy.connect() }).on("error", () => {});
  await once(client, "open");
  const closed = new Promise((resolve) => client.on("close", resolve));
  const say = (text) => {
    client.send(text);
    return Promise.race([closed, once(client, "message").then(() => "echoed")]);
  };
  return { proxy, say, closed };
}

test("a ceiling judges messages that the box's policy would leave unread", async () => {
  const { proxy, say } = await openSocket({ ceiling: { ...FULL, protocol: "websocket" } });
  expect(await say("a")).toBe("echoed");
  proxy.setCeiling(LISTEN_ONLY);
  expect([await say("b"), proxy.events.at(-1).rule]).toEqual([1008, RULE]);
});

test("a new ceiling with rules for messages ends a WebSocket that goes by unread", async () => {
  const { proxy, say, closed } = await openSocket({});
  proxy.setCeiling(FULL);
  expect(await say("a")).toBe("echoed");
  proxy.setCeiling(LISTEN_ONLY);
  expect([await closed, proxy.events.at(-1).rule]).toEqual([1006, RULE]);
});

test("an inference call is judged as its server gets it, also while it is under way", async () => {
  const route = { url: `https://${HOST}/team/v1` };
  const carry = (tunnel) => serveInference(tunnel, { certificates, route });
  const only = (path) => ({ protocol: "rest", enforcement: "enforce", rules: [{ allow: { method: "GET", path } }] });
  const options = { host: "inference.local", secure: true, endpoint: null, carry, ceiling: only("/team/v1/**") };
  const proxy = await open(options, (_, response) => response.write("begun"));
  const [response] = await once(proxy.request("/v1/models").end(), "response");
  expect(response.statusCode).toBe(200);
  proxy.setCeiling(only("/v1/**"));
  await once(response.resume(), "error");
  expect((await proxy.fetch("/v1/models")).json().policy).toBe(RULE);
});
