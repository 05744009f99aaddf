import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import * as net from "node:net";
import { join } from "node:path";
import { Duplex, PassThrough } from "node:stream";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { HoldfastError } from "../../src/api/errors.ts";
import { Connections } from "../../src/gateway/ingress/connections.ts";
import * as names from "../../src/gateway/ingress/names.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { bytesOf, failureOf, textOf } from "../support/streams.ts";
import { BEARER, echo, HOST, openRig, SIBLING } from "./ingress-rig.ts";

const OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const MIB = Buffer.alloc(1024 * 1024, "x");

afterEach(() => vi.useRealTimers());

/** `answer` is given the socket, and the number of the request on it. */
function rawServer(answer) {
  return net.createServer((socket) => {
    let count = 0;
    socket.on("data", () => answer(socket, ++count));
  });
}

function webSocketServer(onConnection = (peer) => peer.on("message", (data) => peer.send(data))) {
  const server = http.createServer(echo);
  new WebSocketServer({ server }).on("connection", onConnection);
  return server;
}

describe("names", () => {
  test("a preview's hostname has one spelling", () => {
    expect(names.previewHostname("0123456789ab", 3000, "preview.test")).toBe(HOST);
    expect(names.parsePreviewHostname(HOST, "preview.test")).toEqual({ workspaceId: "0123456789ab", port: 3000 });
    for (const other of [`0${HOST}`, `9${HOST}`, `a.${HOST}`, `${HOST}.x`, "preview.test"])
      expect(names.parsePreviewHostname(other, "preview.test"), other).toBeNull();
  });

  test("automatic hostnames are valid, and differ whenever org or workspace does", () => {
    const auto = (org, workspace, address = "203.0.113.7") =>
      names.autoHostname({ org, workspace, port: 65535, address });
    const long = "w".repeat(80);
    const all = [
      auto("a-b", "c"),
      auto("a", "b-c"),
      auto("a", "bc"),
      auto("a", "BC"),
      auto("a", long),
      auto("b", long),
    ];
    expect(new Set(all.map(names.checkHostname)).size).toBe(6);
    expect(auto("a", "10-0-0-1")).toMatch(/^10001-p65535-h[\da-f]{24}\.203-0-113-7\.sslip\.io$/);
    expect(auto("a", "_", "2001:db8::")).toMatch(/^x-.*\.2001-0db8(-0000){6}\.sslip\.io$/);
    expect(() => auto("a", "b", "example.com")).toThrow(/IP address/);
  });

  test("hostnames are checked, and allowed by name or by one wildcard label", () => {
    expect(names.checkHostname("App.Example.com.")).toBe("app.example.com");
    for (const text of ["", "app", "a..b", "-a.b", "*.a.b", "a.b:80", "10.0.0.1", "\u212a.com", `${"a".repeat(64)}.b`])
      expect(() => names.checkHostname(text), text).toThrow(HoldfastError);
    const candidates = ["a.example.com", "one.test", "example.com", "a.b.example.com", "aexample.com", "a.one.test"];
    const allowed = candidates.filter((name) => names.isAllowedHostname(name, ["*.Example.com", "one.test"]));
    expect(allowed).toEqual(["a.example.com", "one.test"]);
    const headers = ["A.b.:80", "[::1]:80", "a@b", "a/b", ".", undefined];
    expect(headers.map(names.hostnameOf)).toEqual(["a.b", "::1", null, null, null, null]);
  });
});

describe("signing in", () => {
  test("a stranger is told how to, and the box hears nothing of it", async () => {
    const { ask, state } = await openRig();
    for (const headers of [
      {},
      { authorization: "Bearer hf_bad" },
      { cookie: "holdfast_preview=dDE.9999999999999.a.b" },
    ]) {
      expect(await ask("/", headers)).toMatchObject({
        status: 401,
        headers: { "content-type": "text/plain; charset=utf-8" },
        text: expect.stringContaining("holdfast workspace port open NAME 3000"),
      });
    }
    expect(state).toMatchObject({ dialled: [], traffic: 0 });
    expect((await ask("/")).status).toBe(200);
    expect(state.traffic).toBeGreaterThan(0);
  });

  test("a ticket works once, for a minute, at its own hostname", async () => {
    const { ask, ticket, signIn } = await openRig();
    const [used, late] = [ticket(), ticket()];
    expect((await ask(used, { host: SIBLING })).status).toBe(401);
    const { status, headers } = await ask(used, {});
    expect([status, headers.location]).toEqual([302, "/"]);
    expect(headers["set-cookie"][0]).toMatch(
      /^holdfast_preview=[^;]+; Path=\/; Max-Age=43200; HttpOnly; SameSite=Lax$/,
    );
    for (const again of [used, `${used}.`, `${used}=`]) expect((await ask(again, {})).status).toBe(401);
    expect((await ask(used, { cookie: await signIn() })).status).toBe(302);
    vi.setSystemTime(Date.now() + 60_000);
    expect((await ask(late, {})).status).toBe(401);
  });

  test("the redirect keeps path and query, and stays on the preview", async () => {
    const { ask, ticket } = await openRig();
    const landing = async (path) => (await ask(`${path}${ticket().slice(2)}`, {})).headers.location;
    expect(await landing("/a/b?c=%20&")).toBe("/a/b?c=%20");
    expect([await landing("//other.test/?"), await landing("/\\other.test?")]).toEqual(["/other.test/", "/other.test"]);
    expect((await ask(`http://other.test${ticket()}`, {})).status).toBe(400);
  });

  test("a cookie is for one hostname and 12 hours, is no ticket, and ends with its token", async () => {
    const { ask, signIn, state } = await openRig();
    const cookie = await signIn();
    expect((await ask("/", { cookie: `holdfast_preview=planted; ${cookie}` })).status).toBe(200);
    expect((await ask("/", { cookie, host: SIBLING })).status).toBe(401);
    expect((await ask(`/?holdfast_ticket=${cookie.split("=")[1]}`, {})).status).toBe(401);
    state.isRevoked = true;
    expect((await ask("/", { cookie })).status).toBe(401);
    state.isRevoked = false;
    vi.setSystemTime(Date.now() + 12 * 3_600_000);
    expect((await ask("/", { cookie })).status).toBe(401);
  });

  test("under TLS only a __Host- cookie counts", async () => {
    const { ask, ticket } = await openRig(echo, { isSecure: true });
    const [cookie] = (await ask(ticket(), {})).headers["set-cookie"];
    expect(cookie).toMatch(/^__Host-holdfast_preview=.*; Secure$/);
    expect((await ask("/", { cookie, origin: `https://${HOST}` }, "POST")).status).toBe(200);
    expect((await ask("/", { cookie: cookie.slice("__Host-".length) })).status).toBe(401);
  });

  test("a sibling's page can link to a preview, and do nothing else with its cookie", async () => {
    const { ask, signIn, webSocket } = await openRig(webSocketServer());
    const cookie = await signIn();
    const [own, sibling] = [`http://${HOST}`, `http://${SIBLING}`];
    const by = (site, mode, dest) => ({ "sec-fetch-site": site, "sec-fetch-mode": mode, "sec-fetch-dest": dest });
    for (const [status, method, headers] of [
      [200, "POST", { origin: own }],
      [200, "POST", { origin: "null", ...by("same-origin", "navigate", "document") }],
      [200, "GET", by("same-origin", "no-cors", "script")],
      [200, "GET", by("same-site", "navigate", "document")],
      [200, "POST", { origin: sibling, ...BEARER }],
      [403, "POST", { origin: sibling }],
      [403, "POST", { origin: "null" }],
      [403, "POST", by("same-site", "navigate", "document")],
      [403, "GET", { origin: sibling }],
      [403, "GET", by("same-site", "no-cors", "script")],
      [403, "GET", by("same-site", "navigate", "iframe")],
    ])
      expect((await ask("/", { cookie, ...headers }, method)).status, JSON.stringify(headers)).toBe(status);
    await once(webSocket({ cookie, origin: own }), "open");
    expect((await failureOf(once(webSocket({ cookie, origin: sibling }), "open"))).message).toContain("403");
  });
});

describe.each([false, true])("headers, where isPublic is %s", (isPublic) => {
  test("the box gets the app's credentials, and none of ours", async () => {
    const { ask, signIn } = await openRig(echo, { isPublic });
    const seen = async (...request) => JSON.parse((await ask(...request)).text);
    const headers = {
      ...BEARER,
      cookie: "a=1; holdfast_session=s; __Host-holdfast_preview=p; b=2",
      origin: `http://${HOST}`,
      referer: `http://${HOST}/page?holdfast_ticket=t`,
      forwarded: "for=spoof",
      "x-forwarded-for": "spoof",
      x_forwarded_host: "spoof",
      connection: "close, x-hop",
      "x-hop": "1",
    };
    expect(await seen("/a?b=1&holdfast_ticket=t", headers, "POST")).toEqual({
      url: "/a?b=1",
      host: "localhost:3000",
      cookie: "a=1; b=2",
      origin: "http://localhost:3000",
      referer: "http://localhost:3000/page",
      "content-length": "0",
      "x-forwarded-for": "127.0.0.1",
      "x-forwarded-host": HOST,
      "x-forwarded-proto": "http",
    });
    const own = await seen("/", { authorization: "Bearer app", cookie: isPublic ? "holdfast=1" : await signIn() });
    expect([own.authorization, own.cookie]).toEqual(["Bearer app", undefined]);
    for (const kept of [{ origin: `http://${HOST}.other.test` }, { origin: `http://${HOST}`, "next-action": "1" }])
      expect(await seen("/", { ...BEARER, ...kept }, "POST")).toMatchObject(kept);
  });

  test("the box sets only its own cookies, for its own hostname", async () => {
    const cookies = [
      "a=1; HttpOnly",
      "b=2; DOMAIN = .preview.test; Path=/",
      "holdfast_preview=x",
      "=__Host-holdfast=x",
    ];
    const lines = [
      ...cookies.map((cookie) => `Set-Cookie: ${cookie}`),
      'Clear-Site-Data: "cookies", "cache", "*"',
      'Alt-Svc: h2=":1"',
      "Location: http://localhost:3000/next?a",
      "Content-Location: http://localhost:30001/",
      "Content-Length: 0",
      "Content-Disposition: attachment; filename=文.txt",
    ];
    const server = rawServer((socket) => socket.write(`HTTP/1.1 302 Found\r\n${lines.join("\r\n")}\r\n\r\n`));
    const { headers } = await (await openRig(server, { isPublic })).ask("/");
    expect(headers).toMatchObject({
      "set-cookie": ["a=1; HttpOnly", "b=2; Path=/"],
      "clear-site-data": '"cache"',
      location: `http://${HOST}/next?a`,
      "content-location": "http://localhost:30001/",
      "content-disposition": Buffer.from("attachment; filename=文.txt").toString("latin1"),
    });
    expect(headers["alt-svc"]).toBeUndefined();
    expect(headers["cross-origin-resource-policy"]).toBe(isPublic ? undefined : "same-origin");
  });
});

describe("streams", () => {
  test("both directions flow before either has ended", async () => {
    const { begin } = await openRig((request, response) => {
      response.flushHeaders();
      request.pipe(response);
    });
    const request = begin("/", BEARER, "POST");
    request.flushHeaders();
    const [response] = await once(request, "response");
    request.write("first");
    expect(String((await once(response, "data"))[0])).toBe("first");
    request.end(MIB);
    expect((await bytesOf(response)).equals(MIB)).toBe(true);
  });

  test("a client that does not read holds the server back, and frees it by leaving", async () => {
    const { begin, state } = await openRig((_, response) => {
      const write = () => response.write(MIB);
      response.on("drain", write);
      write();
    });
    const [response] = await once(begin("/").end(), "response");
    const [connection] = state.dialled;
    await expect.poll(() => connection.isPaused() && connection.readableLength > 0).toBe(true);
    response.destroy();
    await expect.poll(() => connection.destroyed && state.watchers.size === 0).toBe(true);
  });

  test("an early answer reaches a client that is still sending", async () => {
    const { begin, state } = await openRig((_, response) => response.writeHead(413).end("too big"));
    const request = begin("/", { ...BEARER, connection: "keep-alive" }, "POST");
    request.write("start");
    const [response] = await once(request, "response");
    await once(request.end(Buffer.concat(Array(16).fill(MIB))), "finish");
    expect([response.statusCode, await textOf(response), state.dialled[0].destroyed]).toEqual([413, "too big", true]);
  });

  test("a WebSocket carries messages and its closing code, and none of our credentials", async () => {
    const { webSocket, state } = await openRig(
      webSocketServer((peer, { headers }) => {
        peer.send(JSON.stringify(headers));
        peer.on("message", (data) => peer.send(data, () => peer.close(4001)));
      }),
    );
    const socket = webSocket({ ...BEARER, cookie: "holdfast=1" });
    expect(String((await once(socket, "message"))[0])).not.toMatch(/hf_|holdfast/);
    socket.send(MIB);
    const [[echoed], [code]] = await Promise.all([once(socket, "message"), once(socket, "close")]);
    expect([echoed.equals(MIB), code]).toEqual([true, 4001]);
    await expect.poll(() => state.dialled[0].destroyed && state.watchers.size === 0).toBe(true);
  });

  test("the server may decline a WebSocket, and no other protocol is offered to it", async () => {
    const { ask } = await openRig();
    const offer = async (upgrade) => JSON.parse((await ask("/", { ...BEARER, connection: "upgrade", upgrade })).text);
    expect([(await offer("websocket")).upgrade, (await offer("h2c")).upgrade]).toEqual(["websocket", undefined]);
  });

  test.each(["revoking", "closing"])("%s ends what is under way", async (how) => {
    const server = webSocketServer().removeAllListeners("request");
    const { begin, webSocket, state, ingress } = await openRig(
      server.on("request", (_, events) => events.flushHeaders()),
    );
    const socket = webSocket();
    const [[events]] = await Promise.all([once(begin("/").end(), "response"), once(socket, "open")]);
    if (how === "closing") ingress.close();
    else for (const end of state.watchers) end();
    await Promise.all([failureOf(textOf(events)), once(socket, "close")]);
    expect(state.dialled.map(({ destroyed }) => destroyed)).toEqual([true, true]);
    expect(state.watchers.size).toBe(0);
  });

  test("Vite, with its default checks, serves a page and reloads it", async () => {
    const root = tempFolder();
    writeFiles(root, { "index.html": "<p>one</p>" });
    const server = http.createServer();
    const { createServer } = await import("vite");
    const settings = { middlewareMode: true, hmr: { server } };
    const vite = await createServer({ root, configFile: false, logLevel: "silent", server: settings });
    onTestFinished(() => vite.close());
    const { ask, box, signIn, webSocket } = await openRig(server.on("request", vite.middlewares));
    const direct = http.get({ host: "127.0.0.1", port: box.port, agent: false, headers: { host: HOST } });
    expect((await once(direct, "response"))[0].statusCode).toBe(403);

    const cookie = await signIn();
    expect((await ask("/", { cookie })).text).toContain("/@vite/client");
    const socket = webSocket({ cookie, origin: `http://${HOST}` }, `/?token=${vite.config.webSocketToken}`, [
      "vite-hmr",
    ]);
    const heard = [];
    socket.on("message", (data) => heard.push(JSON.parse(data).type));
    await expect.poll(() => heard).toContain("connected");
    await expect.poll(() => vite.watcher.getWatched()[root]).toContain("index.html");
    fs.writeFileSync(join(root, "index.html"), "<p>two</p>");
    await expect.poll(() => heard).toContain("full-reload");
  });
});

describe("connections", () => {
  test("one serves request after request", async () => {
    const { ask, state } = await openRig();
    for (const request of [["GET"], ["HEAD"], ["POST", "body"], ["GET"]])
      expect((await ask("/", BEARER, ...request)).status).toBe(200);
    expect(state.dialled).toHaveLength(1);
  });

  test("when a kept one turns out closed, a read is made again and a write is not", async () => {
    const { ask } = await openRig(rawServer((socket, count) => (count === 1 ? socket.write(OK) : socket.destroy())));
    expect([(await ask("/")).text, (await ask("/")).text]).toEqual(["ok", "ok"]);
    expect((await ask("/", BEARER, "POST")).status).toBe(502);
  });

  test("an answer that nobody asked for is never the next visitor's", async () => {
    const { ask, box, state } = await openRig(rawServer((socket) => socket.write(OK)));
    await ask("/");
    box.sockets[0].write(OK.replace("ok", "no"));
    await once(state.dialled[0], "close");
    expect((await ask("/")).text).toBe("ok");
  });

  test("a workspace has 512, of which idle ones make way", async () => {
    const connections = new Connections();
    const at = (id, port) => ({ id, port, dial: async () => new PassThrough() });
    const dial = (destination) => connections.dial(destination, new AbortController().signal);
    const open = await Promise.all(Array.from({ length: 512 }, () => dial(at("a", 1))));
    expect(await failureOf(dial(at("a", 2)))).toMatchObject({ status: 503 });
    await dial(at("b", 1));
    connections.keep(at("a", 1), open[0]);
    expect(connections.reuse(at("a", 2))).toBeUndefined();
    await dial(at("a", 2));
    expect(open[0].destroyed).toBe(true);
    for (const connection of open.slice(1, 10)) connections.keep(at("a", 1), connection);
    expect(open.slice(1, 10).filter(({ destroyed }) => destroyed)).toHaveLength(1);
    connections.closeIdle();
  });
});

describe("failures", () => {
  test.each([
    "",
    "SSH-2.0-OpenSSH\r\n",
    "HTTP/1.1 099 Low\r\n\r\n",
    "HTTP/1.1 101 Unasked\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    "HTTP/1.1 200 OK\r\nA: \x01\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
  ])("%j from the server is a 502", async (answer) => {
    const { ask } = await openRig(rawServer((socket) => socket.end(answer)));
    expect(await ask("/")).toMatchObject({ status: 502, text: expect.stringContaining("port 3000") });
  });

  test("a body may end with its connection, but one that is cut short is not passed off as whole", async () => {
    const answering = (text) => openRig(rawServer((socket) => socket.end(text)));
    expect((await (await answering("HTTP/1.0 200 OK\r\n\r\nall")).ask("/")).text).toBe("all");
    for (const rest of ["", "junk\r\n"])
      await failureOf(
        (await answering(`HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n${rest}`)).ask("/"),
      );
  });

  test("a server that never answers is given up on", async () => {
    const { ask, box, state } = await openRig(() => {});
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const answer = ask("/");
    await once(box.server, "request");
    vi.advanceTimersByTime(5 * 60_000);
    expect([(await answer).status, state.dialled[0].destroyed]).toEqual([504, true]);
  });

  test("a dial that outlasts its client is closed", async () => {
    const dials = [];
    const { begin, state } = await openRig(echo, { dial: () => new Promise((resolve) => dials.push(resolve)) });
    const request = begin("/").on("error", () => {});
    request.end();
    await expect.poll(() => dials).toHaveLength(1);
    request.destroy();
    await expect.poll(() => state.watchers.size).toBe(0);
    const late = new Duplex();
    dials[0](late);
    await once(late, "close");
  });

  test("only members are told why a dial failed, and nobody why the directory did", async () => {
    const dial = () => Promise.reject(new HoldfastError("not_running", "The workspace is private and stopped."));
    const { ask, destination, directory } = await openRig(echo, { dial });
    expect(await ask("/")).toMatchObject({ status: 503, text: "The workspace is private and stopped.\n" });
    const discreet = { status: 503, text: expect.not.stringContaining("private") };
    directory.admit = () => Promise.reject(new Error("private"));
    expect(await ask("/")).toMatchObject(discreet);
    destination.isPublic = true;
    expect(await ask("/", {})).toMatchObject(discreet);
  });
});
