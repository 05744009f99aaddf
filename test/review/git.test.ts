import * as fs from "node:fs";
import { expect, onTestFinished, vi } from "vitest";
import { isRoot, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { CLI, openCli, start } from "../support/programs.ts";
import { COMMIT_ALL, openReview, realFolder, reviewOf, sh, summary } from "./rig.ts";

const test = testWith("git");
const FILES = { ".gitignore": "*.log\nbuild/\n.env\n", a: "1\n", "sub/b": "2\n" };
const commit = (name) => `echo ${name} > ${name}; git add -A; git commit -qm ${name}`;
const skippedIn = ({ skipped }) => skipped.map(({ path, reason }) => `${reason} ${path}`);
const branchesIn = ({ branches }) => branches.map(({ name, commits }) => `${name} ${commits}`);

test("ignored files are skipped, and tracked ones never", async () => {
  const files = { ...FILES, "kept.log": "", "build/kept": "", "sub/old.log": "" };
  const review = await openReview(files, `${COMMIT_ALL}; git add -f kept.log build/kept; echo own > .git/info/exclude`);
  await review.inBox("echo x | tee new.log kept.log build/kept build/out own; rm -r sub; git add a");
  const result = await review.box.apply();
  expect(summary(result)).toEqual(["modified build/kept", "modified kept.log", "deleted sub/b"]);
  expect(skippedIn(result)).toEqual([
    "git .git",
    "ignored build/out",
    "ignored new.log",
    "ignored own",
    "ignored sub/old.log",
  ]);
  expect(review.onHost("ls . build sub")).toBe(".:\na\nbuild\nkept.log\nsub\n\nbuild:\nkept\n\nsub:\nold.log\n");
  expect(await review.changes()).toEqual([]);
});

test("whatever the box does to .gitignore, what a diff leaves out is never applied", async () => {
  const review = await openReview(FILES, COMMIT_ALL);
  await review.inBox(
    "printf 'hidden\\na\\n' > .gitignore; mkdir cache; echo '*' | tee hidden .env a cache/.gitignore cache/x",
  );
  expect(await review.changes()).toEqual(["modified .gitignore", "modified a"]);
  await review.box.apply({ paths: [".gitignore"] });
  expect(summary(await review.box.apply())).toEqual(["modified a"]);
  expect(fs.readdirSync(review.folder).sort()).toEqual([".git", ".gitignore", "a", "sub"]);
});

test.each(["", COMMIT_ALL])("no spelling of .git is applied, at any depth (after %j)", async (setup) => {
  const review = await openReview(FILES, setup);
  const names = [".git", ".GIT", ".g\u200cit", ".git. ", "GIT~1", ".git:x"];
  await review.inBox(
    `cd sub; for name in '${names.join("' '")}' .github; do mkdir "$name"; echo x > "$name/config"; done`,
  );
  const result = await review.box.apply();
  expect(summary(result)).toEqual(["added sub/.github/config"]);
  expect(skippedIn(result).sort()).toEqual(names.map((name) => `git sub/${name}`).sort());
});

test("a subfolder, a linked worktree and a repository inside each have their own rules", async () => {
  const top = realFolder(
    { ...FILES, "sub/kept.log": "" },
    `${COMMIT_ALL}; git add -f sub/kept.log; git worktree add -q ../linked`,
  );
  sh(top, `mkdir sub/inner build; cd sub/inner; echo '*.tmp' > .gitignore; ${COMMIT_ALL}`);
  const changesIn = async (folder) => {
    const review = await reviewOf(folder);
    await review.inBox("mkdir -p inner; echo x | tee new new.log kept.log inner/x.log inner/x.tmp");
    return summary(await review.box.apply()).map((line) => line.split(" ")[1]);
  };
  expect(await changesIn(`${top}/sub`)).toEqual(["inner/x.log", "kept.log", "new"]);
  expect(await changesIn(`${top}/../linked`)).toEqual(["inner/x.tmp", "new"]);
  expect(await changesIn(`${top}/build`)).toHaveLength(5);
});

test("a file cannot take the place of a folder that holds ignored files", async () => {
  const review = await openReview({ ...FILES, "sub/.env": "mine" }, COMMIT_ALL);
  await review.inBox("rm -r sub; echo x > sub");
  expect((await review.refusal()).message).toMatch(/"sub" is a folder that holds files which are skipped/);
});

test.each([
  ["loose", "", ""],
  ["after git gc", "git gc -q", "git gc -q --prune=now"],
  ["on a detached HEAD", "", "git checkout -q --detach; git branch -qf main HEAD~2"],
  ["named by SHA-256", "rm -rf .git; git init -qb main --object-format=sha256; git add -A; git commit -qm 1", ""],
])("commits come over as a branch, %s, and nothing else in .git moves", async (_, before, after) => {
  const review = await openReview(FILES, `${COMMIT_ALL}; ${before}`);
  const state = "cat .git/HEAD .git/config; sha1sum .git/index; git rev-parse main; ls .git/hooks";
  const was = review.onHost(state);
  const tip = (await review.inBox(`${commit("x")}; ${commit("y")}; git rev-parse HEAD; ${after}`)).trim();
  await review.box.stop();
  const { branches } = await review.box.apply();
  expect(branches).toEqual([{ repository: review.folder, name: "holdfast/r", commit: tip, commits: 2 }]);
  expect(review.onHost("git fsck --strict; git log --format=%s main..holdfast/r; cat y")).toBe("y\nx\ny\n");
  expect(review.onHost(state)).toBe(was);
  expect((await review.box.apply()).branches).toEqual([]);
});

test("the branch only ever moves forward, and never under the user's feet", async () => {
  const review = await openReview(FILES, COMMIT_ALL);
  const after = async (script, options) =>
    review.inBox(script).then(async () => branchesIn(await review.box.apply(options)));
  expect(await after("git gc -q; echo 3 > a")).toEqual([]);
  expect(await after(commit("x"), { paths: ["x"] })).toEqual([]);
  expect(await after("")).toEqual(["holdfast/r 1"]);
  expect(await after(commit("y"))).toEqual(["holdfast/r 1"]);
  expect(await after("git commit -q --amend -m other")).toEqual(["holdfast/r+2 2"]);
  review.onHost("git symbolic-ref HEAD refs/heads/holdfast/r+2");
  expect(await after(commit("z"))).toEqual(["holdfast/r+3 3"]);
  expect(await after("git checkout -qb side; git commit -qm s --allow-empty; git checkout -q main")).toEqual([
    "holdfast/r+side 4",
  ]);
  expect(review.onHost("git log -1 --format=%s holdfast/r; git log -1 --format=%s")).toBe("y\nother\n");
});

test("nothing that the box configured is run", async () => {
  const marks = tempFolder();
  const files = { ...FILES, "hooks/reference-transaction": "#!/bin/sh\n", "bin/keep": "", shared: "" };
  const setup = `${COMMIT_ALL}; git config core.hooksPath hooks; git config include.path ../shared`;
  const review = await openReview(files, setup);
  await review.inBox(`${commit("x")}; echo x > y.log
    printf '#!/bin/sh\\ntouch ${marks}/ran\\n' > trap; chmod +x trap
    for each in hooks/reference-transaction bin/git .git/hooks/{reference-transaction,post-update}; do cp trap $each; done
    echo '* filter=f diff=f' > .gitattributes; echo ${marks} > .git/objects/info/alternates; echo ${marks} > .git/commondir
    for key in core.fsmonitor core.pager core.alternateRefsCommand filter.f.clean diff.f.textconv uploadpack.packObjectsHook
    do (cd /; git config -f /work/shared $key ${review.folder}/trap); done; cat shared >> .git/config`);
  const apply = (...flags) =>
    openCli(review.home).with({ env: { PATH: `${review.folder}/bin:${process.env.PATH}` } }, "apply r", flags);
  // By the second, every trap is in the real work tree.
  expect(await apply("--no-commits")).toMatchObject({ status: 0 });
  expect((await apply()).stdout).toBe(" 1 commit on the branch holdfast/r\n");
  expect(fs.readdirSync(marks)).toEqual([]);
  review.onHost("git branch probe");
  expect(fs.readdirSync(marks)).toEqual(["ran"]);
});

const FORGED = `f() { echo .git/objects/\${1:0:2}/\${1:2}; }; good=$(git rev-parse HEAD:x)`;

test.each([
  ["an object under another's name", `${FORGED}; cp -f $(f $(echo evil | git hash-object -w --stdin)) $(f $good)`],
  ["a missing object", `${FORGED}; rm -f $(f $good)`],
  [
    "a tree that holds a .git",
    `git update-ref HEAD $(git commit-tree -m evil $(git ls-tree HEAD | sed s/sub/.GIT/ | git mktree))`,
  ],
  ["a branch that is a file", "git rev-parse HEAD:x > id; mv id .git/refs/heads/main"],
])("%s stops the apply, and leaves nothing in the repository", async (_, forgery) => {
  const review = await openReview(FILES, COMMIT_ALL);
  const before = review.onHost("find .git | sort");
  await review.inBox(`${commit("x")}; ${forgery}`);
  expect(await review.refusal()).toMatchObject({ code: "corrupt", message: expect.stringContaining("--no-commits") });
  expect(summary(await review.box.apply({ commits: false }))).toEqual(["added x"]);
  expect(review.onHost("find .git | sort")).toBe(before);
});

test("a .git that the box turned into a pointer is not followed", async () => {
  const other = realFolder({ secret: "" }, COMMIT_ALL);
  const review = await openReview(FILES, COMMIT_ALL);
  await review.inBox(`rm -rf .git; echo 'gitdir: ${other}/.git' > .git; echo 2 > a`);
  expect(await review.box.apply()).toMatchObject({ changes: [{ path: "a" }], branches: [] });
  expect(review.warnings).toEqual([expect.stringContaining("no commits are brought over")]);
  expect(review.onHost("git branch")).toBe("* main\n");
});

test.each([
  ["a file", "echo 'gitdir: store' > .git"],
  ["a link", "ln -s store .git"],
])("the repository is skipped under another name too, when .git is %s", async (_, pointer) => {
  const review = await openReview(FILES, `${COMMIT_ALL}; cp -r .git copy; mv .git store; ${pointer}`);
  await review.inBox("echo x | tee {copy,store}/hooks/pre-commit");
  const result = await review.box.apply();
  expect([summary(result), skippedIn(result)]).toEqual([["added copy/hooks/pre-commit"], ["git store"]]);
});

test("a packed branch with an endless name is passed over", async () => {
  const review = await openReview(FILES, COMMIT_ALL);
  const packed = (depth) => `echo "$id refs/heads/$(yes a | head -${depth} | paste -sd/)" > .git/packed-refs`;
  const id = (await review.inBox("git commit-tree -m x HEAD^{tree}")).trim();
  await review.inBox(`id=${id}; ${packed(5_000_000)}`);
  const cli = openCli(review.home, { NODE_OPTIONS: "--max-old-space-size=128" });
  expect(await cli("apply r")).toMatchObject({ status: 0, stdout: "" });
  await review.inBox(`id=${id}; ${packed(100)}`);
  expect(branchesIn(await review.box.apply())).toEqual(["holdfast/r 1"]);
});

test("git does not hold a box's large objects in memory to compare them", async () => {
  const review = await openReview(FILES, COMMIT_ALL);
  await review.inBox("for n in 1 2; do yes | head -c 17M > big; echo $n >> big; git add big; git commit -qm $n; done");
  await review.box.apply({ paths: ["a"], commits: true });
  const bases = "git rev-parse holdfast/r{,~}:big | git cat-file --batch-check='%(deltabase)'";
  expect(review.onHost(bases)).toMatch(/^(0+\n){2}$/);
  expect(review.onHost(`git repack -qadf; ${bases}`)).toMatch(/[^0\n]/);
});

test("the time for reading a box's packs is for all of them together", async () => {
  const review = await openReview(FILES, COMMIT_ALL);
  await review.inBox(["x", "y", "z"].map((name) => `${commit(name)}; git repack -qd`).join("; "));
  const packs = `${review.home}/boxes/${review.box.id}/baseline-0/quarantine/taken/pack`;
  const indexed = () => (fs.existsSync(packs) ? fs.readdirSync(packs) : []).filter((name) => name.endsWith(".idx"));
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + indexed().length * 6 * 60_000);
  onTestFinished(() => clock.mockRestore());
  expect((await review.refusal()).message).toMatch(/packs take too long/);
  clock.mockRestore();
  expect(branchesIn(await review.box.apply())).toEqual(["holdfast/r 3"]);
});

test("with no git installed, files are applied and ignored ones still skipped", async () => {
  const review = await openReview(FILES, COMMIT_ALL);
  await review.inBox(`${commit("x")}; echo x > .env`);
  const env = { HOLDFAST_HOME: review.home, PATH: writeFiles(tempFolder(), {}) };
  const { stdout, stderr } = await start([process.execPath, CLI, "apply", "r", "--json"], { env }).done;
  expect(stderr).toMatch(/git is not installed/);
  expect(JSON.parse(stdout)).toMatchObject({ changes: [{ path: "x" }], branches: [] });
});

if (isRoot) {
  test("root runs git as the folder's owner, and leaves nothing of its own", async () => {
    const review = await openReview(
      { ...FILES, "kept.log": "" },
      `${COMMIT_ALL}; git add -f kept.log; chown -R 1234:4321 .`,
    );
    await review.inBox(`echo x > kept.log; ${commit("x")}; git gc -q; ${commit("y")}`);
    const result = await review.box.apply();
    expect([...summary(result), ...branchesIn(result)]).toEqual([
      "modified kept.log",
      "added x",
      "added y",
      "holdfast/r 2",
    ]);
    expect([review.warnings, review.onHost("find . -printf '%U:%G\\n' | sort -u")]).toEqual([[], "1234:4321\n"]);
  });

  test("a repository that is not the folder's owner's is left to git to refuse", async () => {
    const review = await openReview(FILES, COMMIT_ALL);
    await review.inBox(commit("x"));
    review.onHost("chown -R 1234 .git");
    expect(await review.box.apply()).toMatchObject({ changes: [{ path: "x" }], branches: [] });
    expect(review.warnings).toEqual([expect.stringContaining("dubious ownership")]);
  });
}
