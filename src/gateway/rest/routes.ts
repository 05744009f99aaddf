// Finds the operation that a request is for, and the part of its input that is in the URL.
import { z } from "zod";
import { OPERATION_NAMES, OPERATIONS, type OperationName } from "../../api/operations/all.ts";
import { API_PREFIX } from "../../api/operations/operation.ts";
import { invalid } from "../../support/failures.ts";
import { type Fields, fieldsOf } from "../../support/json.ts";
import { HttpError } from "./answers.ts";

export interface Routed {
  operation: OperationName;
  org: string | undefined;
  /** From the path. */
  named: Fields;
  query: Fields;
}

export function inputSchemaOf(
  name: OperationName,
): Fields & { properties: Record<string, Fields>; required?: string[] } {
  return z.toJSONSchema(OPERATIONS[name].input, { io: "input" }) as ReturnType<typeof inputSchemaOf>;
}

export function pathFields(path: string): string[] {
  return [...path.matchAll(/\{(\w+)\}/g)].map(([, name = ""]) => name);
}

const ROUTES = OPERATION_NAMES.map((operation) => {
  const { method, path } = OPERATIONS[operation];
  const pattern = new RegExp(`^${API_PREFIX}${path.replace(/\{\w+\}/g, "([^/]+)")}/?$`);
  return { operation, method, pattern, fields: pathFields(path), properties: inputSchemaOf(operation).properties };
});

/** A URL has only texts. One that is not of the wanted type is left for the schema to refuse. */
function typed(texts: string[], schema: unknown): unknown {
  const [{ type, anyOf }, text = ""] = [fieldsOf(schema), texts.at(-1)];
  if (Array.isArray(anyOf)) return typed(texts, anyOf[0]); // such as a size, which is bytes or else a text
  if (type === "array") return texts;
  if (type === "boolean" && /^(true|false)$/.test(text)) return text === "true";
  return type === "integer" && /^-?\d+$/.test(text) ? Number(text) : text;
}

export function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw invalid("The path has a bad escape. Percent-encode its parts as UTF-8.");
  }
}

export function route(method: string, path: string, query: URLSearchParams): Routed {
  const candidates = ROUTES.filter(({ pattern }) => pattern.test(path));
  const found = candidates.find((candidate) => candidate.method === method);
  if (!found && candidates.length > 0) {
    const allow = candidates.map((candidate) => candidate.method).join(", ");
    throw new HttpError(405, "invalid_argument", `That path takes ${allow}.`, { allow });
  }
  if (!found)
    throw new HttpError(
      404,
      "unsupported",
      `The gateway has no such route. ${API_PREFIX}/openapi.json lists those it has.`,
    );
  const { operation, pattern, fields, properties } = found;
  const segments = (pattern.exec(path) ?? []).slice(1).map(decoded);
  const { org, ...named } = Object.fromEntries(
    fields.map((name, index) => [name, typed([segments[index] ?? ""], properties[name])]),
  );
  const asked = [...new Set(query.keys())].map((name) => [name, typed(query.getAll(name), properties[name])]);
  return { operation, org: org as string | undefined, named, query: Object.fromEntries(asked) };
}
