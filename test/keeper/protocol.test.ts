// The keeper's serving half and its client, with no box around them.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { readState } from "../../src/keeper/messages.ts";
import { KeeperProcess } from "../../src/keeper/process.ts";
import * as protocol from "../../src/keeper/protocol.ts";
import { Reader, Writer } from "../../src/keeper/wire.ts";
import { bareKeeper, command } from "../support/bare-keeper.ts";
import { ROOT, tempFolder } from "../support/machine.ts";
import { bytesOf, failureOf, sh, textOf } from "../support/streams.ts";

const { Pacing, Request, Right } = protocol;
const hello = (rights) => new Writer().u32(1).u32(rights);

test("the C and the TypeScript agree on every number", () => {
  const header = fs.readFileSync(join(ROOT, "keeper/serve/protocol.h"), "utf8");
  const twins = {
    request: protocol.Request,
    reply: protocol.Reply,
    right: protocol.Right,
    refusal: protocol.Refusal,
    phase: protocol.Phase,
    reason: protocol.Reason,
    program: protocol.Program,
    input_mode: protocol.Stdin,
    pacing: protocol.Pacing,
    destination: protocol.Destination,
    file_frame: protocol.FileFrame,
    handle_frame: protocol.HandleFrame,
    file_flag: protocol.FileFlag,
  };
  for (const [name, twin] of Object.entries(twins)) {
    const members = [...new RegExp(`enum ${name} \\{([^}]*)`).exec(header)[1].matchAll(/(\w+) = (\d+)/g)];
    const expected = Object.entries(twin).map(([key, number]) => [
      expect.stringMatching(`${key.toUpperCase()}$`),
      number,
    ]);
    expect(members.map(([, key, number]) => [key.replaceAll("_", ""), Number(number)])).toEqual(expected);
  }
});

test("it serves with no isolation, on a private socket, and exits cleanly", async () => {
  const keeper = await bareKeeper();
  expect(fs.statSync(keeper.path).mode & 0o777).toBe(0o600);
  expect(await textOf(keeper.spawn(["id", "-u"]).stdout)).toBe(`${process.geteuid()}\n`);
  expect(await keeper.stop()).toMatchObject({ status: 0, stderr: "" });
});

test("it answers an unknown frame with unsupported, and goes on", async () => {
  const connection = (await bareKeeper()).open();
  expect((await failureOf(connection.request(200, new Writer().blob("from the future")))).code).toBe("unsupported");
  expect(await connection.status()).toMatchObject({ phase: protocol.Phase.running });
});

test("a keeper that cannot pause or measure says so, and an older one's state is read", async () => {
  const connection = (await bareKeeper()).open();
  for (const verb of ["pause", "freeze", "stats"]) {
    expect((await failureOf(connection[verb]())).message).toMatch(/older Holdfast.*Restart it/);
  }
  const older = new Writer().u64(1).u8(protocol.Phase.running).u32(0).u64(1).u64(0).frame(0, 0).subarray(9);
  expect(readState(new Reader([older]))).toMatchObject({ generation: 1, paused: false });
});

test("it hangs up on a client that does not greet first, or sends too much", async () => {
  const { path, open } = await bareKeeper();
  const tooLong = Buffer.from([0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0, 1]);
  for (const bytes of [new Writer().frame(1, Request.status), tooLong]) {
    const socket = connect(path);
    socket.write(bytes);
    expect(await bytesOf(socket)).toHaveLength(0);
  }
  expect(await open().processes()).toEqual([]);
});

test("a connection's rights can only narrow", async () => {
  const keeper = await bareKeeper();
  const sleeper = keeper.spawn(["sleep", "999"]);
  await sleeper.opened;
  const observer = keeper.open(Right.observe);
  await observer.request(Request.hello, hello(0xf));
  const route = { ...keeper.route, connect: async () => observer };

  expect(await observer.processes()).toHaveLength(1);
  const refused = [
    () => observer.stop(0),
    () => observer.signal(sleeper.id, 9),
    () => new KeeperProcess(route, { id: "new", pacing: Pacing.following, command: command(["true"]) }).opened,
    () => new KeeperProcess(route, { id: sleeper.id, pacing: Pacing.paced }).opened,
  ];
  for (const call of refused) expect((await failureOf(call())).code).toBe("permission_denied");
  await keeper.open(Right.use).signal(sleeper.id, 9);
  expect((await sleeper.wait()).signal).toBe("SIGKILL");
});

test("input and output arrive exactly once over a link that keeps breaking", async () => {
  const keeper = await bareKeeper({ holdMs: 60_000 });
  const data = randomBytes(20_000_000);
  const cat = keeper.spawn(["cat"]);
  cat.stdin.end(data);
  const hash = createHash("md5");
  let [received, cuts] = [0, 0];
  for await (const chunk of cat.stdout) {
    hash.update(chunk);
    received += chunk.length;
    if (received > cuts * 1_500_000 && ++cuts) keeper.cutLink();
  }
  expect(cuts).toBeGreaterThan(10);
  expect(hash.digest("hex")).toBe(createHash("md5").update(data).digest("hex"));
  expect([await cat.wait(), cat.dropped.stdout]).toMatchObject([{ exitCode: 0 }, 0]);
  expect(await keeper.stop()).toMatchObject({ status: 0, stderr: "" });
});

test("an exec that is sent twice runs once", async () => {
  const [keeper, log] = [await bareKeeper(), join(tempFolder(), "log")];
  const request = { id: "twice", pacing: Pacing.paced, command: command(sh(`echo ran >> ${log}; read go`)) };
  const twins = [new KeeperProcess(keeper.route, request), new KeeperProcess(keeper.route, request)];
  await Promise.all(twins.map(({ opened }) => opened));
  twins[1].stdin.end("go\n");
  await Promise.all(twins.map((twin) => twin.wait()));
  expect(fs.readFileSync(log, "utf8")).toBe("ran\n");
});

test("an exit that its client did not see is kept for it", async () => {
  const keeper = await bareKeeper();
  const process = keeper.spawn(sh("read go; echo unseen; exit 3"));
  await process.opened;
  process.stdin.write("go\n");
  process.detach();
  const watcher = keeper.open();
  await expect.poll(() => watcher.processes()).toEqual([]);
  const late = new KeeperProcess(keeper.route, { id: process.id, pacing: Pacing.following });
  expect([await textOf(late.stdout), (await late.wait()).exitCode]).toEqual(["unseen\n", 3]);
});

test("an exit that crosses a detach on the wire is kept too", async () => {
  const keeper = await bareKeeper();
  const socket = connect(keeper.path);
  const connection = new KeeperConnection(socket);
  onTestFinished(() => connection.close());
  const request = { id: "p", pacing: Pacing.paced, command: command(sh("read go; exit 3")) };
  const process = new KeeperProcess({ ...keeper.route, connect: async () => connection }, request);
  await process.opened;
  socket.pause();
  process.stdin.write("go\n");
  const watcher = keeper.open();
  await expect.poll(() => watcher.processes()).toEqual([]);
  process.detach();
  socket.resume();
  await connection.status();
  const late = new KeeperProcess(keeper.route, { id: "p", pacing: Pacing.following });
  expect((await late.wait()).exitCode).toBe(3);

  // Now that it has been seen, it goes.
  await (await keeper.route.connect()).status();
  const later = new KeeperProcess(keeper.route, { id: "p", pacing: Pacing.following });
  expect((await failureOf(later.wait())).code).toBe("not_found");
});

test("no sequence of frames brings it down", async () => {
  const keeper = await bareKeeper();
  const target = new KeeperProcess(keeper.route, { id: "p", pacing: Pacing.following, command: command(["yes"]) });
  await target.opened;
  target.detach();

  const number = fc.oneof(fc.nat(4), fc.nat(2 ** 32 - 1), fc.constant(2 ** 32 - 1));
  const field = fc.oneof(
    fc.nat(255).map((value) => (writer) => writer.u8(value)),
    number.map((value) => (writer) => writer.u32(value)),
    number.map((value) => (writer) => writer.u32(value).u32(value)),
    fc.constantFrom("p", "", "a\0b", "x".repeat(65)).map((text) => (writer) => writer.blob(text)),
  );
  const attach = fc
    .tuple(fc.nat(3), fc.nat(3), number)
    .map(([key, pacing, offset]) => [
      (writer) => writer.blob("p").u64(key).u8(pacing).u32(0).u64(offset).u64(offset).u64(offset),
    ]);
  // Stop would rightly end it, and a random spawn could run anything.
  const type = fc.nat(16).filter((value) => value !== Request.stop && value !== Request.spawn);
  const frame = fc.oneof(
    fc.tuple(fc.nat(2), type, fc.array(field, { maxLength: 8 })),
    fc.tuple(fc.nat(2), fc.constant(Request.attach), attach),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(frame, { maxLength: 30 }), async (frames) => {
      const socket = connect(keeper.path).resume();
      socket.write(hello(0xf).frame(0, Request.hello));
      for (const [channel, kind, fields] of frames) {
        socket.write(fields.reduce((writer, put) => put(writer), new Writer()).frame(channel, kind));
      }
      await once(socket.end(), "close");
    }),
  );
  expect(await keeper.stop()).toMatchObject({ status: 0, stderr: "" });
});
