// TLS on either side of the inspecting proxy.
import { once } from "node:events";
import { connect } from "node:net";
import { Duplex } from "node:stream";
import * as tls from "node:tls";
import { expect, onTestFinished, test, vi } from "vitest";
import { createAuthority } from "../../src/egress/tls/authority.ts";
import { listen } from "../support/streams.ts";
import { BOX_AUTHORITY, HOST, head, openProxy, READ_ONLY, refusalIn, webServer } from "./rig.ts";

const secure = true;
const secureProxy = async (options) => openProxy(await webServer(null, { secure }), { secure, ...options });

test("requests within TLS are judged, and go on within TLS", async () => {
  const proxy = await secureProxy({ endpoint: READ_ONLY });
  expect((await proxy.fetch("/")).text).toBe("ok");
  expect((await proxy.fetch("/", { method: "POST" })).status).toBe(403);
  const socket = proxy.connect({ ALPNProtocols: ["h2", "http/1.1"] });
  await once(socket, "secureConnect");
  expect(socket.alpnProtocol).toBe("http/1.1");
});

test("a tunnel to an address needs no server name", async () => {
  const host = "127.0.0.1";
  const proxy = await openProxy(await webServer(null, { secure, name: host }), { secure, host });
  const socket = proxy.connect({ servername: "" });
  socket.write(`GET / HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
  await listen(socket).until(/ok$/);
});

test.each([
  ["names another server", { servername: "other.test" }, "deny", /"other\.test"/],
  ["offers only HTTP/2", { ALPNProtocols: ["h2"] }, "error", /HTTP\/2.*no `protocol`/],
  ["does not trust the box's authority", { ca: undefined }, "error", /does not trust.*SSL_CERT_FILE/],
])("a client that %s is recorded, and nothing is dialled", async (_, options, verdict, detail) => {
  const proxy = await secureProxy();
  await once(proxy.connect(options), "error");
  await expect.poll(() => proxy.events).toMatchObject([{ verdict, rule: "the_api" }]);
  expect(proxy.events[0].detail).toMatch(detail);
  expect(proxy.dialled).toEqual([]);
});

test("what is not HTTP within TLS is refused", async () => {
  expect(refusalIn(await (await secureProxy()).exchange("\0\0hello")).error).toBe("unsupported_l7_protocol");
});

test("a bad TLS record ends the connection", async () => {
  const proxy = await secureProxy();
  const plain = connect(proxy.port, "127.0.0.1").on("error", () => {});
  const relay = new Duplex({
    read() {},
    write: (chunk, _, done) => plain.write(chunk, done),
  });
  plain.on("data", (chunk) => relay.push(chunk));
  const socket = tls.connect({ socket: relay, servername: HOST, ca: BOX_AUTHORITY.certificate }).on("error", () => {});
  socket.write(head("GET /"));
  await listen(socket).until(/ok$/);
  plain.write(Buffer.from([0x17, 3, 3, 0, 32, ...Buffer.alloc(32)]));
  await expect.poll(() => proxy.sockets[0].destroyed).toBe(true);
});

test.each([
  ["for another name", { name: "other.test" }, /altnames/],
  ["from an unknown authority", { authority: createAuthority("unknown") }, /NODE_EXTRA_CA_CERTS/],
])("a server with a certificate %s is sent nothing, whatever the environment says", async (_, options, detail) => {
  vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
  onTestFinished(() => vi.unstubAllEnvs());
  const server = await webServer(null, { secure, ...options });
  const proxy = await openProxy(server, { secure });
  const reply = await proxy.fetch("/");
  expect([reply.status, reply.json().error]).toEqual([502, "upstream_failed"]);
  expect(reply.json().detail).toMatch(detail);
  expect(server.requests).toEqual([]);
});
