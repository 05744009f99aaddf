// A secret that a server gives back does not reach the box.
import { once } from "node:events";
import * as zlib from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Mask } from "../../src/egress/secrets/mask.ts";
import { spellingsOf } from "../../src/egress/secrets/spellings.ts";
import { listen } from "../support/streams.ts";
import { head, openProxy, PLACEHOLDER, rawServer, SECRET, STARS, VALUE, webServer } from "./rig.ts";

const secrets = [SECRET];

test("a secret is masked in every part of a response, whether or not the request used it", async () => {
  const reply = (value) =>
    `HTTP/1.1 103 ${value}\r\nA: ${value}\r\n\r\nHTTP/1.1 200 ${value}\r\nB: ${value}\r\n` +
    `Transfer-Encoding: chunked\r\n\r\n${value.length.toString(16)}\r\n${value}\r\n0\r\nC: ${value}\r\n\r\n`;
  const server = await rawServer((socket) => socket.write(reply(VALUE)));
  expect(await (await openProxy(server)).exchange(head("GET /"))).toBe(reply(VALUE));
  expect(await (await openProxy(server, { secrets })).exchange(head("GET /"))).toBe(reply(STARS));
});

test.each(["a", "ab", "abc"])("an echo of the request is masked, with Basic auth for the user %s", async (user) => {
  const echo = ({ url, headers }, response) => response.end(JSON.stringify([url, headers.key, headers.authorization]));
  const proxy = await openProxy(await webServer(echo), { secrets });
  const reply = await proxy.fetch(`/?k=${PLACEHOLDER}`, {
    headers: { Key: PLACEHOLDER },
    auth: `${user}:${PLACEHOLDER}`,
  });
  const masked = [/^\/\?k=\*+$/, /^\*+$/, /^Basic \w{2,6}\*{29,}[\w=]{0,3}$/];
  expect(reply.json()).toEqual(masked.map((pattern) => expect.stringMatching(pattern)));
  expect(reply.text).toHaveLength(Number(reply.headers["content-length"]));
});

test("a secret is masked across a pause, while whole events are not delayed", async () => {
  const streams = [];
  const server = await webServer((_, response) => streams.push(response) && response.write("data: sk-\n\n"));
  const [response] = await once((await openProxy(server, { secrets })).request("/").end(), "response");
  const heard = listen(response);
  await heard.until("data: sk-\n\n");
  streams[0].write(`<${VALUE.slice(0, 9)}`);
  await heard.until("<");
  streams[0].end(`${VALUE.slice(9)}> sk`);
  await once(response, "end");
  expect(heard.text).toBe(`data: sk-\n\n<${STARS}> sk`);
});

test.each([
  ["gzip", zlib.gzipSync],
  ["deflate", zlib.deflateSync],
  ["br", zlib.brotliCompressSync],
])("a response in %s is decoded to be masked, and only then", async (coding, compress) => {
  const text = (value) => `${"x".repeat(16_380)}${value}`.repeat(20);
  const body = compress(text(VALUE));
  const headers = { "Content-Encoding": coding, "Content-Length": body.length };
  const server = await webServer((_, response) => response.writeHead(200, headers).end(body));
  expect((await (await openProxy(server)).fetch("/")).headers["content-encoding"]).toBe(coding);
  const proxy = await openProxy(server, { secrets });
  const reply = await proxy.fetch("/");
  expect(reply.headers).not.toHaveProperty("content-encoding");
  expect(reply.text === text(STARS)).toBe(true);
  expect((await proxy.fetch("/", { method: "HEAD" })).status).toBe(200);
});

test.each(["zstd", "gzip, gzip", "constructor"])(
  "a response in %s, which cannot be masked, gives 502",
  async (coding) => {
    const server = await webServer((_, response) => response.setHeader("Content-Encoding", coding).end(VALUE));
    expect((await (await openProxy(server, { secrets })).fetch("/")).status).toBe(502);
  },
);

test("a response that is not the gzip it claims to be is broken off", async () => {
  const server = await webServer((_, response) => response.setHeader("Content-Encoding", "gzip").end(VALUE));
  await expect((await openProxy(server, { secrets })).fetch("/")).rejects.toThrow();
});

test("what is held back does not tell a right guess from a wrong one", () => {
  const mask = new Mask(["sk-0123456789"]);
  const released = (guess) =>
    mask
      .stream()
      .push(Buffer.from(`data: ${guess}`))
      .toString();
  expect(["sk-0123", "sk-0124", "skZZZZZ"].map(released)).toEqual(["data: ", "data: ", "data: "]);
});

test("every spelling of every secret is masked, and nothing else, however the bytes are cut", () => {
  const value = fc.oneof(fc.stringMatching(/^[ab]{1,6}$/), fc.string({ unit: "binary", minLength: 1, maxLength: 12 }));
  const piece = fc.tuple(fc.nat(), fc.option(fc.nat(), { freq: 2 }), fc.stringMatching(/^[ab \n]{0,3}$/));
  const cases = [fc.array(value, { minLength: 1, maxLength: 3 }), fc.array(piece), fc.array(fc.nat(20))];
  const holds = (values, pieces, sizes) => {
    const spellings = values.flatMap(spellingsOf);
    const parts = pieces.flatMap(([which, length, gap]) => {
      const spelling = spellings[which % spellings.length];
      return [spelling.subarray(0, length === null ? undefined : length % spelling.length), Buffer.from(gap)];
    });
    const whole = Buffer.concat(parts);
    const expected = Buffer.from(whole);
    for (const spelling of spellings) {
      for (let at = 0; at < whole.length; at++) {
        if (whole.subarray(at, at + spelling.length).equals(spelling)) expected.fill("*", at, at + spelling.length);
      }
    }
    const stream = new Mask(values).stream();
    let rest = whole;
    const output = sizes.map((size) => {
      const chunk = rest.subarray(0, size);
      rest = rest.subarray(size);
      return stream.push(chunk);
    });
    expect(Buffer.concat([...output, stream.push(rest, true)]).toString("latin1")).toBe(expected.toString("latin1"));
  };
  fc.assert(fc.property(...cases, holds), { numRuns: 1000 });
});
