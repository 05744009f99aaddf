// The tools, with the official SDK's client: at a gateway, through `holdfast mcp` to one, and with none.
import * as fs from "node:fs";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { tempFolder, tempHome, writeFiles } from "../support/machine.ts";
import { CLI, openCli } from "../support/programs.ts";
import { sh } from "../support/streams.ts";
import { sharedGateway } from "./rig.ts";

const openOrg = sharedGateway();

async function toolsOver(transport) {
  const client = new Client({ name: "tests", version: "1" });
  await client.connect(transport);
  onTestFinished(() => client.close());
  const call = (name, input = {}) => client.callTool({ name, arguments: input });
  return {
    client,
    async use(name, input?) {
      const { isError, content, structuredContent } = await call(name, input);
      expect([isError, JSON.parse(content[0].text)]).toEqual([undefined, structuredContent]);
      return structuredContent;
    },
    async refusal(name, input?) {
      const { isError, content } = await call(name, input);
      expect(isError).toBe(true);
      return content[0].text;
    },
  };
}

function overHttp({ env, token }) {
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return toolsOver(new StreamableHTTPClientTransport(new URL("/mcp", env.HOLDFAST_URL), { requestInit }));
}

function overStdio(variables, ...flags) {
  const env = { ...process.env, HOLDFAST_HOME: tempHome(), ...variables };
  return toolsOver(new StdioClientTransport({ command: CLI, args: ["mcp", ...flags], env }));
}

test.each([
  ["at /mcp", async () => overHttp(await (await openOrg()).join("ada"))],
  ["on stdio, to a gateway", async () => overStdio((await (await openOrg()).join("ada")).env)],
  ["on stdio, with no gateway", () => overStdio({})],
])("%s, an agent makes a sandbox, runs commands and moves files", async (_, open) => {
  const { client, use, refusal } = await open();
  const { name: sandbox } = await use("create_sandbox", { env: { WHO: "agent" } });
  const bytes = Buffer.from([0, 255, 10]).toString("base64");
  await use("write_file", { sandbox, path: "/tmp/a/in", content: bytes, encoding: "base64" });
  await use("move_file", { sandbox, path: "/tmp/a/in", to: "/tmp/a/out" });
  expect(await use("read_file", { sandbox, path: "/tmp/a/out", encoding: "base64" })).toMatchObject({ content: bytes });
  expect((await use("list_files", { sandbox, path: "/tmp/a" })).items).toMatchObject([{ name: "out", size: 3 }]);
  expect(await use("run_command", { sandbox, command: sh("echo $WHO; cat >&2; exit 3"), input: "é" })).toMatchObject({
    exit_code: 3,
    stdout: "agent\n",
    stderr: "é",
  });
  const { process } = await use("start_command", { sandbox, command: sh("echo up; sleep 600") });
  await expect.poll(() => use("read_output", { sandbox, process })).toMatchObject({ stdout: "up\n", exit: null });
  expect(await refusal("run_command", { sandbox, command: "ls" })).toMatch(/^invalid_argument: command/);
  expect(await refusal("read_file", { sandbox, path: "/missing" })).toMatch(/^not_found: /);

  const { tools } = await client.listTools();
  const disruptive = {
    kill_command: { sandbox, process },
    remove_file: { sandbox, path: "/tmp/a/out" },
    stop_sandbox: { sandbox },
    remove_sandbox: { sandbox },
  };
  const marked = tools.filter(({ annotations }) => annotations.destructiveHint).map(({ name }) => name);
  expect(marked).toEqual(expect.arrayContaining(Object.keys(disruptive)));
  expect(tools.find(({ name }) => name === "run_command").inputSchema.required).toEqual(["sandbox", "command"]);
  for (const [tool, input] of Object.entries(disruptive)) {
    for (const confirm of [undefined, false, "true"])
      expect(await refusal(tool, { ...input, confirm })).toMatch("confirm: true");
    await use(tool, { ...input, confirm: true });
  }
  expect((await use("list_sandboxes")).items).toEqual([]);
});

test("at a gateway a tool has its caller's role and is audited, and a page of another site gets nothing", async () => {
  const org = await openOrg();
  const viewer = await org.join("vi", "viewer");
  expect(await (await overHttp(viewer)).refusal("create_sandbox")).toMatch(/^permission_denied/);
  expect((await org.audit()).at(-1)).toMatchObject({ actor: "vi", action: "sandboxes.create", outcome: "refused" });
  const statusWith = async (headers) => (await fetch(`${org.gateway.url}/mcp`, { method: "POST", headers })).status;
  const authorization = `Bearer ${viewer.token}`;
  expect([await statusWith({}), await statusWith({ authorization, origin: "http://other.test" })]).toEqual([401, 403]);
});

test("with no gateway, a box has what the flags grant and no more, and the user's other boxes are out of reach", async () => {
  const [cli, folder] = [openCli(), writeFiles(tempFolder(), { file: "granted" })];
  await cli("create --name mine");
  const { client, use, refusal } = await overStdio({ HOLDFAST_HOME: cli.home }, "-v", `${folder}:/work`);
  const { name: sandbox, network } = await use("create_sandbox");
  expect([(await use("read_file", { sandbox, path: "/work/file" })).content, network]).toEqual(["granted", null]);
  for (const more of [{ mounts: [] }, { allow_internet: true }, { allow: ["a.test"] }, { secrets: [] }, { policy: {} }])
    expect(await refusal("create_sandbox", more)).toMatch("has no field");
  expect(await refusal("create_sandbox", { image: `rootfs:${folder}` })).toMatch(/^permission_denied/);
  expect(await refusal("run_command", { sandbox: "mine", command: ["true"] })).toMatch(/^not_found/);
  await client.close();
  await expect.poll(async () => (await cli.json("ls --json")).map(({ name }) => name)).toEqual(["mine"]);
  expect(fs.readFileSync(join(folder, "file"), "utf8")).toBe("granted");
});
