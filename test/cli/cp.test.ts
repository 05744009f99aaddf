import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { sh } from "../support/streams.ts";

const SURVEY =
  "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -printf '%p %Ts\\n' -exec cksum {} + | sort";

async function withBox() {
  const cli = openCli();
  await cli("create --name b -w /tmp");
  return { cli, host: tempFolder() };
}

test("a folder goes in and comes out with its modes, times, links and odd names", async () => {
  const { cli, host } = await withBox();
  const tree = writeFiles(join(host, "tree"), { "bin/run": "#!/bin/sh", "é a/ b\n": "odd", empty: "", "shut/in": "x" });
  fs.writeFileSync(Buffer.from(`${tree}/\xff\xfe`, "latin1"), Buffer.alloc(700_000, "data"), { mode: 0o600 });
  fs.symlinkSync("bin/run", join(tree, "relative"));
  fs.symlinkSync("/absent", join(tree, "dangling"));
  fs.utimesSync(join(tree, "empty"), 1e9, 1e9);
  fs.chmodSync(join(tree, "shut"), 0o555);
  const survey = async (cwd) => (await start(sh(SURVEY), { cwd, env: { LC_ALL: "C" } }).done).stdout;

  expect(await cli("cp", [tree], "b:copy")).toEqual({ status: 0, stdout: "", stderr: "" });
  expect((await cli.json("inspect b")).status).toBe("created");
  expect((await cli("exec -w copy -e LC_ALL=C b --", sh(SURVEY))).stdout).toBe(await survey(tree));
  for (const _again of [false, true]) expect((await cli("cp b:/tmp/copy/.", [join(host, "back")])).stderr).toBe("");
  expect(await survey(join(host, "back"))).toBe(await survey(tree));
});

test("a source goes into a folder that exists, and otherwise takes the destination's name", async () => {
  const { cli, host } = await withBox();
  const cp = (line) => cli.with({ cwd: writeFiles(host, { "dir/file": "x" }) }, `cp ${line}`);
  for (const line of ["dir b:new", "dir b:new", "dir/file b:renamed", "dir/file b:new/dir/", "dir/. b:/tmp"]) {
    expect((await cp(line)).stderr).toBe("");
  }
  const { stdout } = await cli("exec b --", sh("find . -xdev -type f | sort"));
  expect(stdout).toBe("./file\n./new/dir/file\n./new/file\n./renamed\n");
  expect((await cp("dir b:renamed")).stderr).toContain("directory over");
  expect((await cp("b:absent out")).stderr).toContain("no such file");
});

test("special files are named and skipped, and setuid bits stay behind", async () => {
  const { cli, host } = await withBox();
  await cli("exec b --", sh("mkdir out; mkfifo out/pipe; touch out/tool; chmod 6755 out/tool"));
  expect(await cli("cp b:out", [host])).toMatchObject({ status: 0, stderr: expect.stringContaining("out/pipe") });
  expect(fs.readdirSync(join(host, "out"))).toEqual(["tool"]);
  expect(fs.statSync(join(host, "out/tool")).mode & 0o7777).toBe(0o755);
});

test.each(["running", "stopped"])("a link in a %s box never leads cp to read or write the host", async (state) => {
  const { cli, host } = await withBox();
  const victim = writeFiles(tempFolder(), { secret: "the host's" });
  const links = `ln -s ${victim} abs; ln -s ../../../../../../..${victim} rel; ln -s /proc/1/root${victim} proc`;
  await cli("exec b --", sh(`${links}; ln -s /proc/self/exe exe`));
  if (state === "stopped") await cli("stop b");
  writeFiles(host, { secret: "overwritten" });

  for (const link of ["abs", "rel", "proc"]) {
    expect((await cli(`cp b:${link}/secret`, [join(host, "stolen")])).status).toBe(125);
    await cli("cp", [join(host, "secret")], `b:${link}/secret`);
  }
  for (const link of ["abs", "exe"]) await cli(`cp b:${link}`, [host]);
  expect(fs.readdirSync(host).sort()).toEqual(["abs", "exe", "secret"]);
  expect(fs.lstatSync(join(host, "exe")).isSymbolicLink()).toBe(true);
  // The same link does lead there for a program on the host that follows it.
  expect(fs.readFileSync(join(host, "abs/secret"), "utf8")).toBe("the host's");
});

test("a link that one copy brings out does not redirect the next", async () => {
  const { cli, host } = await withBox();
  const victim = writeFiles(tempFolder(), { file: "the host's" });
  await cli("exec b --", sh(`mkdir out; ln -s ${victim}/file out/file; ln -s ${victim} out/dir`));
  await cli("cp b:out", [host]);
  await cli("exec b --", sh("rm out/*; echo evil > out/file"));
  expect((await cli("cp b:out/file", [join(host, "out/file")])).stderr).toContain("symbolic link");
  await cli("cp b:out", [host]);
  await cli("exec b --", sh("mkdir out/dir; echo evil > out/dir/file"));
  expect((await cli("cp b:out", [host])).status).toBe(125);
  expect(fs.readFileSync(join(host, "out/file"), "utf8")).toBe("evil\n");
  expect(fs.readFileSync(join(victim, "file"), "utf8")).toBe("the host's");
});
