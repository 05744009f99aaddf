// https://inference.local, which leads to the owner's model with the owner's key.
import { once } from "node:events";
import { expect, test } from "vitest";
import { serveInference } from "../../src/egress/http/inference.ts";
import { bytesOf, listen } from "../support/streams.ts";
import { certificates, HOST, openProxy, STARS, VALUE, webServer } from "./rig.ts";

const MIB = 1024 * 1024;
const ROUTE = { url: `https://${HOST}/v1`, key: VALUE };
const CHAT = "/v1/chat/completions";

async function open(route, { handler, secure = true, name } = {}) {
  const server = await webServer(handler, { secure: !route?.url.startsWith("http:"), name });
  const carry = (tunnel) => serveInference(tunnel, { certificates, route });
  const proxy = await openProxy(server, { host: "inference.local", secure, endpoint: null, carry });
  const post = (path, body = "{}", headers = {}) => proxy.fetch(path, { method: "POST", body, headers });
  return { ...proxy, post, requests: server.requests };
}

test("a call goes on with the route's key and model, and with none of the box's own credentials", async () => {
  const proxy = await open({ ...ROUTE, model: "chosen" });
  const headers = { Authorization: "Bearer mine", Cookie: "c", "x-api-key": "k", "Content-Type": "application/json" };
  expect((await proxy.post(CHAT, '{"model":"dear","MODEL":"dear","n":1}', headers)).text).toBe("ok");
  const [{ url, body, headers: sent }] = proxy.requests;
  expect([url, body]).toEqual([CHAT, '{"model":"chosen","n":1}']);
  expect(sent).toMatchObject({ host: HOST, authorization: `Bearer ${VALUE}`, "content-type": "application/json" });
  expect([sent.cookie, sent["x-api-key"]]).toEqual([undefined, undefined]);
  expect(proxy.events).toEqual([{ verdict: "allow", rule: "inference", method: "POST", path: CHAT }]);
});

test("an Anthropic route has its own headers", async () => {
  const proxy = await open({ ...ROUTE, api: "anthropic" });
  const kept = { "anthropic-version": "2030-01-01", "anthropic-beta": "b" };
  await proxy.post("/v1/messages?beta=true", '{ "model": "any" }', { ...kept, "x-api-key": "mine" });
  await proxy.post("/v1/messages");
  expect(proxy.requests).toMatchObject([
    { url: "/v1/messages?beta=true", body: '{ "model": "any" }', headers: { ...kept, "x-api-key": VALUE } },
    { headers: { "anthropic-version": "2023-06-01" } },
  ]);
});

test.each([
  [`https://${HOST}`, "/v1/models/m"],
  [`https://${HOST}/openai/v1/`, "/openai/v1/models/m"],
  ["http://localhost:11434/api", "/api/v1/models/m"],
])("the base %s leads to %s", async (url, path) => {
  const proxy = await open({ url, model: "chosen" });
  await proxy.fetch("/v1/models/m");
  expect(proxy.requests).toMatchObject([{ url: path, body: "", headers: { host: new URL(url).host } }]);
});

test.each([
  ["another path", ROUTE, "POST /v1/files", "{}", 403],
  ["a way out of /v1/models", ROUTE, "GET /v1/models/%2e%2e/files", undefined, 403],
  ["another method", ROUTE, "DELETE /v1/models/m", undefined, 403],
  ["no route", null, `POST ${CHAT}`, "{}", 503],
  ["another API", ROUTE, "POST /v1/messages", "{}", 400],
  ["no object to name the model in", { ...ROUTE, model: "chosen" }, `POST ${CHAT}`, "[]", 400],
  ["more than 10 MiB", ROUTE, `POST ${CHAT}`, Buffer.alloc(10 * MIB + 1), 413],
])("a call with %s is refused, and nothing is dialled", async (_, route, call, body, status) => {
  const proxy = await open(route);
  const [method, path] = call.split(" ");
  const reply = await proxy.fetch(path, { method, body });
  expect([reply.status, reply.json().policy, proxy.dialled]).toEqual([status, "inference", []]);
  expect(proxy.events).toMatchObject([{ rule: "inference" }]);
});

test("cleartext and another Host are refused", async () => {
  expect((await (await open(ROUTE, { secure: false })).post(CHAT)).json().detail).toContain("https://");
  expect((await (await open(ROUTE)).post(CHAT, "{}", { Host: HOST })).json().error).toBe("request_authority_mismatch");
});

test("the key goes only to a server that proves to be the route's", async () => {
  const proxy = await open(ROUTE, { name: "inference.local" });
  expect([(await proxy.post(CHAT)).status, proxy.requests]).toEqual([502, []]);
});

test("an answer streams as it comes, at any length, with the key masked", async () => {
  const streams = [];
  const handler = (_, response) => streams.push(response) && response.write(`data: ${VALUE}\n\n`);
  const proxy = await open(ROUTE, { handler });
  const ask = async () => (await once(proxy.request(CHAT, { method: "POST" }).end("{}"), "response"))[0];
  await listen(await ask()).until(`data: ${STARS}\n\n`);
  const long = await ask();
  streams[1].end(Buffer.alloc(40 * MIB));
  expect((await bytesOf(long)).length).toBeGreaterThan(40 * MIB);
});
