import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { defaultUser, hostBlock } from "../../src/ssh/config.ts";
import { placeInBox } from "../../src/ssh/forwards.ts";
import { provideHostKey } from "../../src/ssh/host-key.ts";
import { DEV, hasManyIds, imageWith } from "../images/support.ts";
import { isInstalled, tempFolder, tempHome, testWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { buildImage, writeLayout } from "../support/registry.ts";
import { openTerminal } from "../support/terminal.ts";
import { reachBox } from "./support.ts";

testWith("ssh")("a login shell has a terminal of the client's kind and size, and its keys", async () => {
  const box = await reachBox({ cli: openCli() });
  const terminal = await openTerminal(box.cli.home, { TERM: "vt220", HOLDFAST_KEEPER: process.env.HOLDFAST_KEEPER });
  await terminal.enter(`ssh -F ${box.config} dev; echo "left with $?"`, /@holdfast:~.$/);
  await terminal.enter("shopt -q login_shell && echo $TERM $SSH_TTY $(stty size)", /vt220 \/dev\/pts\/\d+ 40 100/);
  await terminal.enter(
    "echo wai''ting; until [ \"$(stty size)\" = '30 90' ]; do :; done; echo re''sized; cat",
    /waiting/,
  );
  await terminal.resize(90, 30);
  await terminal.shows(/resized/);
  terminal.type("\x03");
  await terminal.shows(/@holdfast:~.$/);
  await terminal.enter("exit 7", /left with 7/);
});

test.skipIf(!hasManyIds || !isInstalled("busybox") || !isInstalled("ssh"))(
  "an image with only busybox has its users, and its profiles, which cannot get in a command's way",
  async () => {
    const profiles = [
      "etc/profile.d/",
      { path: "etc/profile.d/a.sh", contents: "echo noise; read line; set -- other; export FROM=profile\n" },
    ];
    const box = await reachBox({ cli: openCli() }, "--image", imageWith({ User: "dev" }, DEV, profiles));
    const who = 'echo "$(id -un) $PWD $FROM $(cat)"';
    const outcomes = await Promise.all([
      box.run(who, { input: "in" }),
      box.ssh(["root@dev", who]).done,
      box.ssh(["-T", "dev"], { input: "echo $FROM" }).done,
      box.ssh(["absent@dev", who]).done,
      box.shell("scp -F config config root@dev:; scp -F config config dev:/root/ || echo refused"),
    ]);
    expect(outcomes).toMatchObject([
      { stdout: "dev /home/dev profile in\n", stderr: "" },
      { stdout: "root /root profile \n" },
      { stdout: "profile\n" },
      { status: 255, stderr: expect.stringContaining('The box has no user "absent"') },
      { stdout: "refused\n", stderr: expect.stringContaining("Permission denied") },
    ]);
  },
);

testWith("ssh")("an image with no programs has SFTP, from a home of any name", async () => {
  const image = writeLayout({ latest: buildImage({ layers: [[{ path: "note", contents: "hello" }]] }) });
  const box = await reachBox({ cli: openCli(tempHome(`it's 100%d "$odd" #\\`)) }, "--image", `oci:${image}`);
  expect(await box.shell("scp -F config dev:note .; cat note")).toEqual({ status: 0, stdout: "hello", stderr: "" });
});

testWith("ssh")("the config for a local box holds to this machine, and a job is not run again", async () => {
  const box = await reachBox({ cli: openCli() }, "--", "true");
  const { stdout } = await box.cli("ssh-config dev --name other");
  expect(stdout).toMatch(/^Host other\n.*HOLDFAST_URL=local .* ssh-proxy dev\n/s);
  expect(await box.run("true")).toMatchObject({ status: 255, stderr: expect.stringMatching(/"dev".*Start it first/) });
});

test("nothing that an image or a path holds becomes a setting", () => {
  const block = { alias: "dev", user: "me", proxy: ["proxy"], knownHosts: "/known" };
  expect(hostBlock(block)).toContain("Host dev\n");
  expect(() => hostBlock({ ...block, alias: "*" })).toThrow(/--host/);
  expect(() => hostBlock({ ...block, proxy: ["a\nLocalCommand b"] })).toThrow(/cannot hold/);
  expect(["dev", "%d x"].map((user) => defaultUser({ user }))).toEqual(["dev", "holdfast"]);
});

test("a forward reaches the box's loopback, and nothing else", () => {
  expect(placeInBox("127.0.0.2", 80)).toEqual({ addresses: ["127.0.0.2"], port: 80 });
  expect(placeInBox("0.0.0.0", 80).addresses).toEqual(["127.0.0.1", "::1"]);
  for (const host of ["example.com", "127.example.com", "192.0.2.1"])
    expect(() => placeInBox(host, 80)).toThrow(/only/);
});

test("callers that make the host key at once agree on it, and it is private", async () => {
  const home = tempFolder();
  const keys = await Promise.all(Array.from({ length: 6 }, () => provideHostKey(home)));
  expect(new Set(keys.map(({ publicKey }) => publicKey.toString("hex"))).size).toBe(1);
  expect(fs.readdirSync(join(home, "ssh")).sort()).toEqual(["host_key", "known_hosts"]);
  expect(fs.statSync(join(home, "ssh/host_key")).mode & 0o777).toBe(0o600);
  fs.writeFileSync(join(home, "ssh/host_key"), "damaged");
  await expect(provideHostKey(home)).rejects.toThrow(/Delete it/);
});
