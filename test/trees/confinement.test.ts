// Nothing that an archive says, or that a box does meanwhile, leads out of a tree.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isOverlayRefusal, unpackLayers } from "../../src/image/layers/unpack.ts";
import { copyTree } from "../../src/keeper/trees/copy.ts";
import { isRoot, KEEPER, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { tarOf } from "../support/tar.ts";
import { describeSource, storeBlob, unpackStack } from "./images.ts";
import {
  ALL_MAPS,
  all,
  BOX_MAPS,
  bytesOf,
  describeTree,
  file,
  HOST,
  IDS,
  open,
  pathsIn,
  SINGLE,
  unpackArchive,
  unpackLayer,
  writeAll,
} from "./support.ts";

/** A folder beside the trees, which any id could change if it got there. */
function withCanary() {
  const top = writeFiles(tempFolder(), { "outside/canary": "alive" });
  const outside = join(top, "outside");
  fs.chmodSync(outside, 0o777);
  fs.chmodSync(join(outside, "canary"), 0o666);
  const state = () =>
    ["", ...fs.readdirSync(outside)].map((name) => [name, fs.lstatSync(join(outside, name), { bigint: true }).ctimeNs]);
  return { top, outside, state };
}

const hard = (path, target) => ({ path, type: "hardlink", target });

function attacks(outside) {
  const ways = [outside, "../outside", `${"../".repeat(20)}${outside}`, `/proc/self/root${outside}`];
  return ways.flatMap((way) => {
    const [door, toCanary] = [
      { path: "door", target: way },
      { path: "door", target: `${way}/canary` },
    ];
    return [
      [[], [`${way}/canary`, `${way}/new`, `${way}/.wh.canary`, `${way}/.wh..wh..opq`, { path: `${way}/`, mode: 0 }]],
      [[door], ["door/.wh.canary", "door/.wh..wh..opq", "door/canary", "door/new/deep", { path: "door/", mode: 0 }]],
      [[toCanary], [hard("twin", "door"), { path: "twin", contents: "dead" }, { path: "door", contents: "dead" }]],
      [[], [hard("twin", `${way}/canary`)]],
      [[door], [hard("twin", "door/canary")]],
      [
        ["door/", "door/x"],
        ["door/y", door, "door/canary", { path: "door/canary", type: "char" }],
      ],
    ];
  });
}

test("the attacks work on a careless unpacker", () => {
  const { top, outside, state } = withCanary();
  const before = state();
  fs.mkdirSync(join(top, "tree"));
  for (const layer of attacks(outside)[7]) execFileSync("tar", ["xP"], { cwd: join(top, "tree"), input: tarOf(layer) });
  expect(state()).not.toEqual(before);
});

const tolerated = (error) =>
  expect(error).toMatchObject({ code: "invalid_argument", message: expect.stringContaining("links to") });

test.each(BOX_MAPS)("with %s, no layer reaches outside", async (_, ids) => {
  const { top, outside, state } = withCanary();
  const [before, blobs] = [state(), tempFolder()];
  for (const [index, [below, above]] of attacks(outside).entries()) {
    const [lower, upper, flat] = ["lower", "upper", "flat"].map((name) => join(top, `${name}${index}`));
    const unpack = (destination, layer, lowers) =>
      unpackLayer({ keeper: KEEPER, ids, destination, lowers, ...storeBlob(blobs, layer) });
    await unpack(lower, below, []);
    await Promise.all([
      unpack(upper, above, [lower]).catch(tolerated),
      unpack(flat, [...below, ...above], []).catch(tolerated),
    ]);
  }
  expect(state()).toEqual(before);
  expect(fs.readdirSync(top).filter((name) => !/^(lower|upper|flat)\d+$/.test(name))).toEqual(["outside"]);
});

test("with the host's ids, no archive reaches outside", async () => {
  const { top, outside, state } = withCanary();
  const before = state();
  for (const [index, layers] of attacks(outside).entries()) {
    const archive = fs.createReadStream(storeBlob(top, layers.flat()).blob);
    await unpackArchive(HOST, { folder: join(top, `${index}`) }, archive).catch(tolerated);
  }
  expect(state()).toEqual(before);
});

test.each([".wh...", "a/.wh...", "a/.wh..", "a/.wh."])("the whiteout %s is refused", async (path) => {
  await expect(unpackStack(IDS, [["a/b"], [path]])).rejects.toThrow("names no file");
});

test("a layer cannot write an overlay's marks, or make a device", async () => {
  const xattrs = {
    "user.overlay.opaque": "y",
    "user.overlay.redirect": "/b",
    "trusted.overlay.opaque": "y",
    "user.ok": "1",
  };
  const devices = [{ path: "b", type: "char" }, { path: "disk", type: "block" }, hard("again", "disk")];
  const lowers = await unpackStack(IDS, [
    ["a/kept", "b"],
    [{ path: "a/", xattrs }, ...devices],
  ]);
  const found = await describeSource(IDS, { lowers });
  expect(Object.keys(found)).toEqual(["/", "/a", "/a/kept"]);
  expect(found["/a"].xattrs).toEqual({ "user.ok": "31" });
});

// It keeps exchanging a folder with a link to the outside, and a file with a FIFO, and changing a file's size.
const MEDDLER = `
import ctypes, os, sys
os.chdir(sys.argv[1])
exchange = lambda a, b: ctypes.CDLL(None).renameat2(-100, a, -100, b, 2)
print("ready", flush=True)
for turn in range(10**9):
    exchange(b"a", b"b"), exchange(b"file", b"pipe"), os.truncate("sized", turn % 3 * 200000)
`;

describe.each([
  ["one id", SINGLE],
  ["the host's ids", HOST],
])("with %s", (_, ids) => {
  testWith("python3")("a tree that is being changed neither leads outside nor stalls", async () => {
    const { top, outside, state } = withCanary();
    const inside = writeFiles(join(top, "tree"), { "a/own": "own", file: "file", sized: "" });
    fs.symlinkSync(outside, join(inside, "b"));
    execFileSync("mkfifo", [join(inside, "pipe")]);
    const before = state();
    const meddler = start(["python3", "-c", MEDDLER, inside]);
    await expect.poll(() => fs.existsSync(join(inside, "a/canary"))).toBe(true);

    const tree = await open(ids, inside);
    for (let round = 0; round < 150; round++) {
      for await (const { path, size, contents } of tree.walk({ contents: true })) {
        expect(String(path)).not.toContain("canary");
        expect((await bytesOf(contents ?? [])).length).toBe(size);
      }
    }
    for (let round = 0; round < 40; round++) {
      const writer = await open(ids, inside);
      const changes = [writer.remove("a/canary"), writer.write(file("b/new")), writer.remove("b/new"), writer.finish()];
      await Promise.all(changes).catch((error) => expect(error.message).toMatch(/ELOOP|ENOTDIR/));
      await writer.close();
    }
    expect(meddler.child.exitCode).toBeNull();
    expect(state()).toEqual(before);
  });
});

/** A keeper that runs in a mount namespace of its own, after these commands. */
function keeperAfter(commands) {
  const asCaller = `unshare --map-user=${process.geteuid()} --map-group=${process.getegid()}`;
  const script = `#!/bin/sh\nexec unshare -rm sh -ec '${commands}; exec ${asCaller} "$0" "$@"' "${KEEPER}" "$@"\n`;
  return join(writeFiles(tempFolder(), { keeper: script }), "keeper");
}

testWith("unshare")("a mount is not entered", async () => {
  const top = writeFiles(tempFolder(), { "point/.keep": "", after: "" });
  const keeper = keeperAfter(`mount -t tmpfs none ${top}/point; echo mounted > ${top}/point/secret`);
  expect(await pathsIn(await open(HOST, { keeper, place: { folder: join(top, "point") } }))).toEqual(["", "secret"]);
  const tree = await open(HOST, { keeper, place: { folder: top } });
  expect(await pathsIn(tree)).toEqual(["", "after", "point"]);
  expect(await tree.stat("point/secret", { follow: true })).toBeNull();
  await expect(writeAll(tree, [file("point/new")])).rejects.toThrow("EXDEV");
});

testWith("unshare")("a filesystem that takes no overlay is told from other failures", async () => {
  const [store, lowers] = [tempFolder(), await unpackStack(SINGLE, [["a"]])];
  const options = { ids: SINGLE, lowers, destination: join(store, "layer"), layers: [storeBlob(tempFolder(), ["b"])] };
  const failureOf = (more) => unpackLayers({ ...options, ...more }).catch((error) => error);
  expect(isOverlayRefusal(await failureOf({ keeper: keeperAfter(`mount -t ramfs none ${store}`) }))).toBe(true);
  expect(isOverlayRefusal(await failureOf({ keeper: KEEPER, lowers: [join(store, "missing")] }))).toBe(false);
  expect(await failureOf({ keeper: KEEPER })).toBeUndefined();
});

test.each(ALL_MAPS)("with %s, a folder that may not be opened is read or reported", async (_, ids) => {
  const top = join(tempFolder(), "tree");
  const tree = await writeAll(await open(ids, top), [{ path: "shut", type: "folder", mode: 0o600 }, file("shut/in")]);
  const unreadable = [];
  const paths = await pathsIn(tree, { onUnreadable: ({ path }) => unreadable.push(String(path)) });
  const isStopped = ids === HOST && !isRoot;
  expect({ paths, unreadable }).toEqual(
    isStopped ? { paths: ["", "shut"], unreadable: ["shut"] } : { paths: ["", "shut", "shut/in"], unreadable: [] },
  );
  if (isStopped) await expect(all(tree.walk())).rejects.toMatchObject({ code: "permission_denied" });
});

if (isRoot) {
  testWith("mkfs.ext4")("a tree can be in a disk, as a layer too, and cannot outgrow it", async () => {
    const disk = join(tempFolder(), "disk");
    execFileSync("/usr/sbin/mkfs.ext4", ["-q", disk, "8M"], { stdio: "ignore" });
    const [place, lowers] = [{ disk, folder: "box/upper" }, await unpackStack(IDS, [["below", "gone"]])];
    await expect(open(IDS, { place })).rejects.toMatchObject({ code: "not_found" });
    const overlay = await open(IDS, { place, create: true, lowers, work: "box/work" });
    await overlay.remove("gone");
    await (await writeAll(overlay, [file("above", "x", { uid: 5 })])).close();
    expect(await pathsIn(await open(IDS, { lowers: [place, ...lowers] }))).toEqual(["", "above", "below"]);

    const [upper, copy] = [await open(IDS, { place }), await open(IDS, join(tempFolder(), "copy"))];
    await copyTree(upper, "", copy);
    expect(await describeTree(copy)).toMatchObject({ "/above": { uid: 5 }, "/gone": { type: "whiteout" } });
    await expect(writeAll(upper, [file("large", Buffer.alloc(20 << 20, 1))])).rejects.toThrow("ENOSPC");
  });
}
