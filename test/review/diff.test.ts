import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, openRuntime, tempFolder, tempHome, testWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { COMMIT_ALL, expectAgreement, openReview, realFolder, reviewOf, sh, summary, viewOf } from "./rig.ts";

const withGit = testWith("git");
const numbers = (count) => Array.from({ length: count }, (_, index) => `line ${index}\n`).join("");

withGit("the patch is the one that git makes", async () => {
  const files = { "a b": "x\n", edited: numbers(40), gone: "bye\n", open: "no newline", script: "true\n" };
  const review = await openReview(files, COMMIT_ALL);
  const script = `sed -i '2s/$/!/; 8d; 30a new' edited; rm gone; echo >> open; chmod +x script; echo y >> 'a b'
    printf 'crlf\\r\\n' > é; : > empty; ln -s edited link`;
  await review.inBox(script);
  const { patch } = await review.box.diff();
  // Git also names the function that a hunk is in.
  const gits = review
    .onHost(`${script}; git add -N .; git diff HEAD --abbrev=12 --no-renames`)
    .replace(/ @@ .*/g, " @@");
  expect(patch.toString()).toBe(gits);
});

withGit("binary files, changes of type, moves and remade folders all come through", async () => {
  const review = await openReview(
    {
      "old/a": numbers(20),
      "old/deep/b": "b\n",
      "remade/kept": "k\n",
      "remade/lost": "l\n",
      "dir/x": "x\n",
      file: "f\n",
    },
    "head -c 3000000 /dev/urandom > big; ln -s dir link; ln -s a old/link; echo t > tolink; echo s > secret",
  );
  await review.inBox(`mv old new; echo more >> new/a; rm -r remade; mkdir remade; echo k > remade/kept
    rm -r dir file link; echo now > dir; mkdir file link hollow; echo in > file/in; echo in2 > link/in
    ln -sf dir tolink; printf '\\0x' >> big; printf '\\0\\1' > small; chmod 600 secret`);
  const diff = await expectAgreement(review);
  expect(summary(diff)).toEqual([
    "modified big",
    "modified dir",
    "deleted dir/x",
    "modified file",
    "added file/in",
    "added hollow",
    "modified link",
    "added link/in",
    "renamed old/a new/a",
    "renamed old/deep/b new/deep/b",
    "renamed old/link new/link",
    "deleted remade/lost",
    "modified secret",
    "added small",
    "modified tolink",
  ]);
  expect(diff.patch.toString()).toContain("old mode 100644\nnew mode 100600\n");
  expect(diff.changes[0]).toMatchObject({ before: { size: 3_000_000 }, after: { size: 3_000_002 }, lines: null });
});

withGit("a name that is not UTF-8 can be given back as the diff gave it", async () => {
  const review = await openReview({});
  await review.inBox("echo 1 > $'caf\\xe9'; echo 2 > café");
  expect(await review.changes()).toEqual(["added café", "added caf\udce9"]);
  await review.box.apply({ paths: ["caf\udce9"] });
  expect(fs.readdirSync(review.folder, "latin1")).toEqual(["caf\xe9"]);
});

test("a file that was only copied up, touched or written back as it was is no change", async () => {
  const review = await openReview({ opened: "1", touched: "2", "sub/rewritten": "3", both: "4" });
  await review.inBox(": <> opened; touch touched; printf 3 > sub/rewritten; : <> both; mkdir t; rmdir t");
  review.onHost("echo mine > both");
  expect(await review.changes()).toEqual([]);
  await review.box.apply();
  expect(review.read("both")).toBe("mine\n");
});

test("a box that has never booted, or has stopped, has a diff too", async () => {
  const runtime = await openRuntime();
  const source = realFolder({ a: "1" });
  const box = await runtime.create({ cmd: ["rm", "/work/a"], mounts: [{ source, target: "/work", mode: "review" }] });
  expect(await box.diff()).toMatchObject({ folder: source, changes: [], skipped: [] });
  await box.start();
  await box.wait();
  expect(summary(await box.apply())).toEqual(["deleted a"]);
  expect(fs.readdirSync(source)).toEqual([]);
});

test("paths are chosen as the diff shows them, or as the host or the box has them", async () => {
  const review = await openReview({ same: "" });
  await review.inBox("mkdir -p a/b ab; echo 1 > a/b/c; echo 2 > a/d; echo 3 > ab/e; mkfifo pipe");
  for (const path of ["a/b", "./a//b/", "/work/a/b/c", join(review.folder, "a/b")]) {
    expect(await review.changes({ paths: [path] })).toEqual(["added a/b/c"]);
  }
  expect(await review.changes({ paths: ["a", "same"] })).toEqual(["added a/b/c", "added a/d"]);
  expect((await review.box.diff()).skipped).toEqual([{ path: "pipe", reason: "special" }]);
  await expect(review.box.diff({ paths: ["a/typo"] })).rejects.toMatchObject({ code: "not_found" });
  for (const path of ["../x", "/etc", ""]) {
    await expect(review.box.diff({ paths: [path] })).rejects.toThrow(/is not under review/);
  }
});

test("several folders make one diff, in which mount points are no changes", async () => {
  const top = realFolder({ "one/a": "1\n", "two/b": "2\n", other: "o" });
  const mounts = [
    { source: `${top}/two`, target: "/work/made/two", mode: "review" },
    { source: `${top}/other`, target: "/work/note", mode: "ro" },
    { source: tempFolder(), target: "/work/cache", mode: "rw" },
  ];
  const review = await reviewOf(`${top}/one`, { mounts });
  await review.inBox("echo 3 > a; echo 4 > made/two/b; echo 5 > cache/c");
  const diff = await review.box.diff();
  expect([diff.folder, ...summary(diff)]).toEqual([top, "modified one/a", "modified two/b"]);
  expect(summary(await review.box.apply({ paths: ["/work/made/two"] }))).toEqual(["modified two/b"]);
  await review.box.apply();
  expect(sh(top, "ls one; cat one/a two/b")).toBe("a\n3\n4\n");
});

test("what cannot be reviewed is refused at create, and leaves no box", async () => {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const folder = realFolder({ file: "", "sub/x": "" });
  const create = (sources, options) =>
    runtime.create({ mounts: sources.map((source, n) => ({ source, target: `/m${n}`, mode: "review" })), ...options });
  await expect(create([`${folder}/file`])).rejects.toThrow(/it is not a folder/);
  await expect(create([join(home, "..")])).rejects.toThrow(/holds HOLDFAST_HOME/);
  await expect(create(["/dev"])).rejects.toThrow(/is a mount inside it/);
  await expect(create([folder, `${folder}/sub`])).rejects.toThrow(/under review already/);
  await expect(create([folder], { autoRemove: true })).rejects.toThrow(/Leave out autoRemove/);
  expect(await runtime.list()).toEqual([]);
  await expect((await runtime.create()).diff()).rejects.toThrow(/has no folder under review/);
});

test("creating a box leaves the folder as it was, down to its times", async () => {
  const folder = realFolder({ a: "1" });
  const before = [viewOf(folder), fs.statSync(folder, { bigint: true }).ctimeNs];
  await reviewOf(folder);
  expect([viewOf(folder), fs.statSync(folder, { bigint: true }).ctimeNs]).toEqual(before);
});

test("a box that claims more than the limits is refused before it is read", async () => {
  const review = await openReview({});
  await review.inBox("truncate -s 1T sparse; echo 1 > fine");
  await expect(review.box.diff()).rejects.toThrow(/With "sparse", the box has changed over 8 GiB/);
  expect(await review.changes({ paths: ["fine"] })).toEqual(["added fine"]);
});

test("files that the box has locked its own user out of are still read", async () => {
  const review = await openReview({});
  await review.inBox("mkdir shut; echo 1 > shut/in; chmod 0 shut/in shut");
  await review.box.apply();
  expect(review.read("shut/in")).toBe("1\n");
  expect(await review.changes()).toEqual([]);
});

if (isRoot) {
  testWith("mkfs.ext4")("changes that lie in a sized disk are read there", async () => {
    const review = await openReview({ a: "1" }, "", { limits: { disk: "32m" } });
    await review.inBox("echo 2 > a");
    expect(await review.changes()).toEqual(["modified a"]);
    await review.box.stop();
    expect(summary(await review.box.apply())).toEqual(["modified a"]);
  });
}

test("a baseline from a later release, or none, stops an apply", async () => {
  const review = await openReview({});
  await review.inBox("echo 1 > a");
  const top = join(review.home, "boxes", review.box.id, "baseline-0/top.json");
  fs.writeFileSync(top, '{"version":2}');
  expect(await review.refusal()).toMatchObject({ code: "unsupported" });
  fs.rmSync(top);
  expect(await openCli(review.home)("apply r")).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/is missing or damaged/),
  });
  expect(await review.refusal()).toMatchObject({ code: "corrupt" });
});

test("the targets of links count as names, which are held in memory", async () => {
  const review = await openReview({});
  await review.inBox(`mkdir d; cd d; for n in {1..130}; do ln -s $(printf %04000d 0) $n; done; cd ..
    for n in {1..130}; do cp -al d $n; done`);
  expect(await review.changes({ paths: ["d"] })).toHaveLength(130);
  await expect(review.box.diff({ patch: false })).rejects.toThrow("over 64 MiB of names");
});

withGit("a box's ignore rules are bounded in all, and not only by the file", async () => {
  const review = await openReview({ a: "" }, COMMIT_ALL);
  await review.inBox("for n in {1..20}; do mkdir $n; yes '*' | head -c 32000 > $n/.gitignore; done");
  expect((await review.box.diff({ paths: ["1"] })).skipped).toEqual([{ path: "1/.gitignore", reason: "ignored" }]);
  await expect(review.box.diff()).rejects.toThrow("over 512 KiB of ignore rules");
});
