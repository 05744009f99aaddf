import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import * as net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { duplexPair, PassThrough } from "node:stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { Secrets } from "../../src/egress/secrets/secrets.ts";
import { relay, reset } from "../../src/egress/splice/relay.ts";
import { splice } from "../../src/egress/splice/splice.ts";
import { serve } from "../support/servers.ts";
import { bytesOf, listen, textOf } from "../support/streams.ts";
import { floodUntilStalled, openProxy } from "./rig.ts";
import { openSplice, recorder } from "./splice-rig.ts";

const MIB = 1024 * 1024;
const digestOf = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** Both ends of one connection through a splice. */
async function openEnds(checks) {
  const upstream = await serve(() => {});
  const proxy = await openSplice(upstream, checks);
  const client = proxy.connect();
  const [server] = await once(upstream.server, "connection");
  server.write("ready");
  await once(client, "readable");
  client.read();
  return { proxy, ends: { client, server } };
}

describe.each([
  ["without guards", {}],
  ["with guards", { serverName: true, hostHeader: true }],
])("a splice %s", (_, checks) => {
  test("passes every byte both ways", async () => {
    const proxy = await openSplice(await serve((socket) => socket.pipe(socket)), checks);
    const sent = Buffer.concat([Buffer.of(0), randomBytes(16 * MIB)]);
    expect(digestOf(await bytesOf(proxy.connect().end(sent)))).toBe(digestOf(sent));
    expect(proxy.events).toEqual([]);
  });

  describe.each([
    ["client", "server"],
    ["server", "client"],
  ])("from the %s", (near, far) => {
    test("passes an end, keeps the other direction open, and closes when that ends too", async () => {
      const { proxy, ends } = await openEnds(checks);
      const heard = listen(ends[far]);
      ends[near].end("question");
      await once(ends[far], "end");
      expect(heard.text).toBe("question");
      ends[far].end("answer");
      expect(await textOf(ends[near])).toBe("answer");
      await expect.poll(() => [...proxy.sockets, ...proxy.dialled].every((socket) => socket.closed)).toBe(true);
    });

    test("passes a reset as a reset", async () => {
      const { ends } = await openEnds(checks);
      ends[near].resetAndDestroy();
      const [error] = await once(ends[far].resume(), "error");
      expect(error.code).toBe("ECONNRESET");
    });

    test("passes a reset that comes right behind some bytes as a reset", async () => {
      const { proxy, ends } = await openEnds(checks);
      ends[near].write("half an answ");
      ends[near].resetAndDestroy();
      const onward = near === "client" ? proxy.dialled[0] : proxy.sockets[0];
      await expect.poll(() => onward.destroyed || onward.writableEnded).toBe(true);
      expect(onward.writableEnded).toBe(false);
    });

    test("takes no more than the other side reads", async () => {
      const { proxy, ends } = await openEnds(checks);
      const written = await floodUntilStalled(ends[near], Buffer.alloc(MIB, "a"), 256 * MIB);
      expect(written).toBeLessThan(128 * MIB);
      for (const socket of [...proxy.sockets, ...proxy.dialled]) {
        expect(socket.readableLength + socket.writableLength).toBeLessThan(MIB);
      }
    });
  });

  test("lets the server speak first", async () => {
    const proxy = await openSplice(await serve((socket) => socket.write("220 ready\r\n")), checks);
    await listen(proxy.connect()).until("220 ready\r\n");
  });
});

test("a server that is silent for ten minutes after the client's end is dropped", async () => {
  const { proxy, ends } = await openEnds();
  const [upstream] = proxy.dialled;
  expect(upstream.timeout).toBeUndefined();
  ends.client.end();
  await expect.poll(() => upstream.timeout).toBe(600_000);
  upstream.setTimeout(1);
  await expect.poll(() => upstream.closed && proxy.sockets[0].closed).toBe(true);
});

function spliceWith(upstream, dial) {
  const checks = { serverName: true, hostHeader: true, secrets: new Secrets([]) };
  return openProxy(upstream, { endpoint: {}, carry: (tunnel) => splice(tunnel, dial(tunnel), checks) });
}

test("a dial that fails closes the client, and records nothing", async () => {
  const proxy = await spliceWith(null, () => Promise.reject(new Error("no route")));
  expect(await proxy.exchange("")).toBe("");
  expect(proxy.events).toEqual([]);
});

test("a client that has gone by the time of the dial resets the server", async () => {
  const upstream = await recorder();
  const proxy = await spliceWith(upstream, async (tunnel) => {
    const socket = await tunnel.dial();
    await expect.poll(() => upstream.socket).toBeTruthy();
    await once(tunnel.client.destroy(), "close");
    return socket;
  });
  proxy.connect();
  await expect.poll(() => upstream.ending).toBe("ECONNRESET");
});

test("an end that the server sent before the splice began is passed on", async () => {
  const proxy = await spliceWith(await serve((socket) => socket.end()), async (tunnel) => {
    const socket = await tunnel.dial();
    await expect.poll(() => socket.readableEnded).toBe(true);
    return socket;
  });
  expect(await textOf(proxy.connect())).toBe("");
});

test("a relay joins streams that are not sockets, and destroys one when the other fails", async () => {
  const [outside, inside] = duplexPair();
  const echo = new PassThrough();
  relay(inside, echo);
  outside.write("hello");
  await listen(outside).until("hello");
  echo.destroy(new Error("gone"));
  await expect.poll(() => inside.destroyed).toBe(true);
});

test("a relay passes an end from a Unix socket, and closes one in place of a reset", async () => {
  const upstream = await recorder();
  const front = net.createServer({ allowHalfOpen: true }, (socket) => {
    relay(socket, net.connect({ host: "127.0.0.1", port: upstream.port, allowHalfOpen: true }));
  });
  const path = join(tmpdir(), `holdfast-relay-${randomBytes(8).toString("hex")}`);
  await once(front.listen(path), "listening");
  onTestFinished(() => void front.close());
  await bytesOf(net.connect(path).end("whole"));
  expect(upstream).toMatchObject({ heard: "whole", ending: "end" });

  const client = net.connect(path);
  client.write("more");
  await expect.poll(() => upstream.heard).toBe("more");
  upstream.socket.resetAndDestroy();
  expect(await textOf(client)).toBe("");
});

test("a socket that is reset just as it ends gives its descriptor back", async () => {
  const { port } = await serve((socket) => socket.resume().end());
  const openDescriptors = () => readdirSync("/proc/self/fd").length;
  const before = openDescriptors();
  for (let round = 0; round < 20; round++) {
    const socket = net.connect(port, "127.0.0.1").on("error", () => {});
    await once(socket, "connect");
    socket.end();
    await new Promise(process.nextTick);
    reset(socket);
  }
  await expect.poll(openDescriptors).toBeLessThanOrEqual(before);
});
