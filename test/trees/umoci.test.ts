// Layers come out as they do for umoci, the reference unpacker: stacked in an overlay, and applied to one folder.
import { join } from "node:path";
import fc from "fast-check";
import { expect } from "vitest";
import { unpackLayers } from "../../src/image/layers/unpack.ts";
import { isLong, KEEPER, tempFolder, testWith } from "../support/machine.ts";
import { comparable, describeByUmoci, describeSource, describeStack, storeBlob } from "./images.ts";
import { BOX_MAPS, IDS } from "./support.ts";

async function describeFlat(ids, layers) {
  const top = tempFolder();
  const destination = join(top, "flat");
  await unpackLayers({ keeper: KEEPER, ids, destination, layers: layers.map((layer) => storeBlob(top, layer)) });
  return describeSource(ids, { place: { folder: destination } });
}

async function expectAsUmoci(ids, layers, expected) {
  for (const found of [await describeStack(ids, layers), await describeFlat(ids, layers)]) {
    expect(comparable(ids, found, expected)).toEqual(comparable(ids, expected, expected));
  }
}

const hard = (path, target) => ({ path, type: "hardlink", target });
const LONG = `${"long/".repeat(60)}${"n".repeat(255)}`;
const ODD = Buffer.from("caf\xe9/\xff\n\\ ", "latin1");
const OLD = ["a/", "a/b/", "a/b/old", "a/old", "keep"];

const STACKS = {
  "owners, modes, times and xattrs": [
    [
      { path: "./", mode: 0o751, mtime: 5 },
      { path: "su", contents: "x", mode: 0o4755 },
      { path: "wall", mode: 0o2755, uid: 1000, gid: 5, pax: { mtime: "1600000000.123456789" } },
      { path: "tmp/", mode: 0o1777, xattrs: { "user.old": "1" } },
      { path: "pipe", type: "fifo", uid: 65535, pax: { mtime: "-86400.25" } },
      { path: "link", target: "su", uid: 3, gid: 4, mtime: 77 },
    ],
    [{ path: "tmp/", mode: 0o770, gid: 9, xattrs: { "user.new": Buffer.from([0, 10, 255]) } }],
  ],
  "read-only folders, written to by their own layer and the next": [
    [{ path: "ro/", mode: 0o555 }, { path: "ro/in/", mode: 0o500 }, "ro/in/a", "other", "ro/b"],
    ["ro/in/c", "ro/.wh.b"],
  ],
  "parents that are missing, or only below": [
    [{ path: "a/", mode: 0o2750, uid: 4, gid: 5, xattrs: { "user.x": "y" } }],
    ["a/file", "x/y/z", "late/file", { path: "late/", mode: 0o700 }],
  ],
  "long names, and names that are not UTF-8": [
    [LONG, { path: ODD, contents: "odd" }, { path: "to", target: LONG }, hard("same", LONG)],
    [
      { path: Buffer.from("caf\xe9/.wh.\xff\n\\ ", "latin1") },
      { path: Buffer.from(`${LONG.slice(0, 200)}\xfe`, "latin1") },
    ],
  ],
  "whiteouts of files, folders and nothing": [OLD, ["a/.wh.b", ".wh.keep", ".wh.never", "no/where/.wh.x"], ["a/b/"]],
  "a whiteout beside its own layer's file": [OLD, ["a/b/new", ".wh.a", ".wh.keep", { path: "keep", contents: "new" }]],
  "an opaque marker that comes first": [OLD, ["a/", "a/.wh..wh..opq", "a/b/", "a/b/new"]],
  "an opaque marker that comes last": [OLD, ["a/b/new", "a/new", "a/.wh..wh..opq"]],
  "an opaque marker at the top": [OLD, ["a/new", ".wh..wh..opq"]],
  "every type replaced by another": [
    [...OLD, { path: "link", target: "a" }, "d/", "d/x"],
    ["a", "keep/", "keep/in", "link/", { path: "d", target: "keep" }],
    ["a/", "a/again"],
  ],
  "paths through links below": [
    ["usr/", "usr/lib/", "usr/lib/old", { path: "lib", target: "usr/lib" }, { path: "usr/up", target: "../../lib/.." }],
    ["lib/new", "lib/.wh.old", "usr/up/here", { path: "far", target: "/not/yet" }, "far/file", hard("h", "lib/new")],
    ["lib/last", "usr/lib/.wh..wh..opq"],
  ],
  "hard links, to files below too": [
    [{ path: "a", contents: "one" }, { path: "b", contents: "two" }, hard("c", "b"), { path: "s", target: "a" }],
    [hard("d/e", "/a"), { path: "b", contents: "three" }, hard("t", "s")],
  ],
  "names that climb": [["../../up", "/absolute", "a/../../b", "a//./c", hard("d", "../../up")]],
  "an empty layer": [OLD, Buffer.alloc(1024), ["new"]],
  "a folder of a hundred levels, deleted": [[`${"d/".repeat(100)}f`, "keep"], [".wh.d"]],
};

for (const [name, layers] of Object.entries(STACKS)) {
  testWith("umoci")(name, async () => {
    const expected = await describeByUmoci(layers);
    for (const [, ids] of BOX_MAPS) await expectAsUmoci(ids, layers, expected);
  });
}

if (isLong) {
  testWith("umoci")("130 layers", async () => {
    const layer = (_, index) => [
      { path: `d${index % 7}/f${index}`, contents: `${index}` },
      `d${index % 5}/.wh.f${index - 9}`,
    ];
    const layers = Array.from({ length: 130 }, layer);
    await expectAsUmoci(IDS, layers, await describeByUmoci(layers));
  });
}

// With so few names, entries keep meeting each other.
const name = fc.constantFrom("a", "b", "c");
const folders = fc.array(name, { maxLength: 2 }).map((names) => names.map((each) => `${each}/`).join(""));
const attributes = fc.record({
  mode: fc.constantFrom(0o755, 0o700, 0o555, 0o1777, 0o4711),
  uid: fc.nat(3),
  gid: fc.nat(3),
  mtime: fc.integer({ min: 1, max: 1e9 }),
});
const entries = fc.tuple(folders, name, attributes, folders, fc.nat(11)).map(([folder, last, own, other, kind]) => {
  const path = folder + last;
  const marked = { ...own, xattrs: { [`user.${own.uid}`]: `${own.gid}` }, mode: own.mode | 0o200 };
  const leaf = { ...own, path: `${path}f`, contents: `${own.mtime}` };
  return [
    [{ ...own, path: `${path}/` }],
    [{ ...own, path: `${path}/` }],
    [{ ...marked, path: `${path}/` }],
    [leaf],
    [{ ...leaf, ...marked }],
    [{ ...leaf, path }],
    [leaf, hard(`${other}h`, leaf.path)],
    [{ ...own, path, target: `/${other}` }],
    [{ ...own, path, target: `../${other}` }],
    [`${folder}.wh.${last}`],
    [`${folder}.wh.${last}f`],
    [`${folder}.wh..wh..opq`],
  ][kind];
});
const layer = fc.array(entries, { minLength: 2, maxLength: 7 }).map((groups) => groups.flat());

testWith("umoci")("random stacks", async () => {
  const property = fc.asyncProperty(fc.array(layer, { minLength: 2, maxLength: 4 }), async (layers) => {
    const expected = await describeByUmoci(layers);
    fc.pre(expected !== null);
    await expectAsUmoci(IDS, layers, expected);
  });
  await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 40) });
});
