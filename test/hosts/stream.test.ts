// A terminal's stream against a scripted keeper, for orders of events that a real link has only by chance.
import { Duplex, PassThrough } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { TerminalStream } from "../../src/hosts/terminals/stream.ts";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { Reply, Request } from "../../src/keeper/protocol.ts";
import { FrameDecoder, Reader, Writer } from "../../src/keeper/wire.ts";
import { deferred } from "../../src/support/async.ts";
import { command } from "../support/bare-keeper.ts";

function scriptedKeeper() {
  const [readable, writable, decoder, heard] = [new PassThrough(), new PassThrough(), new FrameDecoder(), []];
  writable.on("data", (bytes) => heard.push(...decoder.decode(bytes)));
  const connection = new KeeperConnection(Duplex.from({ readable, writable }));
  const say = (type, payload) => readable.write(payload.frame(1, type));
  readable.write(new Writer().u32(1).u32(3).frame(0, Reply.welcome));
  return {
    connection,
    say,
    heard,
    print: (count) => say(Reply.output, new Writer().u8(0).raw(Buffer.alloc(count))),
    acknowledged: () =>
      heard
        .filter(({ type }) => type === Request.ack)
        .map(({ parts }) => new Reader([Buffer.concat(parts).subarray(1)]).u64()),
  };
}

function openStream(owner, started?) {
  const quiet = { onAttached() {}, onDetached() {}, onCaughtUp() {}, onGap() {}, onOutput: async () => {} };
  const stream = new TerminalStream("id", started, { ...quiet, ...owner });
  onTestFinished(() => stream.stop());
  return stream;
}

async function attached(owner = {}) {
  const keeper = scriptedKeeper();
  openStream({ connect: async () => keeper.connection, ...owner });
  await expect.poll(() => keeper.heard.at(-1)?.type).toBe(Request.attach);
  keeper.say(Reply.attached, new Writer().u32(7).u8(1).u64(0));
  return keeper;
}

test("a gap is acknowledged however little follows it, since an acknowledgement that crossed it was lost", async () => {
  const keeper = await attached();
  keeper.print(40_000);
  await expect.poll(keeper.acknowledged).toEqual([40_000]);
  keeper.say(Reply.gap, new Writer().u8(0).u64(2e6).blob(""));
  keeper.print(25_536);
  await expect.poll(keeper.acknowledged).toEqual([40_000, 2_065_536]);
});

test("nothing is acknowledged until all before it has been drawn", async () => {
  const [drawing, sizes] = [deferred(), []];
  const keeper = await attached({ onOutput: async ({ length }) => sizes.push(length) === 1 && drawing.promise });
  keeper.print(40_000);
  keeper.print(1);
  await expect.poll(() => sizes).toEqual([40_000, 1]);
  keeper.connection.send(0, Request.status);
  await expect.poll(() => keeper.heard.at(-1).type).toBe(Request.status);
  expect(keeper.acknowledged()).toEqual([]);
  drawing.resolve();
  await expect.poll(keeper.acknowledged).toEqual([40_001]);
});

test.for([
  [false, Request.spawn],
  [true, Request.attach],
])("a command that was withdrawn (%s) while its link was away is not sent", async ([isWithdrawn, wanted]) => {
  const [keeper, link] = [scriptedKeeper(), deferred()];
  const stream = openStream({ connect: () => link.promise }, command(["true"]));
  if (isWithdrawn) stream.withdraw();
  link.resolve(keeper.connection);
  await expect.poll(() => keeper.heard[1]?.type).toBe(wanted);
});
