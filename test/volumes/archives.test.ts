import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { isRoot, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf } from "../support/streams.ts";
import { tarOf } from "../support/tar.ts";
import { archiveOf, mounting, openVolumes } from "./support.ts";

const ODD_FILES = String.raw`
  mkdir -p sealed "$(printf 'd%.0s' $(seq 200))"; echo inside > sealed/file; echo one > first; ln first second
  echo odd > "$(printf 'new\nline \377')"; touch .wh.first .wh..wh..opq ./-rf; ln -s /nowhere link; mkfifo pipe
  setfattr -n user.note -v kept first; head -c 3M /dev/urandom > large; touch -d @1000000000.5 first
  chmod 4711 large; chmod 500 sealed; chmod 750 .`;
const DESCRIBE = String.raw`
  find . -printf '%p %y %m %U:%G %n %l %T@\n' | sort; find . -type f -exec cksum {} + | sort; getfattr -d first`;

function listing(archive) {
  const lines = execFileSync("tar", ["tvf", "-", "--numeric-owner"], { input: archive, encoding: "utf8" });
  return lines
    .trim()
    .split("\n")
    .map((line) => line.split(/ +/))
    .map((words) => `${words[1]} ${words[5].replace(/^\.\/(?=.)/, "")}`);
}

testWith("getfattr")("an export and an import keep every kind of file as it was", async () => {
  const { inVolume, copy, exported } = await openVolumes();
  const user = { user: "500:600" };
  const before = await inVolume("first", `${ODD_FILES}; ${DESCRIBE}`, user);
  expect(before).toMatch(/first f 644 500:600 2 .*user.note="kept"/s);
  await copy("first", "second");
  expect((await exported("second")).equals(await exported("first"))).toBe(true);
  expect(await inVolume("second", DESCRIBE, user)).toBe(before);
});

test("tar reads an export, whose owners are the box's and not the host's", async () => {
  const { inVolume, exported, volumes } = await openVolumes();
  await inVolume("data", "mkdir shut; echo kept > shut/file; chmod 0 shut/file shut", { user: "500:600" });
  expect(listing(await exported("data"))).toEqual(["500/600 ./", "500/600 shut/", "500/600 shut/file"]);
  await volumes.create("empty");
  expect(listing(await exported("empty"))).toHaveLength(1);
  expect((await failureOf(exported("missing"))).code).toBe("not_found");
});

test.each([
  ["root's", [{ path: "./", mode: 0o700 }, "dir/", { path: "dir/file", mode: 0o600 }]],
  ["a stranger's, with no top", [{ path: "dir/file", uid: 501, gid: 20, mode: 0o600 }]],
  ["several users'", ["./", { path: "dir/", uid: 7, mode: 0o700 }, { path: "dir/file", uid: 4e6, mode: 0o600 }]],
])("an archive that is %s is usable by the box that then mounts it", async (_, entries) => {
  const { volumes, inVolume, stored } = await openVolumes();
  for (const user of ["500:600", "0:0"]) {
    const name = `for-${user[0]}`;
    await volumes.import(name, archiveOf(entries));
    expect(await inVolume(name, "echo more >> dir/file; touch new dir/new; cat dir/file", { user })).toBe("more\n");
    expect(stored(name)).toHaveLength(2);
  }
});

if (isRoot) {
  test("a box whose user owns something in an archive finds all its owners kept", async () => {
    const { volumes, inVolume } = await openVolumes();
    await volumes.import("data", archiveOf(["./", { path: "own", uid: 500 }, { path: "other", uid: 7, gid: 8 }]));
    expect(await inVolume("data", "stat -c %u:%g . own other", { user: "500" })).toBe("0:0\n500:0\n7:8\n");
  });
} else {
  test("with one id, all of an archive is the user's", async () => {
    vi.stubEnv("HOLDFAST_IDS", "single");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { volumes, inVolume, exported } = await openVolumes();
    await volumes.import(
      "data",
      archiveOf([
        { path: "./", uid: 7, gid: 8 },
        { path: "shut", uid: 9, mode: 0 },
      ]),
    );
    expect(listing(await exported("data"))).toEqual(["7/8 ./", "7/8 shut"]);
    expect(await inVolume("data", "stat -c %u:%g shut", { user: "500:600" })).toBe("500:600\n");
    expect(listing(await exported("data"))).toEqual(["500/600 ./", "500/600 shut"]);
  });
}

test("no entry is written outside the volume", async () => {
  const { volumes, inVolume, home, stored } = await openVolumes();
  const outside = writeFiles(tempFolder(), { secret: "precious" });
  fs.chmodSync(outside, 0o777);
  const ways = [
    ["../up", "../../../up", `${outside}/absolute`],
    [{ path: "out", target: outside }, "out/through"],
    [{ path: "out", target: ".." }, "out/through"],
    [
      { path: "out", target: `${outside}/secret` },
      { path: "out", contents: "over" },
    ],
    [
      { path: "hard", type: "hardlink", target: `${outside}/secret` },
      { path: "hard", contents: "over" },
    ],
    [{ path: "./", type: "symlink", target: outside }, "through"],
  ];
  for (const [index, entries] of ways.entries()) {
    const name = `v${index}`;
    const made = await volumes
      .import(name, archiveOf(entries))
      .catch((error) => void expect(error.name).toBe("HoldfastError"));
    expect(stored(name)).toHaveLength(made ? 2 : 0);
  }
  expect(await inVolume("v0", `ls up .${outside}/absolute | wc -l`)).toBe("2\n");
  expect([fs.readdirSync(outside), fs.readFileSync(join(outside, "secret"), "utf8")]).toEqual([["secret"], "precious"]);
  expect(fs.readdirSync(home)).not.toContain("up");
});

test("an import that fails or is aborted leaves things as they were", async () => {
  const { volumes, stored } = await openVolumes();
  await volumes.create("empty");
  const before = [await volumes.list(), stored(), stored("empty")];
  const start = tarOf(["first", { path: "second", contents: Buffer.alloc(9000) }]).subarray(0, 4000);
  const others = [tarOf(["first"], { end: false }), Buffer.from("no archive"), Buffer.alloc(0)];
  for (const name of ["new", "empty"]) {
    for (const bytes of [start, gzipSync(start).subarray(0, 40), ...others]) {
      expect((await failureOf(volumes.import(name, Readable.from([bytes])))).code).toBe("corrupt");
    }
    expect((await failureOf(volumes.import(name, Readable.from(["text"])))).code).toBe("invalid_argument");
    expect((await failureOf(volumes.import(name, fs.createReadStream("/missing")))).code).toBe("not_found");

    const [stalled, abort] = [new PassThrough(), new AbortController()];
    stalled.write(start);
    const importing = failureOf(volumes.import(name, stalled, { signal: abort.signal }));
    await expect.poll(() => stored(name)).toHaveLength(name === "new" ? 1 : 3);
    abort.abort();
    expect((await importing).name).toBe("AbortError");
  }
  expect([await volumes.list(), stored(), stored("empty")]).toEqual(before);
});

test("an import that is killed shows nothing meanwhile, and leaves nothing", async () => {
  const { home, volumes, stored } = await openVolumes();
  const { child, done } = openCli(home).start("volume import data");
  child.stdin.write(tarOf(["first"], { end: false }));
  await expect.poll(() => stored("data")).toHaveLength(1);
  expect([await volumes.list(), stored("data").length]).toEqual([[], 1]);
  child.kill("SIGKILL");
  await done;
  expect([await volumes.list(), stored()]).toEqual([[], []]);
});

test("an import fills an empty volume, and is refused by one that holds files or is mounted", async () => {
  const { runtime, volumes, inVolume } = await openVolumes();
  const box = await runtime.create(mounting("data", { name: "user" }));
  const fill = (name) => volumes.import("data", archiveOf([name]));
  expect(await failureOf(fill("early"))).toMatchObject({ code: "in_use", message: expect.stringContaining('"user"') });
  await box.remove();
  await fill("first");
  expect(await failureOf(fill("second"))).toMatchObject({
    code: "already_exists",
    message: expect.stringContaining("holdfast volume rm data"),
  });
  expect(await inVolume("data", "ls")).toBe("first\n");
});

test("an export fails if its volume goes meanwhile, and can be aborted", async () => {
  const { volumes, inVolume } = await openVolumes();
  await inVolume("data", "head -c 30M /dev/zero > large; touch small");
  const abort = new AbortController();
  const [aborted, robbed] = [volumes.export("data", { signal: abort.signal }), volumes.export("data")];
  await Promise.all([aborted, robbed].map((stream) => new Promise((resolve) => stream.once("readable", resolve))));
  abort.abort();
  expect((await failureOf(aborted.toArray())).name).toBe("AbortError");
  await volumes.remove("data");
  expect((await failureOf(robbed.toArray())).code).toBe("not_found");
});
