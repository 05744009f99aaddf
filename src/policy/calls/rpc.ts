// The calls in a JSON-RPC or MCP request.
import { quoted } from "../../support/text.ts";
import { type RpcCall, TOOL_CALL } from "../matchers.ts";
import type { Endpoint } from "../model.ts";
import type { RequestHead } from "../verdicts.ts";
import { MalformedCall, memberReader, nameIn, parseBatch } from "./json.ts";

export const STRICT_TOOL_NAME = /^[A-Za-z0-9_.-]{1,128}$/;

const readFrame = memberReader("a message", ["jsonrpc", "method", "params", "result", "error"]);
const readParams = memberReader('"params"', ["name"]);

function callsIn(item: unknown, { protocol, strictToolNames }: Endpoint): RpcCall[] {
  const frame = readFrame(item);
  if (frame.jsonrpc !== "2.0") throw new MalformedCall('"jsonrpc" is not "2.0"');
  if (frame.result !== undefined || frame.error !== undefined) {
    if (frame.method !== undefined) throw new MalformedCall("a message is both a call and a response");
    if (protocol !== "mcp") throw new MalformedCall("a client may not send a response");
    return [];
  }
  const method = nameIn('"method"', frame.method);
  if (protocol !== "mcp" || method !== TOOL_CALL) return [{ method }];
  const tool = nameIn("the tool's name", readParams(frame.params).name);
  if (strictToolNames && !STRICT_TOOL_NAME.test(tool)) {
    throw new MalformedCall(`the tool's name ${quoted(tool)} needs mcp.strict_tool_names to be false`);
  }
  return [{ method, tool }];
}

/** An MCP client's responses to its server are no calls, and are left out. */
export function readRpcCalls(head: RequestHead, body: Uint8Array, endpoint: Endpoint): RpcCall[] {
  return parseBatch(head, body).flatMap((item) => callsIn(item, endpoint));
}
