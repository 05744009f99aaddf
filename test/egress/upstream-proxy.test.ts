import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import * as net from "node:net";
import * as tls from "node:tls";
import { describe, expect, test } from "vitest";
import { createAuthority, issue } from "../../src/egress/tls/authority.ts";
import { checkProxySettings, proxyFor } from "../../src/egress/upstream/proxy.ts";
import { dialThrough } from "../../src/egress/upstream/proxy-tunnel.ts";
import { serve } from "../support/servers.ts";
import { failureOf, listen, textOf } from "../support/streams.ts";

const ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n";
const authority = createAuthority("proxies");
const trust = () => tls.createSecureContext({ ca: authority.certificate });

describe("the settings", () => {
  const settings = { https: "https://secure.test", http: "plain.test:3128", none: "" };

  test("give port 80 one proxy, and every other port the other", () => {
    const proxies = [80, 443, 22].map((port) => proxyFor(settings, "a.test", port).href);
    expect(proxies).toEqual(["http://plain.test:3128/", "https://secure.test/", "https://secure.test/"]);
    expect(proxyFor({ ...settings, http: null }, "a.test", 80)).toBeNull();
    expect(proxyFor({ ...settings, https: "" }, "a.test", 443)).toBeNull();
  });

  test.each([
    ["*", "a.test", true],
    ["x.test, A.Test", "a.test", true],
    ["a.test", "b.a.test", true],
    ["a.test", "ba.test", false],
    [".a.test", "a.test", true],
    ["*.a.test", "b.a.test", true],
    ["a.test.", "a.test", true],
    [",,.", "a.test", false],
    ["a.test:443", "a.test", true],
    ["a.test:8443", "a.test", false],
    ["10.0.0.1", "10.0.0.1", true],
    ["0.0.1", "10.0.0.1", false],
    ["10.0.0.0/8", "10.2.3.4", true],
    ["10.0.0.0/8", "11.2.3.4", false],
    ["10.0.0.0/8", "a.test", false],
    ["fd00::443", "fd00:0::443", true],
    ["[fd00::1]:443", "fd00::1", true],
    ["fd00::/8", "fd12::1", true],
  ])("with NO_PROXY=%s, %s goes directly: %s", (none, host, isDirect) => {
    expect(proxyFor({ ...settings, none }, host, 443) === null).toBe(isDirect);
  });

  test.each([
    ["socks5://me:hunter2@proxy.test:1080", /SOCKS/],
    ["ftp://me:hunter2@proxy.test", /not the URL/],
    ["http://me:hunter2@", /not the URL/],
    ["me:hunter2 and so on", /not the URL/],
    ["http://hunter2:12/34@proxy.test", /percent-encoded/],
  ])("refuse %s, without showing it", (value, problem) => {
    checkProxySettings(settings);
    const check = () => checkProxySettings({ ...settings, http: value });
    expect(check).toThrow(problem);
    expect(check).toThrow(/^HTTP_PROXY (?!.*hunter2)/);
  });
});

describe.each(["http", "https"])("an %s proxy", (scheme) => {
  async function openProxy(onConnect, credentials = "") {
    const server = scheme === "https" ? https.createServer(issue(authority, "127.0.0.1")) : http.createServer();
    const asked = [];
    server.on("connect", (request, socket) => {
      asked.push(request);
      socket.allowHalfOpen = true;
      onConnect(socket.on("error", () => {}));
    });
    const url = new URL(`${scheme}://${credentials}127.0.0.1:${(await serve(server)).port}`);
    return { asked, url, dial: (target = "a.test", signal) => dialThrough(url, target, 443, trust, signal) };
  }

  test("is asked for the target, with the credentials in its URL", async () => {
    const proxy = await openProxy((socket) => socket.end(ESTABLISHED), "me:p%40ss%zz@");
    for (const target of ["a.test", "fd00::1"]) (await proxy.dial(target)).destroy();
    const headers = { "proxy-authorization": `Basic ${btoa("me:p@ss%zz")}` };
    expect(proxy.asked).toMatchObject(["a.test:443", "[fd00::1]:443"].map((url) => ({ url, headers })));
  });

  test("loses no byte that comes with its answer, and stays half-open", async () => {
    let heard = null;
    const proxy = await openProxy((socket) => {
      heard = listen(socket.end(`${ESTABLISHED}220 ready`));
    });
    const socket = await proxy.dial();
    await new Promise(setImmediate);
    const greeting = listen(socket);
    await once(socket, "end");
    expect(greeting.text).toBe("220 ready");
    socket.end("QUIT");
    await heard.until("QUIT");
  });

  test("carries TLS to the server", async () => {
    const { port } = await serve(tls.createServer(issue(authority, "a.test"), (peer) => peer.end("inside")));
    const proxy = await openProxy((socket) => {
      socket.write(ESTABLISHED);
      socket.pipe(net.connect(port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    const secured = tls.connect({ socket: await proxy.dial(), servername: "a.test", secureContext: trust() });
    expect(await textOf(secured)).toBe("inside");
  });

  test.each([
    ["HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nno", /status 403\.$/],
    ["HTTP/1.1 407 Who\r\n\r\n", /status 407, so check the user and password/],
    ["SSH-2.0-x\r\n", /Parse Error/],
    ["", /socket hang up/],
  ])("that answers %j is reported, without the credentials", async (answer, reason) => {
    const proxy = await openProxy((socket) => socket.end(answer), "me:hunter2@");
    const { name, message } = await failureOf(proxy.dial());
    expect(name).toBe("HoldfastError");
    expect(message).toContain(`Cannot reach a.test:443 through the proxy at ${proxy.url.host}: `);
    expect(message).toMatch(reason);
    expect(message).not.toContain("hunter2");
  });

  test("that never answers is left when the dial is aborted", async () => {
    const controller = new AbortController();
    const proxy = await openProxy((socket) => controller.abort(socket.resume()));
    await failureOf(proxy.dial("a.test", controller.signal));
    await expect.poll(() => proxy.asked[0].socket.readable).toBe(false);
  });

  test("that is not there gives the system's error", async () => {
    const { url } = await openProxy(() => {});
    url.hostname = "127.0.0.2";
    expect((await failureOf(dialThrough(url, "a.test", 443, trust))).cause.code).toBe("ECONNREFUSED");
  });

  test("is sent no target that would add a line to the request", async () => {
    const proxy = await openProxy((socket) => socket.end(ESTABLISHED));
    expect(await failureOf(proxy.dial("a.test\r\nX: y"))).toMatchObject({ name: "HoldfastError" });
    expect(proxy.asked).toEqual([]);
  });
});

test.each([
  ["an unknown authority", createAuthority("stranger"), "127.0.0.1", "UNABLE_TO_VERIFY_LEAF_SIGNATURE"],
  ["another name", authority, "a.test", "ERR_TLS_CERT_ALTNAME_INVALID"],
])("a proxy with a certificate of %s is told nothing", async (_, signer, name, code) => {
  const heard = [];
  const server = tls.createServer(issue(signer, name), (peer) =>
    peer.on("error", () => {}).on("data", (chunk) => heard.push(chunk)),
  );
  const url = new URL(`https://me:hunter2@127.0.0.1:${(await serve(server)).port}`);
  expect((await failureOf(dialThrough(url, "a.test", 443, trust))).cause.code).toBe(code);
  await once(server.close(), "close");
  expect(heard).toEqual([]);
});
