// OCI layouts and saved images.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { ARCHITECTURE, blobOf, buildImage, buildIndex, writeLayout } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";
import { digestOf, tarEntry, tarOf } from "../support/tar.ts";
import { openClient, skopeo, smallImage } from "./support.ts";

const fileWith = (bytes) => join(writeFiles(tempFolder(), { "image.tar": bytes }), "image.tar");
const blobFile = ({ digest }) => `blobs/${digest.replace(":", "/")}`;
const jsonEntry = (path, value) => ({ path, contents: JSON.stringify(value) });
const pullFailure = (name) => failureOf(openClient().pull(name));

/** As Docker before 25 saves it, with these entries for its layers. */
function saved(image, Layers, entries, RepoTags = ["app:1", "app:2"]) {
  const Config = `${image.config.digest.slice(7)}.json`;
  const listing = jsonEntry("manifest.json", [{ Config, RepoTags, Layers }]);
  return `docker-archive:${fileWith(tarOf([...entries, { path: Config, contents: image.config.bytes }, listing]))}`;
}

testWith("skopeo", "zstd")("skopeo's archives are read, plain or compressed, and leave nothing behind", async () => {
  const [image, folder] = [smallImage(), tempFolder()];
  const layout = `oci:${writeLayout({ a: image })}`;
  const packers = [(tar) => tar, gzipSync, (input) => execFileSync("zstd", ["-q"], { input })];
  for (const kind of ["oci-archive", "docker-archive"]) {
    await skopeo("copy", layout, `${kind}:${folder}/${kind}:a.test/app:1`);
    for (const pack of packers) {
      const client = openClient();
      const source = await client.pull(`${kind}:${fileWith(pack(fs.readFileSync(join(folder, kind))))}`);
      expect(source.names).toEqual(["a.test/app:1"]);
      expect(source.image.layers.map(({ diffId }) => diffId)).toEqual(image.tars.map(digestOf));
      expect([client.blobs.list().length, await client.blobs.removeDrafts()]).toEqual([4, 0]);
    }
  }
});

test("an archive may come down a pipe", async () => {
  const [image, pipe, client] = [smallImage({ bytes: 200_000 }), join(tempFolder(), "pipe"), openClient()];
  execFileSync("mkfifo", [pipe]);
  start(["tar", "-cf", pipe, "-C", writeLayout({ a: image }), "."]);
  await client.pull(`oci-archive:${pipe}`);
  client.expectToHold(image);
});

test("an image in a layout is picked by tag or digest, and an unclear name lists the choices", async () => {
  const [one, two] = [smallImage(), smallImage()];
  const digestAt = async (images, selector = "") =>
    (await openClient().pull(`oci:${writeLayout(images)}${selector}`)).image.manifest.digest;
  expect(await digestAt({ one, two }, ":two")).toBe(two.digest);
  expect(await digestAt({ one, two }, `:${two.digest}`)).toBe(two.digest);
  expect(await digestAt({ one, "docker.io/library/app:2": two }, ":app:2")).toBe(two.digest);
  expect(await digestAt({ one, latest: two })).toBe(two.digest);
  expect(await digestAt({ one, again: one })).toBe(one.digest);
  await expect(digestAt({ one, two })).rejects.toThrow(/more than one image.*"one", "two"/);
  await expect(digestAt({ one }, ":three")).rejects.toThrow(/no image "three".*one of "one"/);
  await expect(digestAt({})).rejects.toThrow("holds no image.");
});

test("an archive cannot name its image by a digest", async () => {
  const namesFrom = async (name) => (await openClient().pull(`oci:${writeLayout({ [name]: smallImage() })}`)).names;
  expect(await namesFrom("a.test/app:1")).toEqual(["a.test/app:1"]);
  expect(await namesFrom(`a.test/app:1@${smallImage().digest}`)).toEqual([]);
});

test("a layout whose index lists platforms gives this machine's", async () => {
  const [ours, theirs] = [smallImage(), smallImage({ architecture: "s390x" })];
  const on = (architecture) => ({ platform: { os: "linux", architecture } });
  const index = buildIndex([
    [theirs, on("s390x")],
    [ours, on(ARCHITECTURE)],
  ]);
  const folder = writeFiles(writeLayout({ ours }), { "index.json": index.manifest.bytes });
  expect((await openClient().pull(`oci:${folder}`)).image.manifest).toEqual(ours.manifest);
});

test("an old save has linked layers, and gets the same manifest each time", async () => {
  const [a, b] = smallImage().tars;
  const image = buildImage({ layers: [a, b, a, b], compression: "none" });
  const name = saved(
    image,
    ["1/layer.tar", "2/layer.tar", "3/layer.tar", "4/layer.tar"],
    [
      { path: "./1/layer.tar", contents: a },
      { path: "2/layer.tar", contents: b },
      { path: "3/layer.tar", target: "../1/layer.tar" },
      { path: "4/layer.tar", type: "hardlink", target: "2/layer.tar" },
    ],
  );
  const client = openClient();
  expect((await client.pull(name)).names).toEqual(["docker.io/library/app:1", "docker.io/library/app:2"]);
  client.expectToHold(image);
  expect((await client.pull(`${name}:docker.io/app:2`)).names).toEqual(["docker.io/library/app:2"]);
  expect((await client.pull(`${name}:@0`)).image.manifest).toEqual(image.manifest);
  expect((await pullFailure(`${name}:app:3`)).message).toContain('one of "app:1", "app:2"');
});

test("a save whose layers are compressed keeps them so", async () => {
  const [image, client] = [smallImage({ count: 1 }), openClient()];
  await client.pull(saved(image, ["a.tar.gz"], [{ path: "a.tar.gz", contents: image.layers[0].bytes }]));
  client.expectToHold(image);
});

test("a new save keeps its own manifest, unless that disagrees with manifest.json", async () => {
  const image = smallImage({ compression: "none" });
  for (const isInOrder of [true, false]) {
    const layers = isInOrder ? image.layers : image.layers.toReversed();
    const manifest = blobOf(image.manifest.mediaType, { ...JSON.parse(image.manifest.bytes), layers, annotations: {} });
    const index = buildIndex([[smallImage({ architecture: "s390x" })], [{ ...image, manifest }]]);
    const archive = tarOf([
      ...[...image.blobs, manifest, index.manifest].map((blob) => ({ path: blobFile(blob), contents: blob.bytes })),
      { path: "index.json", contents: buildIndex([[index]]).manifest.bytes },
      jsonEntry("manifest.json", [
        { Config: blobFile(image.config), RepoTags: null, Layers: image.layers.map(blobFile) },
      ]),
    ]);
    const source = await openClient().pull(`docker-archive:${fileWith(archive)}`);
    expect(source).toMatchObject({
      names: [],
      image: { manifest: isInOrder ? manifest : image.manifest, layers: image.layers },
    });
  }
});

test("no name or link in an archive reads a file outside it", async () => {
  const image = smallImage({ count: 1, compression: "none" });
  const outside = fileWith(image.tars[0]);
  const climbing = `../../../../../..${outside}`;
  const cases = [
    [outside, []],
    [climbing, []],
    ["a", [{ path: "a", target: outside }]],
    ["a", [{ path: "a", target: climbing }]],
    ["a", [{ path: "a", type: "hardlink", target: climbing }]],
  ];
  for (const [file, entries] of cases)
    expect((await pullFailure(saved(image, [file], entries))).message).toContain("leads out of it");
  expect((await pullFailure(saved(image, ["a"], [{ path: "a", target: "a" }]))).message).toContain("in circles");
});

test("a link in a layout is followed only within it, and only to a file", async () => {
  const image = smallImage({ count: 1 });
  const folder = writeFiles(writeLayout({ a: image }), { inside: image.layers[0].bytes });
  const pullWithLink = (target) => {
    fs.rmSync(join(folder, blobFile(image.layers[0])));
    fs.symlinkSync(target, join(folder, blobFile(image.layers[0])));
    return openClient().pull(`oci:${folder}`);
  };
  await pullWithLink("../../inside");
  await expect(pullWithLink(fileWith(image.layers[0].bytes))).rejects.toThrow("leads out of it");
  execFileSync("mkfifo", [join(folder, "pipe")]);
  await expect(pullWithLink("../../pipe")).rejects.toThrow("lacks the file");
});

test("every digest in a layout and in a save is checked", async () => {
  const image = smallImage({ count: 1, compression: "none" });
  for (const blob of [...image.blobs, image.manifest]) {
    const folder = writeFiles(writeLayout({ a: image }), {
      [blobFile(blob)]: Buffer.from(blob.bytes).fill("#", 9, 10),
    });
    expect((await pullFailure(`oci:${folder}`)).message).toContain("another digest");
  }
  const other = smallImage({ count: 1 });
  expect((await pullFailure(saved(image, ["a"], [{ path: "a", contents: other.tars[0] }]))).message).toContain(
    "another digest",
  );
  const renamed = { config: { digest: image.config.digest, bytes: other.config.bytes } };
  expect((await pullFailure(saved(renamed, ["a"], [{ path: "a", contents: other.tars[0] }]))).message).toContain(
    "another digest",
  );
});

test("the wrong kind of file gets the name that would work", async () => {
  const [folder, exported] = [tempFolder(), fileWith(tarOf(["etc/"]))];
  const cases = [
    [`oci:${folder}/missing`, "no such file or directory"],
    [`oci:${folder}`, "write rootfs:DIR"],
    [`oci:${exported}`, "write oci-archive:FILE"],
    [`oci-archive:${folder}`, "write oci:DIR"],
    [`oci-archive:${exported}`, "write docker-archive:FILE"],
    [`docker-archive:${exported}`, "write rootfs:DIR"],
    [`docker-archive:${fileWith(tarOf(["index.json"]))}`, "Write oci-archive:FILE"],
    [`docker-archive:${fileWith("not tar ".repeat(100))}`, /^The archive "docker-archive:/],
    [`docker-archive:${fileWith(tarOf([{ path: "a", contents: "x".repeat(5000) }]).subarray(0, 2000))}`, "cut short"],
  ];
  for (const [name, advice] of cases) expect((await pullFailure(name)).message).toMatch(advice);
});

test("an archive of too many files is refused", async () => {
  const archive = Buffer.concat(Array(10_001).fill(tarEntry({ path: "a" })));
  expect(await pullFailure(`oci-archive:${fileWith(archive)}`)).toMatchObject({ code: "limit_exceeded" });
});

test("a save's indexes are not kept in memory while its manifest is looked for", async () => {
  const image = smallImage({ count: 1 });
  const bulky = buildIndex([[image, { annotations: { bulk: Array(300_000).fill({}) } }]]);
  const name = saved(
    image,
    ["layer.tar"],
    [
      { path: "layer.tar", contents: image.tars[0] },
      { path: blobFile(bulky), contents: bulky.manifest.bytes },
      { path: "index.json", contents: buildIndex(Array(16).fill([bulky])).manifest.bytes },
    ],
  );
  const cli = openCli(tempHome(), { NODE_OPTIONS: "--max-old-space-size=128" });
  expect(await cli("pull -q", name)).toMatchObject({ status: 0 });
});

test("an archive gives its image only so many names", async () => {
  const image = smallImage({ count: 0 });
  const tags = Array.from({ length: 150 }, (_, at) => `a.test/app:${at}`);
  expect((await openClient().pull(saved(image, [], [], tags))).names).toEqual(tags.slice(0, 100));
});
