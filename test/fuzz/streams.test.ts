// The other readers of a stranger's bytes. What each makes of them must not depend on how they are cut.
import { Duplex, PassThrough, Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { Refusal } from "../../src/egress/http/refusal.ts";
import { boxRequest } from "../../src/egress/http/request.ts";
import { RequestReader } from "../../src/egress/http/request-reader.ts";
import { ResponseReader } from "../../src/egress/http/response-reader.ts";
import { Opcode, ServerFrames } from "../../src/egress/http/server-frames.ts";
import { Rpc } from "../../src/gateway/e2b/envd/rpc.ts";
import { FileFrame } from "../../src/keeper/protocol.ts";
import { PacketWriter, packetsOf } from "../../src/ssh/packets.ts";
import { EXTENSIONS } from "../../src/ssh/sftp/operations.ts";
import { serveSftp } from "../../src/ssh/sftp/server.ts";
import { bytesOf } from "../support/streams.ts";
import { all } from "../trees/support.ts";
import {
  bytes,
  cut,
  cuts,
  damaged,
  fewRuns,
  frame,
  joined,
  mostly,
  oneOf,
  payload,
  valueOrRefusal,
} from "./support.ts";

const several = (part) =>
  damaged(
    fc
      .array(part, { minLength: 1, maxLength: 3 })
      .map((parts) => Buffer.concat(parts.map((each) => Buffer.from(each)))),
  );

function anyCut(wholes, read) {
  return fc.asyncProperty(wholes, cuts, async (whole, sizes) => {
    expect(await read([...cut(whole, sizes)])).toEqual(await read([...cut(whole, [Infinity])]));
  });
}

function socketWith(pieces: Buffer[]) {
  const socket = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  void (async () => {
    for (const piece of pieces) {
      socket.push(piece);
      await nextTurn();
    }
    socket.push(null);
  })();
  return socket;
}

const lineEnd = mostly(fc.constant("\r\n"), fc.constantFrom("\n", "\r", "\r\n ", "\r\n\r\n"), 25);
const line = (...words) => fc.tuple(fc.constantFrom(...words), lineEnd).map((parts) => parts.join(""));
const header = line(
  "Host: a",
  "A:",
  "Connection: close",
  "Connection: upgrade",
  "Upgrade: websocket",
  "Expect: 100-continue",
  "Content-Length: 4",
  "Transfer-Encoding: chunked",
  "Transfer-Encoding: gzip",
);
const chunks = fc.tuple(
  joined(line("1\r\na", "4;x=y\r\n\r\n\r\n", "01\r\n\n"), 2),
  line("0", "0\r\nTrailer: a"),
  lineEnd,
);
const body = fc.oneof(
  lineEnd,
  line("Content-Length: 6\r\n\r\nab\r\n"),
  chunks.map((parts) => `Transfer-Encoding: chunked\r\n\r\n${parts.join("")}`),
);
const messages = (start) => several(fc.tuple(start, joined(header, 2), body).map((parts) => parts.join("")));

test("a box's requests", async () => {
  const start = line(
    "GET / HTTP/1.1",
    "POST /a?b HTTP/1.1",
    "POST / HTTP/1.0",
    "\r\nPUT * HTTP/1.1",
    "CONNECT a:1 HTTP/1.1",
  );
  const property = anyCut(messages(start), async (pieces) => {
    const [socket, requests] = [socketWith(pieces), []];
    for (let goesOn = true; goesOn; ) {
      const reader = new RequestReader(socket);
      try {
        const message = await reader.head;
        const request = message && boxRequest(message);
        if (request) requests.push({ ...request, body: await bytesOf(message) });
        goesOn = request?.persists;
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
        goesOn = false;
      }
      reader.release();
    }
    return requests;
  });
  await fc.assert(property, fewRuns(80));
});

// What follows a response may fail it or not, as it closes the socket when it comes.
test("a server's response", async () => {
  const start = line("HTTP/1.1 200 OK", "HTTP/1.0 200", "HTTP/1.1 204 a", "HTTP/1.1 100 a", "HTTP/1.1 101 a");
  const property = fc.asyncProperty(messages(start), cuts, async (whole, sizes) => {
    const socket = socketWith([...cut(whole, sizes)]);
    const reader = new ResponseReader(socket, "GET", () => {});
    const message = await reader.head.catch(() => null);
    const content = message && !reader.hasSwitched && (await bytesOf(message).catch(() => null));
    reader.release();
    const length = message?.statusCode === 200 && message.headers["content-length"];
    if (content && length) expect(content.length).toBe(Number(length));
  });
  await fc.assert(property, fewRuns(80));
});

test("a WebSocket server's frames", async () => {
  const frames = fc
    .tuple(fc.constantFrom(0, 1, 2, 0x80, 0x81, 0x88, 0x89), fc.nat(2), bytes(20))
    .map(([first, form, data]) => {
      const length = [[data.length], [126, 0, data.length], [127, 0, 0, 0, 0, 0, 0, 0, data.length]][form];
      return Buffer.of(first, ...length, ...data);
    });
  const property = anyCut(several(frames), (pieces) => {
    const sent = [];
    const reader = new ServerFrames(null, (opcode, data, isFinal) => {
      sent.push(...(opcode === Opcode.continuation ? [] : [`opcode ${opcode}`]), ...data, ...(isFinal ? ["end"] : []));
    });
    try {
      for (const piece of pieces) reader.push(piece);
    } catch (error) {
      expect(error.message).toBe("a malformed frame");
    }
    return sent;
  });
  await fc.assert(property, fewRuns(80));
});

test("a stream of Connect's messages", async () => {
  const message = mostly(fc.record({ a: fc.jsonValue({ maxDepth: 1 }) }), fc.jsonValue({ maxDepth: 1 }));
  const framed = message.map((value) => new PacketWriter().u8(0).string(JSON.stringify(value)).bytes());
  const property = anyCut(several(framed), (pieces) => {
    const request = Object.assign(Readable.from(pieces), { headers: { "content-type": "application/connect+json" } });
    return valueOrRefusal(() => all(new Rpc(request, new PassThrough()).readEach(z.object({ a: z.unknown() }))));
  });
  await fc.assert(property, fewRuns(80));
});

test("each SFTP request gets one answer, in order, whatever it holds and whatever the box says", async () => {
  const field = fc.oneof(
    fc.oneof(bytes(4), oneOf("abcd ~/a /")).map((value) => new PacketWriter().string(value).bytes()),
    fc.constantFrom(0, 1, 15, 2 ** 32 - 1).map((value) => new PacketWriter().u32(value).bytes()),
  );
  const request = fc.tuple(
    fc.oneof(fc.integer({ min: 2, max: 21 }), fc.constantFrom(...EXTENSIONS.keys())),
    fc.array(field),
  );
  const answer = fc.tuple(payload("text u32 u32 u32 u64 u64 text u64 u64 u32 u64 u64"), fc.constantFrom(0, 0, 2, 255));
  const some = (item) => fc.array(item, { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(some(request), some(answer), cuts, async (requests, answers, sizes) => {
    const packets = requests.map(([type, fields], id) => {
      const packet = new PacketWriter();
      if (typeof type === "number") packet.u8(type).u32(id);
      else packet.u8(200).u32(id).string(type);
      return packet.raw(Buffer.concat(fields)).packet();
    });
    const [stdout, sent] = [new PassThrough(), []];
    let asked = 0;
    const write = () => {
      const [data, errno] = asked++ === 0 ? [undefined, 0] : answers[asked % answers.length];
      stdout.write(
        Buffer.concat([frame(0, FileFrame.data, data), frame(0, FileFrame.result, Buffer.of(errno, 0, 0, 0))]),
      );
    };
    const worker = { stdin: { write }, stdout, detach() {} };
    const channel = { input: () => Readable.from(cut(Buffer.concat(packets), sizes)), send: (data) => sent.push(data) };
    await serveSftp(channel, { folder: "/", startWorker: async () => worker });
    const replies = await all(packetsOf(sent, Infinity));
    expect(replies.map((reply) => reply.u8() && reply.u32())).toEqual([...requests.keys()]);
  });
  await fc.assert(property, fewRuns(80));
});
