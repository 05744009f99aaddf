// The MCP face, over streamable HTTP. It keeps no sessions: each tool call is one call of an operation.
import type { IncomingMessage, ServerResponse } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { HoldfastError } from "../api/errors.ts";
import { GATEWAY_TOOLS, type Invoke, toolServer } from "../mcp/tools.ts";
import { deferred } from "../support/async.ts";
import type { Dispatcher } from "./dispatch.ts";
import { addressOf, bearerOf, readJson } from "./rest/requests.ts";

export async function answerMcp(
  dispatcher: Dispatcher,
  request: IncomingMessage,
  response: ServerResponse,
  over: Promise<unknown>,
): Promise<void> {
  const { origin, host } = request.headers;
  if (origin !== undefined && !(URL.canParse(origin) && new URL(origin).host === host)) {
    throw new HoldfastError("permission_denied", "Pages of other sites cannot use MCP here.");
  }
  const from = { token: bearerOf(request), address: addressOf(request) };
  // So that whatever the message is, its sender is known and within their limits before it is read.
  await dispatcher.dispatch({ operation: "whoami", ...from, input: async () => ({}), over });

  const invoke: Invoke = (operation, input, signal) => {
    const done = deferred<void>();
    signal.addEventListener("abort", () => done.resolve());
    const call = {
      operation,
      ...from,
      named: input,
      input: async () => input,
      over: Promise.race([over, done.promise]),
    };
    return dispatcher.dispatch(call).finally(done.resolve);
  };
  const body = request.method === "POST" ? await readJson(request) : undefined;
  const handler = createMcpHandler(() => toolServer({ ...GATEWAY_TOOLS, invoke }));
  void over.then(() => handler.close());
  await toNodeHandler(handler)(request, response, body);
}
