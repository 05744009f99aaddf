// The API's description, made from the operations themselves.
import { z } from "zod";
import { OPERATION_NAMES, OPERATIONS, type OperationName } from "../../api/operations/all.ts";
import { API_PREFIX } from "../../api/operations/operation.ts";
import { type Fields, fieldsOf } from "../../support/json.ts";
import { inputSchemaOf, pathFields } from "./routes.ts";

const TEXT = { type: "string" };
const BYTES = { "application/octet-stream": {} };
const FAILURE = {
  type: "object",
  required: ["error"],
  properties: { error: { type: "object", required: ["code", "message"], properties: { code: TEXT, message: TEXT } } },
};

function json({ $schema: _dialect, ...schema }: Fields) {
  return { "application/json": { schema } };
}

/** A recursive part is referred to from its schema's root, which a document is not. So it moves to `shared`. */
function hoisted<Schema extends Fields>({ $defs, ...schema }: Schema, shared: Fields): Schema {
  const parts = fieldsOf($defs);
  const nameOf = (key: string) => String(fieldsOf(parts[key]).title ?? key);
  const moved = (value: unknown) =>
    JSON.parse(JSON.stringify(value).replace(/#\/\$defs\/(\w+)/g, (_, key) => `#/components/schemas/${nameOf(key)}`));
  for (const [key, part] of Object.entries(parts)) shared[nameOf(key)] = moved(part);
  return moved(schema);
}

function successOf(name: OperationName, shared: Fields): Fields {
  const { stream, output } = OPERATIONS[name];
  if (stream === "socket") return { 101: { description: "A WebSocket" } };
  const content =
    stream !== "response"
      ? json(hoisted(z.toJSONSchema(output, { io: "input" }), shared))
      : name === "sandboxes.events"
        ? { "application/x-ndjson": {} }
        : BYTES;
  return { [name.endsWith(".create") ? 201 : 200]: { description: "Done", content } };
}

function describeOperation(name: OperationName, shared: Fields): Fields {
  const { summary, method, path, role, stream, creates } = OPERATIONS[name];
  const { properties, required = [] } = hoisted(inputSchemaOf(name), shared);
  const inPath = pathFields(path);
  const others = Object.entries(properties).filter(([field]) => !inPath.includes(field));
  const hasJson = method !== "GET" && method !== "DELETE" && !stream;
  const body = {
    type: "object",
    properties: Object.fromEntries(others),
    required: required.filter((field) => !inPath.includes(field)),
    additionalProperties: false,
  };
  return {
    operationId: name,
    tags: [name.split(".")[0]],
    summary,
    "x-least-role": role,
    ...(role === "anyone" && { security: [] }),
    parameters: [
      ...inPath.map((field) => ({ name: field, in: "path", required: true, schema: properties[field] ?? TEXT })),
      ...(hasJson ? [] : others).map(([field, schema]) => ({
        name: field,
        in: "query",
        required: required.includes(field),
        schema,
      })),
      ...(creates ? [{ name: "Idempotency-Key", in: "header", required: false, schema: TEXT }] : []),
    ],
    ...(hasJson && { requestBody: { required: body.required.length > 0, content: json(body) } }),
    ...(stream === "request" && { requestBody: { required: true, content: BYTES } }),
    responses: { ...successOf(name, shared), default: { $ref: "#/components/responses/Failure" } },
  };
}

function openApiDocument(): Fields {
  const paths: Record<string, Fields> = {};
  const schemas: Fields = {};
  for (const name of OPERATION_NAMES) {
    const { path, method } = OPERATIONS[name];
    paths[API_PREFIX + path] = {
      ...paths[API_PREFIX + path],
      [method.toLowerCase()]: describeOperation(name, schemas),
    };
  }
  return {
    openapi: "3.1.0",
    info: {
      title: "Holdfast",
      version: "1",
      description: "Later releases may add routes and fields, and take none away.",
    },
    security: [{ token: [] }],
    paths,
    components: {
      schemas,
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Failure: { description: "Refused, or failed", content: json(FAILURE) } },
    },
  };
}

let made: Buffer | undefined;

/** Anyone may ask for it, so it is made only once. */
export function openApiJson(): Buffer {
  made ??= Buffer.from(`${JSON.stringify(openApiDocument())}\n`);
  return made;
}
