// Names, removal and pruning.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { openRuntime, tempHome, testWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { ARCHITECTURE, buildImage, buildIndex, busyboxLayer, startRegistry, writeLayout } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { imageWith, setVariable, shell, unpackedLayers } from "./support.ts";

const test = testWith("busybox", "docker-registry");

function marked(contents) {
  return buildImage({ layers: [busyboxLayer(), [{ path: "mark", contents }]] });
}

async function namesIn(runtime) {
  return (await runtime.images.list()).map(({ name }) => name);
}

test("a name is asked for once, unless told otherwise, and is then found by its digests too", async () => {
  const [runtime, registry] = [await openRuntime(), await startRegistry()];
  const first = marked("1");
  const index = buildIndex([[first, { platform: { os: "linux", architecture: ARCHITECTURE } }]]);
  const image = registry.put("app:1", index);
  const mark = async (options) => (await runtime.run(["cat", "/mark"], { image, ...options })).stdout;
  expect(await failureOf(mark({ pull: "never" }))).toMatchObject({
    code: "not_found",
    message: expect.stringMatching(/Pull it/),
  });
  expect(await mark()).toBe("1");

  registry.put("app:1", marked("2"));
  const known = [
    `${image}@${index.digest}`,
    `${registry.host}/app@${first.digest}`,
    first.digest,
    first.digest.slice(7, 19),
  ];
  for (const name of [image, ...known]) expect(await mark({ image: name, pull: "never" })).toBe("1");
  expect(await mark()).toBe("1");
  expect(await mark({ pull: "always" })).toBe("2");
  expect(await namesIn(runtime)).toEqual([image, null]);
});

test("an image goes with its last name, and not while a box uses it", async () => {
  const home = tempHome();
  const [runtime, registry] = [await openRuntime(home), await startRegistry()];
  const [one, two] = [registry.put("one:1", marked("1")), registry.put("two:1", marked("2"))];
  await runtime.images.pull(two);
  const box = await runtime.create({ name: "user", image: one });
  await runtime.images.tag(one, "mine");
  await runtime.images.remove(one);
  expect(await failureOf(runtime.images.remove("mine"))).toMatchObject({
    code: "in_use",
    message: expect.stringMatching(/"user"/),
  });

  await runtime.images.remove("mine", { force: true });
  expect(await runtime.images.prune()).toMatchObject({ images: [] });
  expect(await shell(box, "cat /mark")).toBe("1");
  await box.remove({ force: true });
  expect(await runtime.images.prune()).toMatchObject({ images: [{ name: null, layers: 2 }] });
  expect((await runtime.run(["cat", "/mark"], { image: two })).stdout).toBe("2");
  expect(unpackedLayers(home)).toHaveLength(2);

  await runtime.images.remove(two);
  expect([unpackedLayers(home), fs.readdirSync(join(home, "images/blobs/sha256"))]).toEqual([[], []]);
  expect(await failureOf(runtime.images.remove(two))).toMatchObject({ code: "not_found" });
});

test("pruning all takes unused pulls, and never a snapshot or what that lies on", async () => {
  const runtime = await openRuntime();
  const [base, unused] = [imageWith(), imageWith({}, ["other"])];
  await runtime.images.pull(unused);
  const box = await runtime.create({ image: base });
  await box.files.write("/work", "days of it");
  await box.snapshot("saved");
  await box.remove();
  const { images, freedBytes } = await runtime.images.prune({ all: true });
  expect(images.map(({ name }) => name).sort()).toEqual([base, unused].sort());
  expect(freedBytes).toBeGreaterThan(0);
  expect(await namesIn(runtime)).toEqual(["saved:latest"]);
  expect((await runtime.run(["cat", "/work"], { image: "saved" })).stdout).toBe("days of it");
});

test("nothing is pruned while a box's record cannot be read", async () => {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const image = imageWith();
  await runtime.create({ name: "later", image });
  const folder = join(home, "records/local/later");
  const file = join(
    folder,
    fs.readdirSync(folder).find((name) => name.endsWith(".json")),
  );
  fs.writeFileSync(file, JSON.stringify({ version: 99 }));
  expect(await failureOf((await openRuntime(home)).images.prune({ all: true }))).toMatchObject({
    message: expect.stringMatching(/newer Holdfast/),
  });
  expect(await namesIn(runtime)).toEqual([image]);
});

test("a create that races with a removal either gets its image or is told", async () => {
  const home = tempHome();
  const [runtime, other] = [await openRuntime(home), await openRuntime(home)];
  const source = imageWith();
  for (let round = 0; round < 8; round++) {
    const { digest } = await runtime.images.pull(source);
    const creating = async () => {
      for (let turn = 0; turn < round * 4; turn++) await fs.promises.stat(home);
      return runtime.create({ image: digest });
    };
    const [, created] = await Promise.allSettled([other.images.remove(source, { force: true }), creating()]);
    if (created.status === "rejected") expect(created.reason).toMatchObject({ code: "not_found" });
    else
      expect(await shell(created.value, "echo whole").finally(() => created.value.remove({ force: true }))).toBe(
        "whole\n",
      );
  }
  expect(await runtime.list()).toEqual([]);
});

test("layers that were deleted are unpacked again, and a damaged download is fetched again", async () => {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const image = imageWith();
  const box = await runtime.create({ image });
  fs.renameSync(join(home, "images/layers"), join(home, "away"));
  expect(await shell(box, "echo back")).toBe("back\n");
  await box.stop();

  fs.renameSync(join(home, "images/layers"), join(home, "away-again"));
  const blobs = join(home, "images/blobs/sha256");
  const layer = fs.readdirSync(blobs).find((name) => fs.statSync(join(blobs, name)).size > 100_000);
  fs.writeFileSync(join(blobs, layer), "damage", { flag: "r+" });
  expect(await failureOf(box.start())).toMatchObject({ message: expect.stringMatching(/Pull the image again/) });
  await runtime.images.pull(image);
  expect(await shell(box, "echo mended")).toBe("mended\n");
});

test("below the floor of free disk a pull and a snapshot are refused, and images can be removed", async () => {
  const runtime = await openRuntime();
  const [image, other] = [imageWith(), imageWith({}, ["other"])];
  await runtime.images.pull(image);
  const box = await runtime.create();
  setVariable("HOLDFAST_DISK_FLOOR", "1000t");
  for (const refused of [() => runtime.images.pull(other), () => box.snapshot("x"), () => box.fork()]) {
    expect(await failureOf(refused())).toMatchObject({
      code: "limit_exceeded",
      message: expect.stringMatching(/holdfast prune/),
    });
  }
  await runtime.images.remove(image);
  expect(await namesIn(runtime)).toEqual([]);
});

test("one caller's abort leaves another's pull, and closing the runtime ends it", async () => {
  const [runtime, registry] = [await openRuntime(), await startRegistry()];
  const image = registry.put("app:1", marked("1"));
  const controller = new AbortController();
  const quitter = runtime.images.pull(image, { signal: controller.signal, onProgress: () => controller.abort() });
  const phases = new Set();
  const stayer = runtime.images.pull(image, { onProgress: ({ phase }) => phases.add(phase) });
  expect(await failureOf(quitter)).toMatchObject({ name: "AbortError" });
  expect(await stayer).toMatchObject({ name: image, layers: 2 });
  expect([...phases]).toEqual(["waiting", "downloading", "unpacking", "done"]);

  const closing = runtime.create({ image: registry.put("app:2", marked("2")), onProgress: () => void runtime.close() });
  expect(await failureOf(closing)).toMatchObject({ code: "closed" });
});

test.each(["system", "0123456789ab", "oci:/x", `a@sha256:${"0".repeat(64)}`])(
  "no image can be named %s",
  async (name) => {
    const box = await (await openRuntime()).create();
    expect(await failureOf(box.snapshot(name))).toMatchObject({ code: "invalid_argument" });
  },
);

test("a pull says which names a layout has claimed, and takes none that is in use", async () => {
  const cli = openCli();
  const claiming = (config) => `oci:${writeLayout({ "docker.io/library/debian:12": buildImage({ config }) })}`;
  const first = await cli("pull -q", claiming({ Cmd: ["echo", "first"] }));
  expect(first.stderr).toMatch(/"debian:12" now names this image too.*holdfast rmi debian:12/);
  expect((await cli("pull -q", claiming({ Cmd: ["echo", "second"] }))).stderr).toBe("");
  expect((await cli("run --image debian:12 --pull never")).stdout).toBe("first\n");
});
