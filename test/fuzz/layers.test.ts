// Archives that are nearly sound: their headers, PAX records, whiteouts and paths.
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { extract } from "../../src/image/layers/extract.ts";
import { indexTar, readTar } from "../../src/image/tar/read.ts";
import { removeTree } from "../../src/keeper/remove.ts";
import { withTree } from "../../src/keeper/trees/tree.ts";
import { findKeeper, KEEPER, tempFolder, writeFiles } from "../support/machine.ts";
import { paxRecords, tarOf } from "../support/tar.ts";
import { all, describeTree, IDS } from "../trees/support.ts";
import { bytes, cut, cuts, damaged, fewRuns, joined, mostly, oneOf, valueOrRefusal } from "./support.ts";

const LIMITS = { bytes: 1 << 20, entries: 100 };

const odd = oneOf(`.wh. .wh.. .wh... .wh..wh..opq .wh.a .wh.b . é \n \x1b[2J ${"n".repeat(256)}`);
const name = mostly(oneOf("a a b .. outside"), odd, 4);
const path = fc.tuple(oneOf("/ ./ ./ ./ ../"), fc.array(name, { minLength: 1, maxLength: 3 }), oneOf("  /"));
const paths = path.map(([start, names, end]) => start + names.join("/") + end);
const numeral = fc.oneof(joined(oneOf("0 1 9 - . e 4294967295 9007199254740993"), 3), fc.string());
const base256 = bytes(11).map((rest) => Buffer.concat([Buffer.of(0x80), rest]));
const number = mostly(fc.nat(0o7777), fc.oneof(numeral, base256, bytes(12)), 60);
const records = fc.oneof(
  fc.dictionary(oneOf("size uid uid gid mtime mtime GNU.sparse.major"), mostly(fc.nat().map(String), numeral, 2), {
    maxKeys: 1,
  }),
  fc.dictionary(oneOf("path linkpath"), paths),
  fc.dictionary(
    oneOf("user.a user. user.overlay.opaque security.capability system.posix_acl_access x %3D").map(
      (key) => `SCHILY.xattr.${key}`,
    ),
    bytes(28),
  ),
);
const common = { path: paths, mode: number, uid: number, gid: number, mtime: number, pax: records, prefix: name };
const entryOf = (fields) => fc.record({ ...common, ...fields }, { requiredKeys: ["path", ...Object.keys(fields)] });
const entry = mostly(
  fc.oneof(
    entryOf({ contents: bytes(20) }),
    entryOf({ type: oneOf("folder folder fifo char") }),
    entryOf({ type: oneOf("symlink symlink symlink hardlink"), target: paths }),
  ),
  entryOf({ flag: fc.constantFrom(..."xxgLKVS7\0"), contents: damaged(records.map(paxRecords)) }),
);
const archives = fc.array(entry, { minLength: 1, maxLength: 4 }).map(tarOf);

test("an archive reads the same whole, in any pieces and from a file", async () => {
  const file = join(tempFolder(), "archive");
  const listed = async (entries) => (await valueOrRefusal(() => all(entries)))?.map(({ contents, ...rest }) => rest);
  const property = fc.asyncProperty(damaged(archives), cuts, async (archive, sizes) => {
    const whole = await listed(readTar(Readable.from([archive])));
    const larger = sizes.map((size) => size * 37);
    expect(await listed(readTar(Readable.from(cut(archive, larger))))).toEqual(whole);
    fs.writeFileSync(file, archive);
    const handle = await fs.promises.open(file);
    expect(await listed(indexTar(handle)).finally(() => handle.close())).toEqual(whole);
  });
  await fc.assert(property, fewRuns(50));
});

test("any archive is unpacked or refused, and changes nothing outside its folder", async () => {
  const top = tempFolder();
  // Deep enough that ".." stays in the test's own folder, even if it were followed.
  const home = join(top, "1/2/3/4/5/6/7/8");
  writeFiles(home, { "outside/a": "kept" });
  const folder = join(home, "tree");
  const around = () =>
    fs.readdirSync(top, { recursive: true }).concat(fs.readFileSync(join(home, "outside/a"), "utf8"));
  const before = around();
  const layers = mostly(archives, damaged(archives.map(gzipSync)));
  const property = fc.asyncProperty(layers, async (archive) => {
    await withTree({ keeper: KEEPER, ids: IDS, place: { folder }, create: true, allowance: LIMITS }, async (tree) => {
      const unpack = () => extract(tree, Readable.from([archive]), { limits: LIMITS }).then(() => true);
      const made = (await valueOrRefusal(unpack)) ? await describeTree(tree) : {};
      expect(Object.keys(made).filter((each) => /\/\.wh\.[^/]*$/.test(each) && made[each].type !== "folder")).toEqual(
        [],
      );
    });
    await removeTree(findKeeper, folder);
    expect(around()).toEqual(before);
  });
  await fc.assert(property, fewRuns(30));
});
