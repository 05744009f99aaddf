// How a gateway's operation is declared. REST, OpenAPI, MCP's tools and the client all come from these.
import { z } from "zod";

export const API_PREFIX = "/api/v1";

/** Weakest first. */
export const ROLES = ["viewer", "member", "admin", "owner"] as const;
export type Role = (typeof ROLES)[number];

export interface Operation<Input extends z.ZodObject = z.ZodObject, Output extends z.ZodType = z.ZodType> {
  summary: string;
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** After the prefix. `{org}` is the org's name, and any other `{field}` is that field of the input. */
  path: string;
  /** The least that a caller needs. What it acts on may need more. */
  role: "anyone" | Role | "platform";
  input: Input;
  output: Output;
  /** What is not JSON: the request's body, the response's, or a WebSocket. The input is then in the query. */
  stream?: "request" | "response" | "socket";
  /** It takes an Idempotency-Key. */
  creates?: true;
  /** Doing it twice is the same as doing it once, as with every GET, PUT and DELETE. */
  repeatable?: true;
  /** Its name over MCP. */
  tool?: string;
  /** As a tool it needs `confirm`. */
  disruptive?: true;
}

export function operation<Input extends z.ZodRawShape, Output extends z.ZodType>(
  route: `${Operation["method"]} /${string}`,
  declared: Omit<Operation, "method" | "path" | "input" | "output"> & { input: Input; output: Output },
): Operation<z.ZodObject<Input, z.core.$strict>, Output> {
  const [method, path] = route.split(" ") as [Operation["method"], string];
  return { ...declared, method, path, input: z.strictObject(declared.input) };
}
