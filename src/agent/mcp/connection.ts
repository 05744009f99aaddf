// One MCP server, through the official SDK.
import {
  Client,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { McpServer } from "../../api/agent.ts";
import { HeadAndTail } from "../../keeper/collect.ts";
import { abortable, ignore, within } from "../../support/async.ts";
import { errorCode, errorMessage, unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const CALL_TIMEOUT_MS = 60_000;
// The SDK would wait two seconds at each step, and a run has to end promptly.
const LEAVING_MS = 250;
const KEPT_STDERR_BYTES = 64 * 1024;
// It would write to stdout, which is the harness's.
const SILENT = { debug: ignore, info: ignore, warn: ignore, error: ignore };

export type McpTool = Awaited<ReturnType<Client["listTools"]>>["tools"][number];
export type McpResult = Awaited<ReturnType<Client["callTool"]>>;

export interface McpConnection {
  tools: McpTool[];
  instructions: string | undefined;
  call(name: string, input: Record<string, unknown>, signal: AbortSignal): Promise<McpResult>;
  close(): Promise<void>;
}

export interface McpFailure {
  problem: string;
  /** What a server that is a program wrote there. */
  stderr: string;
}

function transportsFor(server: McpServer, stderr: HeadAndTail): (() => Transport)[] {
  const { command = "", args = [], env, cwd, url, headers, transport } = server;
  const program = () => {
    const stdio = new StdioClientTransport({ command, args: [...args], env, cwd, stderr: "pipe" });
    stdio.stderr?.on("data", (bytes: Buffer) => stderr.add(bytes));
    return stdio;
  };
  if (url === undefined) return [program];
  const both = [StreamableHTTPClientTransport, SSEClientTransport].map(
    (Kind) => () => new Kind(new URL(url), { requestInit: { headers } }),
  );
  return transport === "sse" ? both.reverse() : both;
}

async function leave(client: Client, transport: Transport, pid: number | null): Promise<void> {
  if (transport instanceof StreamableHTTPClientTransport)
    await within(LEAVING_MS, transport.terminateSession().catch(ignore));
  const closed = client.close().then(
    () => true,
    () => true,
  );
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    if ((await within(LEAVING_MS, closed)) || !pid) return;
    unless(["ESRCH"], () => process.kill(pid, signal));
  }
}

async function open(
  server: McpServer,
  transport: Transport,
  mode: "legacy" | "auto",
  signal: AbortSignal,
): Promise<McpConnection> {
  const { callTimeoutMs: timeout = CALL_TIMEOUT_MS } = server;
  const client = new Client({ name: "holdfast-agent", version: "1" }, { logger: SILENT, versionNegotiation: { mode } });
  const close = () => leave(client, transport, transport instanceof StdioClientTransport ? transport.pid : null);
  const greet = async () => {
    // The signal bounds both. The SDK's own timeout is a minute, and its close of a silent server is slow.
    await client.connect(transport, { timeout: 2 ** 31 - 1 });
    return client.getServerCapabilities()?.tools ? (await client.listTools()).tools : [];
  };
  try {
    return {
      tools: await abortable(greet(), signal),
      instructions: client.getInstructions(),
      call: (name, input, signal) => client.callTool({ name, arguments: input }, { signal, timeout }),
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Most servers speak the protocol of 2025, and asking first would start each program twice. */
async function openInAnyEra(
  server: McpServer,
  transport: () => Transport,
  signal: AbortSignal,
): Promise<McpConnection> {
  return open(server, transport(), "legacy", signal).catch((error) => {
    if (!/unsupported protocol version/i.test(errorMessage(error))) throw error;
    return open(server, transport(), "auto", signal);
  });
}

/** It never rejects. */
export async function connectMcp(server: McpServer, given: AbortSignal): Promise<McpConnection | McpFailure> {
  const { connectTimeoutMs = CONNECT_TIMEOUT_MS } = server;
  const deadline = AbortSignal.timeout(connectTimeoutMs);
  const signal = AbortSignal.any([given, deadline]);
  const stderr = new HeadAndTail(KEPT_STDERR_BYTES);
  let failure: unknown;
  for (const transport of transportsFor(server, stderr)) {
    try {
      signal.throwIfAborted();
      return await openInAnyEra(server, transport, signal);
    } catch (error) {
      failure ??= error;
    }
  }
  if (errorCode(failure) === "ENOENT") {
    return { problem: `There is no program ${quoted(server.command ?? "")}, or no folder to start it in`, stderr: "" };
  }
  const cause = failure instanceof Error && failure.cause ? `: ${errorMessage(failure.cause)}` : "";
  const problem = deadline.aborted
    ? `It did not answer within ${connectTimeoutMs / 1000} s`
    : errorMessage(failure) + cause;
  return { problem, stderr: stderr.text() };
}
