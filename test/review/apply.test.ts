import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { CLI, openCli, start } from "../support/programs.ts";
import { openReview, realFolder, reviewOf, sh, summary, viewOf } from "./rig.ts";

const FILES = { file: "1\n", "dir/in": "2\n", "twin/in": "3\n" };

test.each([
  ["an edit", "echo box > file", "echo me > file", '"file" was edited'],
  [
    "an edit that keeps size and time",
    "echo box > file",
    "cp -p file ../was; echo 9 > file; touch -r ../was file",
    '"file" was edited',
  ],
  ["an edit of what the box deleted", "rm file", "echo me >> file", '"file" was edited'],
  ["a deletion", "echo box >> file", "rm file", '"file" was deleted'],
  ["an addition", "echo box > new", "echo me > new", '"new" was added'],
  ["an addition to a folder that the box deleted", "rm -r dir", "echo me > dir/mine", '"dir/mine" was added'],
  ["an edit in a folder that the box moved", "mv dir moved", "echo me > dir/in", '"dir/in" was edited'],
  ["the deletion of a folder that the box added to", "echo box > dir/new", "rm -r dir", '"dir" was deleted'],
  ["a swap of folders", "echo box > dir/in", "mv dir old; mv twin dir", '"dir/in" was edited'],
])("%s in the real folder is a conflict, which changes nothing", async (_, inBox, onHost, complaint) => {
  const review = await openReview(FILES);
  await review.inBox(`${inBox}; echo fine > other`);
  expect((await review.changes()).join()).not.toContain("!");
  review.onHost(onHost);
  expect((await review.changes()).join()).toContain("!");
  expect(await review.refusal()).toMatchObject({ code: "conflict", message: expect.stringContaining(complaint) });
  expect(summary(await review.box.apply({ paths: ["other"] }))).toEqual(["added other"]);
});

test("a real file that is edited before the box copies it up is a conflict too", async () => {
  const review = await openReview(FILES);
  review.onHost("echo me > saved; mv saved file");
  await review.inBox("echo box >> file");
  expect(await review.refusal()).toMatchObject({ code: "conflict" });
});

test("the same change on both sides, and any change elsewhere, is no conflict", async () => {
  const review = await openReview(FILES);
  await review.inBox("echo same > file; rm dir/in; echo box > dir/new");
  review.onHost("echo same > file; rm dir/in; echo me > dir/mine; echo me > twin/in");
  expect(summary(await review.box.apply())).toEqual(["added dir/new"]);
  expect(review.onHost("cat dir/* twin/in")).toBe("me\nbox\nme\n");
});

test("after an apply, each side can work on", async () => {
  const review = await openReview(FILES);
  await review.inBox(
    "echo 2 > file; mkdir made; echo 1 > made/a; echo 1 > made/b; rm -r dir twin; mkdir twin; echo 4 > twin/x",
  );
  await review.box.apply();
  review.onHost("echo mine > file; mkdir dir; echo mine | tee dir/in twin/y");
  expect(await review.changes()).toEqual([]);
  await review.inBox("echo 2 > made/a; rm made/b");
  expect(summary(await review.box.apply())).toEqual(["modified made/a", "deleted made/b"]);
  await review.inBox("echo 3 > file");
  expect(await review.changes()).toEqual(["modified file !"]);
});

test("with the id of a diff, nothing that the box did after it is applied", async () => {
  const review = await openReview(FILES);
  await review.inBox("echo good > file");
  const { id } = await review.box.diff();
  await review.inBox("echo evil > file");
  expect((await review.refusal({ reviewed: id })).message).toMatch(/not those of the diff/);
  await review.inBox("echo good > file");
  expect(summary(await review.box.apply({ reviewed: id }))).toEqual(["modified file"]);
});

test("no link leads an apply out of the folder", async () => {
  const outside = writeFiles(tempFolder(), { in: "safe\n" });
  const before = viewOf(outside);
  const review = await openReview(FILES, `ln -s ${outside} was; ln -s ${outside}/in pointer`);
  await review.inBox(`rm was pointer; mkdir was; echo box | tee was/in pointer; ln -s ${outside} made`);
  await review.box.apply();
  expect(review.onHost("cat made/in was/in pointer")).toBe("safe\nbox\nbox\n");

  await review.inBox("rm made; mkdir made; echo box | tee made/in dir/in dir/new");
  review.onHost(`rm -r dir; ln -s ${outside} dir`);
  expect(await review.refusal()).toMatchObject({ code: "conflict" });
  await review.box.apply({ paths: ["made/in"] });
  expect(review.read("made/in")).toBe("box\n");

  sh(review.folder, `cd ..; mv real moved; ln -s ${outside} real`);
  await expect(review.box.apply()).rejects.toThrow(/has become a symbolic link/);
  expect(viewOf(outside)).toEqual(before);
});

test("a file's other names keep their contents, and can be applied later", async () => {
  const review = await openReview(FILES, "ln file ../outside; ln file second");
  await review.inBox("echo box > file; echo too > second");
  await review.box.apply({ paths: ["file"] });
  await review.box.apply();
  expect(review.onHost("cat file second ../outside")).toBe("box\ntoo\n1\n");
});

test("set-id bits are dropped", async () => {
  const review = await openReview({});
  expect(await review.inBox("mkdir d; echo 1 > d/f; chmod 6755 d/f; chmod 2755 d; stat -c %a d d/f")).toBe(
    "2755\n6755\n",
  );
  await review.box.apply();
  expect(review.onHost("stat -c %a d d/f")).toBe("755\n755\n");
});

test.each(["one home", "two homes"])("of two applies at once from %s, one wins whole", async (homes) => {
  const [folder, home] = [realFolder(FILES), tempHome()];
  const reviews = [];
  for (const name of ["a", "b"]) {
    const review = await reviewOf(folder, { name, ...(homes === "one home" && { home }) });
    await review.inBox(`for n in $(seq 50); do echo ${name} > dir/$n; done; echo ${name} > file`);
    reviews.push(review);
  }
  const results = await Promise.allSettled(reviews.map(({ box }) => box.apply()));
  expect(results.map(({ reason }) => reason?.code).sort()).toEqual(["conflict", undefined]);
  expect(sh(folder, "sort -u file dir/[0-9]*")).toBe(results[0].reason ? "b\n" : "a\n");
});

/** Runs `holdfast apply r`, with a script that runs just before its nth call that changes a real path. */
function applyInterrupted(review, nth, script) {
  const hook = `const fs = require("node:fs");
    let calls = 0;
    for (const name of ["renameSync", "unlinkSync", "rmdirSync", "symlinkSync"]) {
      const call = fs[name];
      fs[name] = (...args) => {
        if (String(args[0]).startsWith("/proc/self/fd/") || name === "symlinkSync") if (++calls === ${nth}) { ${script} }
        return call(...args);
      };
    }`;
  const preload = join(writeFiles(tempFolder(), { "hook.cjs": hook }), "hook.cjs");
  return start([process.execPath, "-r", preload, CLI, "apply", "r"], { env: { HOLDFAST_HOME: review.home } }).done;
}

test.each([1, 2, 4, 5, 7])("an apply that is killed at step %i is finished by the next", async (nth) => {
  const review = await openReview(FILES);
  await review.inBox("rm -r dir file; echo now > dir; mkdir file; ln -s x file/link; echo 4 | tee twin/in twin/new");
  expect(await applyInterrupted(review, nth, 'process.kill(process.pid, "SIGKILL")')).toMatchObject({
    status: "SIGKILL",
  });
  await review.inBox("echo later | tee dir twin/in");
  await review.box.apply();
  expect(viewOf(review.folder)).toEqual(await review.boxView());
});

test.each([
  [1, /Cannot write ".*twin\/in": not a directory/],
  [2, /twin\/in" changed in the middle of the apply/],
])("a folder that becomes a link at step %i of an apply is not followed", async (nth, complaint) => {
  const outside = writeFiles(tempFolder(), { in: "safe\n" });
  const review = await openReview(FILES);
  await review.inBox("ln -s file a-link; echo box > twin/in");
  const swap = `cd ${review.folder}; mv twin aside; ln -s ${outside} twin`;
  const { stderr } = await applyInterrupted(
    review,
    nth,
    `require("node:child_process").execSync(${JSON.stringify(swap)})`,
  );
  expect(stderr).toMatch(complaint);
  expect(sh(outside, "ls -A; cat in")).toBe("in\nsafe\n");
});

test("an edit that is made while the drafts are written is a conflict still", async () => {
  const review = await openReview(FILES);
  await review.inBox("ln -s file a-link; echo box > file");
  const { stderr } = await applyInterrupted(review, 1, `fs.writeFileSync("${review.folder}/file", "me\\n")`);
  expect(stderr).toMatch(/Nothing was applied.*"file" has changed just now/s);
  expect(review.onHost("ls -A; cat file")).toBe("dir\nfile\ntwin\nme\n");
});

testWith("unshare")("a full disk changes nothing", async () => {
  const review = await openReview({});
  await review.inBox("echo 1 > a; head -c 2000000 /dev/zero > big");
  await review.box.stop();
  // In a mount namespace of its own, the folder is a small disk. An ordinary user gets one by way of a user namespace.
  const unshare = isRoot ? ["unshare", "-m"] : ["unshare", "-mc", "--keep-caps"];
  const script = `mount -t tmpfs -o size=1m none "$0"; ! "$1" apply r; ls -A "$0"; mount -o remount,size=4m none "$0"
    "$1" apply r >&2; ls -A "$0"`;
  const run = start([...unshare, "sh", "-ec", script, review.folder, CLI], { env: { HOLDFAST_HOME: review.home } });
  const { stdout, stderr } = await run.done;
  expect(stderr).toMatch(/Cannot write ".*\/big": no space left/);
  expect(stdout).toBe("a\nbig\n");
});

if (isRoot) {
  test("root gives what it writes to the folder's owner", async () => {
    const review = await openReview(FILES, "chown -R 1234:4321 .");
    await review.inBox("mkdir new; echo 1 | tee file new/f; chown 7:7 new/f; ln -s /etc/passwd new/link");
    await review.box.apply();
    expect(review.onHost("find . -printf '%U:%G\\n' | sort -u; stat -Lc %u new/link")).toBe("1234:4321\n0\n");
  });
} else {
  test("a folder that cannot be written to stops an apply before it begins", async () => {
    const review = await openReview(FILES, "chmod 555 dir");
    await review.inBox("chmod 755 dir; rm dir/in twin/in");
    expect(await review.refusal()).toMatchObject({ code: "permission_denied" });
  });
}

const LARGE = "mkdir -p big/sub big/other; cd big; touch $(seq 1500) sub/a sub/b other/a";
const listingOf = (home) => sh(home, "echo $PWD/boxes/*/baseline-0/listing").trim();

test("a large folder is listed in the background, after the CLI has gone", async () => {
  const [cli, cwd] = [openCli(), realFolder({}, LARGE)];
  await cli.with({ cwd }, "run --review --name r -- sh -c", ["echo box | tee big/7 big/8 big/new big/sub/a"]);
  await expect.poll(() => fs.readFileSync(listingOf(cli.home), "utf8")).toMatch(/\nend \d+\n$/);
  sh(cwd, "rm big/7; echo me > big/sub/mine");
  expect(summary(await cli.json("diff r --json"))).toEqual([
    "added big/7 !",
    "modified big/8",
    "added big/new",
    "modified big/sub/a",
  ]);
});

test("if the listing was cut short, a path that cannot be vouched for is a conflict", async () => {
  const review = await openReview({}, LARGE);
  await review.inBox("echo box | tee big/sub/a big/sub/b big/other/a big/other/new big/8");
  await expect.poll(() => fs.readFileSync(listingOf(review.home), "utf8")).toMatch(/\nend \d+\n$/);
  fs.truncateSync(listingOf(review.home), 100);
  review.onHost("rm big/sub/a; echo me > big/8");
  const wanted = [
    "modified big/8 !",
    "modified big/other/a",
    "added big/other/new",
    "added big/sub/a !",
    "modified big/sub/b",
  ];
  expect(await review.changes()).toEqual(wanted);
  await review.box.apply({ paths: ["big/other/a"] });
  expect(await review.changes()).toEqual(wanted.toSpliced(1, 1));
});

test.each([
  ["777", "777"],
  ["775", "775"],
  ["700", "755"],
])("in a folder of the mode %s, a new one that anyone could write to gets %s", async (top, mode) => {
  const review = await openReview({}, `chmod ${top} .`);
  await review.inBox("mkdir -m 777 open; echo 1 > open/in");
  expect(summary(await review.box.apply())).toEqual(["added open/in"]);
  expect(review.onHost("stat -c %a open")).toBe(`${mode}\n`);
  expect(await review.changes()).toEqual([]);
});
