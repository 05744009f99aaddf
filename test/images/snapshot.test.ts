// Snapshots and forks.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { describe, expect } from "vitest";
import { isRoot, openRuntime, tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { startRegistry } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { DEV, hasManyIds, imageWith, shell } from "./support.ts";

const test = testWith("busybox");

const CHANGES = `
  mkdir -p /tmp/w/deep; cd /tmp/w; echo one > file; ln file hard; ln -s file soft; mkfifo fifo; chmod 640 file
  printf x > "$(printf 'odd\\377 name')"; touch -d '2001-02-03 04:05:06' file; chmod 500 deep; rm /etc/group`;
const PORTRAIT = `
  cd /tmp/w; for name in *; do stat -c '%F %a %u %h %Y' "$name"; done; cat soft; ls odd* | od -c; ls /etc/group 2>&1 || :`;

describe.each([
  ["the system image", () => undefined],
  ["an OCI image", () => imageWith()],
])("a box from %s", (_, image) => {
  test("has its files in a snapshot, and runs on", async () => {
    const runtime = await openRuntime();
    const box = await runtime.create({ image: image(), user: "root" });
    await shell(box, CHANGES);
    const [sleeper, portrait] = [await box.exec(["cat"], { stdin: true }), await shell(box, PORTRAIT)];
    expect(await box.snapshot("saved:1")).toMatchObject({ name: "saved:1" });
    await shell(box, "echo later > /tmp/w/file");
    sleeper.stdin.end();
    expect(await sleeper.wait()).toMatchObject({ exitCode: 0 });
    await box.remove({ force: true });
    expect(await shell(await runtime.create({ image: "saved:1" }), PORTRAIT)).toBe(portrait);
  });

  test("has forks that are apart from it and from each other, to any depth", async () => {
    const runtime = await openRuntime();
    const box = await runtime.create({ image: image(), env: { A: "1" }, labels: { team: "x" }, cwd: "/tmp" });
    await shell(box, "echo origin > log");
    const forks = await box.forks(3, { name: "try", env: { B: "2" } });
    expect(forks.map(({ name }) => name)).toEqual(["try-1", "try-2", "try-3"]);
    for (const each of [box, ...forks]) await shell(each, `echo ${each === box ? "later" : each.name} >> log`);
    await box.remove({ force: true });
    await runtime.images.prune({ all: true });
    await forks[1].stop();
    const deeper = await forks[1].fork();
    expect(await shell(deeper, "cat log; echo $A$B")).toBe("origin\ntry-2\n12\n");
    expect(await deeper.info()).toMatchObject({ status: "running", labels: { team: "x" } });
    expect((await forks[1].info()).status).toBe("stopped");
  });
});

test("a snapshot is of one moment", async () => {
  const runtime = await openRuntime();
  const box = await runtime.create({ image: imageWith() });
  await shell(box, "mkdir /m; cd /m; seq 2000 | xargs touch; touch /a");
  // The token is in exactly one of two places that lie far apart in the walk.
  await box.exec(["sh", "-c", "while :; do mv /a /z; mv /z /a; done"]);
  for (let round = 0; round < 4; round++) {
    expect(await shell(await box.fork(), "ls -d /[az]")).toMatch(/^\/[az]\n$/);
  }
});

test("files that have not changed are not saved again, and any change is noticed", async () => {
  const runtime = await openRuntime();
  const box = await runtime.create();
  const forked = async () => {
    const fork = await box.fork();
    return [(await fork.info()).imageDigest, await shell(fork, "cat /tmp/f")];
  };
  await shell(box, "echo 1 > /tmp/f; touch -d @1 /tmp/f");
  const first = await forked();
  expect(await forked()).toEqual(first);
  await shell(box, "echo 2 > /tmp/f; touch -d @1 /tmp/f");
  expect((await forked())[1]).toBe("2\n");
});

testWith("python3")("a write through a mapping, which leaves no new time, is noticed too", async () => {
  const box = await (await openRuntime()).create();
  await shell(box, "echo 0 > /tmp/f");
  const script = `
import mmap, sys
file = open("/tmp/f", "r+b"); memory = mmap.mmap(file.fileno(), 0)
for line in sys.stdin: memory[0] = ord(line[0]); print(flush=True)`;
  const writer = await box.exec(["python3", "-c", script], { stdin: true });
  const answers = writer.stdout[Symbol.asyncIterator]();
  for (const digit of "123") {
    writer.stdin.write(`${digit}\n`);
    await answers.next();
    expect(await shell(await box.fork(), "cat /tmp/f")).toBe(`${digit}\n`);
  }
});

test("no secret, variable, command, mount or authority of the box is in a snapshot", async () => {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const bundle = "/etc/ssl/certs/ca-certificates.crt";
  const options = {
    image: imageWith({ Env: ["OWN=kept"] }, [{ path: bundle, contents: "the image's\n" }]),
    env: { TOKEN: "private-variable" },
    cmd: ["sh", "-c", "sleep 999", "private-word"],
    labels: { key: "private-label" },
    secrets: [{ name: "KEY", value: "private-secret", hosts: ["a.test"] }],
    mounts: [{ source: writeFiles(tempFolder(), { file: "private-file" }), target: "/mounted" }],
  };
  const box = await runtime.create(options);
  await box.start();
  const [placeholder, authority] = [
    await shell(box, "printf %s $KEY"),
    await shell(box, "sed -n 3p /etc/holdfast/ca.pem"),
  ];
  expect(await shell(box, `cat ${bundle} /mounted/file`)).toContain(authority);
  await box.snapshot("clean");

  const blobs = join(home, "images/blobs/sha256");
  const stored = fs.readdirSync(blobs).map((name) => fs.readFileSync(join(blobs, name)));
  const text = stored.map((bytes) => (bytes[0] === 0x1f ? gunzipSync(bytes) : bytes).toString("latin1")).join();
  expect(["private-", placeholder, authority, "OWN=kept"].map((word) => text.includes(word))).toEqual([
    false,
    false,
    false,
    true,
  ]);
  expect((await runtime.run(["cat", bundle], { image: "clean" })).stdout).toBe("the image's\n");

  // A fork is on this machine, and has all of those.
  const seen = await shell(
    await box.fork(),
    `echo $TOKEN $KEY; cat /mounted/file; grep -c BEGIN.CERT /etc/holdfast/ca.pem ${bundle}`,
  );
  expect(seen).toBe(
    await shell(box, `echo $TOKEN $KEY; cat /mounted/file; grep -c BEGIN.CERT /etc/holdfast/ca.pem ${bundle}`),
  );
});

test("a snapshot keeps the box's user and folder, and takes a command and variables when told", async () => {
  const runtime = await openRuntime();
  const image = imageWith({ Entrypoint: ["echo"], Cmd: ["old"], Env: ["A=1"] }, DEV);
  const box = await runtime.create({ image, user: "dev", cwd: "/tmp" });
  await box.snapshot("same");
  await box.snapshot("told", { entrypoint: [], cmd: ["sh", "-c", "echo $A$B $(id -u) $PWD"], env: { B: "2" } });
  expect(await (await runtime.create({ image: "same" })).info()).toMatchObject({ cmd: ["echo", "old"], user: "dev" });
  const { cmd } = await (await runtime.create({ image: "told" })).info();
  expect((await runtime.run(cmd, { image: "told" })).stdout).toBe("12 1000 /tmp\n");
});

test("forks are all made or none is", async () => {
  const runtime = await openRuntime();
  const box = await runtime.create({ name: "n-3" });
  expect(await failureOf(box.forks(5, { name: "n" }))).toMatchObject({ code: "already_exists" });
  expect(await failureOf(box.forks(1001))).toMatchObject({ code: "invalid_argument" });
  expect(await runtime.list()).toMatchObject([{ name: "n-3", status: "created" }]);
});

test("the command line forks a job, again or idle, and saves a paused box", async () => {
  const cli = openCli();
  await cli("run --name base -- sh -c", ["echo ran >> /tmp/log; cat /tmp/log"]);
  expect((await cli("fork base --name again")).stdout).toBe("again\n");
  await cli("wait again");
  expect((await cli("logs again")).stdout).toBe("ran\nran\n");

  const names = (await cli("fork base -n 50 --no-command -l batch")).stdout.trim().split("\n");
  expect((await cli.json("ls --json -l batch")).map(({ status }) => status)).toEqual(names.map(() => "running"));
  expect(names).toHaveLength(50);
  await cli("pause", names[49]);
  expect((await cli("snapshot", names[49], "kept -- cat /tmp/log")).stdout).toMatch(/^sha256:\w{64}\n$/);
  expect(await cli.json("inspect --json", names[49])).toMatchObject({ status: "paused" });
  expect((await cli("run --image kept")).stdout).toBe("ran\n");
  expect(await cli("push kept 127.0.0.1:1/x")).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/could not run elsewhere/),
  });
});

testWith(
  "busybox",
  "docker-registry",
  "skopeo",
  "umoci",
  "runc",
)("a pushed snapshot runs under runc", async () => {
  const [runtime, registry, folder] = [await openRuntime(), await startRegistry(), tempFolder()];
  const box = await runtime.create({ image: imageWith({}, ["old/a", "old/b"]) });
  await shell(box, `rm -r /old; mkdir /old; touch /old/c; ${hasManyIds ? "chown 7:8 /old/c" : ""}`);
  const fork = await box.fork();
  await shell(fork, "echo forked > /new; rm /bin/vi");
  const name = `${registry.host}/snapshot:1`;
  const { digest } = await fork.snapshot(name, {
    cmd: ["sh", "-c", "cat /new; ls /old; ls /bin/vi 2>&- || stat -c %u /old/c"],
  });
  expect(await runtime.images.push(name)).toBe(digest);

  const run = (...words) =>
    execFileSync(words[0], words.slice(1), { cwd: folder, env: { ...process.env, XDG_RUNTIME_DIR: folder } });
  run("skopeo", "copy", "-q", "--src-tls-verify=false", `docker://${name}`, "oci:layout:1");
  run("umoci", "unpack", ...(isRoot ? [] : ["--rootless"]), "--image", "layout:1", "bundle");
  const spec = JSON.parse(fs.readFileSync(join(folder, "bundle/config.json"), "utf8"));
  Object.assign(spec.process, { terminal: false, rlimits: [] });
  delete spec.linux.resources;
  spec.mounts = spec.mounts.filter(({ destination }) => /^\/(proc|dev)$/.test(destination));
  fs.writeFileSync(join(folder, "bundle/config.json"), JSON.stringify(spec));
  // Where it may not make cgroups, a rootless runc does without.
  const lockCgroups = "for point in $(findmnt -nlo TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro $point; done";
  const runc = ["runc", "--root", "state", "--rootless", "true", "run", "-b", "bundle", box.id];
  const own = isRoot
    ? ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", `${lockCgroups}; exec "$@"`, "sh", ...runc]
    : runc;
  expect(await start(own, { cwd: folder, env: { PATH: `${process.env.PATH}:/usr/sbin` } }).done).toEqual({
    status: 0,
    stderr: "",
    stdout: `forked\nc\n${isRoot ? 7 : 0}\n`,
  });
});

test("forks have their origin's changes for review, and the first to apply one wins", async () => {
  const source = writeFiles(tempFolder(), { kept: "real\n", gone: "real\n", fought: "real\n" });
  const mounts = [{ source, target: "/work", mode: "review" }];
  const box = await (await openRuntime()).create({ image: imageWith(), mounts, cwd: "/work" });
  await shell(box, "rm gone; echo origin > new");
  const [first, second] = await box.forks(2);
  await shell(first, "echo first > fought");
  await shell(second, "echo second > fought");
  const changesOf = async (each) => (await each.diff()).changes.map(({ path }) => path);
  expect(await changesOf(box)).toEqual(["gone", "new"]);
  expect(await changesOf(second)).toEqual(["fought", "gone", "new"]);

  await box.remove({ force: true });
  await first.apply();
  expect((await failureOf(second.apply())).code).toBe("conflict");
  const real = fs.readdirSync(source).map((name) => `${name} ${fs.readFileSync(join(source, name))}`);
  expect(real).toEqual(["fought first\n", "kept real\n", "new origin\n"]);
});

test("a fork shares its origin's volumes", async () => {
  const box = await (await openRuntime()).create({ mounts: [{ volume: "shared", target: "/data" }] });
  await shell(await box.fork(), "echo from the fork > /data/note");
  expect(await shell(box, "cat /data/note")).toBe("from the fork\n");
});

if (isRoot) {
  testWith("busybox", "mkfs.ext4")("a box with a disk has forks with disks, running or stopped", async () => {
    const source = tempFolder();
    const options = { limits: { disk: "16m" }, mounts: [{ source, target: "/work", mode: "review" }] };
    const box = await (await openRuntime()).create({ image: imageWith(), ...options });
    await shell(box, "echo root > /own; echo review > /work/note");
    const ofRunning = await box.fork();
    await box.stop({ graceMs: 0 });
    for (const fork of [ofRunning, await box.fork()]) {
      expect(await shell(fork, "cat /own /work/note")).toBe("root\nreview\n");
      expect((await fork.run(["dd", "if=/dev/zero", "of=/fill", "bs=1M", "count=32"])).stderr).toMatch(/No space/);
    }
  });
}
