// Checks an operation's input against its schema.
import type { z } from "zod";
import { type Input, OPERATIONS, type OperationName } from "../api/operations/all.ts";
import { invalid } from "../support/failures.ts";
import { printable, quoted } from "../support/text.ts";

const MAX_PROBLEMS_TOLD = 5;

/** It shows names, and never a value, which may be a secret. */
function describeIssue(issue: z.core.$ZodIssue, fields: string[]): string {
  const place = printable(issue.path.join(".").slice(0, 200));
  if (issue.code !== "unrecognized_keys")
    return `${place || "The request"}: ${issue.message.replace(/^Invalid input: /, "")}.`;
  const known = place ? "" : ` The fields are ${fields.join(", ") || "none"}.`;
  return `There is no field ${quoted([place || [], issue.keys[0] ?? ""].flat().join("."))}.${known}`;
}

export function checkInput<Name extends OperationName>(name: Name, given: unknown): Input<Name> {
  return checkFields(OPERATIONS[name].input, given) as Input<Name>;
}

export function checkFields<Schema extends z.ZodObject>(schema: Schema, given: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  const fields = Object.keys(schema.shape);
  throw invalid(
    error.issues
      .slice(0, MAX_PROBLEMS_TOLD)
      .map((issue) => describeIssue(issue, fields))
      .join(" "),
  );
}
