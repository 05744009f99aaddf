import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BlobStore } from "../../src/image/store/blobs.ts";
import { deferred } from "../../src/support/async.ts";
import { findKeeper, tempFolder, writeFiles } from "../support/machine.ts";
import { blobOf } from "../support/registry.ts";
import { failureOf } from "../support/streams.ts";

function setUp() {
  const [folder, blob, offsets] = [tempFolder(), blobOf("", randomBytes(1000)), []];
  async function* source(offset) {
    offsets.push(offset);
    yield blob.bytes.subarray(offset);
  }
  const drafts = () => fs.readdirSync(join(folder, "partial"));
  return { folder, blob, offsets, source, drafts, blobs: new BlobStore(folder, findKeeper) };
}

test("bytes and streams are stored under their digests, and removed", async () => {
  const { blobs, blob, source, drafts } = setUp();
  const { digest, size } = blob;
  expect([blobs.has(digest), blobs.list()]).toEqual([false, []]);
  expect([await blobs.add(source(0)), await blobs.add(blob.bytes)]).toEqual(Array(2).fill({ digest, size }));
  expect([await blobs.read(digest), blobs.list(), drafts()]).toEqual([blob.bytes, [digest], []]);
  expect(await failureOf(blobs.read(digest, 999))).toMatchObject({ code: "limit_exceeded" });
  expect([await blobs.remove(digest), await blobs.remove(digest)]).toEqual([size, 0]);
  expect(await failureOf(blobs.read(digest))).toMatchObject({ code: "not_found" });
});

test("a digest that is not one never becomes a path", () => {
  expect(() => setUp().blobs.pathOf("sha256:../../etc/passwd")).toThrow("64 lower-case hex digits");
});

test("a blob that was damaged on disk is not handed out, and can be stored again", async () => {
  const { blobs, blob } = setUp();
  await blobs.add(blob.bytes);
  fs.writeFileSync(blobs.pathOf(blob.digest), Buffer.alloc(blob.size));
  expect(await failureOf(blobs.read(blob.digest))).toMatchObject({ code: "corrupt" });
  await blobs.add(blob.bytes);
  expect(await blobs.read(blob.digest)).toEqual(blob.bytes);
});

test("a download that fails is resumed, and an addition that fails leaves nothing", async () => {
  const { blobs, blob, source, offsets, drafts } = setUp();
  async function* broken() {
    yield blob.bytes.subarray(0, 300);
    throw new Error("cut");
  }
  await expect(blobs.add(broken())).rejects.toThrow("cut");
  expect(drafts()).toEqual([]);
  await expect(blobs.receive(blob, broken)).rejects.toThrow("cut");
  expect(blobs.has(blob.digest)).toBe(false);
  await blobs.receive(blob, source);
  expect([offsets, await blobs.read(blob.digest), drafts()]).toEqual([[300], blob.bytes, []]);
});

test.each([
  [300, [300, 0]],
  [1000, [0]],
  [5000, [0]],
])("a draft of %i wrong bytes is begun again", async (length, asked) => {
  const { blobs, blob, source, offsets, folder } = setUp();
  writeFiles(folder, { [`partial/${blob.digest.slice(7)}`]: Buffer.alloc(length) });
  await blobs.receive(blob, source);
  expect([offsets, await blobs.read(blob.digest)]).toEqual([asked, blob.bytes]);
});

test("what is wrong, short or endless is thrown away", async () => {
  const { blobs, blob, drafts } = setUp();
  async function* zeros(count) {
    for (let at = 0; at < count; at++) yield Buffer.alloc(100);
  }
  for (const [count, why] of [
    [10, "another digest"],
    [9, "shorter"],
    [Number.POSITIVE_INFINITY, "longer"],
  ]) {
    await expect(blobs.receive(blob, () => zeros(count))).rejects.toThrow(why);
    expect([blobs.list(), drafts()]).toEqual([[], []]);
  }
});

test("a manifest that lies about a stored blob's size does not harm it", async () => {
  const { blobs, blob, source } = setUp();
  await blobs.add(blob.bytes);
  await expect(blobs.receive({ ...blob, size: 5 }, source)).rejects.toThrow("longer");
  expect(await blobs.read(blob.digest)).toEqual(blob.bytes);
});

test("those who want one blob together download it once, and one who waits can give up", async () => {
  const { blobs, blob, source, offsets, folder } = setUp();
  const [begun, release, giveUp] = [deferred(), deferred(), new AbortController()];
  const first = blobs.receive(blob, async function* () {
    begun.resolve();
    await release.promise;
    yield blob.bytes;
  });
  await begun.promise;
  const others = [1, 2, 3].map(() => new BlobStore(folder, findKeeper).receive(blob, source));
  const impatient = blobs.receive(blob, source, { signal: giveUp.signal });
  giveUp.abort(new Error("enough"));
  await expect(impatient).rejects.toThrow("enough");
  release.resolve();
  await Promise.all([first, ...others]);
  expect([offsets, blobs.has(blob.digest)]).toEqual([[], true]);
});

test("drafts are cleared on request", async () => {
  const { blobs, folder, drafts } = setUp();
  writeFiles(folder, { "partial/a": "123", "partial/new-b": "45" });
  expect([await blobs.removeDrafts(), drafts()]).toEqual([5, []]);
});
