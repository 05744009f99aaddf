// The tools of a run's MCP servers.
import type { McpServer } from "../../api/agent.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { quoted, randomId, shortHash } from "../../support/text.ts";
import { loadMcp } from "../bundles/load.ts";
import { RunFailure } from "../failure.ts";
import { maskFor, type SecretMask } from "../mask.ts";
import { LongOutput } from "../tools/output.ts";
import { type Tool, ToolError } from "../tools/tool.ts";
import { startWatchdog } from "../workplace/watchdog.ts";
import { RUN_VARIABLE } from "../workplace/workplace.ts";
import type { McpConnection, McpResult, McpTool } from "./connection.ts";

// The limit of the APIs of OpenAI and of most others.
const MAX_NAME_CHARACTERS = 64;
const MAX_TOLD_CHARACTERS = 4096;
const MAX_QUOTED_CHARACTERS = 500;

export interface McpServers {
  tools: Tool[];
  /** What the servers want the model to know. */
  remarks: string[];
  close(): Promise<void>;
}

interface Circumstances {
  mask: SecretMask;
  signal: AbortSignal;
  warn(message: string): void;
}

function wireName(server: string, tool: string, taken: Set<string>): string {
  const whole = `mcp_${server}_${tool}`.replaceAll("-", "--").replace(/[^\w-]/g, "_");
  const hash = shortHash(`${server}\0${tool}`);
  const fits = whole.length <= MAX_NAME_CHARACTERS && !taken.has(whole);
  const name = fits ? whole : `${whole.slice(0, MAX_NAME_CHARACTERS - hash.length - 1)}_${hash}`;
  taken.add(name);
  return name;
}

function textOf({ content, structuredContent }: McpResult): string {
  const pieces = content.map((piece) => {
    if (piece.type === "text") return piece.text;
    if (piece.type === "resource_link") return `[A link to ${piece.uri}]`;
    if (piece.type !== "resource") return `[${piece.mimeType}, which cannot be shown]`;
    return "text" in piece.resource ? piece.resource.text : `[${piece.resource.uri}, which is not text]`;
  });
  return pieces.join("\n") || (structuredContent === undefined ? "[No output]" : JSON.stringify(structuredContent));
}

function toolOf(name: string, tool: McpTool, connection: McpConnection, mask: SecretMask): Tool {
  return {
    name,
    description: mask.text(tool.description ?? "").slice(0, MAX_TOLD_CHARACTERS),
    // Some servers of models refuse an object that has no `properties`.
    parameters: mask.data({ properties: {}, ...tool.inputSchema }),
    effect: tool.annotations?.readOnlyHint ? "reads" : "runs",
    async run(input, context) {
      const result = await connection.call(tool.name, input, context.signal).catch((error) => {
        const category = errorCode(error) === "REQUEST_TIMEOUT" ? "timeout" : "execution_failed";
        throw new ToolError(category, mask.text(errorMessage(error)).slice(0, MAX_TOLD_CHARACTERS));
      });
      const output = new LongOutput(context);
      output.add(Buffer.from(textOf(result)));
      return { ...(await output.finish()), error: result.isError ? "tool_reported_failure" : null };
    },
  };
}

function withoutKey(name: string, server: McpServer, mask: SecretMask, warn: Circumstances["warn"]): McpServer {
  const { env = {}, headers = {}, args = [], url = "" } = server;
  if ([...args, url].some((word) => mask.finds(word))) {
    throw new RunFailure(
      "infrastructure_error",
      "invalid_input",
      `The MCP server ${quoted(name)} would be given the model's key. Give it one of its own.`,
    );
  }
  for (const [setting, value] of [...Object.entries(env), ...Object.entries(headers)]) {
    if (mask.finds(value))
      warn(`The MCP server ${quoted(name)} does not get ${quoted(setting)}, which holds the model's key.`);
  }
  return { ...server, env: mask.without(env), headers: mask.without(headers) };
}

export async function startMcpServers(
  servers: Readonly<Record<string, McpServer>>,
  { mask, signal, warn }: Circumstances,
): Promise<McpServers> {
  const wanted = Object.entries(servers).map(([name, server]) => ({
    name,
    server: withoutKey(name, server, mask, warn),
  }));
  // A server is often the child of npx or a shell, and the SDK ends only those.
  const mark = randomId();
  const sweep = wanted.some(({ server }) => server.command) ? startWatchdog(mark) : undefined;
  const marked = (server: McpServer) => ({ ...server, env: { ...server.env, [RUN_VARIABLE]: mark } });
  const tried = await Promise.all(
    wanted.map(async (each) => ({ ...each, outcome: await (await loadMcp()).connectMcp(marked(each.server), signal) })),
  );
  const close = async () => {
    await Promise.all(tried.map(({ outcome }) => "close" in outcome && outcome.close()));
    await sweep?.();
  };
  const started: McpServers = { tools: [], remarks: [], close };
  const taken = new Set<string>();
  for (const { name, server, outcome } of tried) {
    if ("problem" in outcome) {
      const brief = (text: string) =>
        maskFor({ headers: { ...server.env, ...server.headers } })
          .text(mask.text(text))
          .replace(/\s+/g, " ")
          .trim();
      const said = brief(outcome.stderr).slice(-MAX_QUOTED_CHARACTERS);
      const problem = `${brief(outcome.problem).slice(0, MAX_QUOTED_CHARACTERS)}.${said && ` It said: ${said}`}`;
      if (!server.required && !signal.aborted) {
        warn(`Going on without the MCP server ${quoted(name)}: ${problem}`);
        continue;
      }
      await close();
      throw new RunFailure(
        "infrastructure_error",
        "tool",
        `Cannot use the MCP server ${quoted(name)}, which is required: ${problem}`,
      );
    }
    const { enabledTools, disabledTools } = server;
    for (const tool of outcome.tools) {
      if (enabledTools?.includes(tool.name) === false || disabledTools?.includes(tool.name)) continue;
      const offered = toolOf(wireName(name, mask.text(tool.name), taken), tool, outcome, mask);
      started.tools.push({ ...offered, plainName: `mcp_${name}_${tool.name}` });
    }
    const instructions = mask.text(outcome.instructions ?? "").slice(0, MAX_TOLD_CHARACTERS);
    if (instructions) started.remarks.push(`The MCP server ${name} says of its tools: ${instructions}`);
  }
  return started;
}
