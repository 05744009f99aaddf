// Where the tools run: the sandboxes, reviews, images, and boxes that exist.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { imageWith } from "../images/support.ts";
import { repository, sh } from "../support/git.ts";
import {
  openRuntime,
  processesWith,
  ROOT,
  tempFolder,
  tempHome,
  testWith,
  uniqueSeconds,
  writeFiles,
} from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { serve } from "../support/servers.ts";
import { failureOf } from "../support/streams.ts";
import { KEY, openAgent, run, UNBOXED } from "./support/agent.ts";
import { bash, call } from "./support/model.ts";

const write = (path, content = "x\n") => call("write", { path, content });
const boxesOf = async (home) => (await (await openRuntime(home)).list()).map(({ name, status }) => `${name} ${status}`);
const TESTBED = [
  "testbed/",
  { path: "testbed/a.txt", contents: "old\n" },
  { path: "testbed/AGENTS.md", contents: "Of the image.\n" },
];

testWith("git")("a model mends a failing test in a real repository, in a box", async () => {
  const workspace = repository({
    "AGENTS.md": "Run the tests with `node --test`.\n",
    "src/mean.js": "exports.mean = (list) => list.reduce((sum, each) => sum + each, 0) / (list.length - 1);\r\n",
    "test/mean.test.js": `require("node:test")("mean", () => require("node:assert").equal(require("../src/mean").mean([1, 2, 3]), 2));\n`,
  });
  // Each step goes only by what the agent has told the model.
  const last = ({ body }) => body.messages.at(-1).content;
  const runTests = ({ body }) => bash(/`(.*)`/.exec(body.messages[0].content.split("AGENTS.md")[1])[1]);
  let path = "";
  const steps = [
    runTests,
    (request) =>
      call("search", { pattern: `exports\\.${/not ok \d+ - (\w+)|✖ (\w+)/.exec(last(request)).slice(1).join("")}` }),
    (request) => {
      [path] = last(request).split(":");
      return call("read", { path });
    },
    (request) =>
      call("edit", {
        path,
        edits: [{ oldText: /\(list.length - 1\)/.exec(last(request))[0], newText: "list.length" }],
      }),
    runTests,
    (request) =>
      /fail 0/.test(last(request)) ? bash("git commit -qam 'Divide by the length' && hostname") : "It still fails.",
    "Mended.",
  ];
  const agent = await openAgent(steps, { workspace });
  writeFiles(agent.account, { ".gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n" });
  const { status, results } = await agent.exec("--auto Make the tests pass");

  expect(results.map((result) => result.status)).toEqual(["error", ...Array(5).fill("success")]);
  expect([status, results[5].output]).toEqual([0, "holdfast\n"]);
  expect(agent.read("src/mean.js")).toMatch(/\/ list\.length;\r\n$/);
  execFileSync(process.execPath, ["--test"], { cwd: workspace });
  expect(`${sh(workspace, "git log -1 --format='%an: %s'; git status --short")}`.trim()).toBe(
    "Ada: Divide by the length",
  );
  expect(await boxesOf(agent.boxes)).toEqual([]);
});

test("--auto alone means a box: no other file, no network, and no key even in /proc", async () => {
  const outside = writeFiles(tempFolder(), { secret: "private" });
  const { port } = await serve(createServer((_, response) => response.end("reached")));
  const calls = [
    call("read", { path: `${outside}/secret` }),
    bash(`echo x > ${outside}/made`),
    bash(`exec 3<>/dev/tcp/127.0.0.1/${port} && printf 'GET / HTTP/1.0\\n\\n' | sed 's/$/\\r/' >&3 && cat <&3`),
    bash("cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -c ^MY_KEY="),
    write("inside"),
  ];
  const agent = await openAgent([({ body }) => (body.messages.length > 2 ? "Done." : calls)]);
  const statuses = async (...flags) =>
    (await agent.exec("--auto", ...flags, "go")).results.map(({ status }) => status[0]).join("");
  expect(await statuses()).toBe("eeees");
  expect([agent.read("inside"), fs.readdirSync(outside)]).toEqual(["x\n", ["secret"]]);
  expect(await statuses(`--host-port ${port} -e MY_KEY`)).toBe("eeses");
  expect(await statuses(UNBOXED)).toBe("sssss");
});

test("what was denied is told, with the flag that allows it, and so is a changed file that the host runs", async () => {
  const agent = await openAgent([[bash("exec 3<>/dev/tcp/packages.test/443"), write(".envrc")], "Done."]);
  const { stderr } = await agent.exec("--auto --allow other.test go");
  expect(stderr).toContain("To allow it: --allow packages.test");
  expect(stderr).toContain(".envrc");
  expect(agent.requests[0].text).toContain("among them other.test");
});

test("read-only lets nothing change the workspace", async () => {
  const { results, requests, has } = await run([[write("a"), bash("touch b"), bash("touch /tmp/c; cat d")], "Done."], {
    sandbox: "read-only",
    files: { d: "text" },
  });
  expect(results).toMatchObject([
    { denial: expect.stringContaining("read-only") },
    { output: expect.stringContaining("Read-only") },
    { output: "text" },
  ]);
  expect([has("a"), has("b"), requests[0].body.tools.length]).toEqual([false, false, 4]);
});

test("the box can neither read nor change the agent's own files in the workspace", async () => {
  const agent = await openAgent([
    ({ body }) =>
      body.messages.length > 2
        ? "Done."
        : [
            bash("cat own/c.toml own/servers.json; ls state"),
            write("own/servers.json"),
            write("state/mcp.json"),
            bash("mv own other"),
          ],
  ]);
  const config = fs.readFileSync(agent.configFile, "utf8").replace('api_key_env = "MY_KEY"', `api_key = "${KEY}"`);
  writeFiles(agent.workspace, { "own/c.toml": config, "own/servers.json": '{"env": {}}' });
  const env = {
    CODEWHALE_HOME: join(agent.workspace, "state"),
    HOLDFAST_MCP_CONFIG: join(agent.workspace, "own/servers.json"),
  };
  const results = async (...flags) =>
    (await agent.execWith({ env }, ["--config", join(agent.workspace, "own/c.toml")], "--auto", ...flags, "go"))
      .results;
  expect(await results()).toMatchObject([{ output: "[No output]" }, ...Array(3).fill({ status: "error" })]);
  expect(await results(UNBOXED)).toMatchObject([
    { output: expect.stringContaining("base_url") },
    ...Array(3).fill({ status: "success" }),
  ]);
});

test("if no box can be made, the run fails and nothing runs", async () => {
  const agent = await openAgent([bash("touch ran"), "Done."]);
  const { status, meta, events } = await agent.execWith(
    { env: { HOLDFAST_KEEPER: "/bin/false" } },
    "--auto --allow-sandbox-elevation go",
  );
  expect([status, meta.termination_reason, events.at(-1).type]).toEqual([1, "infrastructure_error", "done"]);
  expect([agent.requests, agent.has("ran"), await boxesOf(agent.boxes)]).toEqual([[], false, []]);
});

test("a home is no workspace, unless that is asked for", async () => {
  const agent = await openAgent(["Done."]);
  const inHome = (...flags) => agent.exec(["--workspace", agent.account], "--auto", ...flags, "go");
  expect((await inHome()).meta.error).toContain("--allow-home");
  expect((await inHome("--allow-home")).status).toBe(0);
});

test("a box that is removed under a run ends it", async () => {
  const home = tempHome();
  const box = await (await openRuntime(home)).create({ name: "mine" });
  const removing = async () => (await box.remove({ force: true })) ?? bash("true");
  const { reason, turns } = await run([removing], { sandbox: undefined, box: "mine", home });
  expect([reason, turns]).toEqual(["infrastructure_error", 1]);
});

test("--review leaves the folder alone, and a box to diff, resume in and apply", async () => {
  const agent = await openAgent([write("a.txt", "new\n"), "Done.", bash("cat a.txt"), "Done."], {
    files: { "a.txt": "old\n" },
  });
  const patch = join(agent.account, "out.patch");
  const { meta } = await agent.exec("--auto --review --patch-out", [patch], "go");
  expect([agent.read("a.txt"), fs.readFileSync(patch, "utf8")]).toEqual([
    "old\n",
    expect.stringContaining("-old\n+new\n"),
  ]);
  expect(await boxesOf(agent.boxes)).toEqual([`${meta.box} stopped`]);

  expect((await agent.exec("--auto --continue")).stderr).toContain("it ran with --review");
  expect(
    (await agent.exec("--auto --review --hide", [join(agent.workspace, "a.txt")], "--continue")).meta.error,
  ).toContain("other flags");
  // The box is this machine's, whichever gateway other commands act on.
  agent.variables.HOLDFAST_URL = "http://127.0.0.1:1";
  const resumed = await agent.plain("exec --auto --review --continue");
  expect(agent.requests.at(-1).body.messages.at(-1).content).toBe("new\n");
  expect(resumed.stderr).toContain(`HOLDFAST_URL=local holdfast apply ${meta.box}`);
  await openCli(agent.boxes)("apply", meta.box);
  expect(agent.read("a.txt")).toBe("new\n");

  expect((await agent.exec("--auto --review look")).meta.box).toBeUndefined();
  expect(await boxesOf(agent.boxes)).toHaveLength(1);
});

testWith("busybox", "git")(
  "--image, --workdir and --patch-out mount nothing, and write the patch even of a failed run",
  async () => {
    const calls = [
      call("search", { pattern: "old" }),
      write("a.txt", "new\n"),
      bash("cat /proc/mounts | grep -c holdfast-.*/work; mkdir d; echo b > d/b"),
    ];
    const agent = await openAgent([calls], { files: { "a.txt": "mine\n" } });
    const [image, patch] = [imageWith({ Entrypoint: ["false"] }, TESTBED), join(agent.account, "out.patch")];
    const { meta, results } = await agent.exec(
      `--auto --image ${image} --workdir /testbed --patch-out ${patch} --max-turns 1 go`,
    );
    expect(results.map(({ output }) => output)).toEqual(["a.txt:1:old", "Replaced a.txt (4 B).", "0\n"]);
    expect([meta.termination_reason, meta.patch_file, agent.read("a.txt")]).toEqual([
      "budget_exhausted",
      patch,
      "mine\n",
    ]);
    expect(agent.requests[0].text).toContain("Of the image.");

    const copy = writeFiles(tempFolder(), { "a.txt": "old\n" });
    expect(`${sh(copy, `git apply ${patch}; cat a.txt d/b`)}`.trim()).toBe("new\nb");
    expect(await boxesOf(agent.boxes)).toEqual([]);

    expect(
      (await agent.exec(`--auto --image ${image} --workdir /nowhere --patch-out ${patch} go`)).meta.error,
    ).toContain('no folder "/nowhere"');
    expect(fs.readFileSync(patch, "utf8")).toBe("");
    expect(await boxesOf(agent.boxes)).toEqual([]);
  },
);

testWith("git")("a session whose patch was written goes on from that patch", async () => {
  const home = tempHome();
  const base = await (await openRuntime(home)).create();
  await base.files.write("/tmp/testbed/a.txt", "old\n");
  await base.run(["git", "init", "/tmp"], { check: true });
  await base.snapshot("bed:1");
  const options = { sandbox: undefined, box: { image: "bed:1" }, workdir: "/tmp/testbed", patch: true, home };
  const first = await run([write("a.txt", "new\n"), "Done."], options);
  const elsewhere = run([], { ...options, workdir: "/tmp", resume: first.sessionId });
  expect((await failureOf(elsewhere)).message).toContain('--workdir "/tmp/testbed"');
  // As a kill leaves it, before the patch is applied.
  await (await openRuntime(home)).create({ name: `agent-${first.sessionId}`, image: "bed:1" });
  const second = await run([bash("cp a.txt b.txt"), "Done."], { ...options, resume: first.sessionId });
  expect(`${second.patch}`.match(/^\+.*/gm)).toEqual(["+++ b/a.txt", "+new", "+++ b/b.txt", "+new"]);
});

testWith("busybox")("commands in the background, silent or not, hold up neither a review nor a patch", async () => {
  const calls = [
    bash("sleep 999", { background: true }),
    bash("while echo; do :; done", { background: true }),
    write("a.txt"),
  ];
  const places = [{ review: true }, { box: { image: imageWith({}, TESTBED) }, workdir: "/testbed" }];
  for (const place of places) {
    const { error, patch, home } = await run([calls, "Done."], { sandbox: undefined, patch: true, ...place });
    expect([error, `${patch}`]).toEqual([null, expect.stringContaining("+++ b/a.txt")]);
    expect((await boxesOf(home)).join()).toMatch(place.review ? /^\S+ stopped$/ : /^$/);
  }
});

testWith("busybox")("--image alone has the workspace mounted", async () => {
  const { outputs, read } = await run([[bash("readlink /bin/sh; echo made > a")], "Done."], {
    sandbox: undefined,
    box: { image: imageWith() },
  });
  expect([outputs[0], read("a")]).toEqual([expect.stringContaining("busybox"), "made\n"]);
});

test("--box works in a box that exists, and takes only its own processes away", async () => {
  const [theirs, ours] = [uniqueSeconds(), uniqueSeconds()];
  const agent = await openAgent([[write("note"), bash(`setsid sleep ${ours} & pwd`)], "Done."]);
  const cli = openCli(agent.boxes);
  await cli("run -d --name dev -w /tmp/project -- sleep", theirs);
  const { status, results } = await agent.exec("--auto --box dev go");
  expect([status, results[1].output, (await cli("exec dev -- cat note")).stdout]).toEqual([0, "/tmp/project\n", "x\n"]);
  await expect.poll(() => [theirs, ours].map((seconds) => processesWith(seconds).length)).toEqual([1, 0]);
  expect((await agent.exec("--auto --box absent go")).meta.error).toContain('no box "absent"');
});

test("inside a box, it works with external-sandbox", async () => {
  const agent = await openAgent([bash("hostname"), "Done."]);
  const mounts = [ROOT, agent.account].map((source) => ({ source, target: source, mode: "ro" }));
  const words = `--config ${agent.configFile} exec --auto --sandbox external-sandbox go`.split(" ");
  const runtime = await openRuntime();
  const inner = await runtime.run(["node", join(ROOT, "entry/holdfast-agent.cjs"), ...words], {
    mounts,
    env: { MY_KEY: KEY },
    hostPorts: [agent.port],
  });
  expect([inner.exitCode, agent.requests[1].body.messages.at(-1).content]).toEqual([0, "holdfast\n"]);
});
