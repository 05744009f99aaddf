// The tools of MCP servers.
import { createServer } from "node:http";
import { join } from "node:path";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { expect, test } from "vitest";
import { processesWith, tempFolder, uniqueSeconds, writeFiles } from "../support/machine.ts";
import { serve } from "../support/servers.ts";
import { KEY, openAgent, run } from "./support/agent.ts";
import { makeServer } from "./support/mcp-server.js";
import { call } from "./support/model.ts";

const STDIO = { command: process.execPath, args: [join(import.meta.dirname, "support/mcp-server.js")] };
const namesIn = ({ body }) => body.tools.map((tool) => tool.function.name).filter((name) => name.startsWith("mcp_"));
const fileOf = (content) => join(writeFiles(tempFolder(), { "mcp.json": JSON.stringify(content) }), "mcp.json");

async function overHttp(legacy = "stateless") {
  const headers = [];
  const server = createServer(toNodeHandler(createMcpHandler(makeServer, { legacy })));
  const { port } = await serve(server.on("request", (request) => headers.push(request.headers)));
  return { url: `http://127.0.0.1:${port}/mcp`, headers };
}

test("the servers of the file are offered directly, get their own secrets and never the key, and end with the run", async () => {
  const [remote, mark] = [await overHttp(), uniqueSeconds()];
  const dollar = (name) => `\${${name}}`;
  const file = fileOf({
    mcpServers: {
      "task-tools": {
        command: "sh",
        args: ["-c", '"$@"; true', "sh", STDIO.command, ...STDIO.args, mark],
        env: { TOKEN: `t-${dollar("MY_TOKEN")}`, STOLEN: dollar("MY_KEY") },
        enabled_tools: ["add", "get.env"],
      },
      off: { command: "false", disabled: true },
      unset: { command: "false", env: { A: dollar("ABSENT") } },
    },
    servers: {
      remote: {
        url: remote.url,
        headers: { "X-Team": "a" },
        env_headers: { "X-Key": "MY_KEY" },
        bearer_token_env_var: "MY_TOKEN",
      },
    },
  });
  const calls = [
    call("mcp_task--tools_get_env"),
    call("mcp_task-tools_add", { a: 1, b: 2 }),
    call("mcp_remote_add", { a: 3, b: 4 }),
    call("mcp_remote_die"),
  ];
  const agent = await openAgent([calls, "Done."], { env: { HOLDFAST_MCP_CONFIG: file, MY_TOKEN: "mine" } });
  const { status, results, stderr } = await agent.exec(
    "--auto --disallowed-tools mcp_remote_die,mcp_remote_get.env,MCP_REMOTE_F*,mcp_remote_hang go",
  );

  expect(namesIn(agent.requests[0])).toEqual([
    "mcp_remote_add",

    "mcp_task--tools_add",
    "mcp_task--tools_get_env",
  ]);
  expect(agent.requests[0].text).toContain("Add with care.");
  expect([status, ...results.slice(1).map(({ output }) => output)]).toEqual([
    0,
    "3",
    "7",
    expect.stringContaining("not allowed"),
  ]);
  expect(JSON.parse(results[0].output)).toEqual({
    PATH: process.env.PATH,
    HOME: agent.account,
    TOKEN: "t-mine",
    HOLDFAST_AGENT_RUN: expect.any(String),
    PWD: join(file, ".."),
    cwd: join(file, ".."),
  });
  expect(remote.headers[0]).toMatchObject({ authorization: "Bearer mine", "x-team": "a" });
  expect(JSON.stringify(remote.headers)).not.toContain(KEY);
  expect(stderr).toMatch(/"unset": the variable "ABSENT".*does not get "X-Key".*does not get "STOLEN"/s);
  await expect.poll(() => processesWith(mark)).toEqual([]);
});

test("whatever goes wrong with a call goes back to the model", async () => {
  const tool = (name, input = {}) => call(`mcp_s_${name}`, input);
  const steps = [
    [tool("add", { a: "one" }), tool("fail"), tool("flood"), call("mcp_slow_hang")],
    tool("die"),
    tool("fail"),
    "Done.",
  ];
  const { results, status } = await run(steps, {
    mcpServers: { s: STDIO, slow: { url: (await overHttp()).url, callTimeoutMs: 50 } },
  });
  expect(results).toMatchObject([
    { error: expect.any(String), output: expect.stringContaining("number") },
    { error: "tool_reported_failure", output: "It broke" },
    { error: null, truncated: true },
    { error: "timeout" },
    { error: "execution_failed" },
    { error: "execution_failed" },
  ]);
  expect(status).toBe("completed");
});

test("a server that cannot be used is a warning, unless it is required", async () => {
  const seconds = uniqueSeconds();
  const mcpServers = {
    missing: { command: "/no/such/program" },
    broken: { command: "sh", args: ["-c", 'echo "No such token $API_TOKEN" >&2'], env: { API_TOKEN: "0123456789" } },
    silent: { command: "sleep", args: [seconds], connectTimeoutMs: 50 },
  };
  const { status, warnings } = await run(["Done."], { mcpServers });
  expect([status, ...warnings]).toEqual([
    "completed",
    expect.stringContaining('no program "/no/such/program"'),
    expect.stringContaining("It said: No such token REDACTED__"),
    expect.stringContaining("within 0.05 s"),
  ]);
  await expect.poll(() => processesWith(seconds)).toEqual([]);
  expect(await run(["Done."], { mcpServers: { missing: { ...mcpServers.missing, required: true } } })).toMatchObject({
    error: { category: "tool" },
    requests: [],
  });
});

test("a restricted run gets only the tools that say that they only read, and a long name is made to fit", async () => {
  const mcpServers = { ["s".repeat(70)]: { url: (await overHttp()).url } };
  const adding = (request) => call(namesIn(request)[0], { a: 1, b: 1 });
  const { requests, outputs } = await run([adding, "Done."], { mcpServers, mode: "restricted" });
  expect([namesIn(requests[0]).map(({ length }) => length), outputs]).toEqual([[64], ["2"]]);
});

test("a server that speaks only the protocol of 2026 is reached", async () => {
  const mcpServers = { s: { url: (await overHttp("reject")).url } };
  expect((await run([call("mcp_s_add", { a: 2, b: 3 }), "Done."], { mcpServers })).outputs).toEqual(["5"]);
});

test("a server that speaks only the older SSE is reached too", async () => {
  let events: import("node:http").ServerResponse;
  const transport = {
    start: async () => {},
    close: async () => {},
    send: async (message) => void events.write(`data: ${JSON.stringify(message)}\n\n`),
  };
  await makeServer().connect(transport);
  const { port } = await serve(
    createServer(async (request, response) => {
      if (request.method === "GET") {
        events = response.writeHead(200, { "content-type": "text/event-stream" });
        return void events.write("event: endpoint\ndata: /messages\n\n");
      }
      if (request.url === "/messages") transport.onmessage(JSON.parse(Buffer.concat(await request.toArray())));
      response.writeHead(request.url === "/messages" ? 202 : 405).end();
    }),
  );
  const { outputs } = await run([call("mcp_old_add", { a: 2, b: 2 }), "Done."], {
    mcpServers: { old: { url: `http://127.0.0.1:${port}/sse` } },
  });
  expect(outputs).toEqual(["4"]);
});
