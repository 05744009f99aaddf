// Reading, writing and copying trees, under each id map.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join, posix } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SHIFTED_BASE } from "../../src/keeper/id-map.ts";
import { copyTree, HardLinks } from "../../src/keeper/trees/copy.ts";
import { plainPath } from "../../src/keeper/trees/paths.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";
import {
  ALL_MAPS,
  all,
  BOX_MAPS,
  bytesOf,
  describeTree,
  file,
  folder,
  HOST,
  IDS,
  MANY_IDS,
  open,
  pathsIn,
  symlink,
  writeAll,
  xattrsOf,
} from "./support.ts";

const fresh = (name = "tree") => join(tempFolder(), name);
const TIME = 1_234_567_890_123_456_789n;
const ODD_NAME = Buffer.from("caf\xe9\n\xff", "latin1");
const VARIED = [
  folder("", { mode: 0o751, mtimeNs: TIME }),
  folder("closed", {
    mode: 0o555,
    mtimeNs: TIME + 1n,
    opaque: true,
    xattrs: xattrsOf({ "user.b": "", "user.a": "1" }),
  }),
  file(ODD_NAME, "odd", { mode: 0o4755, uid: 7, gid: 8, mtimeNs: -1_500_000_001n }),
  file("closed/large", Buffer.alloc(700_001, "abc"), { mode: 0o400, xattrs: xattrsOf({ "user.c": [0, 255] }) }),
  { path: "closed/same", type: "hardlink", mode: 0, target: ODD_NAME },
  { path: "gone", type: "whiteout", mode: 0 },
  symlink("link", "../../nowhere", { uid: 9, mtimeNs: TIME }),
  { path: "pipe", type: "fifo", mode: 0o640, mtimeNs: TIME },
];

describe.each(ALL_MAPS)("with %s", (_, ids) => {
  test("what is written is there for the kernel, and is read back", async () => {
    const top = fresh();
    const tree = await writeAll(await open(ids, top), VARIED);
    const real = (path) => fs.lstatSync(Buffer.concat([Buffer.from(`${top}/`), Buffer.from(path)]), { bigint: true });
    expect(real("")).toMatchObject({ mode: 0o40751n, mtimeNs: TIME });
    expect(real("closed")).toMatchObject({ mode: 0o40555n, mtimeNs: TIME + 1n });
    expect(real(ODD_NAME)).toMatchObject({ mode: 0o104755n, nlink: 2n });
    expect([real("gone").isCharacterDevice(), real("pipe").isFIFO()]).toEqual([true, true]);

    const odd = `/${ODD_NAME.toString("latin1")}`;
    const found = await describeTree(tree);
    expect(Object.keys(found)).toEqual([
      "/",
      odd,
      "/closed",
      "/closed/large",
      "/closed/same",
      "/gone",
      "/link",
      "/pipe",
    ]);
    expect(found).toMatchObject({
      [odd]: { contents: "odd", mtimeNs: -1_500_000_001n },
      "/closed": { opaque: true, xattrs: { "user.a": "31", "user.b": "" } },
      "/closed/large": { mode: 0o400, xattrs: { "user.c": "00ff" } },
      "/closed/same": { sameAs: odd },
      "/gone": { type: "whiteout" },
      "/link": { type: "symlink", target: "../../nowhere", mtimeNs: TIME },
      "/pipe": { type: "fifo", mode: 0o640 },
    });
    expect((await bytesOf(tree.read("closed/large"))).equals(Buffer.alloc(700_001, "abc"))).toBe(true);
    const { ino, ctimeNs } = real(ODD_NAME);
    expect(await tree.stat(ODD_NAME)).toMatchObject({ inode: ino, ctimeNs, size: 3, links: 2 });
  });

  test("a copy keeps everything", async () => {
    const [from, to] = [await writeAll(await open(ids, fresh()), VARIED), await open(ids, fresh())];
    await copyTree(from, "", to, { sync: true });
    expect(await describeTree(to)).toEqual(await describeTree(from));
  });

  test("any type replaces any other, and a removal takes a whole folder", async () => {
    const tree = await writeAll(await open(ids, fresh()), [
      folder("a", { mode: 0o500 }),
      file("a/x/y"),
      file("b"),
      file("c/d/e"),
    ]);
    await tree.remove("c");
    await tree.remove("never/there");
    await writeAll(tree, [symlink("a", "b"), folder("b"), file("b/kept"), folder("b", { mode: 0o700 })]);
    expect(await pathsIn(tree)).toEqual(["", "a", "b", "b/kept"]);
    expect((await tree.stat("b")).mode).toBe(0o700);
  });

  test("a missing folder is told from other failures", async () => {
    const top = writeFiles(tempFolder(), { plain: "" });
    await expect(open(ids, { place: { folder: join(top, "missing") } })).rejects.toMatchObject({ code: "not_found" });
    await expect(open(ids, { place: { folder: join(top, "plain") } })).rejects.toMatchObject({ code: "io" });
  });
});

describe.each(BOX_MAPS)("with %s", (_, ids) => {
  test("modes stop nothing", async () => {
    const tree = await writeAll(await open(ids, fresh()), [
      folder("a", { mode: 0, uid: 5 }),
      file("a/b", "hidden", { mode: 0, uid: 6 }),
    ]);
    expect(await describeTree(tree)).toMatchObject({ "/a/b": { mode: 0, contents: "hidden" } });
  });

  test("layers are seen merged, and a place over them takes the changes", async () => {
    const [bottom, upper, work] = [fresh(), fresh(), fresh()];
    await writeAll(await open(ids, bottom), [folder("", { mode: 0o711 }), file("a/old"), file("b"), file("c", "kept")]);
    const overlay = await open(ids, { place: { folder: upper }, create: true, lowers: [bottom], work });
    await overlay.remove("a");
    await overlay.remove("b");
    await (await writeAll(overlay, [file("a/new")])).close();

    const changes = await describeTree(await open(ids, upper));
    expect(changes).toMatchObject({
      "/": { mode: 0o711 },
      "/a": { opaque: true, xattrs: {} },
      "/b": { type: "whiteout" },
    });
    expect(await pathsIn(await open(ids, { lowers: [upper] }))).toEqual(["", "a", "a/new"]);
    const merged = await open(ids, { lowers: [upper, bottom] });
    expect(await pathsIn(merged)).toEqual(["", "a", "a/new", "c"]);
    await expect(writeAll(merged, [file("d")])).rejects.toThrow("EROFS");
    await expect(open(ids, { lowers: [fresh()] })).rejects.toMatchObject({ code: "io" });
  });
});

test.each(MANY_IDS)("with %s, owners are the box's, and one past them is nobody", async (_, ids) => {
  const top = fresh();
  const entries = [
    file("a", "", { uid: 7, gid: 65535, mode: 0o6755 }),
    file("b", "", { uid: 65536, gid: 3, mode: 0o6755 }),
  ];
  expect(await describeTree(await writeAll(await open(ids, top), entries))).toMatchObject({
    "/": { uid: 0, gid: 0 },
    "/a": { uid: 7, gid: 65535, mode: 0o6755 },
    "/b": { uid: 65534, gid: 3, mode: 0o755 },
  });
  expect(fs.statSync(join(top, "a")).uid).toBe((ids.firstUid ?? SHIFTED_BASE) + 7);
});

test("with one id, everything is that id's", async () => {
  const top = fresh();
  const tree = await writeAll(await open({ scheme: "single", uid: 1000, gid: 100 }, top), [
    file("a", "", { uid: 7, gid: 8 }),
  ]);
  expect(await tree.stat("a")).toMatchObject({ uid: 1000, gid: 100 });
  expect(fs.statSync(join(top, "a")).uid).toBe(process.geteuid());
});

test("links are followed only on request, as if the tree were the root", async () => {
  const links = [symlink("etc", "/../real"), symlink("real/passwd", "../../../data"), symlink("loop", "loop")];
  const tree = await writeAll(await open(IDS, fresh()), [
    ...links,
    file("data", "root:x"),
    { path: "pipe", type: "fifo", mode: 0o600 },
  ]);
  expect(String(await bytesOf(tree.read("/etc/passwd", { follow: true })))).toBe("root:x");
  expect(await tree.stat("etc/passwd")).toBeNull();
  expect(await tree.stat("data/under", { follow: true })).toBeNull();
  expect(await pathsIn(tree, { path: "etc", follow: true })).toEqual(["etc", "etc/passwd"]);
  await expect(all(tree.read("etc/passwd"))).rejects.toMatchObject({ code: "not_found" });
  await expect(all(tree.read("real/passwd"))).rejects.toMatchObject({ code: "invalid_argument" });
  await expect(all(tree.read("pipe"))).rejects.toMatchObject({ code: "invalid_argument" });
  await expect(tree.stat("loop", { follow: true })).rejects.toThrow("ELOOP");

  const copy = await open(IDS, fresh());
  await copyTree(tree, "/etc/", copy);
  expect(await pathsIn(copy)).toEqual(["", "passwd"]);
  await expect(copyTree(tree, "data", copy)).rejects.toThrow("not a folder");
  await expect(writeAll(tree, [file("etc/new")])).rejects.toThrow(/write \/etc\/new.*ELOOP/);
});

test("a walk is sorted, can stop short or be left, and lets other reads by", async () => {
  const names = Array.from({ length: 3000 }, (_, index) => `many/${(index * 7919) % 3000}`);
  const tree = await writeAll(
    await open(IDS, fresh()),
    names.map((name) => file(name, name)),
  );
  expect(await pathsIn(tree, { path: "many" })).toEqual(["many", ...names.sort()]);
  expect(await pathsIn(tree, { depth: 1 })).toEqual(["", "many"]);
  let first = null;
  for await (const entry of tree.walk({ contents: true })) {
    if (entry.type === "file") first ??= entry;
    if (!String(entry.path).endsWith("00")) continue;
    expect(await bytesOf(tree.read(entry.path))).toEqual(await bytesOf(entry.contents));
    if (String(entry.path) === "many/2000") break;
  }
  await expect(all(first.contents)).rejects.toMatchObject({ code: "closed" });
});

test("holes and runs of zeros take no room in a copy", async () => {
  const [from, to] = [writeFiles(tempFolder(), { zeros: Buffer.alloc(3 << 20) }), tempFolder()];
  const fd = fs.openSync(join(from, "holes"), "w");
  fs.writeSync(fd, "middle", 5 * 2 ** 30 + 1);
  fs.ftruncateSync(fd, 9 * 2 ** 30);
  await copyTree(await open(HOST, from), "", await open(HOST, to));
  const [holes, zeros] = ["holes", "zeros"].map((name) => fs.statSync(join(to, name)));
  expect([holes.size, zeros.size]).toEqual([9 * 2 ** 30, 3 << 20]);
  expect(holes.blocks + zeros.blocks).toBeLessThan(100);
  expect(
    String(await bytesOf(fs.createReadStream(join(to, "holes"), { start: 5 * 2 ** 30, end: 5 * 2 ** 30 + 7 }))),
  ).toBe("\0middle\0");
  fs.closeSync(fd);
});

test("a tree may be as deep as a path is long, and deeper is refused", async () => {
  const [top, deepest] = [tempFolder(), `${"d/".repeat(2047)}f`];
  const tree = await writeAll(await open(HOST, top), [file(deepest, "deep")]);
  expect((await pathsIn(tree)).at(-1)).toBe(deepest);
  await expect(tree.write(file(`${deepest}f`))).rejects.toMatchObject({ code: "limit_exceeded" });
  execFileSync("sh", ["-c", "mkdir up && mv d up"], { cwd: top });
  await expect(pathsIn(tree)).rejects.toMatchObject({ code: "limit_exceeded" });
  await tree.remove("up");
  expect(await pathsIn(tree)).toEqual([""]);
});

test("a path is made plain as Node would, and so is one that would take Node minutes", () => {
  const paths = fc.array(fc.constantFrom("", ".", "..", "...", "a", ".b")).map((names) => names.join("/"));
  fc.assert(fc.property(paths, (path) => String(plainPath(path)) === posix.resolve("/", path).slice(1)));
  expect(String(plainPath(`${"a".repeat(500_000)}${"/b/..".repeat(100_000)}/../c`))).toBe("c");
});

test("the names of hard links that are yet to be matched take bounded memory", () => {
  const [hardLinks, path] = [new HardLinks(), Buffer.alloc(4000)];
  const meet = (inode) => hardLinks.earlierName({ type: "file", links: 2, device: 1, inode, mtimeNs: 0n }, path);
  const meetMany = (times) => {
    for (let inode = 0; inode < 150_000; inode++) for (let time = 0; time < times; time++) meet(inode);
  };
  meetMany(2);
  expect(() => meetMany(1)).toThrow("too many files have hard links");
});
