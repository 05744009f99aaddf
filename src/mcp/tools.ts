// MCP's tools, made from the operations that have a name as one.
import { type CallToolResult, McpServer, type StandardSchemaWithJSON } from "@modelcontextprotocol/server";
import { z } from "zod";
import { HoldfastError } from "../api/errors.ts";
import { OPERATION_NAMES, OPERATIONS, type OperationName } from "../api/operations/all.ts";
import { errorMessage, invalid } from "../support/failures.ts";
import { type Fields, fieldsOf } from "../support/json.ts";
import { quoted } from "../support/text.ts";

const INSTRUCTIONS =
  "Holdfast gives you isolated Linux machines. Make one with create_sandbox, and pass its name to the other tools. " +
  "Its files last until it is removed. Use start_command for anything that does not end by itself.";
const CONFIRM = z.boolean().optional().describe("Must be true. This cannot be undone, so be sure that it is wanted");

export type Invoke = (operation: OperationName, input: Fields, signal: AbortSignal) => Promise<unknown>;

export interface Offer {
  operations: readonly OperationName[];
  /** Whether a tool has that field of its operation's input. */
  hasField(operation: OperationName, field: string): boolean;
  invoke: Invoke;
}

// These are for a client that stays connected.
const NOT_FOR_TOOLS = ["lease", "detach", "generation", "ended", "driver", "tty", "stdin", "start"];

export const GATEWAY_TOOLS: Omit<Offer, "invoke"> = {
  operations: OPERATION_NAMES.filter((name) => OPERATIONS[name].tool),
  hasField: (_operation, field) => !NOT_FOR_TOOLS.includes(field),
};

async function resultOf(work: () => Promise<unknown>): Promise<CallToolResult> {
  try {
    const answer = (await work()) as Fields;
    return { content: [{ type: "text", text: JSON.stringify(answer) }], structuredContent: answer };
  } catch (error) {
    const text = error instanceof HoldfastError ? `${error.code}: ${error.message}` : errorMessage(error);
    return { content: [{ type: "text", text }], isError: true };
  }
}

/** It describes, and lets anything pass: an operation checks its own input, once its caller is known to be allowed. */
function described(schema: z.ZodObject): StandardSchemaWithJSON<Fields, Fields> {
  return { "~standard": { ...schema["~standard"], validate: (value) => ({ value: fieldsOf(value) }) } };
}

export function toolServer({ operations, hasField, invoke }: Offer): McpServer {
  const server = new McpServer({ name: "holdfast", version: "1" }, { instructions: INSTRUCTIONS });
  for (const name of operations) {
    const { tool = name, summary, method, input, disruptive = false } = OPERATIONS[name];
    const own = Object.entries(input.shape).filter(([field]) => hasField(name, field));
    const fields = { ...Object.fromEntries(own), ...(disruptive && { confirm: CONFIRM }) };
    const declared = {
      description: `${summary}.${disruptive ? " It needs confirm: true." : ""}`,
      inputSchema: described(z.strictObject(fields)),
      annotations: { readOnlyHint: method === "GET", ...(disruptive && { destructiveHint: true }) },
    };
    server.registerTool(tool, declared, (asked, { mcpReq }) =>
      resultOf(async () => {
        const { confirm, ...given } = asked;
        const unknown = Object.keys(asked).find((field) => !Object.hasOwn(fields, field));
        if (unknown !== undefined)
          throw invalid(`${tool} has no field ${quoted(unknown)}. It has ${Object.keys(fields).join(", ")}.`);
        if (!disruptive || confirm === true) return invoke(name, given, mcpReq.signal);
        throw invalid(`Nothing was done. ${tool} cannot be undone, so call it again with confirm: true.`);
      }),
    );
  }
  return server;
}
