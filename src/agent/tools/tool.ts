// What a tool is, and how its arguments are declared and checked.
import type { ToolErrorCategory, ToolResult } from "../../api/agent.ts";
import { offer } from "../../policy/read/spelling.ts";
import { within } from "../../support/async.ts";
import { isFields } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import type { SecretMask } from "../mask.ts";
import type { ToolDescription } from "../model/dialect.ts";
import type { Workplace } from "../workplace/workplace.ts";

export const MAX_OUTPUT_LINES = 2000;
const FILE_CALL_TIMEOUT_MS = 120_000;

export interface ToolContext {
  place: Workplace;
  mask: SecretMask;
  /** How much of an output the model can be given. */
  maxOutputBytes: number;
  signal: AbortSignal;
  /** Throws unless the run may change that file, given by its real path. */
  approveWrite(path: string): Promise<void>;
}

export type Outcome = Pick<ToolResult, "output"> &
  Partial<Pick<ToolResult, "error" | "denial" | "exitCode" | "truncated" | "artifact">>;

export interface Tool extends ToolDescription {
  /** An MCP tool's name before it was made to fit the wire. Lists and calls may have either. */
  plainName?: string;
  /** A tool that "writes" runs alone, after the calls before it and ahead of those after it. */
  effect: "reads" | "writes" | "runs";
  /** A failure that it throws goes back to the model, unless that is a RunFailure. */
  run(input: Record<string, unknown>, context: ToolContext): Promise<Outcome>;
}

export class ToolError extends Error {
  override readonly name = "ToolError";
  readonly category: ToolErrorCategory;

  constructor(category: ToolErrorCategory, message: string) {
    super(message);
    this.category = category;
  }
}

/** The sandbox or the mode does not allow the call. */
export class Denial extends ToolError {
  constructor(reason: string) {
    super("permission_denied", reason);
  }
}

export function badInput(message: string): ToolError {
  return new ToolError("invalid_input", message);
}

/** The little of JSON Schema that the built-in tools need. */
export type Field = { description?: string; optional?: true } & (
  | { type: "string" | "boolean" }
  | { type: "number" | "integer"; minimum: number }
  | { type: "array"; items: Fields }
);
export type Fields = Record<string, Field>;

type ValueOf<F extends Field> = F extends { items: infer Items extends Fields }
  ? Input<Items>[]
  : { string: string; boolean: boolean; number: number; integer: number; array: never }[F["type"]];
type Input<F extends Fields> = {
  [K in keyof F]: ValueOf<F[K]> | (F[K] extends { optional: true } ? undefined : never);
};

function schemaOf(fields: Fields): Record<string, unknown> {
  const entries = Object.entries(fields);
  const properties = entries.map(([name, { optional: _, ...field }]) => [
    name,
    "items" in field ? { ...field, items: schemaOf(field.items) } : field,
  ]);
  const required = entries.flatMap(([name, { optional }]) => (optional ? [] : name));
  return { type: "object", properties: Object.fromEntries(properties), required };
}

function checkValue(value: unknown, field: Field, name: string): unknown {
  if ("items" in field) {
    if (Array.isArray(value) && value.every(isFields)) return value.map((item) => checkInput(item, field.items));
    throw badInput(`${name} must be an array of objects with ${Object.keys(field.items).join(" and ")}.`);
  }
  if ("minimum" in field) {
    const isNumber = typeof value === "number" && (field.type === "number" || Number.isInteger(value));
    if (isNumber && value >= field.minimum) return value;
    throw badInput(`${name} must be a ${field.type === "number" ? "" : "whole "}number, and ${field.minimum} or more.`);
  }
  if (typeof value === field.type) return value;
  throw badInput(`${name} must be a ${field.type}.`);
}

function checkInput(input: Record<string, unknown>, fields: Fields, ignored: string[] = []): Record<string, unknown> {
  const names = Object.keys(fields);
  const stray = Object.keys(input).find((name) => !names.includes(name) && !ignored.includes(name));
  const strayRemark = stray === undefined ? "" : `There is no argument ${quoted(stray)}. ${offer(stray, names)}`;
  const values = Object.entries(fields).map(([name, field]) => {
    // Models that have to give every argument give null for those that they would leave out.
    const value = input[name] ?? undefined;
    if (value !== undefined || field.optional)
      return [name, value === undefined ? value : checkValue(value, field, name)];
    throw new ToolError("missing_field", `The argument ${name} is missing. ${strayRemark}`.trim());
  });
  if (strayRemark) throw badInput(strayRemark);
  return Object.fromEntries(values);
}

export interface Definition<F extends Fields> extends Pick<Tool, "name" | "description" | "effect"> {
  fields: F;
  /** Arguments that are accepted, and neither offered nor used. */
  ignored?: string[];
  run(input: Input<F>, context: ToolContext): Promise<Outcome>;
}

/** A box can stop the process that serves its files. */
async function inTime(work: (signal: AbortSignal) => Promise<Outcome>, { signal }: ToolContext): Promise<Outcome> {
  const late = new AbortController();
  const outcome = await within(FILE_CALL_TIMEOUT_MS, work(AbortSignal.any([signal, late.signal])));
  if (outcome) return outcome;
  late.abort();
  throw new ToolError("timeout", `That took over ${FILE_CALL_TIMEOUT_MS / 1000} s. Narrow it, or use a command.`);
}

export function defineTool<const F extends Fields>({ fields, ignored, run, ...tool }: Definition<F>): Tool {
  return {
    ...tool,
    parameters: schemaOf(fields),
    async run(given, context) {
      const input = checkInput(given, fields, ignored) as Input<F>;
      return tool.effect === "runs"
        ? run(input, context)
        : inTime((signal) => run(input, { ...context, signal }), context);
    },
  };
}
