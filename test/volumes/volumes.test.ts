import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, ROOT, tempFolder, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";
import { mounting, openVolumes } from "./support.ts";

test("a volume is made by its first mount, outlives its boxes, and goes when it is removed", async () => {
  const { volumes, inVolume, stored } = await openVolumes();
  expect(await volumes.list()).toEqual([]);
  expect(await inVolume("data", "ls -A; echo kept > note")).toBe("");
  expect(await inVolume("data", "cat note")).toBe("kept\n");
  expect(await volumes.list()).toEqual([{ name: "data", size: null, usedBy: [], createdAt: expect.any(String) }]);
  expect(await volumes.create("data")).toEqual(await volumes.get("data"));
  expect(await inVolume("data", "cat note")).toBe("kept\n");

  await volumes.remove("data");
  expect([await volumes.get("data"), stored()]).toEqual([null, []]);
  expect((await failureOf(volumes.remove("data"))).code).toBe("not_found");
  expect(await inVolume("data", "ls -A")).toBe("");
});

test("two boxes see one volume at once, and a read-only mount cannot change it", async () => {
  const { runtime } = await openVolumes();
  const reader = await runtime.create({ mounts: [{ volume: "data", target: "/data", mode: "ro" }] });
  await reader.start();
  await runtime.run(sh("echo live > /data/note"), mounting("data"));
  expect(await reader.run(sh("cat /data/note; rm /data/note"))).toMatchObject({ stdout: "live\n", exitCode: 1 });
});

test("its top belongs to the first box's user, and later boxes leave that be", async () => {
  const { volumes, inVolume } = await openVolumes();
  await volumes.create("data");
  expect(await inVolume("data", "touch mine; rm mine; stat -c %u:%g:%a .", { user: "500:600" })).toBe("500:600:755\n");
  // An ordinary user's files are those of each box's user.
  expect(await inVolume("data", "stat -c %u .", { user: "700" })).toBe(isRoot ? "500\n" : "700\n");
});

test("a volume that a box mounts cannot be removed, whether or not the box runs", async () => {
  const { runtime, volumes } = await openVolumes();
  const boxes = [
    await runtime.create(mounting("data", { name: "a" })),
    await runtime.create(mounting("data", { name: "b" })),
  ];
  await boxes[0].run(sh("echo kept > /data/note"));
  expect(await failureOf(volumes.remove("data"))).toMatchObject({
    code: "in_use",
    message: expect.stringMatching(/"data".*"a", "b".*Remove/),
  });
  expect((await volumes.get("data")).usedBy).toEqual(["a", "b"]);
  await boxes[0].remove({ force: true });
  expect((await failureOf(volumes.remove("data"))).code).toBe("in_use");
  expect((await boxes[1].run(["cat", "/data/note"])).stdout).toBe("kept\n");
  await boxes[1].remove({ force: true });
  await volumes.remove("data");
});

test("processes that mount a missing volume at once all get the same one", async () => {
  const { home, inVolume, stored } = await openVolumes();
  const names = [..."abcdefgh"];
  const runs = await Promise.all(names.map((name) => openCli(home)(`run --rm -v data:/data -- touch /data/${name}`)));
  expect(runs).toMatchObject(names.map(() => ({ status: 0, stderr: "" })));
  expect(await inVolume("data", "echo *")).toBe(`${names.join(" ")}\n`);
  expect(stored("data")).toHaveLength(2);
});

test("a removal that races with a create never takes the new box's volume", async () => {
  const { home, runtime, stored } = await openVolumes();
  const removeForEver = `
    const { volumes } = await require("holdfast").Runtime.open({ home: process.argv[1] });
    for (;;) {
      await volumes.remove("data").then(() => console.log("removed"), (error) => console.log(error.code));
      await new Promise((resolve) => setTimeout(resolve));
    }`;
  const remover = start([process.execPath, "-e", `(async () => {${removeForEver}})()`, home], { cwd: ROOT });
  await remover.stdout.until("not_found");
  for (let round = 0; round < 15; round++) {
    const box = await runtime.create(mounting("data"));
    const result = await box.run(sh("echo kept > /data/note; cat /data/note"));
    expect([result.stdout, stored("data").length]).toEqual(["kept\n", 2]);
    await box.remove({ force: true });
  }
  await remover.stdout.until("removed");
  remover.child.kill("SIGKILL");
  const outcomes = new Set((await remover.done).stdout.trim().split("\n"));
  expect([...outcomes].sort()).toEqual(["in_use", "not_found", "removed"]);
});

test("nothing deletes a mounted host folder, nor what a volume's links lead to", async () => {
  const [cli, source] = [openCli(), writeFiles(tempFolder(), { "deep/file": "precious" })];
  const mounts = ["-v", "data:/data", "-v", `${source}:/data/nested`, "-v", `${source}:/mnt`];
  const plant = sh(`for at in /data /tmp; do ln -sfn ${source} $at/link; ln -sf ${source}/deep/file $at/file; done`);
  for (const words of [
    ["run --rm", mounts, plant],
    ["run --name ended", mounts, plant],
    ["run -d --name running", mounts],
    ["exec running", plant],
    ["rm ended"],
    ["rm -f running"],
    ["prune --all"],
    ["volume rm data"],
  ]) {
    expect(await cli(...words)).toMatchObject({ status: 0 });
    expect(fs.readFileSync(join(source, "deep/file"), "utf8")).toBe("precious");
  }
  expect(fs.readdirSync(join(cli.home, "volumes"))).toEqual([]);
});

test("a removal that was cut short has happened, and the next look finishes it", async () => {
  const { home, volumes, inVolume, stored } = await openVolumes();
  for (const name of ["swept", "reused"]) {
    await inVolume(name, "mkdir -p a/b; chmod 0 a/b a");
    fs.unlinkSync(join(home, "volumes", name, "volume.json"));
  }
  expect(await inVolume("reused", "ls -A")).toBe("");
  expect(await volumes.list()).toMatchObject([{ name: "reused" }]);
  expect([stored(), stored("reused").length]).toEqual([["reused"], 2]);
});

test("a damaged or newer record is named, hides no other volume, and loses no files", async () => {
  const { home, volumes, inVolume, runtime, stored } = await openVolumes();
  for (const name of ["damaged", "newer", "sound"]) await inVolume(name, "touch kept");
  fs.writeFileSync(join(home, "volumes/damaged/volume.json"), '{"version":1,"files":"../sound","user":{}}');
  fs.writeFileSync(join(home, "volumes/newer/volume.json"), '{"version":99}');
  expect(await openCli(home)("volume ls -q")).toMatchObject({
    stdout: "sound\n",
    stderr: expect.stringMatching(/damaged" is damaged.*newer" is from a newer Holdfast/s),
  });
  expect((await failureOf(runtime.create(mounting("damaged")))).code).toBe("corrupt");
  expect((await failureOf(volumes.remove("newer"))).code).toBe("unsupported");
  expect([stored("damaged").length, stored("newer").length, await runtime.list()]).toEqual([2, 2, []]);
  await volumes.remove("damaged");
  expect(stored()).toEqual(["newer", "sound"]);
});

test("a damaged box's record keeps volumes from being removed, but not from being listed", async () => {
  const cli = openCli();
  await cli("create --name dev -v data:/data");
  const folder = join(cli.home, "records/local/dev");
  for (const name of fs.readdirSync(folder)) fs.writeFileSync(join(folder, name), "");
  expect(await cli("volume ls -q")).toMatchObject({ stdout: "data\n", stderr: expect.stringContaining("damaged") });
  expect(await cli("volume rm data")).toMatchObject({ status: 125, stderr: expect.stringContaining("damaged") });
});

test("files that the home's folder had before are never taken for leftovers", async () => {
  const { home, volumes, inVolume, stored } = await openVolumes();
  writeFiles(join(home, "volumes"), { "photos/files/cat.jpg": "precious" });
  expect(await volumes.list()).toEqual([]);
  await inVolume("photos", "touch new");
  await volumes.remove("photos");
  expect([stored("photos"), stored("photos/files")]).toEqual([["files"], ["cat.jpg"]]);
});

test("a box whose volume was deleted by hand says how to go on", async () => {
  const { home, runtime, inVolume } = await openVolumes();
  const box = await runtime.create(mounting("data"));
  fs.rmSync(join(home, "volumes"), { recursive: true });
  expect((await failureOf(box.start())).message).toMatch(/volume "data" is not ready.*-v data:/);
  await inVolume("data", "true");
  expect((await (await runtime.get(box.id)).run(["touch", "/data/new"])).exitCode).toBe(0);
});

test("bad names and options are refused, and make nothing", async () => {
  const { volumes, exported, stored } = await openVolumes();
  const attempts = [
    ...["", "..", "../x", "a/b", ".hidden", "a\n", "x".repeat(129), 7].flatMap((name) => [
      volumes.create(name),
      volumes.remove(name),
      volumes.get(name),
      exported(name),
    ]),
    ...[{ size: "1k" }, { size: "lots" }, { sise: "1g" }].map((options) => volumes.create("data", options)),
    volumes.import("data", "archive.tar"),
  ];
  for (const { code } of await Promise.all(attempts.map(failureOf))) expect(code).toBe("invalid_argument");
  expect(stored()).toEqual([]);
});
