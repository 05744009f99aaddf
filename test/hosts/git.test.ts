// Git over a machine, which here is a box that has the test's folder mounted.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commit } from "../../src/hosts/git/commit.ts";
import { createWorktree } from "../../src/hosts/git/create.ts";
import { diffOf } from "../../src/hosts/git/diff.ts";
import { Git } from "../../src/hosts/git/git.ts";
import { describeWorktree, worktreesOf } from "../../src/hosts/git/listing.ts";
import { removeWorktree } from "../../src/hosts/git/remove.ts";
import { checkCloneUrl, cloneRepository, findRepository } from "../../src/hosts/git/repository.ts";
import { refusal } from "../gateway/rig.ts";
import { GIT_ENV } from "../review/rig.ts";
import { ADD_SUBMODULE, repository, sh } from "../support/git.ts";
import { openRuntime, tempFolder, writeFiles } from "../support/machine.ts";

const ODD = "a $(touch pwned) 'é'\n-x ";

/** A box whose home is a new folder, with a repository in it. `script` runs in that, after the first commit. */
async function openGit({ name = "app", files = { "a.txt": "a\n", "b.txt": "b\n" }, script = "", env = GIT_ENV } = {}) {
  const top = tempFolder();
  const main = repository(files, script, join(top, name));
  const mounts = [{ source: top, target: top }];
  const box = await (await openRuntime()).create({ mounts, cwd: top, writableGit: true, env: { ...env, HOME: top } });
  const git = new Git(box);
  const add = (branch, more = {}) => createWorktree(git, main, { branch, ...more });
  const find = async ({ path }) => (await worktreesOf(git, main)).find((each) => each.path === path);
  const remove = async (worktree, more = {}) => {
    const neighbours = (await worktreesOf(git, main)).map(({ path }) => path);
    return removeWorktree(git, await find(worktree), { force: false, neighbours, terminals: [], ...more });
  };
  const branches = () => sh(main, "git for-each-ref --format='%(refname:short)' refs/heads").trim().split("\n");
  return { top, main, box, git, add, find, remove, branches };
}

test("a repository is found from any folder of it, whatever its name, and bare and empty ones are sensible", async () => {
  const { top, main, git, add } = await openGit({ name: ODD, files: { "src/a.txt": "a\n" } });
  const linked = await add("fix/é");
  expect(linked.path).toBe(`${main}.worktrees/fix/é`);
  fs.symlinkSync(main, join(top, "link"));
  for (const given of [main, ODD, `~/${ODD}/src`, "link", `${main}/.git/refs`, `${linked.path}/src`])
    expect(await findRepository(git, await git.absolute(given))).toBe(main);
  expect(await refusal("not_found", findRepository(git, top))).toMatch(/is in no git repository/);
  expect(await refusal("not_found", findRepository(git, `${top}/nothing`))).toMatch(/is no folder/);
  expect((await diffOf(git, linked, "branch")).files).toEqual([]);

  sh(top, "git clone -q --bare link bare.git; git init -qb main empty");
  const bare = await findRepository(git, `${top}/bare.git`);
  expect(await worktreesOf(git, bare)).toEqual([]);
  const ofBare = await createWorktree(git, bare, { branch: "main" });
  expect(await describeWorktree(git, ofBare)).toMatchObject({ path: `${top}/bare.worktrees/main`, ahead: 0 });
  expect(await findRepository(git, ofBare.path)).toBe(bare);

  const [empty] = await worktreesOf(git, `${top}/empty`);
  expect((await diffOf(git, empty, "branch")).files).toEqual([]);
  writeFiles(empty.path, { "new.txt": "new\n" });
  expect(await describeWorktree(git, empty)).toMatchObject({ branch: "main", head: null, changed_files: 1 });
  expect(await refusal("conflict", createWorktree(git, empty.path, { branch: "x" }))).toMatch(/no commit to start/);
  expect((await diffOf(git, empty, "commit")).files).toMatchObject([{ path: "new.txt", status: "added" }]);
  expect(await commit(git, empty, { message: "first" })).toBe(sh(empty.path, "git rev-parse HEAD").trim());
  expect(sh(top, "find . -name pwned")).toBe("");
});

test("a clone can be repeated, and a URL with a secret or an option in it is refused unshown", async () => {
  const { top, main, git } = await openGit({ script: "git branch theirs" });
  for (let times = 0; times < 2; times++) await cloneRepository(git, "~/app", `${top}/copy`);
  await createWorktree(git, `${top}/copy`, { branch: "theirs" });
  expect(sh(`${top}/copy`, "git rev-parse --abbrev-ref theirs@{upstream}")).toBe("origin/theirs\n");
  await refusal("already_exists", cloneRepository(git, `${top}/copy`, main));
  expect(await refusal("conflict", cloneRepository(git, `${top}/none`, `${top}/x`))).toMatch(/does not exist/);

  const plain = ["https://example.com/a/b@2.git", "git@example.com:a/b", "ssh://git@[::1]:22/a", "/srv/a:b@c"];
  for (const url of plain) checkCloneUrl(url);
  const secret = ["https://u:s3cret@h/a", "https://s3cret@h/a", "ssh://u:s3cret@h/a", "https://h/a?token=s3cret"];
  for (const url of [...secret, "u:s3cret@h:a", "--upload-pack=s3cret", "ext::sh -c s3cret", " https://u:s3cret@h/a"])
    expect(() => checkCloneUrl(url), url).toThrow(/^(?!.*s3cret)/s);
});

test("a worktree that cannot be made leaves no branch, and no name is read as an option", async () => {
  const { top, main, add, branches } = await openGit({ script: "git tag v1; git commit -qm second --allow-empty" });
  expect((await add("old", { base: "v1", path: "~/-f" })).head).toBe(sh(main, "git rev-parse v1").trim());
  for (const branch of ["--detach", "-B", "a b", "a..b", "HEAD", "@", "@{-1}", "../up"])
    await refusal("invalid_argument", add(branch));
  await refusal("invalid_argument", add("x", { base: "--all" }));
  await refusal("not_found", add("x", { base: "v2" }));
  expect(await refusal("already_exists", add("old"))).toContain(`${top}/-f`);
  await refusal("already_exists", add("x", { path: main }));
  expect(await refusal("conflict", add("x", { path: "/proc/x" }))).toMatch(/another path/);
  expect(branches()).toEqual(["main", "old"]);
  writeFiles(main, { ".git/hooks/post-checkout": "#!/bin/sh\nno-such-tool" });
  expect(await refusal("conflict", add("x"))).toMatch(/is there, but its post-checkout hook failed.*no-such-tool/s);
});

test("a listing that fails, stalls or is cut short is an error, and so is a machine with no git", async () => {
  const { top, main, box, git, add, find } = await openGit();
  const [gone, broken] = [await add("gone"), await add("broken", { path: `${main}/inside` })];
  sh(top, `rm -r "${gone.path}" "${broken.path}/.git"`);
  expect(await describeWorktree(git, await find(gone))).toMatchObject({ is_missing: true, changed_files: null });
  expect(await describeWorktree(git, await find(broken))).toMatchObject({ is_missing: false, changed_files: null });

  const withGit = (script, timeoutMs?) => {
    writeFiles(top, { "bin/git": `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}` });
    const env = { PATH: `${top}/${script ? "bin" : "none"}` };
    const run = (command, options) => box.run(command, { ...options, env, timeoutMs });
    return worktreesOf(new Git({ files: box.files, run }), main);
  };
  expect(await withGit('exec git "$@"')).toHaveLength(3);
  expect(await refusal("conflict", withGit("printf 'fatal: \\033[2J https://u:pw@h' >&2; exit 128"))).toMatch(
    /Git says: \\u001b\[2J https:\/\/h$/,
  );
  await refusal("protocol", withGit("true"));
  await refusal("unavailable", withGit("sleep 100", 50));
  await refusal("limit_exceeded", withGit("head -c 9000000 /dev/zero"));
  expect(await refusal("unsupported", withGit(""))).toMatch(/needs git/);
  fs.renameSync(main, `${top}/moved`);
  expect(await refusal("conflict", worktreesOf(git, main))).toMatch(/has gone.*repo rm/);
});

test("removal names what would be lost, and takes a branch along only if it is merged", async () => {
  const { main, add, remove, branches } = await openGit({ script: "git config status.showUntrackedFiles no" });
  const refused = (worktree) => refusal("conflict", remove(worktree));
  await refusal("invalid_argument", remove({ path: main }, { force: true }));
  expect(await remove(await add("deep/clean"))).toBe(true);
  expect(fs.existsSync(`${main}.worktrees`)).toBe(false);

  const work = await add("work");
  sh(work.path, "git commit -qm 'Mend the parser' --allow-empty; echo more >>a.txt; mkdir new; touch 'new/x y'");
  expect(await refused(work)).toMatch(/change: "a.txt"\n.*untracked file: "new\/x y"\n.*remote: "\w+ Mend the parser"/);
  sh(work.path, "git reset -q --hard; git clean -qfd; git update-ref refs/remotes/origin/work HEAD; git bisect start");
  expect(await refused(work)).toMatch(/It has:\n- a bisection in progress\nCommit/);
  sh(work.path, "git bisect reset; git worktree lock .");
  expect(await refused(work)).toMatch(/it is locked/);
  sh(work.path, "git worktree unlock .");
  expect(await refusal("in_use", remove(work, { terminals: ["claude"] }))).toMatch(/1 terminal: "claude"/);
  expect(await remove(work)).toBe(false);

  const detached = await add("detached");
  sh(detached.path, "git checkout -q --detach; git commit -qm Adrift --allow-empty");
  expect(await refused(detached)).toMatch(/Adrift/);
  fs.rmSync(detached.path, { recursive: true });
  expect(await refused(detached)).toMatch(/Adrift/);
  await remove(detached, { force: true });

  const outer = await add("outer");
  sh(main, "echo inner >>.git/info/exclude");
  const inner = await add("inner", { path: `${outer.path}/inner` });
  expect(await refused(outer)).toContain(`inside it: "${inner.path}"`);
  fs.writeFileSync(`${inner.path}/.git`, "nonsense");
  expect(await refused(inner)).toMatch(/was not removed. Cannot tell/);
  expect(await remove(outer, { force: true })).toBe(false);
  expect(fs.existsSync(outer.path)).toBe(false);
  expect(branches()).toEqual(["detached", "inner", "main", "outer", "work"]);
});

test("work in a submodule keeps its worktree, and a clean submodule does not", async () => {
  const { top, main, git, add, remove } = await openGit();
  repository({ "lib.txt": "lib\n" }, "", `${top}/lib`);
  sh(main, `${ADD_SUBMODULE} "${top}/lib" lib; git commit -qm library`);
  expect(await findRepository(git, `${main}/lib`)).toBe(`${main}/lib`);
  expect(await worktreesOf(git, `${main}/lib`)).toMatchObject([{ path: `${main}/lib`, isMain: true }]);
  const work = await add("work");
  sh(work.path, "git -c protocol.file.allow=always submodule -q update --init; git config submodule.lib.ignore all");
  sh(work.path, "touch lib/draft");
  expect(await refusal("conflict", remove(work))).toMatch(/uncommitted change: "lib"/);
  sh(`${work.path}/lib`, "git switch -qc side; git add .; git commit -qm Aside; git checkout -q --detach HEAD~");
  expect(await refusal("conflict", remove(work))).toMatch(
    /It has:\n- 1 unpushed commit in a submodule: "\w+ Aside"\nC/,
  );
  sh(`${work.path}/lib`, "git branch -qD side");
  expect(await remove(work)).toBe(true);
});

test("a diff has every kind of change, within its limits, and reading it writes and runs nothing", async () => {
  const long = Array.from({ length: 50 }, (_, line) => `line ${line}\n`).join("");
  const files = {
    "edit.txt": "one\n",
    "gone.txt": "gone\n",
    "old.txt": long,
    "run.sh": "run\n",
    same: "s\n",
    link: "l\n",
  };
  const { top, main, git, add, find } = await openGit({ files: { ...files, ".gitignore": "*.log\n" } });
  const work = await add("work");
  sh(work.path, "echo c >committed.txt; git add .; git commit -qm more; git init -q nested; touch same empty x.log");
  sh(work.path, "rm gone.txt; mv old.txt 'new name.txt'; chmod +x run.sh; ln -sf same link; echo x >$'\\xff'");
  const forged = "diff --git a/same b/same\r+++ b/same\n@@ -1 +1 @@\n";
  writeFiles(work.path, { "edit.txt": forged, [ODD]: "odd", "a.bin": "\0\x01", "big.txt": "big\n".repeat(200_000) });
  writeFiles(top, { spy: `#!/bin/sh\ntouch "${top}/ran"`, "app/.git/info/attributes": "*.txt diff=spy" });
  for (const key of ["diff.external", "diff.spy.textconv", "core.fsmonitor"])
    sh(main, `git config ${key} "${top}/spy"`);
  const written = () => sh(main, "find .git -type f ! -path '*/e6/*' -printf '%p %T@\\n' | sort");
  const before = written();

  const diff = await diffOf(git, await find(work), "commit");
  const file = (path) => diff.files.find((each) => each.path === path);
  expect(diff.files.map(({ path, status }) => `${status} ${path}`)).toEqual([
    `added ${ODD}`,
    "added a.bin",
    "added big.txt",
    "modified edit.txt",
    "added empty",
    "deleted gone.txt",
    "modified link",
    "renamed new name.txt",
    "modified run.sh",
    "added \udcff",
  ]);
  expect(file(ODD).hunks).toBe("@@ -0,0 +1 @@\n+odd\n\\ No newline at end of file\n");
  expect(file("edit.txt").hunks).toBe(`@@ -1 +1,2 @@\n-one\n+${forged.replace("\n", "\n+")}`);
  expect(file("a.bin")).toMatchObject({ lines: null, hunks: null });
  expect(file("big.txt")).toMatchObject({ lines: { added: 200_000, deleted: 0 }, hunks: null });
  expect(file("new name.txt")).toMatchObject({ from: "old.txt", hunks: "" });
  expect(file("run.sh")).toMatchObject({ old_mode: "100644", new_mode: "100755", hunks: "" });
  expect(file("link").hunks).toMatch(/^-l\n.*^\+same\n/ms);
  expect(file("\udcff").hunks).toBe("@@ -0,0 +1 @@\n+x\n");
  const whole = await diffOf(git, await find(work), "branch");
  expect(whole).toMatchObject({ id: diff.id, files: { length: diff.files.length + 1 } });
  expect(written()).toBe(before);
  expect(fs.existsSync(`${top}/ran`)).toBe(false);
  sh(work.path, "git diff");
  expect(fs.existsSync(`${top}/ran`)).toBe(true);

  sh(work.path, "mkdir y z; touch z/{1..2000}; for n in {1..6}; do yes $n$(seq -s '' 99) | head -c 3M >y/$n; done");
  const large = await diffOf(git, await find(work), "commit");
  expect(large).toMatchObject({ files: { length: 2000 }, omitted_files: 16 });
  expect(large.files.find(({ path }) => path === "edit.txt")).toEqual(file("edit.txt"));
  sh(work.path, "echo y >$'\\xff'");
  expect((await diffOf(git, await find(work), "commit")).id).not.toBe(large.id);
});

test("a commit takes the chosen paths as they were reviewed, and one that fails changes nothing", async () => {
  const { main, git, add } = await openGit({ files: { "a.txt": "a\n", "b.txt": "b\n", "old.txt": "old\n" } });
  const work = await add("work");
  sh(work.path, "echo 1 >>a.txt; echo 2 >>b.txt; git add b.txt; git mv old.txt new.txt; echo x >$'\\xff'");
  writeFiles(work.path, { "*.txt": "star\n", [`sub/${ODD}`]: "odd\n" });
  const status = () => sh(work.path, "git status --porcelain");
  const [before, { id }] = [status(), await diffOf(git, work, "commit")];
  const request = { message: "--amend $(x)", paths: ["*.txt", "sub/", "new.txt", "\udcff"], reviewed: id };

  writeFiles(main, { ".git/hooks/pre-commit": "#!/bin/sh\necho 'lint: 3 problems'; exit 7" });
  expect(await refusal("conflict", commit(git, work, request))).toMatch(/A hook .* refused it: lint: 3 problems/);
  fs.rmSync(`${main}/.git/hooks/pre-commit`);
  await refusal("not_found", commit(git, work, { ...request, paths: ["../app/a.txt"] }));
  await refusal("invalid_argument", commit(git, work, { ...request, paths: [] }));
  sh(work.path, "echo 3 >>a.txt");
  expect(await refusal("conflict", commit(git, work, request))).toMatch(/no longer those of the diff/);
  sh(work.path, "sed -i /3/d a.txt");
  expect(status()).toBe(before);

  const made = await commit(git, work, request);
  expect(sh(work.path, "git log -1 --format='%H %s'")).toBe(`${made} --amend $(x)\n`);
  expect(status()).toBe(" M a.txt\nM  b.txt\n");
  await commit(git, work, { message: "The rest" });
  expect(await refusal("conflict", commit(git, work, { message: "More" }))).toMatch(/has no changes/);

  sh(main, "echo theirs >>a.txt; git rm -q b.txt; git commit -qam theirs");
  sh(work.path, "git merge -q main || true");
  const conflicts = (await diffOf(git, work, "commit")).files.filter(({ conflict }) => conflict);
  expect(conflicts).toMatchObject([{ path: "a.txt", hunks: expect.stringContaining("+<<<<<<<") }, { path: "b.txt" }]);
  expect(await refusal("conflict", commit(git, work, { message: "Merge" }))).toMatch(/2 conflicts: "a.txt", "b.txt"/);
  sh(work.path, "echo both >a.txt; git add -A");
  await commit(git, work, { message: "Merge", paths: ["a.txt"] });
  expect(sh(work.path, "git log -1 --format=%p").split(" ")).toHaveLength(2);
});

test("a sparse checkout has no deletions, and a folder may take a file's place", async () => {
  const { git, add } = await openGit({ files: { "in/a": "a\n", "out/b": "b\n", file: "f\n" } });
  const work = await add("work");
  sh(work.path, "git sparse-checkout init --cone; git sparse-checkout set in; rm file; mkdir file; echo c >file/c");
  const { files } = await diffOf(git, work, "commit");
  expect(files.map(({ path, status }) => `${status} ${path}`)).toEqual(["deleted file", "added file/c"]);
  await commit(git, work, { message: "Folder", paths: ["file"] });
  expect(sh(work.path, "git ls-tree -r --name-only HEAD")).toBe("file/c\nin/a\nout/b\n");
});

test("a machine on which git knows nobody says how to tell it", async () => {
  const { main, git } = await openGit({ env: {}, script: "git config user.useConfigOnly true; touch new" });
  const [worktree] = await worktreesOf(git, main);
  expect(await refusal("conflict", commit(git, worktree, { message: "x" }))).toMatch(/git config --global user.email/);
});
