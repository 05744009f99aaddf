import { once } from "node:events";
import * as http2 from "node:http2";
import { Duplex } from "node:stream";
import * as tls from "node:tls";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { HelloReader } from "../../src/egress/splice/client-hello.ts";
import { issue } from "../../src/egress/tls/authority.ts";
import { testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { bytesOf, failureOf, textOf } from "../support/streams.ts";
import { BOX_AUTHORITY, HOST } from "./rig.ts";
import { openSplice, recorder, trickle } from "./splice-rig.ts";

const OTHER = "other.example.test";
const GUARDED = { serverName: true, hostHeader: true };
const ALERT = "\x15\x03\x03\x00\x02\x02\x31";
const WARNING = Buffer.of(0x15, 3, 1, 0, 2, 1, 90);
const MISMATCH = { verdict: "deny", rule: "the_api", reason: "request_authority_mismatch" };

function sized(lengthBytes, ...parts) {
  const content = Buffer.concat(parts);
  const length = Buffer.alloc(lengthBytes);
  length.writeUIntBE(content.length, 0, lengthBytes);
  return Buffer.concat([length, content]);
}

const extension = (type, ...parts) => Buffer.concat([Buffer.of(0, type), sized(2, ...parts)]);
const naming = (...names) =>
  extension(0, sized(2, ...names.flatMap((name) => [Buffer.of(0), sized(2, Buffer.from(name))])));
const record = (content, version = [3, 1]) => Buffer.concat([Buffer.of(0x16, ...version), sized(2, content)]);

function hello(...extensions) {
  const lists = [sized(1), sized(2, Buffer.of(0x13, 1)), sized(1, Buffer.of(0)), sized(2, ...extensions)];
  return Buffer.concat([Buffer.of(1), sized(3, Buffer.of(3, 3), Buffer.alloc(32), ...lists)]);
}

/** Into pieces of these sizes, over and over. */
function cut(bytes, sizes) {
  const pieces = [];
  for (let at = 0; at < bytes.length; at += pieces.at(-1).length) {
    pieces.push(bytes.subarray(at, at + sizes[pieces.length % sizes.length]));
  }
  return pieces;
}

const inRecords = (message, size) => Buffer.concat(cut(message, [size]).map((piece) => record(piece)));

function readingOf(chunks) {
  const reader = new HelloReader();
  return chunks.reduce((reading, chunk) => (reading === "incomplete" ? reader.read(chunk) : reading), "incomplete");
}

async function realHello(servername) {
  const wire = new Duplex({ read() {}, write: (chunk) => setImmediate(() => wire.emit("sent", chunk)) });
  const socket = tls.connect({ socket: wire, servername });
  const [sent] = await once(wire, "sent");
  socket.destroy();
  return Buffer.from(sent.subarray(5));
}

describe("the reader of hellos", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 });
  const junk = fc
    .tuple(fc.constantFrom(0x14, 0x15, 0x17, 0x18), fc.uint8Array())
    .map(([type, content]) => Buffer.concat([Buffer.of(type, 3, 3), sized(2, content)]));

  test("finds the name, whatever the records, the chunks and the junk between", async () => {
    const message = await realHello(OTHER);
    const fillers = fc.array(fc.oneof(junk, fc.constant(record(Buffer.alloc(0)))));
    fc.assert(
      fc.property(sizes, sizes, fillers, (recordSizes, chunkSizes, between) => {
        const records = cut(message, recordSizes).flatMap((piece, index) => [between[index] ?? [], record(piece)]);
        expect(readingOf(cut(Buffer.concat(records.flat()), chunkSizes))).toEqual({ serverNames: [OTHER] });
      }),
    );
  });

  test("reads a damaged hello the same however it is cut, and never throws", async () => {
    const whole = record(await realHello(OTHER));
    const damage = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 6 });
    fc.assert(
      fc.property(damage, fc.uint8Array(), sizes, (changes, after, chunkSizes) => {
        const bytes = Buffer.concat([whole, after]);
        for (const [position, value] of changes) bytes[position] = value;
        expect(readingOf(cut(bytes, chunkSizes))).toEqual(readingOf([bytes]));
      }),
      { numRuns: 2000 },
    );
  });
});

describe("with a real server", () => {
  async function openSecure(checks) {
    const server = http2.createSecureServer(issue(BOX_AUTHORITY, HOST), (request, response) => {
      response.end(`${request.socket.servername} over ${request.httpVersion}`);
    });
    return openSplice(await serve(server), checks);
  }

  function get(proxy, servername) {
    const trust = { servername, ca: BOX_AUTHORITY.certificate, checkServerIdentity() {} };
    const session = http2.connect(`https://127.0.0.1:${proxy.port}`, trust).on("error", () => {});
    onTestFinished(() => session.destroy());
    return textOf(session.request({ ":path": "/a%2Fb" }).end());
  }

  test("HTTP/2 reaches the allowed host, and no other", async () => {
    expect(await get(await openSecure({}), OTHER)).toBe(`${OTHER} over 2.0`);
    const proxy = await openSecure(GUARDED);
    expect(await get(proxy, HOST)).toBe(`${HOST} over 2.0`);
    expect((await failureOf(get(proxy, OTHER))).message).toMatch(/alert access denied/);
    expect(proxy.events).toMatchObject([{ ...MISMATCH, detail: `TLS is for "${OTHER}", not for ${HOST}` }]);
  });

  testWith("curl")("curl is told by an alert", async () => {
    const proxy = await openSecure(GUARDED);
    const curl = (host) =>
      start(["curl", "-ksS", "--noproxy", "*", "--connect-to", `::127.0.0.1:${proxy.port}`, `https://${host}/`]).done;
    expect(await curl(HOST)).toMatchObject({ status: 0, stdout: `${HOST} over 2.0` });
    expect(await curl(OTHER)).toMatchObject({ status: 35, stderr: expect.stringMatching(/alert/i) });
  });
});

test.each([
  ["in capitals, with a final dot", HOST, hello(naming(`${HOST.toUpperCase()}.`))],
  ["with no name", HOST, hello()],
  ["for the host's other alias", "host.holdfast.internal", hello(naming("host.openshell.internal"))],
  ["of 60 KiB", HOST, hello(extension(21, Buffer.alloc(60 * 1024)), naming(HOST))],
])("a hello %s passes untouched", async (_, host, message) => {
  const upstream = await recorder();
  const bytes = Buffer.concat([inRecords(message, 16_384), Buffer.from("and more")]);
  await (await openSplice(upstream, { ...GUARDED, host })).exchange(bytes);
  expect(upstream.heard).toBe(bytes.toString("latin1"));
});

test.each([
  ["for another host", record(hello(naming(OTHER)))],
  ["in records of one byte", inRecords(hello(naming(OTHER)), 1)],
  ["behind an alert and an empty record", Buffer.concat([WARNING, record(Buffer.of()), record(hello(naming(OTHER)))])],
  ["behind another message", record(Buffer.concat([Buffer.alloc(4), hello(naming(OTHER))]))],
  ["with a version that only some servers take", record(hello(naming(OTHER)), [0, 0])],
  ["with two names", record(hello(naming(HOST, OTHER)))],
  ["with two lists of names", record(hello(naming(HOST), naming(OTHER)))],
  ["with a NUL in its name", record(hello(naming(`${HOST}\0.${OTHER}`)))],
  ["with a length that overruns", record(hello(naming(HOST), Buffer.of(0, 9, 0, 9)))],
  ["that is cut short", record(hello(naming(HOST))).subarray(0, -1)],
  ["that claims to be huge", record(Buffer.of(1, 2, 0, 0))],
  ["that never comes", Buffer.concat(Array(10_000).fill(WARNING))],
])("no byte of a hello %s reaches the server", async (_, bytes) => {
  const upstream = await recorder();
  await (await openSplice(upstream)).exchange(bytes);
  expect(upstream.heard).toBe(bytes.toString("latin1"));

  const guarded = await recorder();
  const proxy = await openSplice(guarded, GUARDED);
  expect(await proxy.exchange(bytes)).toBe(ALERT);
  await expect.poll(() => guarded.ending).toBeTruthy();
  expect(guarded.heard).toBe("");
  expect(proxy.events).toMatchObject([MISMATCH]);
});

test("a hello that comes a byte at a time is held until it has been judged", async () => {
  const upstream = await recorder();
  const proxy = await openSplice(upstream, GUARDED);
  const [right, wrong] = [HOST, OTHER].map((name) => inRecords(hello(naming(name)), 7));
  await bytesOf((await trickle(proxy, cut(right, [1]))).end());
  expect(upstream.heard).toBe(right.toString("latin1"));
  expect(await textOf(await trickle(proxy, cut(wrong, [1])))).toBe(ALERT);
  expect(proxy.dialled[1].bytesWritten).toBe(0);
});

test("a protocol whose first length looks like a type of record is not held", async () => {
  const upstream = await recorder();
  const mongoMessage = Buffer.concat([Buffer.of(0x16, 1, 0, 0, 200, 1, 0, 0), Buffer.alloc(270)]);
  (await openSplice(upstream, GUARDED)).connect().write(mongoMessage);
  await expect.poll(() => upstream.heard).toBe(mongoMessage.toString("latin1"));
});
