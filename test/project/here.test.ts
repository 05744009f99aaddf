// --here and --review in repositories of every shape.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { checkoutAt } from "../../src/box/git/checkout.ts";
import { gitOptions } from "../../src/box/git/settings.ts";
import { ADD_SUBMODULE, inSh, openAccount, repository, sh } from "../support/git.ts";
import { tempFolder, tempHome, testWith, writeFiles } from "../support/machine.ts";
import { CLI, start } from "../support/programs.ts";

const test = testWith("git");
const COMMIT = "git status --short; echo more >> a.txt; git commit -qam 'from the box'";
const LAST_COMMIT = "git log -1 --format='%an <%ae> %s'";
const BY_ADA = "Ada Lovelace <ada@example.com> from the box\n";
const QUIET = { status: 0, stdout: "", stderr: "" };

const PLACES = {
  "a subfolder": () => `${repository({ "src/a.txt": "", "other/b.txt": "" })}/src`,
  "a linked worktree"() {
    const side = join(tempFolder(), "side [1]");
    repository(undefined, `git worktree add -qb side "${side}"`);
    return `${side}/src`;
  },
  "a submodule": () =>
    `${repository(undefined, `${ADD_SUBMODULE} ${repository()} lib; git commit -qm module`)}/lib/src`,
};

test.each(Object.keys(PLACES))("in %s, a box commits as the user, in place or for review", async (name) => {
  const [{ at }, cwd] = [openAccount(), PLACES[name]()];
  expect(await at(cwd)("run --here --", inSh(COMMIT))).toEqual(QUIET);
  expect(sh(cwd, `git status --short; ${LAST_COMMIT}`)).toBe(BY_ADA);

  const head = sh(cwd, "git rev-parse HEAD");
  expect((await at(cwd)("run --review --name try --", inSh(COMMIT))).status).toBe(0);
  expect(sh(cwd, "git status --short; git rev-parse HEAD")).toBe(head);
  const { changes, branches } = JSON.parse((await at(cwd)("apply --json try")).stdout);
  expect([changes.map(({ path }) => path), branches.map(({ commits }) => commits)]).toEqual([["src/a.txt"], [1]]);
  expect(sh(cwd, `${LAST_COMMIT} holdfast/try; git rev-parse holdfast/try^`)).toBe(BY_ADA + head);
});

test("everyday commands work, though the config is read-only", async () => {
  const module = repository();
  const origin = repository(undefined, `git branch topic; ${ADD_SUBMODULE} ${module} lib; git commit -qm module`);
  const top = join(tempFolder(), "clone");
  sh(origin, `git clone -q . ${top}; git config receive.denyCurrentBranch ignore`);
  const script = `git switch -q topic; git switch -qc mine main; git -c protocol.file.allow=always submodule -q update --init
    (cd lib/src; ${COMMIT}); git commit -qam bump; echo x > src/a.txt; git stash -q; git stash pop -q; git gc -q; git push -q; git tag v1`;
  const { status, stderr } = await openAccount().at(top)(
    `run --here -v ${origin}:${origin} -v ${module}:${module}:ro --`,
    inSh(script),
  );
  expect(status, stderr).toBe(0);
  expect(sh(origin, "git log -1 --format=%s mine")).toBe("bump\n");
  expect(stderr).toMatch(/^ {2}lib\/\.git \(a repository/m);
});

test("a submodule that is checked out can be updated, and files moved beside it", async () => {
  const top = repository(undefined, `${ADD_SUBMODULE} ${repository()} libs/one; git commit -qm module`);
  const config = () => fs.readFileSync(`${top}/.git/modules/libs/one/config`, "utf8");
  const before = config();
  const script =
    "git -C libs/one commit -q --allow-empty -m x; git submodule -q update --init; git mv src libs; git status --short";
  expect(await openAccount().at(top)("run --here --", inSh(script))).toEqual({
    ...QUIET,
    stdout: "R  src/a.txt -> libs/src/a.txt\n",
  });
  expect(config()).toBe(before);
});

test.each([
  ["git@a.test:org/app.git", "git@a.test:x"],
  ["https://a.test/org/app/", "https://a.test/x"],
  [`${"a".repeat(1e6)}:`, "TOP/../../x"],
])("a submodule's address is found from the remote, unless that is of no usual length (%#)", async (remote, url) => {
  const top = writeFiles(tempFolder("a/b"), {
    ".git/config": `[remote "origin"]\nurl = ${remote}\n`,
    ".gitmodules": '[submodule "a"]\nurl = ./../../x\n',
  });
  const { inlineFiles } = await gitOptions({ folder: top, guarded: checkoutAt(top), untrusted: [], more: [] });
  expect(Object.values(inlineFiles).join()).toContain(`url = "${url.replace("TOP/../..", join(top, "../.."))}"`);
});

test("neither .gitmodules nor a virtual environment leads the host astray", async () => {
  const other = writeFiles(tempFolder(), { config: '[submodule "x"]\nurl = https://secret@a.test\n' });
  const top = repository({ ".gitmodules": `[include]\npath = ${other}/config\n`, "venv/bin/note": "" });
  const cli = openAccount().at(top, { PATH: `${top}/venv/bin:${process.env.PATH}` });
  const plant = `cat /etc/holdfast/*; printf '#!/bin/sh\\ntouch ${other}/ran' > venv/bin/node; cp venv/bin/node venv/bin/npm; chmod +x venv/bin/*`;
  const { stdout, stderr } = await cli("run --here --", inSh(plant));
  expect([stdout.includes("secret"), named(stderr)]).toEqual([
    false,
    ["venv/bin/node", "venv/bin/note", "venv/bin/npm"],
  ]);
  const { done } = start([process.execPath, CLI, "create", "--here", "--preset", "npm"], {
    cwd: top,
    env: { HOLDFAST_HOME: tempHome(), PATH: `${top}/venv/bin:${process.env.PATH}` },
  });
  expect([(await done).status, fs.existsSync(`${other}/ran`)]).toEqual([0, false]);
});

test("the box gets the name that an includeIf chooses and the user's ignore rules, and no other setting", async () => {
  const top = repository();
  const { at } = openAccount({
    ".gitconfig": `[user]\nname = Home\nemail = a@example.com\nsigningKey = k\n[alias]\nx = y\n[includeIf "gitdir:${top}/"]\npath = work\n`,
    work: '[user]\nname = "Ada \\"at\\" Wörk"\n',
    ".config/git/ignore": "*.secret\n",
    id_key: "private",
  });
  const script =
    "git config user.name; git config alias.x; git config user.signingKey; touch a.secret; git status --short";
  expect((await at(top)("run --here -- sh -c", [script])).stdout).toBe('Ada "at" Wörk\n');
  sh(top, "git config core.excludesFile '~/id_key'");
  expect((await at(top)("run --here -- cat /etc/holdfast/gitignore")).stdout).toBe("*.secret\n");
});

test("a pointer that the repository does not return gets the box nothing", async () => {
  const [{ at }, victim] = [openAccount(), repository(undefined, "git worktree add -q ../side")];
  const direct = writeFiles(tempFolder(), { ".git": `gitdir: ${victim}/.git/worktrees/side\n` });
  const forged = tempFolder();
  writeFiles(forged, {
    ".git": "gitdir: own\n",
    "own/commondir": `${victim}/.git\n`,
    "own/gitdir": `${forged}/.git\n`,
  });
  const above = writeFiles(tempFolder(), {
    "worktrees/p/.git": "gitdir: .",
    "worktrees/p/commondir": "../..",
    "worktrees/p/gitdir": ".git",
  });
  const look = (cwd) => at(cwd)(`run --here -- test -e ${victim}/.git/config`);
  expect(await look(join(victim, "../side"))).toEqual(QUIET);
  for (const cwd of [direct, forged, `${above}/worktrees/p`])
    expect(await look(cwd)).toMatchObject({ status: 1, stderr: expect.stringMatching("does not point back") });
});

test("the home and what is above it need a flag, and a home that is kept in git is no project", async () => {
  const { at, home, path } = openAccount({ "notes/a": "" });
  for (const cwd of [home, join(home, ".."), "/"]) {
    expect(await at(cwd)("run --here -- true")).toMatchObject({
      status: 125,
      stderr: expect.stringMatching("--allow-home"),
    });
  }
  expect(await at(home)("run --here --allow-home -- test -e .gitconfig")).toEqual(QUIET);
  sh(home, "git init -q");
  expect(await at(path("notes"))("run --here -- test ! -e ../.gitconfig")).toEqual(QUIET);
});

const named = (stderr) => [...stderr.matchAll(/^ {2}(.*?) \(/gm)].map(([, path]) => path);
const PLANT = `echo x >> .envrc; mkdir -p .vscode app/.claude; touch .vscode/tasks.json .vscode/extensions.json app/.claude/settings.json
  echo x >> mcp; echo x >> src/a.txt; git init -q node_modules/p/deep; touch node_modules/p/.envrc; git init -q --bare fixture`;

function projectToPlantIn() {
  const files = { ".envrc": "", "old/.envrc": "", mcp: "", "src/a.txt": "", ".gitignore": "node_modules\n" };
  return repository(files, "ln -s mcp .mcp.json; git init -q vendored");
}

test("at its end, a box's changes that the host runs unasked are named, and no others", async () => {
  const [{ at }, top] = [openAccount(), projectToPlantIn()];
  const hard = `touch -d 2001-01-01 .envrc; mkdir "$(printf 'a\\377\\033')"; cd a?*[!p]; touch .envrc; git -C ../vendored commit -q --allow-empty -m x`;
  const { stderr } = await at(top)("run --here --", inSh(`${PLANT}; ${hard}`));
  expect(named(stderr)).toEqual([
    ".envrc",
    ".mcp.json",
    ".vscode/tasks.json",
    "app/.claude/settings.json",
    "a\ufffd\\u001b/.envrc",
    "fixture",
    "node_modules/p/deep/.git",
  ]);
  expect(await at(top)("run --here -- true")).toEqual(QUIET);
  const sly = "mv .vscode old; touch src/HEAD; git init -q src/objects/x";
  expect(named((await at(top)("run --here --", inSh(sly))).stderr)).toEqual([
    "old/.vscode/tasks.json",
    "src/objects/x/.git",
  ]);
  expect(named((await at(top)("run --here --writable-git -- git config a.b c")).stderr)).toEqual([".git/config"]);
});

test.each(["stop", "kill", "rm -f"])("they are named by %s too", async (command) => {
  const cli = openAccount().at(repository());
  await cli("run -d --here --name box");
  await cli("exec box -- touch .envrc");
  expect(named((await cli(`${command} box`)).stderr)).toEqual([".envrc"]);
});

test("diff and apply name them", async () => {
  const [{ at }, top] = [openAccount(), projectToPlantIn()];
  sh(top, "git config core.hooksPath tools");
  await at(top)("run --review --name try --", inSh(`${PLANT}; mkdir tools; touch tools/pre-push`));
  const expected = [".envrc", ".vscode/tasks.json", "app/.claude/settings.json", "fixture/HEAD", "tools/pre-push"];
  expect(named((await at(top)("diff try")).stderr)).toEqual(expected);
  expect(named((await at(top)("apply try")).stderr)).toEqual(expect.arrayContaining(expected));
  expect(fs.existsSync(`${top}/.vscode/tasks.json`)).toBe(true);
});
