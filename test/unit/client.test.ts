// The client's side of the wire, against bytes that no honest keeper sends.
import { once } from "node:events";
import { Duplex } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { HeadAndTail } from "../../src/keeper/collect.ts";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { FileSession } from "../../src/keeper/files/session.ts";
import { killedStatus } from "../../src/keeper/messages.ts";
import { KeeperProcess, routeOver } from "../../src/keeper/process.ts";
import { FileFrame, Pacing, Reply } from "../../src/keeper/protocol.ts";
import { FrameDecoder, Writer } from "../../src/keeper/wire.ts";
import { failureOf } from "../support/streams.ts";

async function attachedToLiar() {
  const stream = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  const connection = new KeeperConnection(stream);
  const route = routeOver(connection);
  const process = new KeeperProcess(route, { id: "p", pacing: Pacing.paced });
  const say = (type, payload, channel = 1) => stream.push(payload.frame(channel, type));
  say(Reply.welcome, new Writer().u32(1).u32(0xf), 0);
  say(Reply.attached, new Writer().u32(2).u8(0));
  await process.opened;
  return { process, say, lose: () => stream.destroy() };
}

test("an exit whose last output never comes is not passed off as the whole", async () => {
  const { process, say, lose } = await attachedToLiar();
  say(Reply.exit, new Writer().u8(0).u8(0).u8(0));
  say(Reply.output, new Writer().u8(0).raw(Buffer.from("the first part")));
  await once(process.stdout, "data");
  lose();
  expect(await process.wait()).toEqual(killedStatus());
});

test("frames come out the same however their bytes are cut", () => {
  const frame = fc.record({
    channel: fc.nat(2 ** 32 - 1),
    type: fc.nat(255),
    payload: fc.uint8Array({ maxLength: 600 }),
  });
  fc.assert(
    fc.property(fc.array(frame), fc.integer({ min: 1, max: 40 }), (frames, step) => {
      const bytes = Buffer.concat(
        frames.map(({ channel, type, payload }) => new Writer().raw(payload).frame(channel, type)),
      );
      const [decoder, decoded] = [new FrameDecoder(), []];
      for (let start = 0; start < bytes.length; start += step)
        decoded.push(...decoder.decode(bytes.subarray(start, start + step)));
      expect(decoded.map(({ parts, ...rest }) => ({ ...rest, payload: new Uint8Array(Buffer.concat(parts)) }))).toEqual(
        frames,
      );
    }),
  );
});

test("head and tail are the first and last halves, however the output is cut", () => {
  fc.assert(
    fc.property(fc.array(fc.string()), fc.integer({ min: 1, max: 60 }), (pieces, limit) => {
      const [kept, whole, half] = [new HeadAndTail(limit), pieces.join(""), Math.floor(limit / 2)];
      for (const piece of pieces) kept.add(Buffer.from(piece));
      expect(kept.text()).toBe(whole.length > limit ? whole.slice(0, half) + whole.slice(half - limit) : whole);
    }),
  );
});

test("cutting output never leaves half a character", () => {
  for (let limit = 1; limit < 20; limit++) {
    const kept = new HeadAndTail(limit);
    kept.add(Buffer.from("é☃🎉".repeat(9)));
    expect(kept.text()).not.toContain("\ufffd");
  }
});

test("output beyond its credit is an error, and is not held", async () => {
  const { process, say } = await attachedToLiar();
  for (let count = 0; count < 10; count++) say(Reply.output, new Writer().u8(0).raw(Buffer.alloc(1 << 20)));
  await process.settled;
  expect((await failureOf(process.wait())).code).toBe("protocol");
});

test("any frame at all ends in a result or an error, never a crash", async () => {
  const frame = fc.tuple(fc.integer({ min: 63, max: 76 }), fc.uint8Array({ maxLength: 40 }));
  await fc.assert(
    fc.asyncProperty(fc.array(frame), async (frames) => {
      const { process, say } = await attachedToLiar();
      for (const [type, bytes] of [...frames, [Reply.end, new Uint8Array()]]) say(type, new Writer().raw(bytes));
      const outcome = await process.wait().catch((error) => error);
      expect(outcome.name === "HoldfastError" || Number.isInteger(outcome.exitCode)).toBe(true);
    }),
  );
});

test.each(["ordinary", "..", "../up", "a/b", ""])(
  "a listing with the name %j is taken only if it can be one",
  async (name) => {
    const { process, say } = await attachedToLiar();
    const entry = new Writer().blob(name).u32(0o100644).u32(0).u32(0).u64(0).u64(0).blob("").frame(0, FileFrame.data);
    say(Reply.output, new Writer().u8(0).raw(entry).raw(new Writer().u32(0).frame(0, FileFrame.result)));
    const outcome = await new FileSession(process).list({ path: "/" }).catch((error) => error.code);
    expect(outcome).toEqual(name === "ordinary" ? [expect.objectContaining({ type: "file" })] : "protocol");
  },
);
