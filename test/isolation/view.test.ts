// What a box can see of the host.
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isRoot, openRuntime, tempFolder, testWith, uniqueSeconds, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";
import { openProbe } from "./probe.ts";

/** Runs a script that succeeds on the host, and expects it to fail in a box. */
async function expectOnlyOnHost(script, options = {}) {
  expect(await start(sh(script)).done).toMatchObject({ status: 0 });
  const { exitCode } = await (await openRuntime()).run(sh(script), options);
  expect([1, 2]).toContain(exitCode);
}

async function listening(address) {
  const server = createServer((socket) => socket.destroy()).listen(address);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server;
}

test("a box sees no host process", async () => {
  const seconds = uniqueSeconds();
  start(["sleep", seconds]);
  await expectOnlyOnHost(`cat /proc/[0-9]*/cmdline 2>/dev/null | grep -qa 'sleep.[9]${seconds.slice(1)}'`);
});

test("a box has the caller's id, name and home path, with nothing in that home", async () => {
  const home = writeFiles(tempFolder(), { ".ssh/id_ed25519": "key", notes: "mine" });
  const script = sh('id -u; id -un; echo "$HOME"; ls -A "$HOME"');
  const onHost = (await start(script, { env: { HOME: home } }).done).stdout;
  const inBox = (await openCli(undefined, { HOME: home })("run --", script)).stdout;
  expect(onHost).toBe(`${inBox}.ssh\nnotes\n`);
});

test("a box sees none of the host's other folders", async () => {
  await expectOnlyOnHost(`cat ${writeFiles(tempFolder(), { file: "" })}/file`);
  await expectOnlyOnHost("ls /sys/kernel");
  const { stdout } = await (await openRuntime()).run(["find", homedir(), "-maxdepth", "1", "-type", "f"]);
  expect(stdout).toBe("");
});

test("a box's /etc has no shadow file, keys, host name or other users", async () => {
  await expectOnlyOnHost("test -e /etc/shadow");
  await expectOnlyOnHost("grep -q ^daemon: /etc/passwd");
  const script =
    "hostname; cat /etc/hostname /proc/cmdline; grep -rls 'PRIVATE KEY' /etc; ls -d /etc/ssh /etc/machine-id";
  expect((await (await openRuntime()).run(sh(script), { user: "root" })).stdout).toBe("holdfast\nholdfast\n");
  expect(hostname()).not.toBe("holdfast");
});

test("a box reaches no host port, and has no route", async () => {
  const { port } = (await listening({ host: "127.0.0.1", port: 0 })).address();
  await expectOnlyOnHost(`bash -c ': </dev/tcp/127.0.0.1/${port}'`);
  const { stdout } = await (await openRuntime()).run(sh("tail -qn +3 /proc/net/dev; tail -n +2 /proc/net/route"));
  expect(stdout.match(/^\s*\S+/gm).map((name) => name.trim())).toContain("lo:");
  expect(stdout).not.toMatch(/^\S+\t00000000\t/m);
});

testWith("cc")("a box reaches no host socket, abstract or named", async () => {
  const { outside, inside, box } = await openProbe();
  const name = `holdfast-test-${uniqueSeconds()}`;
  await listening(`\0${name}`);
  expect([await outside("abstract", name), await inside("abstract", name)]).toEqual(["ok", "ECONNREFUSED"]);
  expect((await box.run(sh("find / -xdev -type s; find /dev /run -type s"))).stdout).toBe("");
});

test("no environment variable of the caller's gets in, by any process", async () => {
  const cli = openCli(undefined, { CALLERS_SECRET: "hunter2" });
  const script = sh("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -ca 'hunte[r]2'");
  expect((await cli("run -u root -e CALLERS_SECRET --", script)).stdout).toBe("1\n");
  expect((await cli("run -u root --", script)).stdout).toBe("0\n");
});

test("no descriptor of the caller's gets in", async () => {
  const list = "sh -c 'ls /proc/$$/fd' </dev/null";
  const { stdout } = await openCli().shell(`exec 7</etc/passwd 77</; ${list}; echo; holdfast run -- ${list}`);
  expect(stdout.split("\n\n").map((fds) => fds.trim().split("\n"))).toEqual([
    expect.arrayContaining(["7", "77"]),
    ["0", "1", "2"],
  ]);
});

test("Holdfast's home is hidden inside a mount that holds it, and cannot be mounted itself", async () => {
  const folder = writeFiles(tempFolder(), { visible: "" });
  const runtime = await openRuntime(join(folder, "home"));
  const mounts = [{ source: folder, target: "/mnt" }];
  const { stdout } = await runtime.run(sh("umount /mnt/home; mv /mnt/home /mnt/moved; find /mnt | sort"), {
    mounts,
    user: 0,
  });
  expect(fs.readdirSync(join(folder, "home"))).toContain("records");
  expect(stdout).toBe("/mnt\n/mnt/home\n/mnt/visible\n");

  const inside = [{ source: join(folder, "home/records"), target: "/mnt" }];
  expect((await failureOf(runtime.create({ mounts: inside }))).message).toContain("HOLDFAST_HOME");
});

test("one box sees neither the files nor the processes of another", async () => {
  const runtime = await openRuntime();
  const [one, other] = [await runtime.create(), await runtime.create()];
  await one.run(sh("touch /tmp/mark /dev/shm/mark; sleep 999 &"));
  const look = sh("ls /tmp/mark /dev/shm/mark; grep -h '^slee[p]' /proc/*/comm");
  await expect.poll(async () => (await one.run(look)).stdout).toBe("/dev/shm/mark\n/tmp/mark\nsleep\n");
  expect((await other.run(look)).stdout).toBe("");
});

if (isRoot) {
  test("root in a box is not root on the host, and cannot read root's files in /usr", async () => {
    const runtime = await openRuntime();
    const box = await runtime.create();
    await box.start();
    const status = fs.readFileSync(`/proc/${(await box.info()).pid}/status`, "utf8");
    expect(Number(/^Uid:\s+(\d+)/m.exec(status)[1])).toBeGreaterThan(65535);
    expect((await box.run(["stat", "-c", "%U", "/usr/bin"])).stdout).toBe("nobody\n");
  });
}
