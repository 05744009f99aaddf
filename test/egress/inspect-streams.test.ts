// How bodies and connections pass through the inspecting proxy.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { expect, test } from "vitest";
import { bytesOf, listen } from "../support/streams.ts";
import {
  floodUntilStalled,
  HOST,
  head,
  openProxy,
  READ_ONLY,
  rawServer,
  refusalIn,
  statusesIn,
  webServer,
} from "./rig.ts";

const MIB = 1024 * 1024;
const BIG_BYTES = 64 * MIB;
const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

test.each([false, true])("a large body streams both ways at once (TLS: %s)", async (secure) => {
  const proxy = await openProxy(await webServer((request, response) => request.pipe(response), { secure }), { secure });
  const body = Buffer.alloc(BIG_BYTES, randomBytes(99_991));
  const [response] = await once(proxy.request("/", { method: "PUT" }).end(body), "response");
  expect(digest(await bytesOf(response))).toBe(digest(body));
});

test("a side that does not read holds the other back", async () => {
  const begun = [];
  const proxy = await openProxy(await webServer((_, response) => begun.push(response)));
  const socket = proxy.connect();
  socket.write(head("PUT /", `Content-Length: ${BIG_BYTES}`));
  expect(await floodUntilStalled(socket, Buffer.alloc(MIB), BIG_BYTES)).toBeLessThan(BIG_BYTES / 2);
  expect(await floodUntilStalled(begun[0], Buffer.alloc(MIB), BIG_BYTES)).toBeLessThan(BIG_BYTES / 2);
});

test("a client that pipelines and never reads is held back", async () => {
  const proxy = await openProxy(await webServer((_, response) => response.end(Buffer.alloc(8192))));
  const requests = Buffer.from(head("GET /").repeat(20_000));
  expect(await floodUntilStalled(proxy.connect(), requests, BIG_BYTES)).toBeLessThan(BIG_BYTES / 2);
  expect(proxy.sockets[0].writableLength).toBeLessThan(MIB);
});

test("an event stream's head and each event come as they are sent", async () => {
  const streams = [];
  const server = await webServer((_, response) => streams.push(response) && response.flushHeaders());
  const [response] = await once((await openProxy(server)).request("/").end(), "response");
  const heard = listen(response);
  streams[0].write("data: 1\n\n");
  await heard.until("data: 1\n\n");
});

test("Expect: 100-continue gets the server's own answer, and a denied request gets no 100", async () => {
  const server = await webServer();
  server.server.on("checkContinue", (request, response) => {
    if (request.url === "/full") return response.writeHead(507).end();
    response.writeContinue();
    request.pipe(response);
  });
  const expecting = (path) => head(`PUT ${path}`, "Expect: 100-continue", "Content-Length: 4");
  const proxy = await openProxy(server);
  const { socket, heard } = proxy.converse(expecting("/"));
  await heard.until("100 Continue");
  socket.write("body");
  await heard.until(/200 OK.*body/s);
  const refused = proxy.converse(expecting("/full"));
  await once(refused.socket, "end");
  expect(statusesIn(refused.heard.text)).toEqual([507]);
  proxy.setEndpoint(READ_ONLY);
  expect(statusesIn(await proxy.exchange(expecting("/")))).toEqual([403]);
});

test("a server that answers first still gets the whole body, and the connection goes on", async () => {
  const bodies = [];
  const server = await webServer((request, response) => {
    bodies.push(listen(request));
    response.end("early");
  });
  const { socket, heard } = (await openProxy(server)).converse(`${head("PUT /", "Content-Length: 4")}ab`);
  await heard.until("early");
  socket.write(`cd${head("GET /")}`);
  await expect.poll(() => bodies.map(({ text }) => text)).toEqual(["abcd", ""]);
});

test.each([
  ["a server's refusal", {}, 413],
  ["a denial", { endpoint: READ_ONLY }, 403],
])("%s in the middle of an upload is followed by a close that waits for the client's", async (_, options, status) => {
  const server = await rawServer((socket) => socket.end("HTTP/1.1 413 No\r\nConnection: close\r\n\r\n"));
  const proxy = await openProxy(server, options);
  const { socket, heard } = proxy.converse(head("PUT /", `Content-Length: ${BIG_BYTES}`));
  await once(socket, "end");
  await new Promise((resolve) => socket.write(Buffer.alloc(BIG_BYTES / 2), resolve));
  expect(statusesIn(heard.text)).toEqual([status]);
  expect(proxy.sockets[0].destroyed).toBe(false);
  socket.end();
  await expect.poll(() => proxy.sockets[0].destroyed).toBe(true);
});

test("trailers pass both ways, except those that would change what was judged", async () => {
  const server = await rawServer(() => {});
  const proxy = await openProxy(server);
  const start = `${head("POST /", "Transfer-Encoding: chunked")}1\r\na\r\n0\r\n`;
  const { heard } = proxy.converse(`${start}Host: other.test\r\nSum: 1\r\n\r\n`);
  await expect.poll(() => server.heard).toBe(`${start}Sum: 1\r\n\r\n`);
  const reply = "HTTP/1.1 200 OK\r\nTrailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n0\r\nSum: 2\r\n\r\n";
  server.sockets[0].write(reply);
  await expect.poll(() => heard.text).toBe(reply);
});

test.each([
  ["HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"],
  ["GET", "HTTP/1.1 204 No Content\r\n\r\n"],
  ["GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"],
  ["GET", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 D\xe9j\xe0\r\ncontent-length: 0\r\n\r\n"],
])("the answer to %s passes as it is, and the connection is used again: %j", async (method, reply) => {
  const proxy = await openProxy(await rawServer((socket) => socket.write(reply, "latin1")));
  expect(await proxy.exchange(head(`${method} /`).repeat(2))).toBe(reply.repeat(2));
  expect(proxy.dialled).toHaveLength(1);
});

test("a response that ends with its connection is chunked for HTTP/1.1, and ends the connection for HTTP/1.0", async () => {
  const proxy = await openProxy(await rawServer((socket) => socket.end("HTTP/1.0 200 OK\r\n\r\nall")));
  const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nall\r\n0\r\n\r\n";
  expect(await proxy.exchange(head("POST /").repeat(2))).toBe(chunked.repeat(2));
  const { socket, heard } = proxy.converse(`GET / HTTP/1.0\r\nHost: ${HOST}\r\n\r\n`);
  await once(socket, "end");
  expect(heard.text).toBe("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nall");
});

test.each([false, true])("a client that half-closes gets the whole response (TLS: %s)", async (secure) => {
  const server = await webServer((_, response) => response.end("x".repeat(8 * MIB)), { secure });
  const reply = await (await openProxy(server, { secure })).exchange(head("GET /"));
  expect(reply.split("\r\n\r\n")[1]).toHaveLength(8 * MIB);
});

test.each([
  ["Content-Length: 9\r\n\r\npart", "end"],
  ["Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n", "end"],
  ["\r\npart", "resetAndDestroy"],
])("a server that dies in the middle of %j resets the client", async (rest, how) => {
  const server = await rawServer((socket) => socket.write(`HTTP/1.1 200 OK\r\n${rest}`));
  const proxy = await openProxy(server);
  const { heard } = proxy.converse(head("GET /"));
  await heard.until("part");
  server.sockets[0][how]();
  await once(proxy.sockets[0], "close");
  expect(proxy.sockets[0].writableEnded).toBe(false);
  expect(heard.text).not.toContain("\r\n0\r\n");
  expect(proxy.events).toMatchObject([{ verdict: "allow" }, { verdict: "error", reason: "upstream_failed" }]);
});

test.each([
  ["nothing", ""],
  ["no HTTP", "hello\r\n"],
  ["two lengths", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"],
  ["an unknown coding", "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n"],
  ["a switch of protocol", "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"],
  ["a bare 101", "HTTP/1.1 101 Go\r\n\r\n"],
])("a server that answers with %s gives 502", async (_, answer) => {
  const reply = await (await openProxy(await rawServer((socket) => socket.end(answer)))).exchange(head("GET /"));
  expect([statusesIn(reply), refusalIn(reply).error]).toEqual([[502], "upstream_failed"]);
});

test("a server that cannot be reached gives 502 with the cause, and one event", async () => {
  const server = await webServer();
  const proxy = await openProxy(server);
  await once(server.server.close(), "close");
  expect((await proxy.fetch("/")).json()).toMatchObject({
    error: "upstream_failed",
    detail: expect.stringContaining("ECONNREFUSED"),
  });
  expect(proxy.events).toMatchObject([{ verdict: "error", reason: "upstream_failed", path: "/" }]);
});

test("a response that nobody asked for is not taken for the next request's", async () => {
  const reply = (text) => `HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n${text}`;
  const proxy = await openProxy(await rawServer((socket) => socket.write(reply("asked") + reply("extra"))));
  expect(await proxy.exchange(head("GET /").repeat(2))).toBe(reply("asked").repeat(2));
});

test("the server is dialled again once it has closed", async () => {
  const server = await webServer();
  const proxy = await openProxy(server);
  const { socket, heard } = proxy.converse(head("POST /"));
  await heard.until(/ok$/);
  server.sockets[0].end();
  await once(proxy.dialled[0], "close");
  socket.write(head("POST /"));
  await expect.poll(() => statusesIn(heard.text)).toEqual([200, 200]);
});

test.each([
  ["GET", 200],
  ["POST", 502],
])("a %s that meets the server's close of an idle connection gets %d", async (method, status) => {
  const used = new Set();
  const server = await rawServer((socket) => {
    if (used.has(socket)) socket.end();
    else used.add(socket) && socket.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  });
  expect(statusesIn(await (await openProxy(server)).exchange(head(`${method} /`).repeat(2)))).toEqual([200, status]);
});

test.each([false, true])("the server's connection goes with the client's (TLS: %s)", async (secure) => {
  const server = await webServer((_, response) => response.write("begun"), { secure });
  const proxy = await openProxy(server, { secure });
  await proxy.converse(head("PUT /", "Content-Length: 9")).heard.until("begun");
  proxy.sockets[0].destroy();
  await expect.poll(() => server.sockets[0].destroyed).toBe(true);
});
