// Commands, terminals and git, through the real SDK.
import { createHash } from "node:crypto";
import { Sandbox } from "e2b";
import { expect, test } from "vitest";
import { startGateway } from "../gateway/rig.ts";
import { processesWith, testWith, uniqueSeconds } from "../support/machine.ts";
import { failureOf, untilFile } from "../support/streams.ts";
import { actAs, allOf, call, messagesOf, openStream, printed, sharedSandboxes, thrown } from "./rig.ts";

const openSandbox = sharedSandboxes();
const BACKGROUND = { background: true, timeoutMs: 0 };
const START = "process.Process/Start";
const starting = (script, more = {}) => ({ process: { cmd: "/bin/sh", args: ["-c", script] }, ...more });

test("a command runs in a login bash as `user`, with its variables, folder and user", async () => {
  const { sandbox, commands, files } = await openSandbox({ envs: { KEPT: "box", OVER: "box" } });
  await files.write(".profile", "export FROM_PROFILE=yes");
  const heard = [];
  const result = await commands.run('echo "$(id -un):$(id -gn) $PWD $HOME $KEPT $OVER $FROM_PROFILE é"; echo no >&2', {
    envs: { OVER: "command" },
    onStdout: (text) => void heard.push(text),
    onStderr: (text) => void heard.push(text),
  });
  const stdout = "user:user /home/user /home/user box command yes é\n";
  expect(result).toEqual({ exitCode: 0, stdout, stderr: "no\n" });
  expect(heard.sort()).toEqual(["no\n", stdout]);
  expect(await printed(sandbox, "echo $OVER $E2B_SANDBOX_ID $(umask)")).toBe(`box ${sandbox.sandboxId} 0022`);
  await files.makeDir("a b");
  for (const cwd of ["a b", "~/a b", "/home/user/a b"])
    expect(await printed(sandbox, "pwd", { cwd })).toBe("/home/user/a b");
  expect(await printed(sandbox, "echo $(id -u) $HOME $PWD", { user: "root" })).toBe("0 /root /root");

  expect(await failureOf(commands.run("echo out; exit 3"))).toMatchObject({
    name: "CommandExitError",
    message: "exit status 3",
    exitCode: 3,
    stdout: "out\n",
  });
  expect(await thrown("InvalidArgumentError", commands.run("true", { cwd: "/nowhere" }))).toContain('"/nowhere"');
  expect(await thrown("AuthenticationError", commands.run("true", { user: "eve" }))).toContain('no user "eve"');
  expect(await thrown("InvalidArgumentError", commands.run("true", { envs: { "A=": "b" } }))).toContain("envs");
});

test("no byte of a flood is lost, though its reader is slow", async () => {
  const { sandbox, commands } = await openSandbox();
  const script = "seq 1200000";
  const { stdout, stderr } = await commands.run(`${script} >&2 & ${script}; wait`, {
    onStdout: () => new Promise(setImmediate),
  });
  const sum = await printed(sandbox, `${script} | md5sum`);
  for (const text of [stdout, stderr]) expect(`${createHash("md5").update(text).digest("hex")}  -`).toBe(sum);
});

test("a command in the background is listed, fed, left, found again by its pid, and killed", async () => {
  const { sandbox, commands } = await openSandbox();
  const cat = await commands.run("echo $$; exec cat", { ...BACKGROUND, stdin: true, envs: { A: "b" }, cwd: "/tmp" });
  await cat.sendStdin("one\n");
  await expect.poll(() => cat.stdout).toBe(`${cat.pid}\none\n`);
  expect(await commands.list()).toEqual([
    { pid: cat.pid, cmd: "/bin/bash", args: ["-l", "-c", "echo $$; exec cat"], envs: { A: "b" }, cwd: "/tmp" },
  ]);
  await cat.disconnect();
  const again = await (await Sandbox.connect(sandbox.sandboxId)).commands.connect(cat.pid);
  const large = "x".repeat(3_000_000);
  await commands.sendStdin(cat.pid, large);
  await commands.sendStdin(cat.pid, "");
  await commands.sendStdin(cat.pid, new Uint8Array([10]));
  await again.closeStdin();
  expect((await again.wait()).stdout === `${large}\n`).toBe(true);

  const sleeper = await commands.run("sleep 600", BACKGROUND);
  expect(await thrown("SandboxError", commands.sendStdin(sleeper.pid, "x"))).toContain("stdin: true");
  await commands.closeStdin(sleeper.pid);
  expect(await sleeper.kill()).toBe(true);
  expect(await printed(sandbox, `kill -0 ${sleeper.pid} 2>&- || echo gone`)).toBe("gone");
  expect(await failureOf(sleeper.wait())).toMatchObject({ exitCode: -1, error: "signal: killed" });
  expect([await commands.kill(sleeper.pid), await commands.kill(1), await commands.list()]).toEqual([false, false, []]);
  for (const work of [commands.connect, commands.closeStdin, (pid) => commands.sendStdin(pid, "x")])
    await thrown("NotFoundError", work.call(commands, sleeper.pid));
});

test("input that nothing reads is held only up to a limit, and is let go of with its command", async () => {
  const { sandbox, commands } = await openSandbox();
  const deaf = await commands.run("sleep 600", { ...BACKGROUND, stdin: true });
  // The SDK would take a second to encode each.
  const input = { stdin: Buffer.alloc(6_000_000).toString("base64") };
  const send = ({ pid }) => call(sandbox, "process.Process/SendInput", { process: { pid }, input });
  const sending = Array.from({ length: 9 }, () => send(deaf));
  expect((await Promise.race(sending)).json).toEqual({
    code: "resource_exhausted",
    message: expect.stringContaining("64 MiB"),
  });
  await deaf.kill();
  await Promise.all(sending);
  const counter = await commands.run("head -c 6000000 | wc -c", { ...BACKGROUND, stdin: true });
  await send(counter);
  expect((await counter.wait()).stdout).toBe("6000000\n");
});

test("a timeout ends the command and its children, whether or not anyone is listening", async () => {
  const { commands, ada } = await openSandbox();
  const [kept, watched, left] = [uniqueSeconds(), uniqueSeconds(), uniqueSeconds()];
  const run = (seconds, timeoutMs) => commands.run(`sleep ${seconds} & wait`, { background: true, timeoutMs });
  // As on E2B, where a sandbox's clock stands still while it is paused.
  const resting = await Sandbox.create();
  await (await resting.commands.run("sleep 600", { background: true, timeoutMs: 2000 })).disconnect();
  await resting.pause();
  const isHeld = async () => (await ada.call("commands.list", { sandbox: resting.sandboxId })).items.length > 0;
  const handles = await Promise.all([run(kept, 0), run(watched, 2000), run(left, 2000)]);
  await handles[0].disconnect();
  await handles[2].disconnect();
  // A listener's own timeout is not the command's.
  await thrown("TimeoutError", (await commands.connect(handles[0].pid, { timeoutMs: 2000 })).wait());
  await thrown("TimeoutError", handles[1].wait());
  await expect.poll(() => [kept, watched, left].map((word) => processesWith(word).length)).toEqual([1, 0, 0]);
  expect(await isHeld()).toBe(true);
  await resting.connect();
  await expect.poll(isHeld).toBe(false);
});

test("a listener that has stopped reading holds up neither the others nor the command, and is told what it missed", async () => {
  const { sandbox, commands, files } = await openSandbox();
  const flood = (name) => `${untilFile(`/tmp/${name}`)}; head -c 24000000 /dev/zero; touch /tmp/${name}-done`;
  const stalled = async (name) => {
    const messages = messagesOf(await openStream(sandbox, START, starting(flood(name))));
    return { messages, pid: (await messages.next()).value.event.start.pid };
  };
  const [alone, inCompany] = [await stalled("alone"), await stalled("company")];
  const living = await commands.connect(inCompany.pid, { timeoutMs: 0 });
  await files.write(["alone", "company"].map((name) => ({ path: `/tmp/${name}`, data: "" })));
  expect((await living.wait()).stdout.length).toBe(24_000_000);
  expect((await allOf(inCompany.messages)).at(-1).error.message).toContain("missed some of the output");

  // While that is waited for: a stream outlasts a short pause, as another test shows, but not a long one.
  const other = await Sandbox.create();
  const waiting = await other.commands.run("sleep 600", BACKGROUND);
  await other.pause();
  expect(await thrown("TimeoutError", waiting.wait())).toContain("It is paused");
  await expect.poll(() => files.exists("/tmp/alone-done"), { interval: 250 }).toBe(true);
  expect((await allOf(alone.messages)).at(-1).error.message).toContain(`pid ${alone.pid}`);
  expect(await (await other.connect()).commands.list()).toMatchObject([{ pid: waiting.pid }]);
});

test("a terminal takes keys and sizes, and can be left, joined again and killed", async () => {
  const { sandbox } = await openSandbox();
  const { pty } = sandbox;
  const screens = ["", ""];
  const onData = (index) => (bytes) => {
    screens[index] += Buffer.from(bytes);
  };
  const first = await pty.create({ cols: 100, rows: 30, envs: { WORD: "hi" }, cwd: "/tmp", onData: onData(0) });
  const type = (text) => pty.sendInput(first.pid, Buffer.from(text));
  await type("echo $WORD $TERM $PWD $(stty size)\n");
  await expect.poll(() => screens[0]).toContain("hi xterm-256color /tmp 30 100");
  await first.disconnect();
  const second = await pty.connect(first.pid, { onData: onData(1) });
  await pty.resize(first.pid, { cols: 50, rows: 10 });
  await thrown("InvalidArgumentError", sandbox.commands.closeStdin(first.pid));
  await thrown("InvalidArgumentError", pty.resize(first.pid, { cols: 0, rows: 10 }));
  await type("stty size; exit 4\n");
  expect(await failureOf(second.wait())).toMatchObject({ exitCode: 4 });
  expect(screens[1]).toContain("10 50");
  expect(screens[1]).not.toContain("30 100");

  const asRoot = await pty.create({ cols: 80, rows: 24, user: "root", onData: onData(0) });
  await expect.poll(() => screens[0]).toContain("root@");
  expect([await pty.kill(asRoot.pid), await pty.kill(asRoot.pid)]).toEqual([true, false]);
  await thrown("NotFoundError", pty.connect(asRoot.pid, { onData() {} }));
  await thrown("NotFoundError", type("x"));
  await thrown("NotFoundError", pty.resize(asRoot.pid, { cols: 1, rows: 1 }));
});

test("what later SDKs send works: tags, SIGTERM, streamed input and keepalives", async () => {
  const { sandbox } = await openSandbox();
  const start = starting("read a; read b; echo $a$b; exec sleep 600", { tag: "job" });
  const events = messagesOf(await openStream(sandbox, START, start, { "keepalive-ping-interval": "1" }));
  const next = async () => (await events.next()).value;
  const nextEvent = async () => next().then((message) => (message.event?.keepalive ? nextEvent() : message));
  expect([await next(), await next()]).toEqual([
    { event: { start: { pid: expect.any(Number) } } },
    { event: { keepalive: {} } },
  ]);
  expect(await sandbox.commands.list()).toMatchObject([{ tag: "job" }]);

  const [process, data] = [{ tag: "job" }, (text) => ({ data: { input: { stdin: btoa(text) } } })];
  const send = async (messages) =>
    allOf(messagesOf(await openStream(sandbox, "process.Process/StreamInput", messages)));
  expect(await send([data("0\n")])).toMatchObject([{ error: { code: "invalid_argument" } }]);
  expect(await send([{ start: { process } }, data("1\n"), { keepalive: {} }, data("2\n")])).toEqual([{}, {}]);
  expect(await nextEvent()).toEqual({ event: { data: { stdout: btoa("12\n") } } });
  await call(sandbox, "process.Process/SendSignal", { process, signal: "SIGNAL_SIGTERM" });
  expect([await nextEvent(), await next()]).toMatchObject([{ event: { end: { status: "signal: terminated" } } }, {}]);

  const proto = await call(sandbox, "process.Process/SendSignal", {}, { "content-type": "application/proto" });
  expect([proto.status, proto.json.message]).toEqual([415, "That method takes only application/json."]);
  expect((await call(sandbox, "process.Process/Other", {})).status).toBe(501);
});

test("every call on a sandbox that has been killed fails at once, and so does what was under way", async () => {
  const { sandbox, commands, files } = await openSandbox();
  await commands.run("mkfifo pipe");
  const running = await commands.run("sleep 600", BACKGROUND);
  const watchEnded = new Promise((onExit) => void files.watchDir(".", () => {}, { timeoutMs: 0, onExit }));
  const reading = failureOf(files.read("pipe", { requestTimeoutMs: 0 }));
  await commands.run("sleep 600 > pipe & until [ -e /proc/$!/fd/1 -a -p /proc/$!/fd/1 ]; do :; done");
  expect(await sandbox.kill()).toBe(true);

  expect(await thrown("TimeoutError", running.wait())).toContain("killed");
  expect([(await watchEnded).name, (await reading).name]).toEqual(["TimeoutError", "TimeoutError"]);
  await thrown("SandboxNotFoundError", commands.run("true"));
  await thrown("SandboxNotFoundError", sandbox.pty.create({ cols: 80, rows: 24, onData() {} }));
  await thrown(
    "SandboxNotFoundError",
    files.watchDir(".", () => {}),
  );
  for (const work of [
    () => commands.list(),
    () => commands.kill(2),
    () => files.read("a"),
    () => files.write("a", ""),
    () => files.exists("a"),
  ])
    expect(await thrown("TimeoutError", work())).toContain("was not found");
  expect([await sandbox.isRunning(), await sandbox.kill()]).toEqual([false, false]);
});

test("a command outlives its gateway, and the same handle finds it again", async () => {
  const gateway = await startGateway();
  await actAs(gateway.admin);
  const sandbox = await Sandbox.create();
  const cat = await sandbox.commands.run("cat", { ...BACKGROUND, stdin: true });
  const url = await sandbox.downloadUrl("/etc/hostname");
  await gateway.restart();
  await failureOf(cat.wait());

  expect(await sandbox.commands.list()).toEqual([
    { pid: cat.pid, cmd: "/bin/bash", args: ["-l", "-c", "cat"], envs: {} },
  ]);
  const again = await sandbox.commands.connect(cat.pid);
  await again.sendStdin("still here");
  await again.closeStdin();
  expect([(await again.wait()).stdout, await (await fetch(url)).text()]).toEqual(["still here", "holdfast\n"]);
});

testWith("git")("every method of git works", async () => {
  const { sandbox, files } = await openSandbox();
  const { git } = sandbox;
  await git.configureUser("Ada", "ada@example.test");
  await git.setConfig("pull.rebase", "false");
  expect([await git.getConfig("user.name"), await git.getConfig("no.such")]).toEqual(["Ada", undefined]);
  await git.init("/tmp/origin", { bare: true, initialBranch: "main" });
  await git.init("one", { initialBranch: "main" });
  await files.write("one/a", "1");
  await git.add("one");
  expect(await git.status("one")).toMatchObject({ stagedCount: 1 });
  await git.commit("one", "It's the first");
  await thrown("GitUpstreamError", git.pull("one"));
  await git.remoteAdd("one", "origin", "/tmp/origin");
  expect(await git.remoteGet("one", "origin")).toBe("/tmp/origin");
  await git.push("one", { remote: "origin", branch: "main" });
  await git.clone("/tmp/origin", { path: "two" });

  await git.createBranch("one", "side");
  expect(await git.branches("one")).toEqual({ branches: ["main", "side"], currentBranch: "side" });
  await git.checkoutBranch("one", "main");
  await git.deleteBranch("one", "side");
  await files.write("one/a", "2");
  await git.restore("one", { paths: ["a"] });
  expect(await git.status("one")).toMatchObject({ isClean: true, currentBranch: "main" });
  await files.write("one/a", "3");
  await git.add("one", { files: ["a"] });
  await git.commit("one", "Second");
  await git.push("one");
  await git.pull("two");
  expect(await files.read("two/a")).toBe("3");
  await git.reset("two", { mode: "hard", target: "HEAD~" });
  expect(await files.read("two/a")).toBe("1");
  await git.dangerouslyAuthenticate({ username: "ada", password: "word", host: "git.test" });
  expect(await files.read(".git-credentials")).toBe("https://ada:word@git.test\n");
  await thrown("CommandExitError", git.status("/tmp"));
});
