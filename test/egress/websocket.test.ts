// WebSockets through the inspecting proxy.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Receiver, Sender, WebSocket, WebSocketServer } from "ws";
import { ServerFrames } from "../../src/egress/http/server-frames.ts";
import { Mask } from "../../src/egress/secrets/mask.ts";
import {
  FULL,
  floodUntilStalled,
  HOST,
  head,
  openProxy,
  PLACEHOLDER,
  READ_ONLY,
  rawServer,
  SECRET,
  STARS,
  statusesIn,
  VALUE,
  webServer,
} from "./rig.ts";

const MIB = 1024 * 1024;
const OPEN = { ...FULL, protocol: "websocket" };
const LISTEN_ONLY = { ...READ_ONLY, protocol: "websocket" };
const SUBSCRIPTIONS = {
  protocol: "websocket",
  enforcement: "enforce",
  rules: [{ allow: { method: "GET", path: "/**" } }, { allow: { operation_type: "subscription" } }],
};
const REWRITING = { ...OPEN, websocket_credential_rewrite: true };
const UPGRADE = head("GET /ws", "Connection: Upgrade", "Upgrade: websocket");
const SWITCH = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n";
const operation = (query) => JSON.stringify({ id: "1", type: "subscribe", payload: { query } });
const frame = (data, options) => Buffer.concat(Sender.frame(Buffer.from(data), { fin: true, opcode: 1, ...options }));
const next = async (socket, event = "message") => String((await once(socket, event))[0]);

/** Both ends of one WebSocket. `received` is what the server has had. */
async function open(options) {
  const web = await webServer(null, { secure: options.secure });
  const accepted = once(new WebSocketServer({ server: web.server, perMessageDeflate: true }), "connection");
  const proxy = await openProxy(web, options);
  const url = `${options.secure ? "wss" : "ws"}://${HOST}/ws?token=t`;
  const client = new WebSocket(url, { createConnection: () => proxy.connect() }).on("error", () => {});
  const [[server]] = await Promise.all([accepted, once(client, "open")]);
  const received = [];
  server.on("message", (message) => received.push(String(message)));
  return { proxy, client, server, received };
}

test.each([
  ["unread", { endpoint: FULL }, "permessage-deflate"],
  ["unread within TLS", { endpoint: FULL, secure: true }, "permessage-deflate"],
  ["masked", { endpoint: FULL, secrets: [SECRET] }, ""],
  ["parsed", { endpoint: OPEN }, ""],
  ["parsed within TLS", { endpoint: REWRITING, secure: true }, ""],
])("messages, pings and the close pass both ways, %s", async (_, options, extensions) => {
  const { proxy, client, server } = await open(options);
  expect(client.extensions).toBe(extensions);
  const big = randomBytes(3 * MIB);
  for (const [from, to] of [
    [client, server],
    [server, client],
  ]) {
    from.send("é", { fin: false });
    from.send("!");
    expect(await next(to)).toBe("é!");
    from.send(big, { compress: false });
    expect((await once(to, "message"))[0].equals(big)).toBe(true);
    from.ping("there?");
    expect(await next(from, "pong")).toBe("there?");
  }
  client.close(4000, "done");
  expect(await Promise.all([next(server, "close"), next(client, "close")])).toEqual(["4000", "4000"]);
  await expect.poll(() => [proxy.sockets[0].destroyed, proxy.dialled[0].destroyed]).toEqual([true, true]);
});

test.each(["text", Buffer.from("binary")])("a denied message closes both ends with 1008: %s", async (message) => {
  const { proxy, client, server, received } = await open({ endpoint: LISTEN_ONLY });
  server.send("news");
  expect(await next(client)).toBe("news");
  client.send(message);
  expect(await Promise.all([next(server, "close"), next(client, "close")])).toEqual(["1008", "1008"]);
  expect(received).toEqual([]);
  expect(proxy.events).toMatchObject([
    { verdict: "allow", method: "GET", path: "/ws" },
    { verdict: "deny", method: "WEBSOCKET_TEXT", path: "/ws", rule: "the_api" },
  ]);
});

test("every operation in a message is recorded, allowed or audited", async () => {
  const { proxy, client, received } = await open({ endpoint: { ...SUBSCRIPTIONS, enforcement: "audit" } });
  for (const query of ["subscription{a}", "mutation{b}", "subscription{a}", "mutation{b}"])
    client.send(operation(query));
  await expect.poll(() => received).toHaveLength(4);
  expect(proxy.events.map(({ verdict }) => verdict)).toEqual(["allow", "allow", "audit", "allow", "audit"]);
});

test("a message of more than 4 MiB closes with 1009, where messages are read", async () => {
  const [unread, read] = [await open({ endpoint: FULL }), await open({ endpoint: OPEN })];
  for (const { client } of [unread, read]) client.send("x".repeat(4 * MIB + 1));
  expect(await next(read.client, "close")).toBe("1009");
  await expect.poll(() => unread.received.length).toBe(1);
  expect(read.proxy.events.at(-1)).toMatchObject({ verdict: "deny", reason: "limit_exceeded" });
});

test.each([
  ["allowed", OPEN, ["early"]],
  ["denied", LISTEN_ONLY, []],
])("a frame sent along with the handshake is judged like any other: %s", async (_, endpoint, arrives) => {
  const server = await rawServer((socket) => socket.write(`${SWITCH}\r\n`));
  await (await openProxy(server, { endpoint })).exchange(UPGRADE + frame("early", { mask: true }).toString("latin1"));
  const messages = [];
  const receiver = new Receiver({ isServer: true }).on("message", (message) => messages.push(String(message)));
  receiver.write(Buffer.from(server.heard.slice(UPGRADE.length), "latin1"));
  expect(messages).toEqual(arrives);
});

test("an upgrade that the server declines opens no tunnel", async () => {
  const server = await rawServer((socket) => socket.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
  const proxy = await openProxy(server, { endpoint: READ_ONLY });
  expect(statusesIn(await proxy.exchange(UPGRADE + head("DELETE /x")))).toEqual([200, 403]);
  expect(server.heard).toBe(UPGRADE);
});

test("a server that compresses though it was not offered to gives 502", async () => {
  const server = await rawServer((socket) =>
    socket.write(`${SWITCH}Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n`),
  );
  expect(statusesIn(await (await openProxy(server, { secrets: [SECRET] })).exchange(UPGRADE))).toEqual([502]);
});

test("a malformed frame from either side closes with 1002", async () => {
  const bad = "\xf1\x00";
  for (const [fromClient, fromServer] of [
    [bad, ""],
    ["", bad],
  ]) {
    const server = await rawServer((socket) => socket.write(`${SWITCH}\r\n${fromServer}`, "latin1"));
    const socket = (await openProxy(server, { endpoint: REWRITING })).connect();
    socket.write(UPGRADE + fromClient, "latin1");
    expect(Buffer.concat(await socket.toArray()).toString("latin1")).toBe(`${SWITCH}\r\n\x88\x02\x03\xea`);
  }
});

test("a server that does not read holds parsed messages back", async () => {
  const server = await rawServer((socket) => socket.pause().write(`${SWITCH}\r\n`));
  const { socket, heard } = (await openProxy(server, { endpoint: REWRITING })).converse(UPGRADE);
  await heard.until("101");
  const block = frame(Buffer.alloc(MIB), { opcode: 2, mask: true });
  expect(await floodUntilStalled(socket, block, 64 * MIB)).toBeLessThan(32 * MIB);
});

test("a placeholder in a message is swapped only if the endpoint asks, and its echo is masked", async () => {
  for (const [endpoint, arrives] of [
    [OPEN, PLACEHOLDER],
    [REWRITING, VALUE],
  ]) {
    const { client, server } = await open({ endpoint, secrets: [SECRET] });
    client.send(JSON.stringify({ token: PLACEHOLDER }));
    expect(JSON.parse(await next(server))).toEqual({ token: arrives });
    server.send(VALUE.slice(0, 9), { fin: false });
    server.ping(VALUE);
    expect(await next(client, "ping")).toBe(STARS);
    server.send(VALUE.slice(9));
    expect(await next(client)).toBe(STARS);
  }
});

test("a message may not take a secret onto the internet in cleartext", async () => {
  const { client, received } = await open({ endpoint: REWRITING, secrets: [SECRET], isPublic: true });
  client.send("hello");
  client.send(PLACEHOLDER);
  expect(await next(client, "close")).toBe("1008");
  await expect.poll(() => received).toEqual(["hello"]);
});

test.each([
  ["still allows it", OPEN, FULL, true],
  ["denies its upgrade", OPEN, { ...OPEN, deny_rules: [{ method: "GET", path: "/ws" }] }, false],
  ["would begin to read its messages", FULL, LISTEN_ONLY, false],
  ["allows more of its messages", LISTEN_ONLY, OPEN, true],
])("a WebSocket, under a new policy that %s", async (_, endpoint, later, goesOn) => {
  const { proxy, client, server } = await open({ endpoint });
  proxy.setEndpoint(later);
  client.send("hello");
  if (goesOn) expect(await next(server)).toBe("hello");
  else expect(await Promise.race([next(server), next(server, "close")])).toBe("1006");
});

test("the messages of a WebSocket that is being read are judged by the new policy", async () => {
  const { proxy, client } = await open({ endpoint: REWRITING });
  proxy.setEndpoint(LISTEN_ONLY);
  client.send("hello");
  expect(await next(client, "close")).toBe("1008");
  expect(proxy.events.at(-1)).toMatchObject({ verdict: "deny", method: "WEBSOCKET_TEXT", path: "/ws" });
});

test("a server's messages are masked however they are fragmented and cut", () => {
  const text = fc.array(fc.constantFrom(VALUE, "sk-", "é", " ".repeat(130))).map((parts) => parts.join(""));
  const sizes = fc.array(fc.nat(40));
  const cut = (bytes, lengths) => {
    const [length, ...others] = lengths;
    return length === undefined ? [bytes] : [bytes.subarray(0, length), ...cut(bytes.subarray(length), others)];
  };
  const holds = (texts, fragmentSizes, readSizes) => {
    const wire = texts.flatMap((message) =>
      cut(Buffer.from(message), fragmentSizes).map((piece, index) =>
        frame(piece, { opcode: index === 0 ? 1 : 0, fin: index === fragmentSizes.length }),
      ),
    );
    const messages = [];
    const receiver = new Receiver().on("message", (message) => messages.push(String(message)));
    const frames = new ServerFrames(new Mask([VALUE]), (opcode, data, fin) =>
      receiver.write(frame(data, { opcode, fin })),
    );
    for (const chunk of cut(Buffer.concat(wire), readSizes)) frames.push(chunk);
    expect(messages).toEqual(texts.map((message) => message.replaceAll(VALUE, STARS)));
  };
  fc.assert(fc.property(fc.array(text), sizes, sizes, holds));
});
