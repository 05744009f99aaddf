// The flags and commands about the network.
import * as fs from "node:fs";
import { expect, test } from "vitest";
import { testWith } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import * as world from "./support/world.ts";

const { CURL, HOST, policyFile, policyFor, READ_ONLY, webServer } = world;

testWith("curl")("a foreground run lists what was denied, with a flag that then allows it", async () => {
  const [cli, { port }] = [openCli(), await webServer()];
  await webServer({ port: 80 });
  const fetching = ["curl", "-s", `${HOST}:${port}`, "web.public.test"];
  const { stdout, stderr, status } = await cli("run --", fetching);
  expect({ stdout, status, lines: stderr.split("\n") }).toEqual({
    stdout: "",
    status: 7,
    lines: [
      `[holdfast] denied: ${HOST}:${port} from ${CURL}. To allow it: --allow ${HOST}:${port}`,
      `[holdfast] denied: web.public.test:80 from ${CURL}. To allow it: --allow web.public.test`,
      "",
    ],
  });
  expect(await cli("run", ...stderr.match(/--allow .*/g), "--", fetching)).toEqual({
    stdout: "hellohello",
    stderr: "",
    status: 0,
  });
});

test("a program's name cannot write to the terminal", async () => {
  const cli = openCli();
  const script = `name=$(printf '/tmp/\\033]0;x\\007\\302\\233'); cp /bin/bash "$name"; "$name" -c ': </dev/tcp/a.test/1' 2>/dev/null`;
  const shown = [(await cli("run --name box -- sh -c", [script])).stderr, (await cli("logs --network box")).stdout];
  shown.push(Object.values(await cli("policy suggest box")).join(""));
  for (const text of shown) expect(text.replaceAll("\n", "")).toMatch(/^\P{Cc}*a\.test\P{Cc}*$/u);
});

testWith("curl")("allow, logs, suggest and set go round", async () => {
  const [cli, { port }] = [openCli(), await webServer()];
  const fetch = async (path, ...more) => (await cli("exec box -- curl -s", more, `${HOST}:${port}${path}`)).stdout;
  await cli("run -d --name box");
  const following = cli.start("logs -f --network box");
  expect((await cli(`exec box -- curl -s ${HOST}:${port}`)).stderr).toMatch(
    `To allow it: holdfast allow box ${HOST}:${port}\n`,
  );
  await following.stdout.until('"verdict":"deny"');
  expect(await cli(`allow box ${HOST}:${port}`)).toEqual({ status: 0, stdout: "", stderr: "" });
  expect(await fetch("/")).toBe("hello");

  await cli("policy set box", [policyFile(policyFor({ host: HOST, port, ...READ_ONLY }))]);
  expect([await fetch("/a"), await fetch("/b", "-dx")]).toEqual(["hello", expect.stringMatching(/policy_denied/)]);
  const suggested = policyFile((await cli("policy suggest box")).stdout);
  expect(await cli("policy set box", [suggested])).toEqual({ status: 0, stdout: "", stderr: "" });
  expect([await fetch("/a"), await fetch("/b", "-dx"), await fetch("/c")]).toEqual([
    "hello",
    "hello",
    expect.stringMatching(/policy_denied/),
  ]);

  await cli("stop box");
  const { stdout } = await following.done;
  expect(stdout).toBe((await cli("logs --network box")).stdout);
  expect(JSON.parse(stdout.trim().split("\n").at(-1))).toMatchObject({
    program: CURL,
    method: "GET",
    path: "/c",
    verdict: "deny",
  });
});

testWith("curl")("a denied call is named, to the program and to the user", async () => {
  const { port, requests } = await webServer();
  const rules = [{ allow: { method: "tools/call", tool: "get_*" } }];
  const policy = policyFile(policyFor({ host: HOST, port, protocol: "mcp", enforcement: "enforce", rules }));
  const call = (name) => [
    "curl",
    "-s",
    `${HOST}:${port}/mcp`,
    "-d",
    JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name } }),
  ];
  const cli = openCli();
  expect(await cli("run --policy", [policy], call("get_x"))).toEqual({ status: 0, stdout: "hello", stderr: "" });
  const { stdout, stderr } = await cli("run --policy", [policy], call("erase"));
  expect(JSON.parse(stdout).calls).toEqual([{ method: "tools/call", tool: "erase" }]);
  expect([stderr, requests.length]).toEqual([
    expect.stringMatching(/denied: POST .*\/mcp \(tools\/call erase\) .*"the_api"/),
    1,
  ]);
});

test("policy check reads a provider's profile when it is told that it is one", async () => {
  const [cli, profile] = [openCli(), policyFile({ id: "acme", display_name: "Acme" })];
  expect([
    (await cli("policy check", [profile])).status,
    (await cli("policy check --provider", [profile])).status,
  ]).toEqual([1, 0]);
});

test("policy check gives the line, the column and the key that was meant", async () => {
  const cli = openCli();
  const text = (endpoint) =>
    `version: 1\nnetwork_policies:\n  api:\n    binaries: [{ path: /a }]\n    endpoints:\n      - { host: a.test, port: 1, ${endpoint} }\n`;
  const [wrong, auditing] = [
    policyFile(text("protocol: rest, acess: full")),
    policyFile(`\ufeff${text("protocol: rest, access: full")}`.replaceAll("\n", "\r\n")),
  ];
  expect(await cli("policy check", [wrong])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/policy.yaml:6:50: error: .*"access"/),
  });
  expect(await cli("policy check", [auditing])).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/warning: .*audit/),
  });
  expect(await cli.json("policy check --json", [wrong])).toMatchObject([
    { valid: false, findings: expect.arrayContaining([expect.objectContaining({ line: 6, column: 50 })]) },
  ]);
  expect(await cli("run --policy", [wrong], "true")).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(/:6:50: /),
  });

  expect((await cli("create --name box --policy", [auditing])).stderr).toMatch(/^\[holdfast\] warning: .*audit.*\n$/);
  fs.rmSync(auditing);
  expect((await cli("start box")).stderr).toMatch(/^\[holdfast\] warning: .*audit.*\n$/);
});

test("policy explain names the rule, and exits with the verdict", async () => {
  const cli = openCli();
  const file = policyFile(policyFor({ host: "a.test", port: 443, ...READ_ONLY }, [world.PYTHON]));
  const explain = (words) => cli("policy explain", [file], words);
  expect(await explain(`--binary ${world.PYTHON} https://a.test/x`)).toMatchObject({
    status: 0,
    stdout: 'allowed by "the_api": GET /x is allowed\n',
  });
  expect(await explain(`--binary ${world.PYTHON} --method POST https://a.test/x`)).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/^denied by "the_api": POST/),
  });
  expect(JSON.parse((await explain("--json --binary /other https://a.test")).stdout)).toMatchObject({
    reason: "program_not_listed",
  });
  expect((await explain("https://a.test")).status).toBe(125);
});

test.each([
  ["--allow localhost:80", /--host-port/],
  ["--allow *", /--allow-internet/],
  ["--allow a.test:99999", /65535/],
  ["--preset nmp", /npm/],
  ["--secret KEY=hunter2", /^(?!.*hunter2).*NAME@HOST/],
  ["--secret UNSET@a.test", /Export UNSET/],
  ["-p 80:http", /"http" is not one/],
  ["-p here:80:80", /IP address/],
  ["-p 8080:1 -p 8080:2", /twice/],
  ["--policy a --policy b", /one --policy/],
  ["--host-port 0", /from 1/],
  ["--inference-model x", /--inference/],
  ["--inference ftp://a.test", /http/],
])("run %s is refused with the way out, and leaves nothing", async (flags, message) => {
  const cli = openCli();
  expect(await cli(`run --name box ${flags} -- true`)).toMatchObject({
    status: 125,
    stderr: expect.stringMatching(message),
  });
  expect(await cli.json("ls --json")).toEqual([]);
});
