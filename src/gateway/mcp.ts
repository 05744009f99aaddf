// The MCP face, over streamable HTTP. It keeps no sessions: each tool call is one call of an operation.
import type { IncomingMessage, ServerResponse } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { HoldfastError } from "../api/errors.ts";
import { GATEWAY_TOOLS, type Invoke, toolServer } from "../mcp/tools.ts";
import { deferred } from "../support/async.ts";
import { hasExpired, unauthenticated } from "./access/tokens.ts";
import { type Dispatcher, RateLimited } from "./dispatch.ts";
import type { Gateway } from "./gateway.ts";
import { addressOf, bearerOf, readJson } from "./rest/requests.ts";

export async function answerMcp(
  gateway: Gateway,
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
  const caller = await dispatcher.identify(from);
  if (hasExpired(caller)) throw unauthenticated("The token has expired.");
  const waitMs = gateway.rateLimit.take(`${caller.holderId} mcp`);
  if (waitMs > 0) throw new RateLimited(waitMs);

  const invoke: Invoke = (operation, input, signal) => {
    const done = deferred<void>();
    signal.addEventListener("abort", () => done.resolve());
    const call = { operation, ...from, input: async () => input, over: Promise.race([over, done.promise]) };
    return dispatcher.dispatch(call).finally(done.resolve);
  };
  const body = request.method === "POST" ? await readJson(request) : undefined;
  const handler = createMcpHandler(() => toolServer({ ...GATEWAY_TOOLS, invoke }));
  void over.then(() => handler.close());
  await toNodeHandler(handler)(request, response, body);
}
