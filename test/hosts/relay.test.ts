// The keeper as a relay, with no ssh and no gateway.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { localAccess } from "../../src/hosts/access.ts";
import { openLink } from "../../src/hosts/relay/link.ts";
import { KeeperProcess, routeOver } from "../../src/keeper/process.ts";
import { Pacing, Reply, Request, RING_BYTES, VIEWING_WINDOW_BYTES } from "../../src/keeper/protocol.ts";
import { Reader, Writer } from "../../src/keeper/wire.ts";
import { killRelays } from "../gateway/rig.ts";
import { bareKeeper, command } from "../support/bare-keeper.ts";
import { isAlive, KEEPER, tempFolder } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";

const terminal = { cols: 80, rows: 24 };

function newRelay() {
  const home = tempFolder();
  const folder = join(home, "relays");
  onTestFinished(() => killRelays(home));
  return {
    folder,
    pid: () => Number(fs.readFileSync(join(folder, "one.lock"), "utf8")),
    async link() {
      const { connection } = await openLink(
        localAccess("/bin/sh"),
        "terminals",
        { name: "one", folder },
        new AbortController().signal,
      );
      onTestFinished(() => connection.close());
      await connection.start(command([]));
      return connection;
    },
  };
}

function launch(connection, id, script) {
  return new KeeperProcess(routeOver(connection), {
    id,
    pacing: Pacing.following,
    command: command(sh(script), { terminal }),
  });
}

test("bridges that start together find one relay, which stays while it has anything, and no longer", async () => {
  const relay = newRelay();
  const links = await Promise.all(Array.from({ length: 5 }, relay.link));
  await launch(links[0], "kept", "sleep 600").opened;
  for (const link of links) expect(await link.processes()).toMatchObject([{ id: "kept" }]);
  const pid = relay.pid();
  for (const link of links) link.close();

  const again = await relay.link();
  const [kept] = await again.processes();
  expect([relay.pid(), isAlive(kept.pid)]).toEqual([pid, true]);
  await again.linger(1);
  again.close();
  await expect.poll(() => [pid, kept.pid].map(isAlive)).toEqual([false, false]);

  const idle = await relay.link();
  const next = relay.pid();
  idle.close();
  await expect.poll(() => isAlive(next)).toBe(false);
  expect(fs.existsSync(join(relay.folder, "one.socket"))).toBe(false);
});

test("a relay that was killed is replaced, and a folder that others can enter is refused", async () => {
  const relay = newRelay();
  const first = await relay.link();
  process.kill(relay.pid(), "SIGKILL");
  await first.closed;
  expect(await (await relay.link()).processes()).toEqual([]);
  fs.chmodSync(relay.folder, 0o750);
  expect((await start([KEEPER, "relay", relay.folder, "one"]).done).stderr).toContain("trust the relay's folder");
});

test("only a relay lingers", async () => {
  expect((await failureOf((await bareKeeper()).open().linger(1))).code).toBe("unsupported");
});

test("a viewer has a small window, and once it is a ring behind it is given the newest output and its modes", async () => {
  const keeper = await bareKeeper();
  const script =
    "stty -echo; head -c 70000 /dev/zero; read _; head -c 2000000 /dev/zero; printf '\\033[?1049h'; head -c 500000 /dev/zero";
  const process = launch(keeper.open(), "flood", script);
  await process.opened;
  const [connection, gaps] = [keeper.open(), []];
  let [offset, shown] = [0, 0];
  const onFrame = ({ type, parts }) => {
    const reader = new Reader(parts);
    if (type === Reply.gap) gaps.push({ stream: reader.u8(), missed: reader.u64(), modes: reader.text() });
    if (type === Reply.output) shown += reader.rest().length - 1;
    offset = shown + (gaps[0]?.missed ?? 0);
  };
  const channel = connection.openChannel({ onFrame, onClose() {} });
  connection.send(
    channel,
    Request.attach,
    new Writer().blob("flood").u64(1).u8(Pacing.viewing).u32(0).u64(0).u64(0).u64(0),
  );
  await expect.poll(() => shown).toBe(VIEWING_WINDOW_BYTES);
  process.stdin.write("\n");
  await process.wait();
  await connection.status();
  expect([shown, gaps]).toEqual([VIEWING_WINDOW_BYTES, []]);

  const drained = () => {
    connection.send(channel, Request.ack, new Writer().u8(0).u64(offset));
    return offset;
  };
  await expect.poll(drained).toBe(2_570_008);
  expect([shown, gaps]).toMatchObject([VIEWING_WINDOW_BYTES + RING_BYTES / 4, [{ modes: "\x1b[?1049h" }]]);
});
