// What a newcomer types by mistake or by habit, and what they are told.
import { expect, test } from "vitest";
import { allCommands, COMMAND_NAMES, findCommand } from "../../src/cli/catalog.ts";
import { unknownCommand } from "../../src/cli/slips.ts";
import { writeFiles } from "../support/machine.ts";
import { freePort } from "../support/ports.js";
import { openCli } from "../support/programs.ts";
import { sh } from "../support/streams.ts";

test.each([
  ["attahc", /Did you mean `holdfast attach`\?$/],
  ["list", /Did you mean `holdfast ls`\?$/],
  ["image", /`holdfast images`/],
  ["--json", /^Give the command first/],
  ["constructor", /`holdfast --help` lists those there are.$/],
])("the command %s is answered with the way to the right one", (word, message) => {
  expect(unknownCommand("holdfast", word, COMMAND_NAMES).message).toMatch(message);
});

test.each([
  ["workspace craete", /Did you mean `holdfast workspace create`\?/],
  ["workspace port delete", /Did you mean `holdfast workspace port rm`\?/],
  ["workspace logs dev", /`holdfast logs` takes a workspace's name/],
  ["volume toString", /`holdfast volume --help` lists/],
  ["run --polcy=hush true", /^There is no flag "--polcy". Did you mean --policy\? See `holdfast run --help`.$/],
  ["run -name web true", /Did you mean --name\?/],
  ["run --network host true", /Did you mean --allow\?/],
  ["kill -9 web", /Did you mean --signal\?/],
  ["workspace rm dev --force", /Did you mean --yes\?/],
  ["ls --zzz", /"--zzz". See/],
])("`holdfast %s` is offered the near word", async (line, message) => {
  const [name, ...args] = line.split(" ");
  await expect((await findCommand(name)).run(name, args)).rejects.toThrow(message);
});

test("a flag has one short form and one kind of value wherever it is, and every list has --json and --quiet", async () => {
  const leaves = (path, { commands, flags }) =>
    commands
      ? Object.entries(commands).flatMap(([name, each]) => leaves(`${path} ${name}`, each))
      : [{ path, flags: flags ?? {} }];
  // The headless agent's flags are CodeWhale's.
  const { agent: _, ...commands } = await allCommands();
  const all = leaves("holdfast", { commands });
  const shapes = new Map();
  for (const { flags } of all)
    for (const [name, { short = "", value }] of Object.entries(flags))
      shapes.set(name, new Set([...(shapes.get(name) ?? []), `${short}${value ? "=" : ""}`]));
  const uneven = [...shapes].filter(([, { size }]) => size > 1).map(([name]) => name);
  // Docker's `stop -t`, and three that say yes or no in one place and which in another.
  expect(uneven.sort()).toEqual(["kubernetes", "platform-admin", "provider", "timeout"]);
  // A worktree or a port is known only with its place, so a bare list of them is of no use.
  const lists = all.filter(({ path }) => /(?<!worktree|port) ls$/.test(path));
  expect(lists.length).toBeGreaterThan(9);
  expect(lists.filter(({ flags }) => !flags.json || !flags.quiet)).toEqual([]);
});

test("a group shows its help when it is given no command, and help goes as deep as it is asked", async () => {
  const cli = openCli();
  expect(await Promise.all([cli("term"), cli("help workspace port add"), cli("term help rm")])).toMatchObject([
    { status: 0, stdout: expect.stringMatching(/^ {2}close .*\(also: rm\)$/m) },
    { status: 0, stdout: expect.stringContaining("Usage: holdfast workspace port add [FLAGS] NAME PORT") },
    { status: 0, stdout: expect.stringContaining("Usage: holdfast term rm [FLAGS] ID") },
  ]);
});

test("an image or a whole line in place of a command, or a flag after it, is explained, and a mistyped box is named", async () => {
  const cli = openCli();
  const [image, line, late, other] = await Promise.all([
    cli("run debian:12 ls"),
    cli("run", ["ls -l | wc"]),
    cli("run false --here"),
    cli("run --name server --", sh("exit 127"), "--here"),
  ]);
  expect([image, line, late, other]).toMatchObject([
    { status: 127, stderr: expect.stringContaining("--image debian:12") },
    { status: 127, stderr: expect.stringContaining("-- sh -c 'ls -l | wc'") },
    { status: 1, stderr: expect.stringContaining("--here went to the command") },
    { status: 127, stderr: "" },
  ]);
  expect((await cli("logs sevrer")).stderr).toMatch(/no box "sevrer". Did you mean "server"\?/);
});

test("logs --tail starts at each stream's last lines, says nothing of what fell before them, and follows on", async () => {
  const cli = openCli();
  const script =
    "seq 300000; printf 'a\\nb\\nc' >&2; touch /tmp/said; until [ -e /tmp/go ]; do sleep 0.02; done; echo end";
  await cli("run -d --name job --", sh(script));
  await cli("exec job --", sh("until [ -e /tmp/said ]; do sleep 0.02; done"));
  await expect.poll(() => cli("logs -n 2 job")).toEqual({ status: 0, stdout: "299999\n300000\n", stderr: "b\nc" });
  const follower = cli.start("logs -f --tail 1 job");
  await follower.stdout.until(/300000/);
  await cli("exec job -- touch /tmp/go");
  expect(await follower.done).toEqual({ status: 0, stdout: "300000\nend\n", stderr: "c" });
  expect(await cli("logs --tail 0 job")).toEqual({ status: 0, stdout: "", stderr: "" });
});

test("an exec says so when its whole box is killed under it", async () => {
  const cli = openCli();
  await cli("run -d --name dev");
  const exec = cli.start("exec dev --", sh("echo up; sleep 999"));
  await exec.stdout.until(/up/);
  process.kill((await cli.json("inspect dev")).pid, "SIGKILL");
  expect(await exec.done).toMatchObject({ status: 137, stderr: expect.stringContaining('"dev" has stopped') });
});

test("someone whose gateway is down is told how to reach this machine's boxes", async () => {
  const cli = openCli();
  const login = { version: 1, url: `http://127.0.0.1:${await freePort()}`, token: `hf_${"a".repeat(43)}`, org: null };
  writeFiles(cli.home, { "keys/login.json": JSON.stringify(login) });
  expect((await cli("ls")).stderr).toMatch(/Cannot reach the gateway.*HOLDFAST_URL=local/);
});
