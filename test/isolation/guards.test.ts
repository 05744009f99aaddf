// What keeps a writable mount from becoming a way to run programs on the host, and what hides files in one.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ADD_SUBMODULE, inSh, openAccount, repository, sh } from "../support/git.ts";
import { openRuntime, tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { start } from "../support/programs.ts";
import { bytesOf } from "../support/streams.ts";

const test = testWith("git");
const inPlace = (source) => ({ mounts: [{ source, target: source }], cwd: source });

const HOOK = (path) =>
  `mkdir -p "$(dirname ${path})"; printf '#!/bin/sh\\ntouch %s\\n' "$MARK" > ${path}; chmod +x ${path}`;
const MONITOR = (path) => `printf '[core]\\nfsmonitor = "touch %s; false"\\n' "$MARK" >> ${path}`;
const COPY = (from) => `cp -r ${from} evil; ${MONITOR("evil/config")}`;
const SUBMODULE = `${ADD_SUBMODULE} "$PWD" lib/one; git commit -qm module`;
const WORKTREE = "git worktree add -q side";

// Each has what the user did, what the box does, and where the user then commits.
test.each([
  ["a hook", "", HOOK(".git/hooks/pre-commit")],
  ["a hook, where there is no folder of them", "rm -r .git/hooks", HOOK(".git/hooks/pre-commit")],
  ["the config", "", MONITOR(".git/config")],
  ["a config that takes the place of the config", "", `cp .git/config c; ${MONITOR("c")}; mv c .git/config`],
  ["another .git", "", `${COPY(".git")}; mv .git old; mv evil .git`],
  ["a commondir", "", `${COPY(".git")}; echo ../evil > .git/commondir`],
  ["a worktree's config", "git config extensions.worktreeConfig true", MONITOR(".git/config.worktree")],
  ["an included file that is missing", "git config include.path ../etc/local", `mkdir -p etc; ${MONITOR("etc/local")}`],
  ["a hooksPath", "git config core.hooksPath tools/hooks", HOOK("tools/hooks/pre-commit")],
  [
    "the script behind husky's hook",
    `git config core.hooksPath .husky/_; mkdir -p .husky/_; echo 'sh .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/*; : > .husky/pre-commit`,
    HOOK(".husky/pre-commit"),
  ],
  [
    "the script that a hook links to",
    "echo true > check; chmod +x check; ln -s ../../check .git/hooks/pre-commit",
    HOOK("check"),
  ],
  ["a hook's script that is missing", "ln -s ../../tools/check .git/hooks/pre-commit", HOOK("tools/check")],
  [
    "a link that stands for the hooks",
    "mv .git/hooks hooks; ln -s ../hooks .git/hooks",
    `rm .git/hooks; ${HOOK(".git/hooks/pre-commit")}`,
  ],
  ["a submodule's config", SUBMODULE, MONITOR(".git/modules/lib/one/config")],
  [
    "a submodule's pointer",
    SUBMODULE,
    `${COPY(".git/modules/lib/one")}; sed -i /worktree/d evil/config; echo "gitdir: $PWD/evil" > lib/one/.git`,
  ],
  ["a submodule's folder", SUBMODULE, `mv lib old; git clone -q . lib/one; ${MONITOR("lib/one/.git/config")}`],
  ["a worktree's pointer", WORKTREE, `${COPY(".git")}; echo "gitdir: $PWD/evil" > side/.git`, "side"],
  ["a worktree's commondir", WORKTREE, `${COPY(".git")}; echo "$PWD/evil" > .git/worktrees/side/commondir`, "side"],
  ["a repository further in", "git init -q vendor/x", HOOK("vendor/x/.git/hooks/pre-commit"), "vendor/x"],
])("the host's git runs nothing through %s, unless that is asked for", async (_, setUp, attack, place = ".") => {
  const runtime = await openRuntime();
  const ranOnHost = async (writableGit) => {
    const [top, mark] = [repository(undefined, setUp), join(tempFolder(), "mark")];
    await runtime.run(inSh(attack), { ...inPlace(top), env: { MARK: mark }, writableGit });
    sh(join(top, place), "git status; git commit -q --allow-empty -m next");
    return fs.existsSync(mark);
  };
  expect([await ranOnHost(true), await ranOnHost(false)]).toEqual([true, false]);
});

test.each([
  ["chmod 0 a/p/.git", "chmod 755 a/p/.git"],
  ["chmod 555 a/p/.git", "chmod 755 a/p/.git"],
  ["chmod 400 a", "chmod 755 a"],
  ["chmod 311 .", "chmod 755 ."],
  ["echo /nowhere/.git > a/p/.git/gitdir", ":"],
  ["touch objects refs config", ":"],
])("`%s` in an earlier box does not leave a repository open", async (earlier, undo) => {
  const [runtime, top] = [await openRuntime(), join(repository(undefined, "", tempFolder("a/p")), "../..")];
  await runtime.run(inSh(earlier), { ...inPlace(top), check: true });
  const attack = `${undo}; cd a/p/.git; touch hooks/pre-commit; echo pre-commit > commondir`;
  await runtime.run(["sh", "-c", attack], inPlace(top)).catch((error) => expect(error.message).toMatch("chmod u+rwx"));
  expect(sh(top, `${undo}; cd a/p/.git; ls hooks; cat commondir || true`)).not.toMatch(/^pre-commit$/m);
});

test("what a box has left in a mount neither hangs the next start, nor leads it outside", async () => {
  const [runtime, top, outside] = [await openRuntime(), tempFolder(), repository()];
  const before = sh(outside, "ls -AR");
  const plant = `mkdir -p a/.git b c/.git; mkfifo a/.git/config b/.git; ln -s ${outside}/.git .git; ln -s hooks c/.git/hooks
    printf '[include]\\npath = config\\npath = ${outside}/new\\npath = /dev/zero\\n' > c/.git/config`;
  await runtime.run(inSh(plant), { ...inPlace(top), check: true });
  const box = await runtime.create(inPlace(top));
  await box.start();
  expect(sh(outside, "ls -AR")).toBe(before);
  await box.stop();
});

test("a guard is put back when the host replaces its file", async () => {
  const top = repository({ ".env": "KEY=old\n", "a.txt": "" });
  const box = await (await openRuntime()).create({ ...inPlace(top), hide: [`${top}/.env`] });
  await box.start();
  for (const round of [1, 2]) {
    sh(top, `git config round.number ${round}; echo KEY=new > draft; mv draft .env; rm -r .git/hooks .git/commondir`);
    const probe = `cat .env; git config round.number; for path in config hooks commondir; do [ -e .git/$path -a ! -w .git/$path ] || echo $path; done`;
    await expect.poll(async () => (await box.run(["sh", "-c", probe])).stdout).toBe(`${round}\n`);
  }
});

test("a part that is mounted read-only stays so when the host replaces it, and keeps its files hidden", async () => {
  const top = writeFiles(tempFolder(), { Makefile: "old", "tools/key": "old", open: "" });
  const parts = ["Makefile", "tools"].map((name) => ({ source: `${top}/${name}`, target: `/w/${name}`, mode: "ro" }));
  const mounts = [{ source: top, target: "/w" }, ...parts];
  const box = await (await openRuntime()).create({ mounts, cwd: "/w", hide: [`${top}/tools/key`] });
  const seen = async () => (await box.run(["sh", "-c", "cat Makefile tools/key; find * -writable"])).stdout;
  expect(await seen()).toBe("oldopen\n");
  sh(top, "mkdir draft; printf new | tee draft/key > file; rm -r tools; mv draft tools; mv file Makefile");
  await expect.poll(seen).toBe("newopen\n");
});

test("a box that moves its mount aside is still covered again", async () => {
  const top = writeFiles(tempFolder(), { ".env": "old", open: "open" });
  const box = await (await openRuntime()).create({
    mounts: [{ source: top, target: "/x/work" }],
    hide: [`${top}/.env`],
    user: 0,
  });
  await box.run(inSh("mv /x /y; mkdir /x; ln -s /dev /x/work"), { check: true });
  sh(top, "echo new > draft; mv draft .env");
  await expect.poll(async () => (await box.run(inSh("cd /y/work; cat .env open"))).stdout).toBe("open");
});

test("a box whose guard cannot be put back is ended, and says why", async () => {
  const [outer, inner] = [tempFolder(), repository()];
  const mounts = [
    { source: outer, target: "/work" },
    { source: inner, target: "/work/lib" },
  ];
  const box = await (await openRuntime()).create({ mounts, cmd: ["sleep", "999"] });
  await box.start();
  sh(inner, `rmdir ${outer}/lib; git config a.b c`);
  expect((await box.wait()).reason).toBe("killed");
  expect(String(await bytesOf((await box.logs()).stderr))).toMatch("could not be covered again");
});

test("hooks in a mounted subfolder are guarded, and so are the user's own git files", async () => {
  const top = repository(
    { "web/hooks/pre-commit": "", "web/gitconfig": "", "web/open": "" },
    "git config core.hooksPath web/hooks",
  );
  const { cli } = openAccount({}, { GIT_CONFIG_GLOBAL: `${top}/web/gitconfig` });
  expect((await cli(`run -v ${top}/web:/w -w /w -- find . -type f -writable`)).stdout).toBe("./open\n");
});

test("a box cannot make the files that the user's own git settings name and lack", async () => {
  const top = tempFolder();
  const { cli } = openAccount({
    ".gitconfig": `[include]\npath = ${top}/local\n[core]\nexcludesFile = ${top}/ignore\nhooksPath = ${top}/hooks\n`,
  });
  const script = "mkdir hooks; for path in local ignore hooks/pre-commit; do ln -s /etc $path && echo $path; done";
  const made = async (flags) => (await cli(`run ${flags} -v ${top}:/w -w /w -- sh -c`, [script])).stdout;
  expect(await made("--no-project-config")).toBe("");
  expect(await made("--writable-git")).toBe("local\nignore\nhooks/pre-commit\n");
});

test("a hidden file cannot be moved out from under a mount that lies over it", async () => {
  const runtime = await openRuntime();
  const seenNext = async (hides) => {
    const source = writeFiles(tempFolder(), { "app/data/key": "secret" });
    const mounts = [
      { source, target: "/work" },
      { source: tempFolder(), target: "/work/app/data" },
    ];
    const box = await runtime.create({ mounts, cwd: "/work", hide: hides ? [`${source}/app/data/key`] : [] });
    await box.run(["mv", "app", "moved"]);
    await box.restart();
    return (await box.run(["cat", "moved/data/key"])).stdout;
  };
  expect([await seenNext(false), await seenNext(true)]).toEqual(["secret", ""]);
});

test("a folder that the host makes anew is pinned again", async () => {
  const top = writeFiles(tempFolder(), { "app/.env": "old" });
  const box = await (await openRuntime()).create({ ...inPlace(top), hide: [`${top}/app/.env`] });
  await box.start();
  sh(top, "mkdir draft; echo new > draft/.env; rm -r app; mv draft app");
  await expect.poll(async () => (await box.run(["cat", "app/.env"])).stdout).toBe("");
  expect((await box.run(["mv", "app", "moved"])).stderr).toMatch("busy");
});

test("the stand-ins last as long as any box needs them, and git on the host works meanwhile", async () => {
  const [runtime, top] = [await openRuntime(), repository(undefined, SUBMODULE)];
  const listing = () => sh(top, "ls -A .git .git/modules/lib/one");
  const before = listing();
  const boxes = [await runtime.create(inPlace(top)), await runtime.create(inPlace(top))];
  for (const box of boxes) await box.start();
  await boxes[0].stop();
  expect((await boxes[1].run(inSh("echo .. > .git/commondir"))).stderr).toMatch("Read-only");
  expect(
    sh(top, "git status --short; git -C lib/one rev-parse --show-toplevel; git fsck; git worktree list | wc -l"),
  ).toBe(`${top}/lib/one\n1\n`);
  await boxes[1].kill();
  expect(listing()).toBe(before);

  fs.writeFileSync(`${top}/.git/commondir`, "./\n"); // as after a crash
  await runtime.run(["true"], inPlace(top));
  expect(listing()).toBe(before);
});

test("git in a box cannot prune a worktree that it does not see", async () => {
  const [runtime, side] = [await openRuntime(), join(tempFolder(), "side")];
  const survives = async (writableGit) => {
    const top = repository(undefined, `rm -rf ${side}; git worktree add -q ${side}`);
    await runtime.run(["git", "worktree", "prune"], { ...inPlace(top), writableGit });
    return fs.existsSync(`${top}/.git/worktrees/side/HEAD`);
  };
  expect([await survives(true), await survives(false)]).toEqual([false, true]);
});

test.each(["rw", "ro", "review"])("hidden files and folders are empty in a mount that is %s", async (mode) => {
  const files = { "app/.env": "secret", "keys/a": "secret", "real.env": "secret", open: "open" };
  const [runtime, source] = [await openRuntime(), writeFiles(tempFolder(), files)];
  fs.symlinkSync("real.env", `${source}/link.env`);
  const mounts = [{ source, target: "/work", mode }];
  const seen = async (hide, script) =>
    (await (await runtime.create({ mounts, hide, cwd: "/work" })).run(["sh", "-c", script])).stdout;
  expect(await seen([], "cat app/.env keys/a link.env open")).toBe("secretsecretsecretopen");
  const tries =
    "mv app moved; mv keys moved; rm app/.env; find /dev/.holdfast -type f; ln app/.env hard; echo x > app/.env; cat */.env */a *.env hard open";
  expect(await seen([`${source}/app/.env`, "/work/keys", `${source}/link.env`], tries)).toBe("open");
  expect(sh(source, "cat app/.env keys/a")).toBe("secretsecret");
});

test("a path that would hide nothing is refused", async () => {
  const [runtime, source] = [await openRuntime(), tempFolder()];
  const hiding = (path) => runtime.create({ ...inPlace(source), hide: [path] });
  await expect(hiding(`${source}/.evn`)).rejects.toThrow(/does not exist/);
  await expect(hiding("/etc/passwd")).rejects.toThrow(/in no mounted folder/);
  await expect(hiding(source)).rejects.toThrow(/whole mount/);
});

test("inline files are there at every boot, read-only, and in forks", async () => {
  const box = await (await openRuntime()).create({ inlineFiles: { "/etc/app/settings": "é\n" } });
  const read = async (from) =>
    (await from.run(["sh", "-c", "echo x > /etc/app/settings; rm /etc/app/settings; cat /etc/app/settings"])).stdout;
  expect(await read(box)).toBe("é\n");
  await box.restart();
  expect([await read(box), await read(await box.fork())]).toEqual(["é\n", "é\n"]);
});

testWith("ssh-agent")("a box has the SSH agent only if it is given it, and finds the agent's successor", async () => {
  const [runtime, folder] = [await openRuntime(), tempFolder()];
  const socket = `${folder}/agent`;
  const startAgent = async (comment) => {
    fs.rmSync(socket, { force: true });
    await start(["ssh-agent", "-D", "-a", socket]).stdout.until("Agent pid");
    sh(
      folder,
      `ssh-keygen -qt ed25519 -N "" -C ${comment} -f ${comment}; SSH_AUTH_SOCK=${socket} ssh-add -q ${comment}`,
    );
  };
  await startAgent("first");
  const box = await runtime.create({ sshAgent: socket });
  expect((await box.run(["ssh-add", "-l"])).stdout).toMatch(" first ");
  expect((await runtime.run(["ssh-add", "-l"], { env: { SSH_AUTH_SOCK: socket } })).exitCode).toBe(2);
  await startAgent("second");
  expect(
    (await box.run(inSh("for n in $(seq 40); do ssh-add -l & done; wait"))).stdout.match(/ second /g),
  ).toHaveLength(40);
});

test("an SSH agent whose socket the box could turn into a link to another is refused", async () => {
  const [runtime, source, elsewhere] = [await openRuntime(), tempFolder(), tempFolder()];
  fs.symlinkSync(elsewhere, `${source}/link`);
  for (const sshAgent of [`${source}/agent`, `${source}/link/agent`]) {
    await runtime.create({ sshAgent, mounts: [{ source, target: "/work", mode: "ro" }] });
    await expect(runtime.create({ sshAgent, ...inPlace(source) })).rejects.toThrow(/could replace .* read-only/);
  }
});
