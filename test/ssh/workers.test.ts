// What the keeper does for SSH, with no box or client around it, and so quick enough to run under sanitizers too.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FileSession } from "../../src/keeper/files/session.ts";
import { FileFlag, FileFrame, HandleFrame, Program } from "../../src/keeper/protocol.ts";
import { readEntry } from "../../src/ssh/sftp/attributes.ts";
import { FileWorker } from "../../src/ssh/sftp/worker.ts";
import { connect, listen } from "../../src/ssh/sockets.ts";
import { bareKeeper } from "../support/bare-keeper.ts";
import { isAlive, tempFolder, writeFiles } from "../support/machine.ts";
import { bytesOf, failureOf, listen as hear, sh } from "../support/streams.ts";

async function openFiles(cwd) {
  const keeper = await bareKeeper();
  const start = () => keeper.spawn(["files"], { program: Program.files, cwd });
  const files = new FileWorker(start());
  const open = async (name, flags = 0) =>
    (await files.askOne(HandleFrame.open, { path: Buffer.from(name), flags })).readUInt32LE();
  return { keeper, start, files, open };
}

test("a folder is read in pieces, and handles run out and come back", async () => {
  const names = Array.from({ length: 150 }, (_, index) => `file-${index}`);
  const { files, open } = await openFiles(
    writeFiles(tempFolder(), Object.fromEntries(names.map((name) => [name, ""]))),
  );
  const handle = await open(".", FileFlag.folder);
  const pieces = await Promise.all([1, 2, 3].map(() => files.ask(HandleFrame.nextEntries, { handle })));
  expect(pieces.map(({ length }) => length)).toEqual([100, 52, 0]);
  const listed = pieces.flat().map((entry) => readEntry(entry).name.toString());
  expect(listed.sort()).toEqual([".", "..", ...names].sort());

  await Promise.all(Array.from({ length: 511 }, () => open("file-0")));
  expect((await failureOf(open("file-0"))).code).toBe("EMFILE");
  await files.ask(HandleFrame.close, { handle });
  expect(await open("file-0")).toBe(handle);
});

test("a file of /proc can be read whole, but gets no handle", async () => {
  const { start, open } = await openFiles("/");
  const whole = new FileSession(start()).read({ path: "/proc/self/status" });
  expect(String((await whole.next()).value)).toMatch(/^Name:/);
  expect((await failureOf(open("/proc/self/status"))).code).toBe("EACCES");
});

test("a change that follows no link leaves the link's target alone", async () => {
  const folder = writeFiles(tempFolder(), { file: "text" });
  fs.symlinkSync("file", join(folder, "link"));
  const { files } = await openFiles(folder);
  const change = (flags, modifiedMs) =>
    files.ask(HandleFrame.change, { path: Buffer.from("link"), flags: flags | FileFlag.setTimes, modifiedMs });
  await change(0, 1000);
  await change(FileFlag.noFollow, 2000);
  expect(["file", "link"].map((name) => fs.lstatSync(join(folder, name)).mtimeMs)).toEqual([1000, 2000]);
});

test("any request about handles has an answer", async () => {
  const { files, open } = await openFiles(writeFiles(tempFolder(), { "a/b": "text" }));
  const name = fc.constantFrom("a", "b", "a/b", "", "x".repeat(300)).map((text) => Buffer.from(text));
  const fields = fc.record({
    path: name,
    other: name,
    flags: fc.nat(4095).map((flags) => flags & ~FileFlag.recursive),
    handle: fc.constantFrom(0, 0, 1, 2, 3, 513, 2 ** 32 - 1),
    offset: fc.constantFrom(0, 7, 2 ** 63),
    maxBytes: fc.constantFrom(0, 5, 2 ** 40),
    content: fc.uint8Array(),
  });
  // Once there is a watch, that one waits for a change.
  const { nextChanges, ...others } = HandleFrame;
  await expect(files.ask(nextChanges, {})).rejects.toMatchObject({ code: "EBADF" });
  await Promise.all([open("a/b", FileFlag.readable | FileFlag.writable), open("a", FileFlag.folder)]);
  const types = fc.constantFrom(...Object.values(others), FileFrame.rename, FileFrame.remove, 63);
  const asked = fc.sample(fc.tuple(types, fields), 2000).map((request) => files.ask(...request));
  const failures = (await Promise.allSettled(asked)).flatMap(({ reason }) => (reason ? [reason.code] : []));
  expect(failures.filter((code) => !/^E[A-Z]+$/.test(code))).toEqual([]);
  expect(failures.length).toBeLessThan(asked.length);
});

test("workers meet at a port or a path, and a listener takes the place of a dead one only", async () => {
  const keeper = await bareKeeper();
  const started = [];
  const login = { startWorker: async (program, words) => started[started.push(keeper.spawn(words, { program })) - 1] };
  const path = join(tempFolder(), "socket");
  const heard = [];
  const echo = {
    onFailure() {},
    async onConnection({ worker, frames }) {
      const words = Buffer.concat((await frames.next()).value.parts);
      heard.push(words.toString());
      worker.stdin.end(words);
    },
  };
  const tryAt = async (place) => {
    const { worker, frames } = await connect(login, place);
    worker.stdin.end("hello");
    const said = [];
    for await (const { parts } of frames) said.push(Buffer.concat(parts).toString());
    expect([said, (await worker.wait()).exitCode]).toEqual([["hello", ""], 0]);
  };

  await listen(login, { path }, echo);
  await tryAt({ path });
  expect((await failureOf(listen(login, { path }, echo))).message).toMatch(/already in use/);
  // It found the first alive by connecting, and the worker that took that connection must speak before it is killed.
  await expect.poll(() => heard).toEqual(["hello", ""]);
  await Promise.all(started.map((worker) => worker.kill("SIGKILL").then(() => worker.wait().catch(() => {}))));
  const again = await listen(login, { path }, echo);
  await tryAt({ path });
  await again.close();
  expect(fs.existsSync(path)).toBe(false);

  const { port } = await listen(login, { addresses: ["127.0.0.1"], port: 0 }, echo);
  await tryAt({ addresses: ["::1", "127.0.0.1"], port });
  expect((await failureOf(connect(login, { path: "x".repeat(108) }))).message).toMatch(/too long/);
  for (const words of [["connect"], ["listen", "a", ""], ["accept"], ["other"]]) {
    expect((await bytesOf(keeper.spawn(words, { program: Program.socket }).stdout)).readUInt32LE(9)).toBe(38);
  }
});

test("a worker that waits to accept ends with a keeper that is killed, even once its listener has been", async () => {
  const keeper = await bareKeeper();
  const name = `holdfast-test-${process.pid}`;
  const holder = keeper.spawn(["listen", name, "0", "127.0.0.1"], { program: Program.socket });
  await once(holder.stdout, "data");
  const acceptor = keeper.spawn(["accept", name], { program: Program.socket });
  await acceptor.opened;
  const socketsOf = ({ pid }) =>
    spawnSync("ls", ["-l", `/proc/${pid}/fd`], { encoding: "utf8" }).stdout.match(/socket:.*/g) ?? [];
  await expect.poll(() => socketsOf(acceptor).some((socket) => socketsOf(holder).includes(socket))).toBe(true);
  await holder.kill("SIGKILL");
  await holder.wait();
  keeper.server.child.kill("SIGKILL");
  await expect.poll(() => isAlive(acceptor.pid)).toBe(false);
});

test("a tethered command outlives a link that comes back, and is hung up on when its client has gone", async () => {
  const keeper = await bareKeeper({ holdMs: 60_000 });
  const cwd = tempFolder();
  const terminal = { cols: 80, rows: 24 };
  const script = (name) => sh(`trap '' HUP; echo ready; cat; touch ${name}`);
  const [loose, tethered] = [false, true].map((tethered) =>
    keeper.spawn(script(tethered), { cwd, terminal, tethered }),
  );
  const heard = [loose, tethered].map(({ stdout }) => hear(stdout));
  for (const output of heard) await output.until(/ready/);
  keeper.cutLink();
  tethered.stdin.write("again\n");
  await heard[1].until(/again.*again/s);
  loose.detach();
  tethered.detach();
  await expect.poll(() => fs.readdirSync(cwd)).toEqual(["true"]);
  await expect.poll(async () => (await keeper.open().processes()).map(({ id }) => id)).toEqual([loose.id]);
});
