// Whatever a keeper says, and however it is cut, its client gets a value or a HoldfastError.
import { EventEmitter } from "node:events";
import { Duplex, PassThrough, Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { FileSession } from "../../src/keeper/files/session.ts";
import { readCommand, writeCommand } from "../../src/keeper/messages.ts";
import { KeeperProcess, routeOver } from "../../src/keeper/process.ts";
import { FileFrame, Pacing, Reply } from "../../src/keeper/protocol.ts";
import { SupervisorLink } from "../../src/keeper/supervision.ts";
import { Link } from "../../src/keeper/trees/link.ts";
import { Event } from "../../src/keeper/trees/protocol.ts";
import { walkFrom } from "../../src/keeper/trees/walk.ts";
import { HEADER_BYTES, protocolError, Reader, Writer } from "../../src/keeper/wire.ts";
import { bytesOf } from "../trees/support.ts";
import { cut, cuts, damaged, frame, mostly, payload, valueOrRefusal } from "./support.ts";

const LAYOUTS = {
  welcome: "u32 u32",
  state: "u64 u8 u8 u8 u8 u8 u64 u64 u8",
  error: "u8 u32 u64",
  processes: "text u32 u8 text",
  attached: "u32 u8 u64 u64",
  output: "u8 rest",
  gap: "u8 u64 text",
  exit: "u8 u8 u8 u8",
  inputAck: "u64",
  revised: "text",
  policy: "u64 u64 u64 text text",
  ask: "u64 u8 1 0 0 0 97 u32 u8 1 0 0 0 text u8",
  frozen: "u8",
  usage: "u64 u64 u32",
  session: "u32",
};
const WELCOME = frame(0, Reply.welcome, Buffer.of(1, 0, 0, 0, 15, 0, 0, 0));

function reply(names: string[], channel = 1) {
  const each = names.map((name) => payload(LAYOUTS[name] ?? "").map((body) => frame(channel, Reply[name], body)));
  return fc.oneof(...each);
}

/** Mostly the replies of those names. */
function replies(names: string) {
  const some = fc.array(mostly(reply(names.split(" ")), reply(Object.keys(Reply))), { maxLength: 8 });
  return some.map((frames) => Buffer.concat(frames));
}

const speech = (...parts) => damaged(fc.tuple(...parts).map((said) => Buffer.concat([WELCOME, ...said])));
const deafStream = () => new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });

async function sayAndHangUp(stream: Duplex, said: Buffer, sizes: number[]) {
  await nextTurn();
  for (const piece of cut(said, sizes)) stream.push(piece);
  await nextTurn();
  stream.push(null);
}

test("any answer to any request", async () => {
  const asks = {
    state: (keeper) => keeper.status(),
    processes: (keeper) => keeper.processes(),
    usage: (keeper) => keeper.stats(),
    session: (keeper) => keeper.census("a"),
    revised: (keeper) => keeper.revise({ revision: 1, standing: false, hostPorts: [], programs: [] }),
    frozen: async (keeper) => (await keeper.freeze()).thaw(),
    done: (keeper) => keeper.signal("a", 9),
  };
  const cases = Object.keys(asks).map((name) => fc.tuple(fc.constant(name), speech(replies(`${name} error`))));
  const property = fc.asyncProperty(fc.oneof(...cases), cuts, async ([name, said], sizes) => {
    const stream = deafStream();
    const keeper = new KeeperConnection(stream);
    await Promise.all([valueOrRefusal(() => asks[name](keeper)), sayAndHangUp(stream, said, sizes), keeper.closed]);
  });
  await fc.assert(property);
});

test("any frames about a process, whether it is read early, late or never", async () => {
  const talk = speech(reply(["attached"]), replies("output gap gap inputAck inputClosed exit"), replies("exit end"));
  const habits = fc.record({ fromNow: fc.boolean(), reads: fc.constantFrom("early", "late", "never") });
  const property = fc.asyncProperty(talk, cuts, habits, async (said, sizes, { fromNow, reads }) => {
    const stream = deafStream();
    const route = routeOver(new KeeperConnection(stream));
    const process = new KeeperProcess(route, { id: "p", pacing: Pacing.paced, fromNow });
    process.stdin.end("input");
    const read = () => valueOrRefusal(() => bytesOf(process.stdout));
    const early = reads === "early" && read();
    await Promise.all([sayAndHangUp(stream, said, sizes), early, valueOrRefusal(() => process.wait())]);
    const output = await (reads === "late" ? read() : early);
    expect(output?.length ?? 0).toBeLessThan(said.length + 1);
  });
  await fc.assert(property);
});

test("whatever a supervisor is asked, it can answer", async () => {
  const property = fc.asyncProperty(speech(replies("policy ask ask")), cuts, async (said, sizes) => {
    const [stream, answers] = [deafStream(), []];
    const link = new SupervisorLink(stream, {
      onPolicy: ({ revision }) => answers.push(() => link.applied(revision, "")),
      onAsk: (ask) =>
        answers.push(() => {
          link.deny(ask, 13);
          link.closed(ask, true);
          const carrier = deafStream();
          return Promise.all([link.carry(carrier, ask, [0]), sayAndHangUp(carrier, said, sizes)]);
        }),
    });
    await Promise.all([sayAndHangUp(stream, said, sizes), link.connection.closed]);
    expect(link.failure.name).toBe("HoldfastError");
    for (const answer of answers) await answer();
  });
  await fc.assert(property);
});

test("any answer of a file worker", async () => {
  const entry = "text u32 u32 u32 u64 u64 text u64 u64 u32 text text";
  const data = fc.oneof(...[entry, "u32 u32 text", "u64 u64 u64"].map(payload));
  const answer = fc.tuple(fc.array(data, { maxLength: 3 }), payload("u32")).map(([pieces, result]) => {
    const frames = pieces.map((piece) => frame(0, FileFrame.data, piece));
    return Buffer.concat([...frames, frame(0, FileFrame.result, result)]);
  });
  const calls = {
    stat: (files) => files.stat({ path: "/a", labelPrefix: "user." }),
    async list(files) {
      for (const { name } of await files.list({ path: "/a" })) expect(`${name}`).not.toMatch(/^\.{0,2}$|[/\0]/);
    },
    read: async (files) => expect((await bytesOf(files.read({ path: "/a", maxBytes: 50 }))).length).toBeLessThan(51),
    write: (files) => files.write({ path: "/a" }, ["text"]),
    space: (files) => files.space("/a"),
    changes: (files) => files.nextChanges("/a"),
  };
  const call = fc.constantFrom(...Object.keys(calls));
  const property = fc.asyncProperty(call, damaged(answer), cuts, async (name, said, sizes) => {
    const stdin = new Writable({ write: (_bytes, _encoding, done) => done() });
    await valueOrRefusal(() => calls[name](new FileSession({ stdin, stdout: Readable.from(cut(said, sizes)) })));
  });
  await fc.assert(property);
});

async function walk(said: Buffer, sizes = [4096]) {
  const child = Object.assign(new EventEmitter(), { stdin: deafStream(), stdout: new PassThrough(), kill() {} });
  const link = new Link(child, () => protocolError("nothing more"), undefined);
  const walking = (async () => {
    for await (const { size, contents } of walkFrom(link, { contents: true }, true)) {
      // A hole may be of any size, and costs nothing until it is read.
      if (contents && size < 1000) expect((await bytesOf(contents)).length).toBe(size);
    }
  })();
  for (const piece of cut(said, sizes)) expect(() => child.stdout.emit("data", piece)).not.toThrow();
  setImmediate(() => child.emit("close"));
  return walking;
}

const STAMPS = `24 0 0 0 ${"0 ".repeat(24)}`;

test("any answer of a tree's keeper", async () => {
  const entry = (stamps) => `${Event.entry} text u8 0 0 0 0 u32 u32 u32 u64 u32 u64 ${stamps} text text text 0 0 0 0`;
  const others = [`${Event.data} text`, `${Event.zeros} u64`, `${Event.end}`, `${Event.failed} u32 text`];
  const event = fc.oneof(...[entry(STAMPS), entry(STAMPS), entry("text"), ...others].map(payload));
  const batch = fc.array(event, { maxLength: 6 }).map((events) => frame(0, 0, Buffer.concat(events)));
  await fc.assert(fc.asyncProperty(damaged(batch), cuts, (said, sizes) => valueOrRefusal(() => walk(said, sizes))));
});

function entryOfOneByte(stampBytes: number) {
  const start = new Writer().u8(Event.entry).blob("a").raw(Buffer.alloc(17)).u64(1).u32(1).u64(0);
  return start.blob(Buffer.alloc(stampBytes)).blob("").blob("");
}

test.each([
  ["a frame that is too large", Buffer.alloc(HEADER_BYTES, 255)],
  ["a frame that is too short", entryOfOneByte(23).frame(0, 0)],
  ["a file that is too long", entryOfOneByte(24).u8(Event.data).blob("ab").u8(Event.end).frame(0, 0)],
])("a tree's keeper that sends %s fails the walk", async (what, said) => {
  await walk(entryOfOneByte(24).u8(Event.data).blob("a").u8(Event.end).frame(0, 0));
  await expect(walk(said)).rejects.toMatchObject({ code: "protocol", message: expect.stringContaining(what) });
});

test("the largest u64, which is read as 2^64, can be sent back", () => {
  const largest = Buffer.alloc(8, 255);
  expect(new Writer().u64(new Reader([largest]).u64()).frame(0, 0)).toEqual(frame(0, 0, largest));
});

test("a command is read as it was written", () => {
  const [text, u32] = [fc.string({ unit: "grapheme" }), fc.nat(2 ** 32 - 1)];
  const plain = { noNullPrototype: true };
  const name = text.filter((each) => !each.includes("="));
  const fields = {
    ...{ program: fc.nat(4), stdin: fc.nat(2), uid: u32, gid: u32, groups: fc.array(u32), user: text },
    ...{ argv: fc.array(text), env: fc.dictionary(name, text, plain), cwd: text },
    ...{ makeCwd: fc.boolean(), tethered: fc.boolean(), terminal: fc.option(fc.record({ cols: u32, rows: u32 })) },
    timeoutMs: fc.option(fc.maxSafeNat().filter(Boolean)),
  };
  const property = fc.property(fc.record(fields), (command) => {
    const written = writeCommand(new Writer(), command).frame(0, 0).subarray(HEADER_BYTES);
    expect(readCommand(new Reader([written]))).toEqual(command);
  });
  fc.assert(property);
});

test("any command that a gateway can read, it can pass on", async () => {
  const layout = "u8 u8 u8 u32 u32 u64 u32 u32 text u8 1 0 0 0 text 1 0 0 0 text 1 0 0 0 u32 u8 text u8";
  const relay = (said) => writeCommand(new Writer(), readCommand(new Reader([said])));
  await fc.assert(fc.asyncProperty(payload(layout), async (said) => void (await valueOrRefusal(() => relay(said)))));
});
