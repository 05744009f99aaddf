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
import { errorMessage, unless } from "../../support/failures.ts";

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

async function open(server: McpServer, transport: Transport, signal: AbortSignal): Promise<McpConnection> {
  const { callTimeoutMs: timeout = CALL_TIMEOUT_MS } = server;
  const client = new Client({ name: "holdfast-agent", version: "1" }, { logger: SILENT });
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

/** It never rejects. */
export async function connectMcp(server: McpServer, given: AbortSignal): Promise<McpConnection | McpFailure> {
  const { connectTimeoutMs = CONNECT_TIMEOUT_MS } = server;
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new Error(`It did not answer within ${connectTimeoutMs / 1000} s`)),
    connectTimeoutMs,
  );
  const signal = AbortSignal.any([given, deadline.signal]);
  const stderr = new HeadAndTail(KEPT_STDERR_BYTES);
  let failure: unknown;
  for (const transport of transportsFor(server, stderr)) {
    try {
      signal.throwIfAborted();
      return await open(server, transport(), signal).then((connection) => {
        clearTimeout(timer);
        return connection;
      });
    } catch (error) {
      failure ??= error;
    }
  }
  clearTimeout(timer);
  const cause = failure instanceof Error && failure.cause ? `: ${errorMessage(failure.cause)}` : "";
  return { problem: errorMessage(failure) + cause, stderr: stderr.text() };
}
