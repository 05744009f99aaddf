// What the inspecting proxy lets through, and what it says of the rest.
import { once } from "node:events";
import { expect, test } from "vitest";
import { isAuthorityOf } from "../../src/egress/http/authority.ts";
import { refusalResponse } from "../../src/egress/http/refusal.ts";
import { FULL, HOST, head, openProxy, PROGRAM, READ_ONLY, rawServer, refusalIn, statusesIn, webServer } from "./rig.ts";

const OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const JSON_RPC = { protocol: "json-rpc", enforcement: "enforce", rules: [{ allow: { method: "list" } }] };
const call = (method) => JSON.stringify({ jsonrpc: "2.0", id: 1, method });
const okServer = () => rawServer((socket) => socket.write(OK));

test("an allowed request arrives with its canonical path, its query and its headers as they were written", async () => {
  const server = await okServer();
  const proxy = await openProxy(server);
  const hops = ["Connection: X-Hop", "X-Hop: 1", "Keep-Alive: 5", "Proxy-Authorization: x", "TE: gzip"];
  const reply = await proxy.exchange(head("GET //a/./b/../c?q=%2e&token=t", "zEd: caf\xe9", ...hops, "A: 1", "zed: 2"));
  expect(reply).toBe(OK);
  expect(server.heard).toBe(head("GET /a/c?q=%2e&token=t", "zEd: caf\xe9", "A: 1", "zed: 2"));
  expect(proxy.events).toEqual([{ verdict: "allow", rule: "the_api", method: "GET", path: "/a/c", protocol: "rest" }]);
});

test("a denied request gets JSON that names the rule, and the server is never dialled", async () => {
  const server = await webServer();
  expect((await (await openProxy(server)).fetch("/x", { method: "POST" })).status).toBe(200);
  const proxy = await openProxy(server, { endpoint: READ_ONLY });
  const reply = await proxy.fetch("/x?token=t", { method: "POST", body: "data" });
  expect(reply).toMatchObject({ status: 403, headers: { "x-holdfast-policy": "the_api", connection: "close" } });
  expect(reply.json()).toEqual({
    error: "policy_denied",
    policy: "the_api",
    rule: "POST /x",
    detail: "POST /x not permitted by policy",
    layer: "l7",
    protocol: "rest",
    method: "POST",
    path: "/x",
    host: HOST,
    port: 80,
    binary: PROGRAM,
  });
  expect(proxy.dialled).toEqual([]);
  expect(proxy.events).toMatchObject([{ verdict: "deny", reason: "policy_denied", method: "POST", path: "/x" }]);
});

test("what is only audited is recorded and forwarded", async () => {
  const proxy = await openProxy(await webServer(), { endpoint: { ...READ_ONLY, enforcement: "audit" } });
  expect((await proxy.fetch("/x", { method: "POST" })).status).toBe(200);
  expect(proxy.events).toMatchObject([{ verdict: "audit", reason: "policy_denied" }]);
});

test("no entry's key can add a header to a refusal", () => {
  const denial = { verdict: "deny", rule: "é\r\nX: 1\ud800", reason: "policy_denied", detail: "no" };
  const text = refusalResponse({ host: "::1", port: 80, program: null }, denial).toString();
  expect(text).toContain("X-Holdfast-Policy: %C3%A9%0D%0AX%3A%201%EF%BF%BD\r\n");
  expect(refusalIn(text)).toMatchObject({ policy: denial.rule, rule: "CONNECT [::1]:80" });
});

test.each([
  ["a.test", 80, "A.Test", true],
  ["a.test", 80, "a.test:80", true],
  ["a.test", 8080, "a.test", false],
  ["a.test", 80, "a.test:080", false],
  ["a.test", 80, "a.test.", false],
  ["a.test", 80, "b.test@a.test", false],
  ["a.test", 80, "[a.test]", false],
  ["::1", 81, "[0:0::1]:81", true],
  ["host.holdfast.internal", 81, "host.openshell.internal:81", true],
])("a tunnel to %s:%d takes Host: %s: %s", (host, port, header, expected) => {
  expect(isAuthorityOf({ host, port }, header, 80)).toBe(expected);
});

test.each([
  ["another host", "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n", 403, "request_authority_mismatch"],
  ["another port", `GET / HTTP/1.1\r\nHost: ${HOST}:81\r\n\r\n`, 403, "request_authority_mismatch"],
  ["no Host", "GET / HTTP/1.1\r\n\r\n", 403, "request_authority_mismatch"],
  ["two Hosts", head("GET /", "Host: other.test"), 403, "request_authority_mismatch"],
  ["an absolute target", head("GET http://other.test/"), 403, "invalid_request_target"],
  ["CONNECT", head("CONNECT other.test:443"), 403, "invalid_request_target"],
  ["a path above the root", head("GET /%2e%2e/x"), 403, "invalid_request_target"],
  ["an encoded slash", head("GET /a%2fb"), 403, "invalid_request_target"],
  ["HTTP/2", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 403, "unsupported_l7_protocol"],
  ["another protocol", "SSH-2.0-OpenSSH\r\n", 403, "unsupported_l7_protocol"],
  ["two lengths", `${head("POST /", "Content-Length: 1", "Content-Length: 2")}ab`, 400, "invalid_request"],
  ["a signed length", `${head("POST /", "Content-Length: +1")}a`, 400, "invalid_request"],
  ["a length and chunks", head("POST /", "Content-Length: 5", "Transfer-Encoding: chunked"), 400, "invalid_request"],
  ["a length and an empty coding", head("POST /", "Transfer-Encoding: ", "Content-Length: 0"), 400, "invalid_request"],
  ["an unknown coding", `${head("POST /", "Transfer-Encoding: gzip, chunked")}0\r\n\r\n`, 400, "invalid_request"],
  ["a bad chunk", `${head("POST /", "Transfer-Encoding: chunked")}zz\r\n\r\n`, 400, "invalid_request"],
  ["a space before a colon", head("POST /", "Content-Length : 1"), 400, "invalid_request"],
  ["a folded header", head("GET /", "A: 1", " Host: other.test"), 400, "invalid_request"],
  ["a bare line feed", head("GET /", "A: 1\nHost: other.test"), 400, "invalid_request"],
  ["half a head", "GET / HTTP/1.1\r\nHo", 400, "invalid_request"],
  ["a head over 64 KiB", head("GET /", `A: ${"a".repeat(70_000)}`), 431, "limit_exceeded"],
])("a request with %s is refused, and the server is never dialled", async (_, bytes, status, error) => {
  const proxy = await openProxy(await okServer());
  const reply = await proxy.exchange(bytes);
  expect(statusesIn(reply)).toEqual([status]);
  const named = { policy: "the_api", rule: expect.any(String), detail: expect.any(String) };
  expect(refusalIn(reply)).toMatchObject({ error, ...named });
  expect(proxy.dialled).toEqual([]);
  expect(proxy.events).toMatchObject([{ verdict: "deny", rule: "the_api", reason: error }]);
});

test("a head of thousands of headers arrives whole, and its last is judged", async () => {
  const server = await webServer();
  const proxy = await openProxy(server);
  const many = Array.from({ length: 5000 }, (_, index) => `h${index}: 1`);
  expect(statusesIn(await proxy.exchange(head("GET /", ...many)))).toEqual([200]);
  expect(server.requests[0].rawHeaders).toHaveLength(2 * 5001);
  expect(statusesIn(await proxy.exchange(head("GET /", ...many, "Host: other.test")))).toEqual([403]);
});

const HIDDEN = head("POST /hidden");
test.each([
  ["GET", ["Connection: content-length, host", `Content-Length: ${HIDDEN.length}`], HIDDEN],
  [
    "DELETE",
    ["Connection: transfer-encoding", "Transfer-Encoding: chunked"],
    `${HIDDEN.length.toString(16)}\r\n${HIDDEN}\r\n0\r\n\r\n`,
  ],
  ["GET", ["Connection: Upgrade", "Upgrade: websocket", `Content-Length: ${HIDDEN.length}`], HIDDEN],
])("the body of a %s with %j stays a body", async (method, headers, body) => {
  const server = await webServer();
  const proxy = await openProxy(server);
  expect(statusesIn(await proxy.exchange(head(`${method} /`, ...headers) + body + head("GET /next")))).toEqual([
    200, 200,
  ]);
  expect(server.requests).toMatchObject([{ method, headers: { host: HOST }, body: HIDDEN }, { url: "/next" }]);
});

test("an upgrade to h2c is an ordinary request, and what follows it is judged", async () => {
  const server = await okServer();
  const proxy = await openProxy(server, { endpoint: READ_ONLY });
  const upgrade = head("GET /", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA");
  expect(statusesIn(await proxy.exchange(upgrade + HIDDEN))).toEqual([200, 403]);
  expect(server.heard).toBe(head("GET /"));
});

test("pipelined requests are answered in order over one connection, up to the first that is denied", async () => {
  const server = await webServer((request, response) => response.end(`<${request.url}>`));
  const proxy = await openProxy(server, { endpoint: READ_ONLY });
  const paths = Array.from({ length: 500 }, (_, index) => `/${index}`);
  const reply = await proxy.exchange([...paths.map((path) => head(`GET ${path}`)), HIDDEN, head("GET /late")].join(""));
  expect([...reply.matchAll(/<(.*?)>/g)].map(([, path]) => path)).toEqual(paths);
  expect(refusalIn(reply).rule).toBe("POST /hidden");
  expect(proxy.events).toHaveLength(paths.length + 1);
  expect(proxy.dialled).toHaveLength(1);
});

test("requests are told apart wherever their bytes are cut", async () => {
  const server = await webServer();
  const proxy = await openProxy(server);
  const chunked = `${head("POST /a", "Transfer-Encoding: chunked")}4\r\n\r\n\r\n\r\n0\r\n\r\n`;
  const bytes = `${chunked}${head("POST /b", "Content-Length: 2")}\r\n\r\n${head("GET /c")}`;
  for (let cut = 1; cut < bytes.length; cut++) {
    const { socket, heard } = proxy.converse(bytes.slice(0, cut));
    await expect.poll(() => proxy.sockets[cut - 1]?.bytesRead, { interval: 1 }).toBe(cut);
    await once(socket.end(bytes.slice(cut)), "close");
    expect(statusesIn(heard.text)).toEqual([200, 200, 200]);
    expect(server.requests.splice(0).map(({ body }) => body)).toEqual(["\r\n\r\n", "\r\n", ""]);
  }
});

test("each request on a connection is judged by the policy of its moment", async () => {
  const proxy = await openProxy(await webServer());
  const { socket, heard } = proxy.converse(head("DELETE /x"));
  await heard.until(/ok$/);
  proxy.setEndpoint(READ_ONLY);
  socket.write(head("GET /x") + head("DELETE /x"));
  await expect.poll(() => statusesIn(heard.text)).toEqual([200, 200, 403]);
});

test("a new policy ends the exchange that it would not allow, and no other", async () => {
  const responses = {};
  const server = await webServer((request, response) => {
    responses[request.method] = response;
    response.write("begun");
  });
  const proxy = await openProxy(server);
  const [reading, deleting] = ["GET /x", "DELETE /x"].map((line) => proxy.converse(head(line)));
  await Promise.all([reading, deleting].map(({ heard }) => heard.until("begun")));
  proxy.setEndpoint(READ_ONLY);
  await once(responses.DELETE, "close");
  responses.GET.end("done");
  await reading.heard.until("done");
  expect(proxy.sockets.map(({ destroyed }) => destroyed)).toEqual([false, true]);
  expect(proxy.events.at(-1)).toMatchObject({ verdict: "deny", method: "DELETE", path: "/x" });
});

test("a new policy that reads bodies ends an upload that is going by unread", async () => {
  const server = await rawServer(() => {});
  const proxy = await openProxy(server, { endpoint: FULL });
  proxy.converse(head("POST /", "Content-Length: 9"));
  await expect.poll(() => server.heard).toContain("POST");
  proxy.setEndpoint(JSON_RPC);
  expect(proxy.sockets[0].destroyed).toBe(true);
});

test("a body that the verdict needs is judged whole, within its limit", async () => {
  const server = await webServer();
  const proxy = await openProxy(server, { endpoint: JSON_RPC });
  const post = (body, headers) =>
    proxy.fetch("/", { method: "POST", body, headers: { "Content-Type": "application/json", ...headers } });
  const chunked = { "Transfer-Encoding": "chunked" };
  expect((await post(call("list"), chunked)).status).toBe(200);
  expect((await post(call("drop"))).json().error).toBe("policy_denied");
  for (const headers of [{}, chunked]) {
    expect((await post(call("list") + " ".repeat(70_000), headers)).json().error).toBe("limit_exceeded");
  }
  expect(server.requests).toMatchObject([{ body: call("list") }]);
  expect(proxy.events[1]).toMatchObject({ protocol: "json-rpc", calls: [{ method: "drop" }] });
});

test("a body is judged by the policy in force once it has all come", async () => {
  const proxy = await openProxy(await webServer(), { endpoint: JSON_RPC });
  const headers = ["Content-Type: application/json", `Content-Length: ${call("list").length}`, "Expect: 100-continue"];
  const { socket, heard } = proxy.converse(head("POST /", ...headers));
  await heard.until("100 Continue");
  proxy.setEndpoint({ ...JSON_RPC, rules: [{ allow: { method: "other" } }] });
  socket.write(call("list"));
  await expect.poll(() => statusesIn(heard.text)).toEqual([100, 403]);
});
