// Boxes from OCI images.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { isLong, isRoot, openRuntime, tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { buildImage, busyboxLayer, writeLayout } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { tarOf } from "../support/tar.ts";
import { DEV, hasManyIds, imageWith, setVariable, shell, unpackedLayers } from "./support.ts";

const test = testWith("busybox");

test("the entrypoint and the command combine as in Docker", async () => {
  const cli = openCli();
  const image = imageWith({ Entrypoint: ["echo", "entry"], Cmd: ["default"] });
  const output = async (...words) => (await cli("run --image", [image], ...words)).stdout;
  expect(await output()).toBe("entry default\n");
  expect(await output("-- own")).toBe("entry own\n");
  expect(await output("--entrypoint echo")).toBe("\n");
  expect(await output("--entrypoint echo -- own")).toBe("own\n");
  expect(await output(["--entrypoint", ""], "-- echo bare")).toBe("bare\n");
  expect(await cli("run --image", [imageWith()])).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/has no command/),
  });
  expect(await cli.json("ls --json")).toEqual([]);
});

test("the image's variables and folder hold, for execs too, and nothing of the host's shows", async () => {
  const runtime = await openRuntime();
  const image = imageWith({ Env: ["A=image", "B=image=", "PATH=/bin"], WorkingDir: "/new/place" });
  const box = await runtime.create({ image, env: { A: "own" } });
  expect((await box.run(["env"])).stdout.trim().split("\n").sort()).toEqual([
    "A=own",
    "B=image=",
    "HOME=/root",
    "HOSTNAME=holdfast",
    "PATH=/bin",
  ]);
  expect(await shell(box, "pwd; echo /*; hostname -i")).toBe(
    "/new/place\n/bin /dev /etc /new /proc /root /sys /tmp\n127.0.0.1\n",
  );
  expect(await box.info()).toMatchObject({
    image,
    imageDigest: expect.stringMatching(/^sha256:/),
    user: "root",
    cwd: "/new/place",
  });
});

test("a box with no command runs the image's, with its stdin held open", async () => {
  const runtime = await openRuntime();
  const box = await runtime.create({ image: imageWith({ Cmd: ["sh"] }) });
  expect(await shell(box, "echo up")).toBe("up\n");
  expect(await box.processes()).toMatchObject([{ id: "main", cmd: ["sh"] }]);
  (await box.attach()).stdin.write("exit 7\n");
  expect(await box.wait()).toMatchObject({ reason: "exited", exitCode: 7 });

  const cli = openCli();
  await cli("run -d --name idle --image", [imageWith({ Cmd: ["sh"] })]);
  expect(await cli("exec idle -- pidof sh")).toMatchObject({ status: 0 });
});

test.each([
  ["dev", "1000 1001 /home/dev"],
  ["1000", "1000 1001 /home/dev"],
  ["dev:staff", "1000 50 /home/dev"],
  ["4242", "4242 0 /"],
  ["4242:7", "4242 7 /"],
])("User %s is %s", async (User, expected) => {
  const runtime = await openRuntime();
  const box = await runtime.create({ image: imageWith({ User }, DEV) });
  expect(await shell(box, "echo $(id -u) $(id -g) $HOME")).toBe(`${expected}\n`);
});

test("a user that the image lacks is refused with those that it has", async () => {
  const runtime = await openRuntime();
  const failure = await failureOf(runtime.create({ image: imageWith({}, DEV), user: "ghost" }));
  expect(failure).toMatchObject({
    code: "invalid_argument",
    message: expect.stringMatching(/no user "ghost".*"root", "dev"/),
  });
  expect(await runtime.list()).toEqual([]);
});

test("accounts are found through links, and never on the host", async () => {
  const runtime = await openRuntime();
  const linked = [
    { ...DEV[0], path: "store/passwd" },
    { path: "etc/passwd", target: "../../../store/passwd" },
  ];
  expect(await shell(await runtime.create({ image: imageWith({ User: "dev" }, linked) }), "id -u")).toBe("1000\n");
  const looped = imageWith({}, [{ path: "etc/passwd", target: "/etc/passwd" }]);
  expect(await failureOf(runtime.create({ image: looped, user: "nobody" }))).toMatchObject({
    message: expect.stringMatching(/The image's accounts cannot be read.*too many symbolic links/),
  });
});

if (hasManyIds) {
  test("users are apart, have their groups, and own what the image says", async () => {
    const runtime = await openRuntime();
    const folder = tempFolder("shared");
    const mounts = [{ source: folder, target: "/shared" }];
    const box = await runtime.create({ image: imageWith({ User: "dev" }, DEV), mounts });
    expect(await shell(box, "id -G; stat -c %u:%g / /etc /etc/hosts /home/dev; touch ~/own /shared/file")).toBe(
      "1001 50\n0:0\n0:0\n0:0\n1000:1001\n",
    );
    expect(fs.statSync(join(folder, "file")).uid).toBe(process.geteuid());
    expect((await box.run(["touch", "/etc/x"])).stderr).toMatch(/Permission denied/);
    const asRoot = { user: "root", cwd: "/home/dev" };
    expect(await shell(box, "mkdir -m 700 /x; touch /x/y; chown -R 7:8 /x; ls; stat -c %u:%g /x", asRoot)).toBe(
      "own\n7:8\n",
    );
    await box.restart();
    expect(await shell(box, "stat -c %u /x")).toBe("7\n");
    await box.remove({ force: true });
  });

  test("a throwaway box's files go with it, whoever owns them", async () => {
    const home = tempHome();
    const runtime = await openRuntime(home);
    const script = "mkdir -m 700 /x; touch /x/y; chown -R 7:8 /x";
    await runtime.run(["sh", "-ec", script], { image: imageWith(), check: true });
    expect(fs.readdirSync(join(home, "boxes"))).toEqual([]);
  });

  test("a box's root gets no handle on the keeper's file", async () => {
    const box = await (await openRuntime()).create({ image: imageWith() });
    expect(await shell(box, "head -c 4 /proc/self/exe")).toBe("\x7fELF");
    expect((await box.run(["head", "-c", "4", "/proc/1/exe"])).stderr).toMatch(/Permission denied/);
  });
}

if (!isRoot) {
  test("with one id, the user owns all, and asking for another names the fix", async () => {
    setVariable("HOLDFAST_IDS", "single");
    const runtime = await openRuntime();
    const box = await runtime.create({
      image: imageWith({ User: "dev" }, DEV, [{ path: "usr/bin/sudo", mode: 0o4755 }]),
    });
    expect(await shell(box, "id -u; stat -c %u /etc")).toBe("1000\n1000\n");
    expect(await failureOf(box.run(["true"], { user: "root" }))).toMatchObject({
      message: expect.stringMatching(/subordinate ids/),
    });
    expect(await box.run(["sudo", "true"])).toMatchObject({
      exitCode: 1,
      stderr: expect.stringMatching(/one user id.*usermod --add-subuids/),
    });
  });
}

testWith("cc")("an image with no shell, libc, accounts or folders works", async () => {
  const folder = writeFiles(tempFolder(), { "main.c": '#include <stdio.h>\nint main(void) { puts("bare"); }' });
  execFileSync("cc", ["-static", "-o", "main", "main.c"], { cwd: folder });
  const layers = [[{ path: "main", mode: 0o755, contents: fs.readFileSync(join(folder, "main")) }]];
  const image = `oci:${writeLayout({ latest: buildImage({ layers, config: { Cmd: ["/main"] } }) })}`;
  const runtime = await openRuntime();
  expect(await runtime.run(["/main"], { image, allow: ["a.test"] })).toMatchObject({ exitCode: 0, stdout: "bare\n" });
  expect(await runtime.run(["sh"], { image })).toMatchObject({ exitCode: 127 });

  const empty = await runtime.create({ image: `oci:${writeLayout({ latest: buildImage({ layers: [] }) })}` });
  await empty.files.write("/main", fs.readFileSync(join(folder, "main")), { mode: 0o755 });
  expect((await empty.run(["/main"])).stdout).toBe("bare\n");
});

test("links where the box needs folders and files lead nowhere", async () => {
  const canary = writeFiles(tempFolder(), { hosts: "kept" });
  const links = ["dev", "proc", "sys", "etc/hosts", "etc/resolv.conf"].map((path) => ({ path, target: canary }));
  const box = await (await openRuntime()).create({ image: imageWith({}, links) });
  expect(await shell(box, "echo x > /dev/null; cat /proc/self/comm /etc/resolv.conf")).toBe(
    "cat\nnameserver 127.0.0.53\n",
  );
  expect(fs.readdirSync(canary)).toEqual(["hosts"]);
});

if (isLong) {
  test("an image of 250 layers runs, and each is unpacked once for all who share it", async () => {
    const home = tempHome();
    const runtime = await openRuntime(home);
    const layers = Array.from({ length: 249 }, (_, index) => [`many/${index}`, `many/.wh.${index - 2}`]);
    const box = await runtime.create({ image: imageWith({}, ...layers) });
    expect(await shell(box, "echo /many/*")).toBe("/many/247 /many/248\n");
    expect((await runtime.run(["ls", "/many"], { image: imageWith({}, layers[0]) })).stdout).toBe("0\n");
    expect(unpackedLayers(home)).toHaveLength(250);
  });
}

test("a box keeps the image that it was created with, and a changed source is read again", async () => {
  const runtime = await openRuntime();
  const version = (contents) => ({ latest: buildImage({ layers: [busyboxLayer(), [{ path: "version", contents }]] }) });
  const folder = writeLayout(version("1"));
  const first = await runtime.create({ image: `oci:${folder}` });
  writeLayout(version("2"), folder);
  const second = await runtime.create({ image: `oci:${folder}` });
  await runtime.images.prune();
  expect([await shell(first, "cat /version"), await shell(second, "cat /version")]).toEqual(["1", "2"]);
});

test("a plain folder is an image as it is at each create, and is never written to", async () => {
  const folder = tempFolder("a root");
  execFileSync("tar", ["-x", "--no-same-owner", "-C", folder], { input: tarOf(busyboxLayer()) });
  const runtime = await openRuntime();
  const first = await runtime.create({ image: `rootfs:${folder}` });
  expect(await shell(first, "stat -c %u:%g /bin/busybox; rm /etc/group; touch /new")).toBe("0:0\n");
  expect(fs.readdirSync(folder)).toEqual(["bin", "etc", "root", "tmp"]);
  const digestOf = async (box) => (await box.info()).imageDigest;
  expect(await digestOf(await runtime.create({ image: `rootfs:${folder}` }))).toBe(await digestOf(first));

  writeFiles(folder, { added: "since" });
  expect((await runtime.run(["cat", "/added"], { image: `rootfs:${folder}` })).stdout).toBe("since");
  expect((await first.run(["cat", "/added"])).exitCode).toBe(1);
  await runtime.images.remove(`rootfs:${folder}`);
  expect(fs.readdirSync(folder)).toHaveLength(5);
  expect(await failureOf(runtime.create({ image: "rootfs:/" }))).toMatchObject({
    message: expect.stringMatching(/overlaps HOLDFAST_HOME/),
  });
});

test("a stranger's image cannot ask to lie on the machine's own software", async () => {
  const image = imageWith({ Labels: { "dev.holdfast.base": "system" } });
  expect(await failureOf((await openRuntime()).create({ image }))).toMatchObject({ code: "unsupported" });
});

test.each([
  ["sandbox:x:1200:1300::/home/box:/bin/sh", "1200 1300 /home/box"],
  ["sandbox:x:0:0::/root:/bin/sh", "998 998 /sandbox"],
  ["other:x:1200:1300::/:/bin/sh", "998 998 /sandbox"],
])("a policy's user, in an image with %s, is %s", async (line, wanted) => {
  const image = imageWith({}, [{ path: "etc/passwd", contents: `${line}\n` }]);
  const policy = { version: 1, process: { run_as_user: "sandbox" } };
  const box = await (await openRuntime()).create({ image, policy });
  expect(await shell(box, "echo $(id -u) $(id -g) $HOME")).toBe(`${wanted}\n`);
});
