// A layer appears whole or not at all.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { afterEach, expect, test, vi } from "vitest";
import { MAX_LAYERS } from "../../src/image/model.ts";
import { isAlive, KEEPER, parentOf, processesWith, ROOT, tempFolder, testWith } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { digestOf, tarOf } from "../support/tar.ts";
import { describeSource, describeStack, storeBlob, unpackStack } from "./images.ts";
import { BOX_MAPS, IDS, MANY_IDS, open, pathsIn, SINGLE, unpackLayer } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

const blobOf = (layer, compress) => storeBlob(tempFolder(), layer, compress);
const LAYER = tarOf([
  { path: "a/", mode: 0, uid: 5 },
  { path: "a/b", contents: Buffer.alloc(2 << 20, "text") },
]);

/** Over a layer, so that there is a work folder to clear away too. */
async function prepare(ids = IDS) {
  const store = tempFolder();
  const lowers = await unpackStack(ids, [["below"]], { store });
  const options = { keeper: KEEPER, ids, lowers, destination: join(store, "new") };
  return { store, options, unpack: (more) => unpackLayer({ ...options, ...more }) };
}

async function expectRefusal(source, code, words, ids = IDS) {
  const { store, unpack } = await prepare(ids);
  await expect(unpack(source)).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  expect(fs.readdirSync(store)).toEqual(["0"]);
}

testWith("zstd")("every compression gives the same layer, with its progress", async () => {
  const padded = (input) => Buffer.concat([gzipSync(input), Buffer.alloc(1 << 20)]);
  const expected = await describeStack(IDS, [["below"], LAYER]);
  for (const compress of [gzipSync, padded, (input) => execFileSync("zstd", { input })]) {
    const [{ store, options, unpack }, source, progress] = [await prepare(), blobOf(LAYER, compress), []];
    await unpack({ ...source, onBytes: (bytes) => progress.push(bytes) });
    const found = await describeSource(IDS, { lowers: [options.destination, ...options.lowers] });
    expect([found["/a"], found["/a/b"]]).toEqual([expected["/a"], expected["/a/b"]]);
    expect(progress.at(-1)).toBe(source.layer.size);
    expect(fs.readdirSync(store)).toEqual(["0", "new"]);
  }
});

test.each(BOX_MAPS)("with %s, a layer that is not what its digests say leaves nothing", async (_, ids) => {
  const { blob, layer } = blobOf(LAYER, gzipSync);
  await expectRefusal({ blob, layer: { ...layer, diffId: digestOf("other") } }, "corrupt", "configuration", ids);
  await expectRefusal({ blob, layer: { ...layer, digest: digestOf("other") } }, "corrupt", "its digest", ids);
  fs.truncateSync(blob, layer.size - 100);
  await expectRefusal({ blob, layer }, "corrupt", "its digest", ids);
  await expectRefusal(blobOf(LAYER.subarray(0, 1 << 20)), "corrupt", "cut short", ids);
});

test("a layer that cannot be applied says where", async () => {
  await expectRefusal(blobOf(["below/under"]), "io", "write /below/under: not a directory");
  await expectRefusal(blobOf([{ path: "l", target: "l" }, "l/a\n\x1b"]), "io", "/l/a \\u001b: too many");
  await expectRefusal(blobOf(["n".repeat(256)]), "io", "ENAMETOOLONG");
  await expectRefusal(blobOf([".."]), "io", "EISDIR");
  await expectRefusal({ ...blobOf([]), blob: join(tempFolder(), "missing") }, "not_found", "missing");
});

test("a bomb is refused, by a limit that the error names", async () => {
  const [size, entries] = ["HOLDFAST_MAX_UNPACK_SIZE", "HOLDFAST_MAX_UNPACK_ENTRIES"];
  await expectRefusal(
    blobOf([{ path: "huge", pax: { size: String(2 ** 40) } }]),
    "limit_exceeded",
    `64 GiB. If you trust it, raise ${size}`,
  );
  const bombs = [
    [size, LAYER],
    [size, Buffer.alloc(2 << 20)],
    [entries, Array(51).fill(".wh.a")],
    [entries, [`${"d/".repeat(50)}f`]],
    // Few entries, each of which is at the end of a long way.
    [entries, ["d/", { path: "l", target: "d/../".repeat(200) }, ...Array(20).fill("l/f")]],
  ].map(([variable, layer]) => [variable, blobOf(layer, gzipSync)]);
  for (const [, source] of bombs) await (await prepare()).unpack(source);
  vi.stubEnv(size, " 1m ").stubEnv(entries, "50");
  for (const [variable, source] of bombs) await expectRefusal(source, "limit_exceeded", variable);
  vi.stubEnv(size, "lots");
  await expect(unpackStack(IDS, [[]])).rejects.toThrow(`${size} is "lots"`);
});

test("hard links cannot multiply a lower file past the limit", async () => {
  const linksTo = (targets) =>
    targets.map((target, index) => ({ path: `${target}${index}`, type: "hardlink", target }));
  const lower = [{ path: "a", contents: Buffer.alloc(400_000, 1) }, ...linksTo(["a", "a", "a"])];
  const [many, one] = [linksTo(["a0", "a1", "a2"]), linksTo(["a", "a", "a"])];
  await unpackStack(IDS, [lower, many]);
  vi.stubEnv("HOLDFAST_MAX_UNPACK_SIZE", "1m");
  await unpackStack(IDS, [lower, one]);
  await expect(unpackStack(IDS, [lower, many])).rejects.toThrow("over 1 MiB");
});

test("an abort leaves nothing, and of two that unpack at once both succeed", async () => {
  const [{ store, unpack }, source, control] = [await prepare(), blobOf(LAYER), new AbortController()];
  const onBytes = (bytes) => bytes > 1 << 20 && control.abort(new Error("enough"));
  await expect(unpack({ ...source, signal: control.signal, onBytes })).rejects.toThrow("enough");
  expect(fs.readdirSync(store)).toEqual(["0"]);
  await Promise.all([unpack(source), unpack(source)]);
  expect(fs.readdirSync(store)).toEqual(["0", "new"]);
});

test("a killed unpacking takes its keeper along, and leaves only drafts", async () => {
  const [{ store, options, unpack }, source] = [await prepare(), blobOf(LAYER)];
  const contents = `
    import { unpackLayers } from "./src/image/layers/unpack.ts";
    const onBytes = (bytes) => bytes > 1 << 20 && (console.log("midway"), process.kill(process.pid, "SIGSTOP"));
    unpackLayers({ ...${JSON.stringify(options)}, layers: [{ ...${JSON.stringify(source)}, onBytes }] });`;
  const outfile = join(tempFolder(), "unpack.cjs");
  buildSync({ stdin: { contents, resolveDir: ROOT }, bundle: true, platform: "node", outfile });
  const { child, stdout } = start([process.execPath, outfile]);
  await expect.poll(() => stdout.text).toContain("midway");
  const keepers = processesWith("tree").filter((pid) => parentOf(pid) === child.pid);
  expect(keepers).toHaveLength(1);
  child.kill("SIGKILL");
  await expect.poll(() => isAlive(keepers[0])).toBe(false);
  expect(fs.readdirSync(store).map((name) => name.slice(0, 5))).toEqual([".new-", ".new-", "0"]);
  await unpack(source);
  expect(await pathsIn(await open(IDS, options.destination))).toEqual(["", "a", "a/b"]);
});

test("the most layers that an image may have can be built on", async () => {
  const store = tempFolder("a long path, with: all sorts of signs\\".repeat(5));
  const lowers = Array.from({ length: MAX_LAYERS }, (_, index) => join(store, `layer ${index}`));
  for (const [index, lower] of lowers.entries()) fs.mkdirSync(join(lower, `${index}`), { recursive: true });
  const stack = await unpackStack(SINGLE, [[`.wh.${MAX_LAYERS - 1}`]], { store, lowers });
  expect(await pathsIn(await open(SINGLE, { lowers: stack }))).toHaveLength(MAX_LAYERS);
  await expect(open(SINGLE, { lowers: [...lowers, ...lowers] })).rejects.toMatchObject({ code: "limit_exceeded" });
});

test.each(MANY_IDS)("with %s, a file's capabilities are kept, and mean nothing on the host", async (_, ids) => {
  const netRaw = "0100000200200000000000000000000000000000";
  const [layer] = await unpackStack(ids, [
    [{ path: "ping", contents: "x", uid: 3, xattrs: { "security.capability": Buffer.from(netRaw, "hex") } }],
  ]);
  const capabilityFor = async (map) => (await describeSource(map, layer))["/ping"].xattrs["security.capability"];
  expect(await capabilityFor(ids)).toBe(netRaw);
  // The third revision holds only in the namespace of the root that it names.
  expect(await capabilityFor({ scheme: "host" })).toMatch(/^01000003/);
});
