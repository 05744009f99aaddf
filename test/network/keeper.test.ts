// The keeper's half of the network, with the test as its supervisor.

import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { workerCommand } from "../../src/box/commands.ts";
import { KeeperConnection } from "../../src/keeper/connection.ts";
import { KeeperProcess, routeOver } from "../../src/keeper/process.ts";
import { Pacing, Program, Request, Right } from "../../src/keeper/protocol.ts";
import { SupervisorLink } from "../../src/keeper/supervision.ts";
import { Writer } from "../../src/keeper/wire.ts";
import { testWith } from "../support/machine.ts";
import { CLI, openCli, start } from "../support/programs.ts";
import { failureOf } from "../support/streams.ts";
import { built } from "./support/built.ts";
import * as world from "./support/world.ts";

const { HOST, openBox, PYTHON } = world;

function dial(box) {
  const socket = connect(join(box.home, "boxes", box.id, "socket")).on("error", () => {});
  onTestFinished(() => void socket.destroy());
  return socket;
}

async function supervise(box) {
  const [asks, notices] = [[], []];
  const link = new SupervisorLink(dial(box), {
    onPolicy: (notice) => notices.push(notice),
    onAsk: (ask) => asks.push(ask),
  });
  await expect.poll(() => notices).toHaveLength(1);
  link.applied(notices[0].revision, "");
  return { link, asks, notices };
}

test("a claim is for one generation and a new term, and a fence resets what earlier terms still carry", async () => {
  const box = await openBox({});
  const fenced = [];
  const claim = async (term, generation = 1) => {
    const asks = [];
    const handlers = {
      onPolicy: ({ revision }) => link.applied(revision, ""),
      onAsk: (ask) => asks.push(ask),
      onFenced: (by) => fenced.push(`${term} by ${by}`),
    };
    const link = new SupervisorLink(dial(box), handlers, { term, generation });
    const converse = async () => {
      const opening = box.converse("some.name", 7);
      await expect.poll(() => asks).toHaveLength(1);
      const carrier = dial(box);
      expect(await link.carry(carrier, asks[0], [])).toBe(true);
      carrier.pipe(carrier);
      return opening;
    };
    return { link, converse };
  };
  const elsewhere = (await claim(9, 2)).link;
  await elsewhere.connection.closed;
  expect(elsewhere.failure.code).toBe("not_running");

  const old = await (await claim(3)).converse();
  const { link, converse } = await claim(5);
  await expect.poll(() => fenced).toEqual(["3 by 5"]);
  await claim(5);
  await expect.poll(() => fenced).toEqual(["3 by 5", "5 by 5"]);
  const fresh = await converse();
  const user = new KeeperConnection(dial(box));
  expect((await failureOf(user.fence(5, 1))).code).toBe("permission_denied");
  expect((await failureOf(link.connection.fence(5, 2))).code).toBe("not_running");
  expect([await old("a"), await fresh("a")]).toEqual(["a", "a"]);

  await link.connection.fence(4, 1);
  expect([await old("b"), await fresh("b"), link.isInOffice]).toEqual(["ECONNRESET", "b", true]);
  await link.connection.fence(7, 1);
  await claim(6);
  expect([await fresh("c"), link.isInOffice]).toEqual(["ECONNRESET", false]);
  await expect.poll(() => fenced.slice(2)).toEqual(["5 by 7", "6 by 7"]);
});

test("a later term fences an earlier one, and is asked what that left unanswered", async () => {
  const box = await openBox({});
  const first = await supervise(box);
  const outcome = box.python(
    'import socket; link = socket.create_connection(("Some.Name", 7)); print(link.recv(5).decode())',
  );
  await expect.poll(() => first.asks).toHaveLength(1);
  expect(first.asks[0]).toMatchObject({ host: "some.name", port: 7, blocking: true, programs: [{ changed: false }] });

  const second = await supervise(box);
  await first.link.connection.closed;
  await expect.poll(() => second.asks).toEqual(first.asks);
  expect(await first.link.carry(dial(box), first.asks[0], [])).toBe(false);
  const old = new KeeperConnection(dial(box), Right.supervise);
  expect((await failureOf(old.request(Request.supervise, new Writer().u64(2)))).message).toMatch(/Another supervisor/);

  const carrier = dial(box);
  expect(await second.link.carry(carrier, second.asks[0], [])).toBe(true);
  carrier.write("hello");
  expect(await outcome).toBe("hello");
});

test("only a connection with the right may supervise, revise or bypass the policy's paths", async () => {
  const box = await openBox({});
  const user = new KeeperConnection(dial(box), Right.observe | Right.use);
  for (const type of [
    Request.revise,
    Request.supervise,
    Request.applied,
    Request.deny,
    Request.carry,
    Request.closed,
  ]) {
    expect((await failureOf(user.request(type, new Writer().raw(Buffer.alloc(64))))).code).toBe("permission_denied");
  }
  const spec = { system: { path: [] }, cwd: "/", user: { uid: process.geteuid(), gid: process.getegid() } };
  const setUp = (connection) =>
    new KeeperProcess(routeOver(connection), {
      id: "setup",
      pacing: Pacing.paced,
      command: workerCommand(spec, Program.trust, "x"),
    }).opened;
  expect((await failureOf(setUp(user))).code).toBe("permission_denied");
  expect(await setUp(new KeeperConnection(dial(box)))).toBe(true);
});

test("junk in the supervisor's frames harms nothing", async () => {
  const box = await openBox({});
  const frames = fc.sample(
    fc.tuple(fc.integer({ min: Request.revise, max: Request.closed }), fc.uint8Array({ maxLength: 40, max: 2 })),
    400,
  );
  const socket = dial(box).resume();
  socket.write(new Writer().u32(1).u32(15).frame(0, Request.hello));
  for (const [type, payload] of frames) socket.write(new Writer().raw(payload).frame(1, type));
  await once(socket.end(), "close");
  expect(await box.sh("echo alive")).toBe("alive");
});

test("the name server answers what is sound, survives what is not, and never reuses an address soon", async () => {
  const box = await openBox({});
  const code = `import random, socket
random.seed(1); link = socket.socket(type=socket.SOCK_DGRAM); link.connect(("127.0.0.53", 53))
def query(name, kind=1): return b"id\\1\\0\\0\\1" + bytes(6) + b"".join(bytes([len(x)]) + x for x in name.split(b".")) + bytes([0, 0, kind, 0, 1])
def ask(packet): link.send(packet); return link.recv(600)
sound = query(b".".join([b"a" * 63] * 3 + [b"b" * 61]), 28)
for _ in range(5000):
    packet = bytearray(sound + bytes(300))[:random.randrange(12, 570)]
    for _ in range(3): packet[random.randrange(3, len(packet))] = random.choice([0, 1, 63, 64, 192, 255])
    assert ask(packet)[:2] == b"id"
print(len(ask(sound)) - len(sound), ask(query(b"a b.test"))[3] & 15, ask(query(b"a.test", 16))[7])
print(ask(query(b"A.Test"))[-4:] == ask(query(b"a.test"))[-4:], len({ask(query(b"n%d.test" % n))[-4:] for n in range(9000)}))`;
  expect(await box.python(code)).toBe("28 3 0\nTrue 9000");
});

testWith("cc", "go")("on an old kernel, signals do not break a connect, and Landlock's absence is said", async () => {
  const [shim, client] = [await built("old-kernel.c"), await built("client.go", "go")];
  const [{ port }, { home }] = [await world.webServer(), openCli()];
  const run = (...words) => start([shim, CLI, "run", ...words], { env: { HOLDFAST_HOME: home } }).done;
  const policy = world.policyFile(world.policyFor({ host: HOST, port }, ["/client"]));
  expect(
    await run("--policy", policy, "-v", `${client}:/client:ro`, "/client", `http://${HOST}:${port}`),
  ).toMatchObject({ stdout: "map[hello:20]\n", stderr: "" });

  const withPaths = (compatibility) =>
    world.policyFile({ version: 1, filesystem_policy: { read_only: ["/usr"] }, landlock: { compatibility } });
  expect(await run("--policy", withPaths("best_effort"), "true")).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/no Landlock.*NOT enforced/),
  });
  expect(await run("--policy", withPaths("hard_requirement"), "true")).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/no Landlock.*hard_requirement/),
  });
});

testWith("cc")(
  "under another's seccomp listener a box still runs, with no way out, and a policy is refused",
  async () => {
    const [shim, { port }, { home }] = [await built("old-kernel.c"), await world.tcpServer(), openCli()];
    const run = (...words) => start([shim, "taken", CLI, "run", ...words], { env: { HOLDFAST_HOME: home } }).done;
    expect((await run(PYTHON, "-c", world.CONNECT, world.PUBLIC_ADDRESS, `${port}`)).stdout).toBe("ENETUNREACH\n");
    expect(await run("--allow", "a.test", "true")).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/seccomp/),
    });
  },
);
