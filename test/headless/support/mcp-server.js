// A server made with the official SDK. Run as a program, it serves over stdio.
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const saying = (text, more = {}) => ({ content: [{ type: "text", text }], ...more });

export function makeServer() {
  const server = new McpServer({ name: "test", version: "1" }, { instructions: "Add with care." });
  const sum = {
    description: "Adds",
    inputSchema: z.object({ a: z.number(), b: z.number() }),
    annotations: { readOnlyHint: true },
  };
  server.registerTool("add", sum, ({ a, b }) => saying(`${a + b}`));
  server.registerTool("get.env", {}, () => saying(JSON.stringify({ ...process.env, cwd: process.cwd() })));
  server.registerTool("fail", {}, () => saying("It broke", { isError: true }));
  server.registerTool("flood", {}, () => saying("line\n".repeat(50_000)));
  server.registerTool("hang", {}, () => new Promise(() => {}));
  server.registerTool("die", {}, () => process.exit(1));
  return server;
}

if (process.argv[1] === import.meta.filename) {
  // Only SIGKILL ends it.
  process.on("SIGTERM", () => {});
  setInterval(() => {}, 1000);
  await makeServer().connect(new StdioServerTransport());
}
