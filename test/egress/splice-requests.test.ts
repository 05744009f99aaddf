import { once } from "node:events";
import * as http2 from "node:http2";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { Secrets } from "../../src/egress/secrets/secrets.ts";
import { RequestGuard } from "../../src/egress/splice/request-guard.ts";
import { testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { listen, textOf } from "../support/streams.ts";
import { HOST, head, refusalIn, statusesIn, webServer } from "./rig.ts";
import { openSplice, recorder, trickle } from "./splice-rig.ts";

const OTHER = "other.example.test";
const GUARDED = { serverName: true, hostHeader: true };
const PLACEHOLDER = "holdfast-placeholder-0123456789";
const SECRETS = [{ names: ["KEY"], placeholder: PLACEHOLDER, value: "real", places: [] }];
const MISMATCH = "request_authority_mismatch";
const UPGRADE = ["Connection: Upgrade", "Upgrade: websocket"];
const OK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const SWITCHING = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
const ASTRAY = `GET /astray HTTP/1.1\r\nHost: ${OTHER}\r\n\r\n`;

/** Each leaves the connection in HTTP, with another request to come. */
const SOUND = {
  "a plain request": head("GET /a%2Fb//../c"),
  "another port, capitals and a final dot": `GET / HTTP/1.1\r\nHost: ${HOST.toUpperCase()}.:8080\r\n\r\n`,
  "no Host": "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
  "an absolute target": head(`GET http://${HOST}:81/`),
  "a body that looks like a request": head("POST /", `Content-Length: ${ASTRAY.length}`) + ASTRAY,
  "a chunked body": `${head("POST /", "Transfer-Encoding: chunked")}4\r\n\r\n\r\n\r\n0\r\nA: b\r\n\r\n`,
  "100-continue": `${head("PUT /", "Expect: 100-continue", "Content-Length: 1")}x`,
  "an unknown expectation": head("GET /", "Expect: miracles"),
  "an unanswered upgrade": head("GET /", ...UPGRADE),
  "an upgrade with a body": `${head("POST /", ...UPGRADE, "Content-Length: 3")}abc`,
  "an upgrade with a chunked body": `${head("POST /", ...UPGRADE, "Transfer-Encoding: chunked")}1\r\na\r\n0\r\n\r\n`,
  "an unanswered CONNECT": head(`CONNECT ${HOST}:22`),
};

/** Shows that the bytes arrive without the checks, and that with them they never arrive whole. */
async function refused(bytes, checks = GUARDED) {
  const [open, guarded] = [await recorder(), await recorder()];
  await (await openSplice(open)).exchange(bytes);
  expect(open.heard).toBe(bytes);

  const proxy = await openSplice(guarded, checks);
  const answer = await proxy.exchange(bytes).catch((error) => error.code);
  await expect.poll(() => guarded.ending).toBeTruthy();
  expect(proxy.events).toMatchObject([{ verdict: "deny", rule: "the_api" }]);
  expect(proxy.dialled[0].writableEnded).toBe(false);
  return { answer, event: proxy.events[0], heard: guarded.heard };
}

describe("the Host of a request", () => {
  test.each([
    ["another host", ASTRAY],
    ["blank lines first", `\r\n\r\n${ASTRAY}`],
    ["a second Host", head("GET /", `Host: ${OTHER}`)],
    ["a Host behind thousands of headers", head("GET /", ...Array(5000).fill("a: b"), `Host: ${OTHER}`)],
    ["a user before the host", `GET / HTTP/1.1\r\nHost: ${HOST}:80@${OTHER}\r\n\r\n`],
    ["an absolute target", head(`GET http://${OTHER}/`)],
    ["a CONNECT", head(`CONNECT ${OTHER}:443`)],
  ])("%s gets 403", async (_, bytes) => {
    const { answer, event, heard } = await refused(bytes);
    expect(statusesIn(answer)).toEqual([403]);
    expect(refusalIn(answer)).toMatchObject({ error: MISMATCH, policy: "the_api" });
    expect(event.reason).toBe(MISMATCH);
    expect(heard).not.toMatch(/\S\r\n\r\n/);
  });

  test.each([
    ["bare line feeds", ASTRAY.replaceAll("\r", "")],
    ["an unknown method", ASTRAY.replace("GET", "FETCH")],
    ["tabs", ASTRAY.replace("GET ", "GET\t")],
    ["a first line too long to keep", ASTRAY.replace("astray", "a".repeat(200_000))],
    ["conflicting lengths", `${head("POST /", "Content-Length: 4", "Transfer-Encoding: chunked")}0\r\n\r\n`],
    ["a CONNECT that has a body", `${head(`CONNECT ${HOST}:22`, "Content-Length: 1")}x`],
    ["a head that only the stream's end ends", ASTRAY.slice(0, -2)],
    ["a first line that only the stream's end ends", `GET http://${OTHER}/ HTTP/1.1`],
  ])("cannot be hidden by %s", async (_, bytes) => {
    expect((await refused(bytes)).event.reason).toBe("invalid_request");
  });

  test.each(Object.entries(SOUND))("%s passes, and the request after it is still judged", async (_, bytes) => {
    const upstream = await recorder();
    const proxy = await openSplice(upstream, GUARDED);
    await proxy.exchange(bytes + bytes);
    expect([upstream.heard, proxy.events]).toEqual([bytes + bytes, []]);
    expect(await refused(bytes + ASTRAY)).toMatchObject({ answer: "ECONNRESET", event: { reason: MISMATCH } });
  });

  test("is judged at the last byte of its head, whatever came before and however it is cut", () => {
    const before = fc.array(fc.constantFrom(...Object.values(SOUND)));
    const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 400 })), {
      minLength: 1,
    });
    const property = fc.property(before, sizes, (requests, cuts) => {
      const guard = new RequestGuard({ host: HOST }, true, new Secrets([]));
      let rest = Buffer.from(requests.join("") + ASTRAY);
      for (let turn = 0; rest.length > cuts[turn % cuts.length]; turn++) {
        rest = rest.subarray(guard.admit(rest.subarray(0, cuts[turn % cuts.length])).length);
      }
      expect(() => guard.admit(rest)).toThrow(`The request is for "${OTHER}"`);
      guard.release();
    });
    fc.assert(property, { numRuns: 1000 });
  });

  test("is judged when it comes a byte at a time", async () => {
    const upstream = await recorder();
    const socket = await trickle(await openSplice(upstream, GUARDED), [...ASTRAY]);
    expect(refusalIn(await textOf(socket))).toMatchObject({ error: MISMATCH, rule: "GET /astray" });
    expect(upstream.heard).not.toBe(ASTRAY);
  });

  test("may be the IPv6 address that was connected to", async () => {
    const proxy = await openSplice(await webServer(), { ...GUARDED, host: "fd00::1" });
    expect(await proxy.fetch("/", { headers: { Host: "[FD00:0::1]:80" } })).toMatchObject({ text: "ok" });
    expect(await proxy.fetch("/", { headers: { Host: "[fd00::2]" } })).toMatchObject({ status: 403 });
  });

  testWith("curl")("is what curl is told about, and its uploads pass", async () => {
    const upstream = await webServer();
    const proxy = await openSplice(upstream, GUARDED);
    const curl = (host, input) => {
      const to = ["--noproxy", "*", "-H", `Host: ${host}`, `http://127.0.0.1:${proxy.port}/`];
      return start(["curl", "-sS", "--data-binary", "@-", ...to], { input }).done;
    };
    const body = "line\r\n\r\n".repeat(500_000);
    expect(await curl(HOST, body)).toMatchObject({ status: 0, stdout: "ok" });
    expect(JSON.parse((await curl(OTHER, body)).stdout)).toMatchObject({ error: MISMATCH });
    expect(upstream.requests.map((request) => request.body.length)).toEqual([body.length]);
  });

  test("a long run of pipelined requests never stalls", async () => {
    const upstream = await recorder();
    const bytes = head("GET /").repeat(20_000);
    await (await openSplice(upstream, GUARDED)).exchange(bytes);
    expect(upstream.heard.length).toBe(bytes.length);
  });
});

describe("leaving HTTP", () => {
  /** Says each line once the last has been answered, and then one more. Tells whether that reached the server. */
  async function reaches(exchanges, last) {
    const upstream = await recorder();
    const proxy = await openSplice(upstream, GUARDED);
    const { socket, heard } = proxy.converse("");
    for (const [request, response] of exchanges) {
      socket.write(request);
      await expect.poll(() => upstream.heard.endsWith(request)).toBe(true);
      upstream.socket.write(response);
      await expect.poll(() => heard.text.endsWith(response)).toBe(true);
    }
    socket.end(last);
    await expect.poll(() => upstream.ending).toBeTruthy();
    return upstream.heard.endsWith(last);
  }
  const upgrade = head("GET /", ...UPGRADE);
  const earlier = [head("GET /first"), OK];

  test("an accepted upgrade or CONNECT ends the watch", async () => {
    expect(await reaches([[upgrade, SWITCHING]], ASTRAY)).toBe(true);
    expect(await reaches([[head(`CONNECT ${HOST}:22`), OK]], "SSH-2.0-x\r\n")).toBe(true);
    expect(await reaches([earlier, [upgrade, SWITCHING]], "\x01\x02frame")).toBe(true);
  });

  test("a declined upgrade, or a 101 that nobody asked for, does not", async () => {
    expect(await reaches([[upgrade, OK]], head("GET /next"))).toBe(true);
    expect(await reaches([[upgrade, OK]], ASTRAY)).toBe(false);
    expect(await reaches([[head("GET /"), SWITCHING]], ASTRAY)).toBe(false);
  });

  test("nor does an earlier response's body that reads like a 101", async () => {
    const unfinished = [head("GET /file"), `HTTP/1.1 200 OK\r\nContent-Length: ${SWITCHING.length}\r\n\r\n`];
    expect(await reaches([unfinished, [upgrade, SWITCHING]], ASTRAY)).toBe(false);
  });
});

describe("a placeholder", () => {
  test.each([
    ["a header", head("GET /x", `Authorization: Bearer ${PLACEHOLDER}`)],
    ["Basic auth", head("GET /x", `Authorization: Basic ${btoa(`me:${PLACEHOLDER}`)}`)],
    ["the query", head(`GET /x?key=${PLACEHOLDER}`)],
  ])("in %s is refused", async (_, bytes) => {
    const { answer, event, heard } = await refused(bytes, { secrets: SECRETS });
    expect(refusalIn(answer).error).toBe("credential_endpoint_mismatch");
    expect([event.method, event.path, heard]).toEqual(["GET", "/x", ""]);
  });

  test("is all that is looked for when the Host is not guarded", async () => {
    const upstream = await recorder();
    const bytes = `${ASTRAY}not HTTP at all\n`;
    await (await openSplice(upstream, { secrets: SECRETS })).exchange(bytes);
    expect(upstream.heard).toBe(bytes);
  });
});

describe("other protocols", () => {
  test.each([
    ["an inline Redis command", "GET key\r\n"],
    ["a Redis array", "*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n"],
    ["Postgres", "\0\0\0\x08\x04\xd2\x16\x2f"],
    ["SSH", "SSH-2.0-OpenSSH_9.2\r\n"],
    ["a word with no end of line", "GET"],
    ["a blank line", "\r\n"],
  ])("%s is relayed at once", async (_, bytes) => {
    const upstream = await recorder((socket) => socket.write("+OK"));
    const socket = (await openSplice(upstream, { ...GUARDED, secrets: SECRETS })).connect();
    socket.write(bytes, "latin1");
    await listen(socket).until("+OK");
    expect(upstream.heard).toBe(bytes);
  });

  test("HTTP/2 with prior knowledge works", async () => {
    const proxy = await openSplice(await serve(http2.createServer((_, response) => response.end("ok"))), GUARDED);
    const session = http2.connect(`http://127.0.0.1:${proxy.port}`).on("error", () => {});
    onTestFinished(() => session.destroy());
    await once(session, "connect");
    expect(await textOf(session.request({ ":path": "/" }).end())).toBe("ok");
  });
});
