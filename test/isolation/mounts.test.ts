// What a box can do to the host through the folders that it is given.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { isRoot, openRuntime, tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { failureOf, sh } from "../support/streams.ts";

// After a restart, the way to /deep/data passes through a link that the mount itself then covers.
const BEND_THE_WAY = sh("mv /deep /old; mkdir -p /m/data; ln -s /m /m/data/l; ln -s /m/data/l /deep");

test("what a box writes to a mount belongs to the folder's owner", async () => {
  const source = tempFolder();
  if (isRoot) fs.chownSync(source, 1234, 4321);
  const runtime = await openRuntime();
  for (const user of [undefined, "root", 77]) {
    await runtime.run(sh(`mkdir /mnt/${user}`), { user, mounts: [{ source, target: "/mnt" }], check: true });
    const [made, folder] = [fs.statSync(join(source, String(user))), fs.statSync(source)];
    expect([made.uid, made.gid]).toEqual([folder.uid, folder.gid]);
  }
});

test("a link that a box plants leads no later mount to the host", async () => {
  const [project, secrets] = [tempFolder(), writeFiles(tempFolder(), { key: "secret" })];
  fs.mkdirSync(join(project, "data"));
  const mounts = [
    { source: project, target: "/project" },
    { source: join(project, "data"), target: "/deep/data" },
  ];
  const box = await (await openRuntime()).create({ mounts });
  await box.run(sh(`rmdir /project/data && ln -s ${secrets} /project/data`), { check: true });
  expect(fs.readdirSync(join(project, "data"))).toEqual(["key"]);
  expect((await failureOf(box.restart())).message).toMatch(/mount source.*symbolic link/s);
});

test("a box cannot move Holdfast's home aside, and put its own in that place", async () => {
  const home = tempHome("project/.cache/state");
  const source = writeFiles(join(home, "../.."), { "other/file": "" });
  const box = await (await openRuntime(home)).create({ user: "root", mounts: [{ source, target: "/mnt" }] });
  expect((await box.run(sh("mv /mnt/other /mnt/moved && touch /mnt/.cache/new"))).exitCode).toBe(0);
  expect((await box.run(sh("mv /mnt/.cache /mnt/aside"))).stderr).toContain("busy");
});

test("a mount within the hidden home shows nothing else there, and leaves nothing there", async () => {
  const home = tempHome("project/state");
  const mounts = [
    { source: dirname(home), target: "/mnt" },
    { source: writeFiles(tempFolder(), { file: "" }), target: "/mnt/state/a/b", mode: "ro" },
  ];
  const { stdout } = await (await openRuntime(home)).run(sh("ls /mnt/state; ls /mnt/state/a/b"), { mounts });
  expect(stdout).toBe("a\nfile\n");
  expect(fs.readdirSync(home)).not.toContain("a");
});

test("a box cannot move a read-only mount's folder aside within a writable one", async () => {
  const source = writeFiles(tempFolder(), { ".git/hooks/check": "", "src/file": "" });
  const mounts = [
    { source: join(source, ".git/hooks"), target: "/work/.git/hooks", mode: "ro" },
    { source, target: "/work" },
  ];
  const box = await (await openRuntime()).create({ user: "root", cwd: "/work", mounts });
  expect((await box.run(sh("mv src lib && touch .git/index"))).exitCode).toBe(0);
  expect((await box.run(sh("mv .git .aside; mkdir -p .git/hooks; touch .git/hooks/evil"))).exitCode).toBe(1);
  expect(fs.readdirSync(join(source, ".git/hooks"))).toEqual(["check"]);
});

test("links from an earlier generation uncover nothing in a mount", async () => {
  const home = tempHome("project/state");
  const source = writeFiles(dirname(home), { "keys/key": "" });
  const mounts = [
    { source, target: "/deep/data", mode: "ro" },
    { source: tempFolder(), target: "/deep/data/keys", mode: "ro" },
  ];
  const box = await (await openRuntime(home)).create({ user: "root", mounts });
  await box.run(BEND_THE_WAY, { check: true });
  await box.restart();
  expect((await box.run(sh("find /m/data | sort"))).stdout).toBe("/m/data\n/m/data/keys\n/m/data/state\n");
});

test.each(["/", "/dev", "/proc/sys"])("a link cannot lead a mount onto %s", async (path) => {
  const mounts = [{ source: tempFolder(), target: "/deep/data" }];
  const runtime = await openRuntime();
  const box = await runtime.create({ user: "root", mounts });
  await box.run(sh(`mv /deep /old; mkdir /deep; ln -s ${path} /deep/data`), { check: true });
  expect((await failureOf(box.restart())).message).toContain("symbolic link");

  // Its files are still within reach, and so is the cure.
  await box.files.remove("/deep/data");
  await (await runtime.get(box.id)).start();
});

test("a link that a box plants on PATH shows the next box nothing but programs", async () => {
  const files = {
    "other/run": "#!/bin/sh\necho ran",
    "other/.env": "secret",
    "app/node_modules/x": "",
    "app/env/x": "",
  };
  const home = writeFiles(tempFolder(), files);
  const look = (entry) => {
    const cli = openCli(undefined, { HOME: home, PATH: `${home}/${entry}:${dirname(process.execPath)}:/usr/bin:/bin` });
    return cli("run --", sh("run; cat ~/other/.env")).then(({ stdout }) => stdout);
  };
  for (const link of ["app/node_modules/.bin", "app/env/bin"]) fs.symlinkSync(join(home, "other"), join(home, link));
  expect([await look("other"), await look("app/env/bin"), await look("app/node_modules/.bin")]).toEqual([
    "ran\nsecret",
    "ran\n",
    "",
  ]);
});

test("the folders where a tool's servers keep their sockets are hidden", async () => {
  const prefix = writeFiles(tempFolder("db-1.2"), { "bin/db": "#!/bin/sh", "conf/file": "", "run/socket": "" });
  const cli = openCli(undefined, { PATH: `${prefix}/bin:${process.env.PATH}` });
  expect((await cli("run -w", [prefix], "--", sh("find . -type f | sort"))).stdout).toBe("./bin/db\n./conf/file\n");

  const inner = writeFiles(join(prefix, "run/inner"), { mine: "" });
  expect((await cli.with({ cwd: inner }, "run --here -- find .. -type f")).stdout).toBe("../inner/mine\n");
});

test("what is hidden in a mount is hidden among the tools too", async () => {
  const prefix = writeFiles(tempFolder("app-1.2"), { "bin/app": "#!/bin/sh", ".env": "secret", open: "open" });
  const cli = openCli(undefined, { PATH: `${prefix}/bin:${process.env.PATH}` });
  const seen = async (flags) => (await cli(`run ${flags} -- cat ${prefix}/.env ${prefix}/open`)).stdout;
  expect(await seen(`-v ${prefix}:/work`)).toBe("secretopen");
  expect(await seen(`-v ${prefix}:/work --hide /work/.env`)).toBe("open");
  expect(await seen(`-v ${dirname(prefix)}:/work --hide ${prefix}`)).toBe("");
});

test("cp follows no link in a writable mount, even one that stays in it", async () => {
  const [cli, cwd, victim] = [
    openCli(),
    writeFiles(tempFolder(), { "real/file": "" }),
    writeFiles(tempFolder(), { key: "" }),
  ];
  await cli.with({ cwd }, "run --name b --here --", sh(`touch /tmp/f; ln -s ${victim} out; ln -s real in`));
  fs.symlinkSync(`${cwd}/real`, `${victim}/own`);
  expect((await cli.with({ cwd }, `cp b:/tmp/f ${victim}/own/`)).status).toBe(0);
  for (const line of ["cp b:/tmp/f in/", "cp b:/tmp/f out/", "cp b:/tmp/f out/f", "cp out/key b:/tmp"]) {
    expect((await cli.with({ cwd }, line)).stderr).toContain("the box may have made it");
  }
  expect(fs.readdirSync(victim)).toEqual(["key", "own"]);
});

if (isRoot) {
  test("a folder that shuts the box out of the home is hidden, in case it opens later", async () => {
    const home = tempHome("top/locked/deep/state");
    const [source, locked] = [join(home, "../../.."), join(home, "../..")];
    fs.chownSync(locked, 70000, 70000);
    fs.chmodSync(locked, 0o700);
    const box = await (await openRuntime(home)).create({ mounts: [{ source, target: "/mnt", mode: "ro" }] });
    await box.start();
    fs.chmodSync(locked, 0o755);
    expect((await box.run(["find", "/mnt"])).stdout).toBe("/mnt\n/mnt/locked\n");
  });

  test("a home that another user has got into first is refused", async () => {
    const [shared, seized] = [tempHome(), tempHome()];
    for (const home of [shared, seized]) fs.chmodSync(home, 0o1777);
    fs.mkdirSync(join(seized, "bin"));
    fs.chownSync(join(seized, "bin"), 65534, 65534);
    expect((await openCli(shared)("run -- true")).status).toBe(0);
    expect((await openCli(seized)("run -- true")).stderr).toContain("belongs to another user");
  });
}
