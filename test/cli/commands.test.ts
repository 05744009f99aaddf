import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { COMMAND_NAMES } from "../../src/cli/catalog.ts";
import { processesWith, tempFolder, uniqueSeconds, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { sh, untilFile } from "../support/streams.ts";

test("run passes both streams and the status on, and removes only an unnamed box", async () => {
  const cli = openCli();
  expect(await cli("run --", sh("echo out; echo err >&2; exit 7"))).toEqual({
    status: 7,
    stdout: "out\n",
    stderr: "err\n",
  });
  expect((await cli("run --name kept echo -n --name")).stdout).toBe("--name");
  await cli("run --name gone --rm -- true");
  expect(await cli.json("ls --json")).toMatchObject([{ name: "kept", status: "stopped", exitCode: 0 }]);
  expect(fs.readdirSync(join(cli.home, "boxes"))).toHaveLength(1);
});

test("run exits with 124 at a timeout, and with 126, 127 or 128 + n as a shell does", async () => {
  const cli = openCli();
  expect((await cli("run --timeout 20ms -- sleep 999")).status).toBe(124);
  expect((await cli("run -- /etc/passwd")).status).toBe(126);
  expect(await cli("run -- no-such-program")).toMatchObject({
    status: 127,
    stderr: expect.stringContaining("no-such-program"),
  });
  expect((await cli("run --", sh("kill -SEGV $$"))).status).toBe(139);
});

test("run takes variables, a folder, a user and mounts", async () => {
  const cwd = writeFiles(tempFolder(), {
    "vars.env": "\ufeffA=file\r\nB = two words \r\n",
    "in:put/data": "mounted\n",
  });
  const flags = "--env-file vars.env -e A=flag -e C -e UNSET -w /new/folder -u 1234:99 -v ./in:put:/data:ro";
  const script = sh(
    'echo "$A|$B|$C|$(printenv UNSET || echo unset)"; pwd; id -u; id -g; touch mine; cat /data/data; touch /data/new',
  );
  expect(await openCli().with({ cwd, env: { C: "inherited" } }, `run ${flags} --`, script)).toMatchObject({
    stdout: "flag|two words|inherited|unset\n/new/folder\n1234\n99\nmounted\n",
    stderr: expect.stringMatching(/^touch: .*data\/new.*Read-only.*\n$/),
  });
});

test("an env file is for the box alone, and never steers the CLI's own Node", async () => {
  const cwd = writeFiles(tempFolder(), {
    vars: "NODE_OPTIONS=--require=./hook.cjs",
    "hook.cjs": "console.log('hooked')",
  });
  const { stdout } = await openCli().with({ cwd }, "run --env-file vars -- printenv NODE_OPTIONS");
  expect(stdout).toBe("--require=./hook.cjs\n");
});

test("a report that cannot be written is a failure, unless its reader has left", async () => {
  const { shell } = openCli();
  expect(await shell("holdfast ls --json > /dev/full")).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("no space"),
  });
  expect(await shell("set -o pipefail; holdfast ls --json | true")).toMatchObject({ status: 0, stderr: "" });
});

test("--here in a folder that has been deleted says so", async () => {
  const script = 'rmdir "$PWD"; holdfast run --here -- true';
  expect((await openCli().shell(script, { cwd: tempFolder("gone") })).stderr).toContain("has been deleted");
});

test("a signal to an attach that waits for the start leaves the box as it was", async () => {
  const cli = openCli();
  await cli("create --name later --rm -- echo ran");
  const attach = cli.start("attach later");
  await expect.poll(async () => (await cli.json("inspect later")).generation).toBe(1);
  attach.child.kill("SIGTERM");
  expect([143, "SIGTERM"]).toContain((await attach.done).status);
  expect((await cli("start -a later")).stdout).toBe("ran\n");
});

test("pipelines behave", async () => {
  const { shell } = openCli();
  const sum = createHash("sha256").update(Buffer.alloc(50_000_000)).digest("hex");
  expect((await shell("head -c 50000000 /dev/zero | holdfast run -i -- sha256sum")).stdout).toBe(`${sum}  -\n`);
  expect(await shell("holdfast run -- yes | head -1; echo $PIPESTATUS")).toMatchObject({
    stdout: "y\n141\n",
    stderr: "",
  });
  expect(await shell("yes | holdfast run -i -- head -1")).toMatchObject({ stdout: "y\n", stderr: "" });
  expect((await shell("echo unread | { holdfast run -- cat; cat; }")).stdout).toBe("unread\n");
  expect((await shell("holdfast run -- head -c 30000000 /dev/zero | (sleep 1; wc -c)")).stdout).toBe("30000000\n");
  expect(await shell("holdfast run -- echo lost > /dev/full")).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("no space"),
  });
});

test.each(["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1"])("run and exec forward %s", async (signal) => {
  const cli = openCli();
  await cli("create --name idle");
  for (const how of ["run --", "exec idle --"]) {
    const script = `trap 'echo caught; exit 9' ${signal.slice(3)}; echo ready; while :; do sleep 1; done`;
    const { child, stdout, done } = cli.start(how, sh(script));
    await stdout.until("ready");
    child.kill(signal);
    expect(await done).toMatchObject({ status: 9, stdout: "ready\ncaught\n" });
  }
});

test("a foreground box goes with a killed CLI", async () => {
  const [cli, seconds] = [openCli(), uniqueSeconds()];
  const { child, stdout } = cli.start("run --", [...sh('echo ready; exec sleep "$0"'), seconds]);
  await stdout.until("ready");
  child.kill("SIGKILL");
  await expect.poll(() => processesWith(seconds)).toEqual([]);
  await expect.poll(() => cli.json("ls --json")).toEqual([]);
});

test("a detached box is listed, inspected, followed, waited for and removed", async () => {
  const cli = openCli();
  const script = sh(`echo one; ${untilFile("/tmp/go")}; echo two; exit 9`);
  const id = (await cli("run -d --name job --label team=a --", script)).stdout.trim();
  expect((await cli("ps")).stdout).toMatch(new RegExp(`^ID +NAME.*\\n${id} +job +system +running +\\d+s ago +sh -c`));
  expect(await cli.json(`inspect ${id}`)).toMatchObject({
    name: "job",
    labels: { team: "a" },
    processes: [{ id: "main" }],
  });
  expect(await cli("rm job")).toMatchObject({ status: 125, stderr: expect.stringContaining("--force") });

  const follower = cli.start("logs -f job");
  await follower.stdout.until("one");
  await cli("exec -d job -- touch /tmp/go");
  expect(await cli("wait job")).toMatchObject({ status: 0, stdout: "9\n" });
  expect(await follower.done).toMatchObject({ status: 0, stdout: "one\ntwo\n" });
  expect((await cli("logs job")).stdout).toBe("one\ntwo\n");
  expect(await cli("attach job")).toMatchObject({ status: 125, stderr: expect.stringMatching(/attach.*stopped/) });
  expect(await cli("exec job -- true")).toMatchObject({ status: 125, stderr: expect.stringContaining("not running") });
  expect(await cli("start -a job")).toMatchObject({ status: 9, stdout: "one\ntwo\n" });
  expect(await cli("rm job")).toMatchObject({ status: 0, stdout: "job\n" });
});

test("attach says how much output it missed, and leaves stdin open when it has none to give", async () => {
  const cli = openCli();
  await cli("run -d -i --name loud --", sh("head -c 2097152 /dev/zero; touch /tmp/written; read word; exit $word"));
  await cli("exec loud --", sh(untilFile("/tmp/written")));
  const watcher = cli.start("attach loud");
  watcher.child.stdin.end();
  await watcher.stderr.until("\n");
  expect((await cli.with({ input: "5\n" }, "attach loud")).status).toBe(5);
  const { status, stdout, stderr } = await watcher.done;
  expect([status, stdout.length, stderr]).toEqual([5, 1048576, "[holdfast] stdout output dropped: 1048576 bytes\n"]);
});

test("a box that exec or start boots stays up, and is stopped, restarted and killed", async () => {
  const cli = openCli();
  const state = () => cli.json("inspect dev");
  await cli("run --name dev --", sh("trap '' TERM; test -e ran && sleep 999; touch ran"));
  await cli("start dev");
  expect((await cli.with({ input: "piped" }, "exec dev -i -w /tmp --", sh("cat; pwd"))).stdout).toBe("piped/tmp\n");
  await cli("restart --grace 10ms dev");
  expect(await state()).toMatchObject({ status: "running", generation: 3, detach: true });
  await cli("kill dev");
  expect(await state()).toMatchObject({ reason: "killed", exitCode: 137 });
  expect(await cli("stop -t 1 dev")).toMatchObject({ status: 0, stdout: "dev\n" });
  expect((await cli("kill dev")).status).toBe(125);

  await cli("create --name idle");
  const id = (await cli("exec -d -i idle -- cat")).stdout.trim();
  expect(await cli.with({ input: "later" }, `attach idle ${id}`)).toMatchObject({ status: 0, stdout: "later" });
});

test("ls and rm choose by label, and one failure does not stop the rest", async () => {
  const cli = openCli();
  for (const [name, label] of Object.entries({ a: "team=x", b: "team=x", c: "team=y", d: "other" })) {
    await cli(`create --name ${name} --label ${label}`);
  }
  const names = async (flags) => (await cli.json(`ls --json ${flags}`)).map(({ name }) => name);
  expect([await names("--label team=x"), await names("--label team")]).toEqual([
    ["a", "b"],
    ["a", "b", "c"],
  ]);
  expect((await cli("rm --label team=x")).stdout).toBe("a\nb\n");
  expect(await cli("rm absent c")).toMatchObject({
    status: 125,
    stdout: "c\n",
    stderr: expect.stringContaining("absent"),
  });
  expect(await names("-a")).toEqual(["d"]);
});

test("users' text cannot drive the terminal", async () => {
  const [cli, hostile] = [openCli(), "\x1b]0;title\x07\u009b2J\n"];
  await cli("create --name odd --label", [`k=${hostile}`], "--", ["echo", hostile]);
  for (const words of [["ls"], ["inspect", "odd"], ["inspect", hostile], [hostile]]) {
    const { stdout, stderr } = await cli(words);
    expect(stdout + stderr).toContain("title");
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  }
  expect((await cli.json("inspect odd")).labels.k).toBe(hostile);
});

test.each([
  ["frobnicate", /no command "frobnicate". `holdfast --help` lists/],
  ["run", /Give a command/],
  ["run --nope -- true", /no flag "--nope".*--help/],
  ["run --name -- true", /--name needs a value/],
  ["run --name ../x -- true", /cannot name a box/],
  ["run -t -- true", /-t needs a terminal/],
  ["run --timeout 5 -- true", /with a unit/],
  ["run -v /absent:/x -- true", /"\/absent": it does not exist/],
  ["run -v /usr:x -- true", /HOST:BOX/],
  ["run -v /usr:/x:rx -- true", /"rw", "ro" or "review"/],
  ["run -v /usr/share:/usr/absent --name once -- true", /mount on \/usr\/absent.*must exist/],
  ["run -w relative -- true", /absolute path/],
  ["run -u stranger -- true", /no user "stranger"/],
  ["run --env-file /absent -- true", /env file "\/absent".*no such file/],
  ["run --env-file /dev/zero -- true", /over 1 MiB/],
  ["exec absent -- true", /no box "absent"/],
  ["stop", /Too few arguments/],
  ["rm", /Name the boxes/],
  ["cp a b", /BOX:PATH/],
])("`holdfast %s` is refused with the way out, and leaves nothing", async (line, message) => {
  const cli = openCli();
  expect(await cli(line)).toEqual({ status: 125, stdout: "", stderr: expect.stringMatching(message) });
  expect(await cli.json("ls --json")).toEqual([]);
});

test("every command has help", async () => {
  const cli = openCli();
  const names = (await cli("--help")).stdout.match(/^ {2}[\w-]+/gm).map((name) => name.trim());
  expect(names).toEqual(COMMAND_NAMES);
  for (const name of names) expect((await cli(name, "--help")).stdout).toContain(`Usage: holdfast ${name}`);
  expect((await cli("--version")).stdout).toMatch(/^\d+\.\d+\.\d+\n$/);
});
