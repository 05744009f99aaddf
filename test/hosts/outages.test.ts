// What a terminal lives through: cuts, the gateway's death, upgrades and bad frames. And what it does not.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { refusal, sharedGateway, startGateway } from "../gateway/rig.ts";
import { KEEPER, pathWithQuickCompilers, ROOT, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { addHost, hostStatus, newTerminal, openSocket, SSH, startHost } from "./rig.ts";

const openOrg = sharedGateway((atEnd) => ({ env: { PATH: pathWithQuickCompilers(atEnd) } }));
const test = testWith(...SSH);

/** Until what it returns is called, the host takes connections and never answers them. */
async function cut(caller, server) {
  server.signal("SIGSTOP");
  server.killConnections();
  await hostStatus(caller, "one").toBe("disconnected");
  return () => server.signal("SIGCONT");
}

test("a lost link only makes terminals unknown, and what happened meanwhile is known afterwards", async () => {
  const [{ admin, gateway }, server] = await Promise.all([openOrg(), startHost()]);
  await addHost(admin, "one", server);
  const script =
    "echo before; until [ -e go ]; do sleep .02; done; printf 'during\\033[6n\\a\\n'; touch went; read -r line; echo \"<$line>\"";
  const waiting = await newTerminal(admin, { host: "one", command: ["sh", "-c", script] });
  const ending = await newTerminal(admin, {
    host: "one",
    command: ["sh", "-c", "until [ -e go ]; do sleep .02; done; exit 7"],
  });
  const unwanted = await newTerminal(admin, { host: "one" });
  const pane = (await openSocket(gateway.url, admin)).watch(waiting.id);
  await pane.shows("before");

  const mend = await cut(admin, server);
  const statuses = async () => (await admin.call("terminals.list", { host: "one" })).items.map(({ status }) => status);
  expect([await statuses(), await waiting.read()]).toEqual([["unknown", "unknown", "unknown"], "before"]);
  await refusal("unavailable", waiting.send("never"));
  pane.type("nor this");
  await expect.poll(() => pane.told("refused")).toMatchObject([{ ended: false }]);
  await refusal("unavailable", unwanted.close());
  await unwanted.close({ force: true });
  expect([await statuses(), server.shells().length]).toEqual([["unknown", "unknown"], 3]);
  fs.writeFileSync(server.path("go"), "");
  await expect.poll(() => fs.existsSync(server.path("went"))).toBe(true);

  mend();
  await ending.becomes({ status: "exited", exit_code: 7 });
  await waiting.becomes({ status: "live", pid: waiting.pid, activity: "waiting" });
  await expect.poll(() => server.shells().length).toBe(1);
  await waiting.enter("typed", "<");
  await expect.poll(pane.text).toBe("before\nduring\ntyped\n<typed>");
});

test("a gateway that starts in an outage forgets nothing, and paints no pane blank", async () => {
  const [gateway, server] = await Promise.all([startGateway(), startHost()]);
  const { admin } = gateway;
  await addHost(admin, "one", server);
  const terminal = await newTerminal(admin, { host: "one" });
  await terminal.enter("echo $((6 * 7))", "42");
  const mend = await cut(admin, server);
  await gateway.restart();
  const client = await openSocket(gateway.url, admin);
  const pane = client.watch(terminal.id);
  pane.type("x");
  await expect.poll(() => pane.told("refused")).toMatchObject([{ ended: false }]);
  expect((await admin.call("terminals.list")).items).toMatchObject([{ status: "unknown", pid: terminal.pid }]);
  mend();
  await pane.shows("42");
  expect(pane.told("screen")).toHaveLength(1);
});

test("a relay leaves after its grace period, and only then are its terminals exited", async () => {
  const [{ admin }, server] = await Promise.all([openOrg(), startHost()]);
  await addHost(admin, "one", server, { grace: "900s" });
  const terminal = await newTerminal(admin, { host: "one" });
  (await cut(admin, server))();
  await terminal.becomes({ status: "live", pid: terminal.pid });

  expect(await admin.call("hosts.update", { host: "one", grace: "1s" })).toMatchObject({ grace_ms: 1000 });
  await terminal.enter("echo $((6 * 7))", "42");
  const mend = await cut(admin, server);
  await expect.poll(() => server.processes().length).toBe(1);
  expect(await terminal.get()).toMatchObject({ status: "unknown" });
  mend();
  await terminal.becomes({ status: "exited", exit_code: null });
  expect(await terminal.read()).toContain("42");
});

testWith(
  ...SSH,
  "vim",
  "htop",
)("after an upgrade and an outage longer than the ring, every shell is found, with its screen", async () => {
  const [gateway, server] = await Promise.all([
    startGateway(),
    startHost({ home: { notes: "first line\nsecond line\n" } }),
  ]);
  const { admin } = gateway;
  await addHost(admin, "one", server);
  const vim = await newTerminal(admin, {
    host: "one",
    command: ["vim", "-u", "NONE", "-n", "--cmd", "set mouse=a ttymouse=sgr", "notes"],
  });
  const htop = await newTerminal(admin, { host: "one", command: ["htop"] });
  const asker = await newTerminal(admin, {
    host: "one",
    command: ["sh", "-c", "stty raw -echo; printf '\\033[c\\033[6n'; exec cat -v"],
  });
  const ended = await newTerminal(admin, { host: "one", command: ["sh", "-c", "echo last words; exit 4"] });
  await Promise.all([
    vim.shows("second line"),
    htop.shows("F10Quit"),
    asker.shows("R"),
    ended.becomes({ exit_code: 4 }),
  ]);
  const answered = await asker.read();
  expect(answered).toBe("^[[?1;2c^[[1;1R");

  await gateway.kill();
  // What the programs painted, and the modes that they set, are pushed out of the ring.
  for (const { pid } of [vim, htop]) await server.run(`head -c 1200000 /dev/zero >/proc/${pid}/fd/1`);
  const newer = join(tempFolder(), "keeper");
  fs.writeFileSync(newer, Buffer.concat([fs.readFileSync(KEEPER), Buffer.from("newer")]), { mode: 0o755 });
  const upgraded = await startGateway({ home: gateway.home, env: { HOLDFAST_KEEPER: newer } });
  const found = async () => (await upgraded.admin.call("terminals.list")).items.map(({ pid, status }) => [pid, status]);
  await expect.poll(found).toEqual([...[vim, htop, asker].map(({ pid }) => [pid, "live"]), [ended.pid, "exited"]]);
  expect(fs.readdirSync(server.path(".holdfast")).filter((name) => name.startsWith("keeper-"))).toHaveLength(2);

  const client = await openSocket(upgraded.url, upgraded.admin);
  const panes = [vim, htop, asker, ended].map(({ id }) => client.watch(id));
  await expect.poll(panes[0].text).toMatch(/^first line\nsecond line\n~/);
  await Promise.all([panes[1].shows("F10Quit"), panes[3].shows("last words")]);
  for (const { screen } of panes.slice(0, 2)) {
    expect([screen.buffer.active.type, screen._core.coreMouseService.activeEncoding]).toEqual(["alternate", "SGR"]);
    expect(screen.modes.mouseTrackingMode).not.toBe("none");
  }
  panes[2].type("!");
  await expect.poll(panes[2].text).toBe(`${answered}!`);
  expect(panes.map(({ answers }) => answers).join("")).toBe("");
});

// Between ssh's server and the bridge, it puts a bad frame in the place of the first output that has "SPOIL" in it.
const SPOILER = `#!/usr/bin/python3
import os, struct, subprocess, sys
shell = subprocess.Popen(["/bin/sh"], stdout=subprocess.PIPE).stdout
for line in shell:
    os.write(1, line)
    if b" ready " in line: break
spoilers = [(70, b"\\x07wrong stream"), (71, b"\\0short"), (73, b""), (69, bytes(13)), (67, b"\\x04" + bytes(4)), (70, bytes(70000))]
while header := shell.read(9):
    length, channel, kind = struct.unpack("<IIB", header)
    payload = shell.read(length)
    if kind == 70 and b"SPOIL" in payload and spoilers:
        kind, payload = spoilers.pop()
    sys.stdout.buffer.write(struct.pack("<IIB", len(payload), channel, kind) + payload)
    sys.stdout.buffer.flush()
`;

testWith(...SSH, "python3")(
  "a bad frame ends only its own terminal's stream, which resumes with nothing lost",
  async () => {
    const shell = join(writeFiles(tempFolder(), { shell: SPOILER }), "shell");
    const [{ admin, gateway }, server] = await Promise.all([
      openOrg(),
      startHost({ settings: [`ForceCommand ${shell}`] }),
    ]);
    const { since } = await addHost(admin, "one", server);
    const [spoiled, other] = [
      await newTerminal(admin, { host: "one", command: ["sh", "-c", "stty -echo; echo go; cat"] }),
      await newTerminal(admin, { host: "one" }),
    ];
    await spoiled.shows("go");
    await spoiled.send("SPOIL\r").catch((error) => expect(error.code).toBe("unavailable"));
    await other.enter("echo $((6 * 7))", "42");
    await expect.poll(spoiled.read, { interval: 100 }).toBe("go\nSPOIL");
    const resumed = gateway.log().filter(({ event }) => event === "terminal_resumed");
    expect(resumed.map(({ terminal }) => terminal)).toEqual(Array(6).fill(spoiled.id));
    expect(await admin.call("hosts.get", { host: "one" })).toMatchObject({ status: "connected", since });
  },
);

/** A host whose logins go through this script, with `uname` saying that. */
function disguisedHost(platform, script = "exec sh") {
  const bin = writeFiles(tempFolder(), {
    uname: `#!/bin/sh\necho ${platform}\n`,
    login: `#!/bin/sh\nPATH=\${0%/*}:$PATH\n${script}\n`,
  });
  return startHost({ settings: [`ForceCommand ${bin}/login`] });
}

if (process.arch === "x64") {
  // A user namespace has a table of interpreters of its own, from Linux 6.7.
  const register = String.raw`:arm64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:`;
  const emulating = `exec unshare -Urm sh -ec 'mount -t binfmt_misc none /run; printf %s "$0" >/run/register; exec sh' '${register}'`;
  testWith(
    ...SSH,
    "aarch64-linux-gnu-gcc",
    "qemu-aarch64",
  )("an arm64 host is sent an arm64 relay, which outlives a cut", async () => {
    const [{ admin }, server] = await Promise.all([openOrg(), disguisedHost("Linux aarch64", emulating)]);
    expect(await addHost(admin, "one", server)).toMatchObject({ platform: "Linux aarch64" });
    const terminal = await newTerminal(admin, { host: "one", cwd: "/tmp" });
    await terminal.enter("readlink /proc/$PPID/exe", "/usr/bin/qemu-aarch64");
    (await cut(admin, server))();
    await terminal.becomes({ status: "live", pid: terminal.pid });
    await terminal.enter("echo $((6 * 7))", "42");
  });
}

testWith(...SSH, "cc")(
  "a host may have an old kernel, or no home to write to; one that cannot work says why",
  async () => {
    const old = join(tempFolder(), "old-kernel");
    execFileSync("cc", ["-o", old, join(ROOT, "test/hosts/old-kernel.c")]);
    const elsewhere =
      "exec unshare -Urm sh -ec 'mount -t tmpfs -o noexec none /home/dev; mount -t tmpfs none /var/tmp; exec sh'";
    const [{ admin }, ...servers] = await Promise.all([
      openOrg(),
      startHost({ settings: [`ForceCommand ${old} sh`] }),
      startHost({ settings: [`ForceCommand ${elsewhere}`] }),
      disguisedHost("Darwin arm64"),
      startHost({ shell: "/bin/false" }),
    ]);
    for (const name of ["0", "1"]) {
      await addHost(admin, name, servers[name]);
      await (await newTerminal(admin, { host: name, cwd: "/usr" })).enter("echo $((6 * 7))$PWD", "42/usr");
    }
    expect(servers[1].processes().find(({ argv }) => argv[1] === "relay").argv[2]).toBe("/var/tmp/holdfast-0");
    const problemOf = async (name) => (await admin.call("hosts.create", { name, ...servers[name].given })).problem;
    expect(await problemOf("2")).toBe('It is "Darwin arm64", and a host must be x86-64 or arm64 Linux.');
    expect(await problemOf("3")).toContain("Check that the user has a shell");
  },
);
