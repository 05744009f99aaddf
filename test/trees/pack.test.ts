import { execFileSync } from "node:child_process";
import { truncateSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { MAX_EDITED_BYTES, packTree } from "../../src/image/layers/pack.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { tarOf } from "../support/tar.ts";
import { comparable, describeByUmoci, describeSource, describeStack, unpackStack } from "./images.ts";
import {
  BOX_MAPS,
  bytesOf,
  describeTree,
  file,
  folder,
  HOST,
  IDS,
  open,
  symlink,
  unpackArchive,
  writeAll,
  xattrsOf,
} from "./support.ts";

const hard = (path, target) => ({ path, type: "hardlink", mode: 0, target });
const treeOf = async (entries, ids = IDS) => writeAll(await open(ids, join(tempFolder(), "tree")), entries);
const namesIn = (input) => execFileSync("tar", ["t"], { input }).toString().trim().split("\n");

async function unpacked(archive, ids = IDS) {
  const place = { folder: join(tempFolder(), "copy") };
  await unpackArchive(ids, place, Readable.from(archive));
  return describeSource(ids, { place });
}

const FILES = [
  folder("dir", { mode: 0o550, uid: 4, xattrs: xattrsOf({ "user.a=b": "c" }) }),
  file(Buffer.from(`dir/${"\xff".repeat(200)}`, "latin1"), Buffer.alloc(300_000, "ab"), { mode: 0o4711, gid: 9 }),
  file("dir/plain", "kept"),
  hard("same", "dir/plain"),
  symlink("link", "t".repeat(300)),
  { path: "pipe", type: "fifo", mode: 0o600 },
];

test.each(BOX_MAPS)("with %s, a tree comes back from its archive, which comes back from the tree", async (_, ids) => {
  const tree = await treeOf(FILES, ids);
  const archive = await bytesOf(packTree(tree));
  expect(await unpacked(archive, ids)).toEqual(await describeTree(tree));

  const place = { folder: join(tempFolder(), "again") };
  await unpackArchive(ids, place, Readable.from(archive));
  expect((await bytesOf(packTree(await open(ids, { place })))).equals(archive)).toBe(true);
});

testWith("umoci")("an upper becomes a layer that gives umoci, and Holdfast, the same files", async () => {
  const base = tarOf(["./", "a/", "a/old", "b/", "b/old", "b/kept", "c/", "c/old", "d"]);
  const [lowers, place] = [await unpackStack(IDS, [base]), { folder: join(tempFolder(), "upper") }];
  const overlay = await open(IDS, { place, create: true, lowers, work: `${place.folder}-work` });
  for (const path of ["a", "b/old", "c", "d"]) await overlay.remove(path);
  await writeAll(overlay, [file("a/new", "new", { uid: 6, mtimeNs: 1_000_000_001n }), hard("b/same", "a/new")]);
  const expected = await describeTree(overlay);

  const layer = await bytesOf(packTree(await open(IDS, { place }), { asLayer: true }));
  expect(namesIn(layer)).toEqual([
    "./",
    "a/",
    "a/.wh..wh..opq",
    "a/new",
    "b/",
    "b/.wh.old",
    "b/same",
    ".wh.c",
    ".wh.d",
  ]);
  expect(await describeStack(IDS, [base, layer])).toEqual(expected);
  const byUmoci = await describeByUmoci([base, layer]);
  expect(comparable(IDS, byUmoci, byUmoci)).toEqual(comparable(IDS, expected, byUmoci));
});

test("what a layer cannot hold is left out, and reported", async () => {
  const top = tempFolder();
  const server = createServer().listen(join(top, "socket"));
  onTestFinished(() => void server.close());
  const marks = [file(".wh.etc"), file(".wh.dir/in"), { path: ".wh..opq", type: "whiteout", mode: 0 }];
  const tree = await writeAll(await open(HOST, top), [...marks, hard("same", ".wh.etc")]);
  const leftOut = [];
  const layer = await bytesOf(
    packTree(tree, { asLayer: true, onLeftOut: (path, why) => leftOut.push(`${path}: ${why}`) }),
  );
  expect(leftOut).toEqual([".wh..opq: name", ".wh.dir: name", ".wh.etc: name", "socket: type"]);
  expect(Object.keys(await unpacked(layer))).toEqual(["/", "/same"]);
});

test("a layer that could not be unpacked again is not made", async () => {
  const top = writeFiles(tempFolder(), { sparse: "" });
  truncateSync(join(top, "sparse"), 2 ** 40);
  await expect(bytesOf(packTree(await open(HOST, top), { asLayer: true }))).rejects.toThrow(/"\/sparse".*64 GiB/);
});

test("an edit drops entries, and changes attributes and contents", async () => {
  const names = ["drop/in", "dropped not", "edit", "mode", "read"];
  const tree = await treeOf([
    ...names.map((name) => file(name, name)),
    hard("to drop", "drop/in"),
    hard("to edit", "edit"),
  ]);
  const edits = {
    "": () => "drop",
    drop: () => "drop",
    edit: async (read) => ({ contents: Buffer.from(`${await read()}ed`) }),
    mode: () => ({ mode: 0o600, mtimeNs: 5n }),
    read: async (read) => void (await read()),
  };
  const found = await unpacked(await bytesOf(packTree(tree, { edit: ({ path }, read) => edits[path]?.(read) })));
  expect(Object.values(found).map(({ contents }) => contents)).toEqual([
    "",
    "dropped not",
    "edited",
    "mode",
    "read",
    "drop/in",
    "edit",
  ]);
  expect(found["/mode"]).toMatchObject({ mode: 0o600, mtimeNs: 5n });

  await writeAll(tree, [file("read", Buffer.alloc(MAX_EDITED_BYTES + 1))]);
  await expect(bytesOf(packTree(tree, { edit: ({ path }, read) => edits[path]?.(read) }))).rejects.toThrow("16 MiB");
});
