import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { decompress } from "../../src/image/tar/compression.ts";
import { indexTar, readTar } from "../../src/image/tar/read.ts";
import { writeTar } from "../../src/image/tar/write.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { paxRecords, tarBlock, tarEntry, tarOf } from "../support/tar.ts";
import { all, bytesOf, xattrsOf } from "./support.ts";

async function* inPieces(bytes, size = 333) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

async function read(archive) {
  const entries = [];
  for await (const entry of readTar(inPieces(archive, Math.max(333, archive.length >> 6))))
    entries.push({ ...entry, contents: await bytesOf(entry.contents) });
  return entries;
}

const readAsText = async (archive) =>
  (await read(archive)).map((entry) => ({
    ...entry,
    path: `${entry.path}`,
    target: `${entry.target}`,
    contents: `${entry.contents}`,
  }));
const zstd = (input, ...flags) => execFileSync("zstd", ["-c", ...flags], { input });
const inflate = (bytes, size) => bytesOf(decompress(inPieces(bytes, size)));
const BLANK = { mode: 0o644, uid: 0, gid: 0, size: 0, mtimeNs: 0n, target: Buffer.alloc(0), xattrs: [] };

test.each([
  ["v7", "short", 0n],
  ["ustar", `${"p".repeat(120)}/${"n".repeat(90)}`, 0n],
  ["gnu", "x/".repeat(200).concat("n"), 0n],
  ["pax", "é/".repeat(200).concat("n"), 250_000_000n],
])("GNU tar's %s format is read", async (format, path, fraction) => {
  const top = writeFiles(tempFolder(), { [path]: "contents" });
  const target = path.length > 255 ? path : "near";
  fs.symlinkSync(target, join(top, "link"));
  const archive = execFileSync("tar", ["c", `--format=${format}`, "--mtime=@1000.25", "--owner=:7", path, "link"], {
    cwd: top,
  });
  expect(await readAsText(archive)).toMatchObject([
    { path, type: "file", contents: "contents", uid: 7, mtimeNs: 1_000_000_000_000n + fraction },
    { path: "link", type: "symlink", target },
  ]);
});

test("old and odd headers are read", async () => {
  const base256 = (hex) => Buffer.from(hex, "hex");
  const archive = tarOf([
    { path: "global", flag: "g", contents: paxRecords({ comment: "a commit", path: "not this" }) },
    { path: "old/", flag: "\0", magic: "", mode: " 40755 " },
    { path: "wide", uid: base256("8000000001000000"), mtime: base256("ff".repeat(11).concat("fe")) },
    { path: "sized", type: "hardlink", target: "wide", size: 9 },
    { path: "pax", size: 0, contents: "abc", pax: { size: "3", mtime: "-1.5", uid: "" }, xattrs: { "user.a": "x=\n" } },
    { path: "null", type: "char" },
  ]);
  expect(await readAsText(archive)).toMatchObject([
    { path: "old/", type: "folder", mode: 0o755, offset: 1536 },
    { uid: 2 ** 24, mtimeNs: -2_000_000_000n },
    { type: "hardlink", size: 0 },
    { contents: "abc", mtimeNs: -1_500_000_000n, xattrs: xattrsOf({ "user.a": "x=\n" }) },
    { type: "device" },
  ]);
});

test("the end marker, and the last padding, may be missing", async () => {
  const archive = tarOf([{ path: "a", contents: "abc" }]);
  for (const length of [515, 1024, 1536]) {
    expect(await readAsText(archive.subarray(0, length))).toMatchObject([{ contents: "abc" }]);
  }
});

test.each([
  ["a wrong checksum", [{ path: "a", checksum: 1 }], "corrupt", "checksum"],
  ["text", [Buffer.from("hello\n")], "corrupt", "not a tar archive"],
  ["missing contents", [{ path: "a", size: 600, contents: "x" }], "corrupt", "cut short"],
  ["an extension with no entry", [tarEntry({ path: "x".repeat(200) }).subarray(0, 1024)], "corrupt", "cut short"],
  ["a blank block", ["a", Buffer.alloc(512), "b"], "corrupt", "blank"],
  ["endless padding", ["a", Buffer.alloc(17 << 20)], "corrupt", "after its end"],
  ["a negative size", [{ path: "a", size: Buffer.alloc(12, 255) }], "corrupt", "size"],
  ["a size that is no number", [{ path: "a", pax: { size: "1e3" } }], "corrupt", "size"],
  ["a PAX record of no length", [{ path: "x", flag: "x", contents: "0 a=b\n" }, "a"], "corrupt", "PAX"],
  ["a NUL in a name", [{ path: "a", pax: { path: "a\0b" } }], "corrupt", "NUL"],
  ["a huge extension", [{ path: "x", flag: "L", size: 2 ** 32 }], "limit_exceeded", "1 MiB"],
  ["endless extensions", Array(3000).fill({ path: "x", flag: "x" }), "limit_exceeded", "1 MiB"],
  ["a GNU sparse file", [{ path: "a", flag: "S" }], "unsupported", "--sparse"],
  ["a PAX sparse file", [{ path: "a", pax: { "GNU.sparse.major": "1" } }], "unsupported", "--sparse"],
  ["an unknown type", [{ path: "a", flag: "M" }], "unsupported", '"M"'],
])("%s is refused", async (_, entries, code, words) => {
  await expect(read(tarOf(entries, { end: false }))).rejects.toMatchObject({
    code,
    message: expect.stringContaining(words),
  });
});

test("no header makes the reader fail in any but its own words", async () => {
  const value = fc.oneof(fc.nat(2000), fc.string(), fc.uint8Array({ maxLength: 12 }));
  const contents = fc.oneof(
    fc.string(),
    fc.dictionary(fc.constantFrom("size", "mtime", "path"), fc.string()).map(paxRecords),
  );
  const fields = {
    path: fc.string(),
    flag: fc.constantFrom(..."025xgLK"),
    contents,
    size: value,
    mtime: value,
    uid: value,
  };
  const entries = fc.array(fc.record(fields, { requiredKeys: ["path", "flag"] }));
  await fc.assert(
    fc.asyncProperty(entries, async (each) => {
      expect(
        await read(tarOf(each)).then(
          () => "HoldfastError",
          (error) => error.name,
        ),
      ).toBe("HoldfastError");
    }),
  );
});

test("what is written is read back the same", async () => {
  const bytes = (limits) => fc.uint8Array({ size: "max", ...limits }).map((each) => Buffer.from(each));
  const name = bytes({ min: 1, minLength: 1, maxLength: 300 });
  const entry = fc
    .record({
      path: name,
      type: fc.constantFrom("file", "folder", "symlink", "hardlink", "fifo"),
      mode: fc.nat(0o7777),
      uid: fc.nat(),
      gid: fc.nat(70_000),
      mtimeNs: fc.bigInt(-(2n ** 62n), 2n ** 63n),
      target: name,
      xattrs: fc.array(fc.record({ name, value: bytes({ maxLength: 1000 }) }), { maxLength: 1 }),
      contents: bytes({ maxLength: 1100 }),
    })
    .map((each) => {
      const contents = each.type === "file" ? each.contents : BLANK.target;
      return {
        ...each,
        contents,
        size: contents.length,
        target: each.type.endsWith("link") ? each.target : BLANK.target,
      };
    });
  await fc.assert(
    fc.asyncProperty(fc.array(entry, { maxLength: 3 }), async (entries) => {
      expect((await read(await bytesOf(writeTar(entries)))).map(({ offset, ...rest }) => rest)).toEqual(entries);
    }),
    { numRuns: 100 },
  );
  await expect(all(writeTar([{ ...BLANK, path: Buffer.from("a"), type: "file", size: 1 }]))).rejects.toThrow(
    "1 were expected",
  );
});

test("an archive of 20 GiB is listed from its headers", async () => {
  const size = 10 * 2 ** 30;
  const contents = (async function* () {
    yield Buffer.alloc(1 << 20);
  })();
  const { value: start } = await writeTar([{ ...BLANK, path: Buffer.from("a"), type: "file", size, contents }]).next();
  const path = join(tempFolder(), "large.tar");
  const file = await fs.promises.open(path, "w+");
  onTestFinished(() => file.close());
  await file.write(start);
  await file.write(
    tarBlock({ path: "b", flag: "0", size: Buffer.from("800000000000000280000000", "hex") }),
    0,
    512,
    1536 + size,
  );
  await expect(all(indexTar(file))).rejects.toThrow("cut short");
  await file.truncate(2048 + 2 * size + 1024);
  expect(await all(indexTar(file))).toMatchObject([
    { size, offset: 1536 },
    { size, offset: 2048 + size },
  ]);
  expect(execFileSync("tar", ["tf", path]).toString()).toBe("a\nb\n");
});

const TEXT = Buffer.from(Array.from({ length: 60_000 }, (_, index) => index * index).join());

testWith("zstd")("gzip, zstd and plain are told apart, in any number of parts", async () => {
  const skippable = Buffer.from("5e2a4d1803000000616263", "hex");
  const [head, tail] = [TEXT.subarray(0, 128 * 1024), TEXT.subarray(128 * 1024)];
  const archives = [
    TEXT,
    Buffer.concat([gzipSync(head), gzipSync(tail)]),
    Buffer.concat([gzipSync(TEXT), Buffer.alloc(1000)]),
    Buffer.concat([skippable, zstd(head, "--no-check"), skippable, zstd(tail, "--long=27"), skippable]),
  ];
  for (const archive of archives) {
    for (const size of [1001, 1 << 20]) expect((await inflate(archive, size)).equals(TEXT)).toBe(true);
  }
  const zeros = Buffer.alloc(5 << 20);
  const pieces = await all(decompress(inPieces(zstd(zeros, "--no-check"))));
  expect(Buffer.concat(pieces).equals(zeros)).toBe(true);
  expect(Math.max(...pieces.map(({ length }) => length))).toBeLessThan(1 << 20);
});

testWith("zstd")("other work goes on while a few bytes of zstd inflate", async () => {
  let hadTurn = false;
  for await (const _ of decompress(inPieces(zstd(Buffer.alloc(32 << 20)), 1 << 20))) {
    setImmediate(() => (hadTurn = true));
  }
  expect(hadTurn).toBe(true);
});

testWith("zstd")("compression that is cut, damaged, greedy or foreign is refused", async () => {
  for (const whole of [gzipSync(TEXT), zstd(TEXT)]) {
    const flipped = (at) => Buffer.from(whole).fill(whole.at(at) ^ 1, at, at + 1);
    for (const broken of [whole.subarray(0, 5000), whole.subarray(0, -1), flipped(5000), flipped(whole.length - 1)]) {
      await expect(inflate(broken, 4096)).rejects.toMatchObject({ code: "corrupt" });
    }
  }
  await expect(inflate(zstd(TEXT, "--long=28"))).rejects.toThrow("--long=27");
  await expect(inflate(Buffer.from("fd377a585a000004", "hex"))).rejects.toThrow("with xz");
});
