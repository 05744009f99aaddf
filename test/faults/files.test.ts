// Each stored file of a home, damaged in each way and as a later release would write it.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Runtime } from "../../src/index.ts";
import { isAlive, openRuntime, tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";

const asJson = (change) => (text) => JSON.stringify(change(JSON.parse(text.split("\n")[0])));
const withoutLists = (value) =>
  Array.isArray(value) || typeof value !== "object" || value === null
    ? 7
    : Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withoutLists(item)]));

const DAMAGES = {
  garbage: () => "\xff\x01hunter2",
  "cut short": (text) => text.slice(0, 20),
  null: () => "null",
  "its version alone": asJson(({ version }) => ({ version })),
  "wrong types": asJson(({ version, id, ...rest }) => ({ version, id, ...withoutLists(rest) })),
};
const newer = asJson((content) => ({ ...content, version: 99 }));

function fileIn(folder, ending = ".json") {
  return join(
    folder,
    fs.readdirSync(folder).find((name) => name.endsWith(ending)),
  );
}

/** In a runtime that has read nothing yet. */
async function afresh(home, work, onWarning = (_message) => {}) {
  const runtime = await Runtime.open({ home, onWarning });
  return work(runtime).finally(() => runtime.close());
}

async function furnishedHome() {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const mounts = [
    { source: writeFiles(tempFolder(), { a: "1" }), target: "/project", mode: "review" },
    { volume: "data", target: "/data" },
  ];
  const victim = await runtime.create({ name: "victim", mounts });
  await victim.run(sh("echo kept | tee note /data/note /project/a"), { check: true });
  await victim.stop();
  await victim.snapshot("saved");
  await runtime.create({ name: "sound" });
  return { home, folder: join(home, "boxes", victim.id) };
}

test("a damaged or newer file is named with a way out, is left as it is, and hides no other box", async () => {
  const { home, folder } = await furnishedHome();
  const victim = (runtime) => runtime.get("victim");
  const prune = (runtime) => runtime.images.prune();
  const uses = [
    [fileIn(join(home, "records/local/victim")), victim, "records/local/victim"],
    [join(folder, "state"), async (runtime) => (await victim(runtime)).remove()],
    [join(folder, "baseline-0/top.json"), async (runtime) => (await victim(runtime)).diff()],
    [join(home, "volumes/data/volume.json"), (runtime) => runtime.volumes.get("data"), "volumes/data"],
    [fileIn(join(home, "images/names")), prune],
    [fileIn(join(home, "images/records")), prune],
  ];
  const changes = [...Object.entries(DAMAGES), ["newer", newer]];
  for (const [path, use, named = path] of uses) {
    const whole = fs.readFileSync(path, "latin1");
    for (const [kind, change] of [...changes, ...(path.endsWith("/state") ? [] : [["empty", () => ""]])]) {
      fs.writeFileSync(path, change(whole), "latin1");
      const { name, message } = await failureOf(afresh(home, use));
      const cause = kind === "newer" ? /newer Holdfast\. Upgrade/ : /damaged.*(Restore|delete|Copy)/;
      expect([name, message], `${path}: ${kind}`).toEqual(["HoldfastError", expect.stringMatching(cause)]);
      expect(message).toContain(named);
      expect(message).not.toContain("hunter2");
      const listAll = (runtime) => Promise.all([runtime.list(), runtime.images.list(), runtime.volumes.list()]);
      expect((await afresh(home, listAll))[0].map((box) => box.name)).toContain("sound");
      expect(fs.readFileSync(path, "latin1")).toBe(change(whole));
    }
    fs.writeFileSync(path, whole, "latin1");
  }
  await afresh(home, async (runtime) => {
    expect((await (await victim(runtime)).run(sh("cat note /data/note /project/a"))).stdout).toBe("kept\n".repeat(3));
    expect((await runtime.run(["cat", "note"], { image: "saved", pull: "never" })).stdout).toBe("kept\n");
  });
});

test("what only saves time is made again", async () => {
  const home = tempHome("own");
  const box = await (await openRuntime(home)).create({ name: "box" });
  await box.run(sh("echo kept > note"), { check: true });
  await box.stop();
  await box.snapshot();
  for (const path of [fileIn(join(home, "layers")), join(home, "boxes", box.id, "snapshot.json")]) {
    const spoil = asJson((memo) => ({ ...memo, layers: 7, stamps: 7, layer: 7 }));
    fs.writeFileSync(path, spoil(fs.readFileSync(path, "utf8")));
  }
  for (const name of fs.existsSync(join(home, "bin")) ? fs.readdirSync(join(home, "bin")) : []) {
    fs.rmSync(join(home, "bin", name));
    fs.writeFileSync(join(home, "bin", name), "cut short", { mode: 0o100 });
  }
  await afresh(home, async (runtime) => {
    await (await runtime.get("box")).snapshot("saved");
    expect((await runtime.run(["cat", "note"], { image: "saved", pull: "never" })).stdout).toBe("kept\n");
  });
});

test("a box whose record is damaged can be removed, even as it runs, and one that is newer or sound cannot", async () => {
  const cli = openCli();
  const runtime = await openRuntime(cli.home);
  const boxes = await Promise.all(["damaged", "newer", "sound"].map((name) => runtime.create({ name, detach: true })));
  for (const box of boxes) await box.start();
  const { pid } = await boxes[0].info();
  fs.writeFileSync(fileIn(join(cli.home, "records/local/damaged")), '{"version":1,"env":{"TOKEN":"hunter2');
  fs.writeFileSync(fileIn(join(cli.home, "records/local/newer")), '{"version":99}');

  const { stdout, stderr } = await cli("ls");
  expect(stdout).toContain("sound");
  expect(stderr).toMatch(/^\[holdfast\] warning: .*damaged" is damaged.*\n.*newer" is from a newer Holdfast.*\n$/);
  expect(stderr).not.toContain("hunter2");
  expect((await cli("start newer")).status).toBe(125);
  expect((await cli("rm damaged")).stderr).toContain("rm --force damaged");
  expect([await runtime.removeDamaged("sound"), isAlive(pid)]).toEqual([false, true]);

  expect(await cli("rm -f damaged newer")).toMatchObject({ status: 125, stdout: "damaged\n" });
  await expect.poll(() => isAlive(pid)).toBe(false);
  expect(fs.readdirSync(join(cli.home, "boxes")).sort()).toEqual([boxes[1].id, boxes[2].id].sort());
  await runtime.create({ name: "damaged" });
});

test.each([
  ["1:cut", /missing, damaged.*Restore it/],
  ["2:later", /newer Holdfast/],
])("the secrets' key %j is refused by name, and not replaced", async (text, message) => {
  const home = writeFiles(tempHome(), { "keys/secrets": text });
  const secrets = [{ name: "KEY", value: "value", hosts: ["a.test"] }];
  const failure = await failureOf(afresh(home, (runtime) => runtime.create({ secrets })));
  expect(failure.message).toMatch(message);
  expect(failure.message).toContain("keys/secrets");
  expect(fs.readFileSync(join(home, "keys/secrets"), "utf8")).toBe(text);
});
