// The shared supervisor: its life, its death, and its fairness.
import { once } from "node:events";
import * as fs from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isAlive } from "../support/machine.ts";
import { listen } from "../support/streams.ts";
import * as world from "./support/world.ts";

const { HOST, openBox, openSite, PYTHON, supervisorsOf, tcpServer } = world;

async function detachedBox(site?) {
  const [allowed, denied] = [await tcpServer(), await tcpServer()];
  const box = await openBox({ detach: true, allow: [`${HOST}:${allowed.port}`] }, site);
  const outcomes = () => Promise.all([allowed, denied].map(({ port }) => box.connect(HOST, port)));
  return { box, allowed, denied, outcomes };
}

function freeze(pid) {
  process.kill(pid, "SIGSTOP");
  onTestFinished(() => void (isAlive(pid) && process.kill(pid, "SIGCONT")));
}

test("there is one for a home, only while a box needs it", async () => {
  const site = await openSite();
  const all = await Promise.all(Array.from({ length: 5 }, () => detachedBox(site)));
  expect(supervisorsOf(site.home)).toEqual([]);
  expect(new Set((await Promise.all(all.map(({ outcomes }) => outcomes()))).map(String))).toEqual(
    new Set(["connected,EACCES"]),
  );
  expect(supervisorsOf(site.home)).toHaveLength(1);
  await Promise.all(all.map(({ box }) => box.stop()));
  await expect.poll(() => supervisorsOf(site.home)).toEqual([]);
  expect(fs.readFileSync(join(site.home, "supervisor/log"), "utf8")).toBe("");
});

test("kill -9 resets its connections and nothing else, and the next takes over unasked", async () => {
  const { box, allowed, denied } = await detachedBox();
  const probing = `import errno, itertools, socket
for count in itertools.count():
    for port in ${allowed.port}, ${denied.port}:
        with socket.socket() as link: print(count, port, errno.errorcode.get(link.connect_ex(("${HOST}", port)), "connected"))`;
  const heard = listen((await box.exec([PYTHON, "-uc", probing])).stdout);
  const before = await box.info();
  for (let kills = 0; kills < 3; kills++) {
    const say = await box.converse(HOST, allowed.port);
    expect(await say("a")).toBe("a");
    const [supervisor] = supervisorsOf(box.home);
    process.kill(supervisor, "SIGKILL");
    await expect.poll(() => isAlive(supervisor)).toBe(false);
    expect(await say("b")).toBe("ECONNRESET");
    const seen = heard.text.length;
    await expect.poll(() => heard.text.length).toBeGreaterThan(seen + 1000);
  }
  const lines = heard.text.split("\n").slice(0, -1);
  expect(lines).toEqual(
    lines.map((_, at) => `${at >> 1} ${at % 2 ? `${denied.port} EACCES` : `${allowed.port} connected`}`),
  );
  expect([denied.sockets, await box.info()]).toEqual([[], before]);
});

test("a call that comes late disturbs nothing", async () => {
  const { box, allowed, outcomes } = await detachedBox();
  const say = await box.converse(HOST, allowed.port);
  await once(connect(join(box.home, "supervisor/socket-5")).end(`${box.id} ${box.name}\n`).resume(), "close");
  expect([await outcomes(), await say("a")]).toEqual([["connected", "EACCES"], "a"]);
});

test("while it is frozen nothing opens, and a new policy does not wait for it for ever", async () => {
  const { box, allowed, outcomes } = await detachedBox();
  const say = await box.converse(HOST, allowed.port);
  const [supervisor] = supervisorsOf(box.home);
  freeze(supervisor);
  const meanwhile = box.python(`import socket; print(socket.socket().connect_ex(("${HOST}", ${allowed.port})))`);
  await box.setPolicy({ version: 1 });
  expect([await say("a"), await meanwhile]).toEqual(["ECONNRESET", "101"]);
  process.kill(supervisor, "SIGCONT");
  expect(await outcomes()).toEqual(["EACCES", "EACCES"]);
});

test("a box holds 1,000 connections open, while another floods the same supervisor", async () => {
  const site = await openSite();
  const [{ box, allowed }, flooder] = [await detachedBox(site), await detachedBox(site)];
  const flood = `import socket, threading
def flood(number):
    while True:
        with socket.socket() as link: link.connect_ex((f"n{number}.denied.test", 80))
for number in range(16): threading.Thread(target=flood, args=(number,)).start()`;
  await flooder.box.exec([PYTHON, "-c", flood]);
  const code = `import socket
links = [socket.create_connection(("${HOST}", ${allowed.port})) for _ in range(1000)]
for at, link in enumerate(links): link.sendall(b"%d" % at)
print(all(link.recv(9) == b"%d" % at for at, link in enumerate(links)))`;
  expect(await box.python(code)).toBe("True");
  expect((await flooder.box.decisions()).length).toBeGreaterThan(0);
});
