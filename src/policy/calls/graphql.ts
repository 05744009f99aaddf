// The operations in a GraphQL request or WebSocket message.
import { createHash } from "node:crypto";
import { quoted } from "../../support/text.ts";
import type { Endpoint, Operation } from "../model.ts";
import type { Parameters } from "../query.ts";
import type { RequestHead } from "../verdicts.ts";
import { keyFinder, MalformedCall, memberReader, nameIn, parseBatch, parseJson } from "./json.ts";
import { selectOperation } from "./operation.ts";

/** Null stands for a persisted query that the policy does not know. */
export type Operations = (Operation | null)[];

const ID_KEYS = ["id", "documentId", "queryId", "doc_id"] as const;
const REQUEST_KEYS = ["query", "operationName", "extensions", ...ID_KEYS] as const;
// Of graphql-transport-ws, and of the older graphql-ws.
const STARTING_MESSAGES = ["subscribe", "start"];
const CONTROL_MESSAGES = ["connection_init", "ping", "pong", "complete", "stop", "connection_terminate"];

const findRequestKey = keyFinder(REQUEST_KEYS);
const readRequest = memberReader("a request", REQUEST_KEYS);
const readExtensions = memberReader('"extensions"', ["persistedQuery"]);
const readPersisted = memberReader('"persistedQuery"', ["sha256Hash"]);
const readMessage = memberReader("the message", ["type", "payload"]);

function isGiven(value: unknown): boolean {
  return value !== undefined && value !== null && value !== "";
}

function persistedHash(extensions: unknown): unknown {
  const persisted = isGiven(extensions) ? readExtensions(extensions).persistedQuery : null;
  return isGiven(persisted) ? nameIn('"sha256Hash"', readPersisted(persisted).sha256Hash) : null;
}

/** Given both a text and an id, a server may run either, so both are judged, unless the id is that text's hash. */
function operationsIn(item: unknown, { persistedQueries }: Endpoint): Operations {
  const request = readRequest(item);
  const name = isGiven(request.operationName) ? nameIn('"operationName"', request.operationName) : null;
  const given = [persistedHash(request.extensions), ...ID_KEYS.map((key) => request[key])].filter(isGiven);
  const ids = new Set(given.map((id) => (typeof id === "number" ? String(id) : nameIn("a query's id", id))));
  const operations: Operations = [];
  if (isGiven(request.query) || ids.size === 0) {
    if (typeof request.query !== "string") throw new MalformedCall('"query" is missing, or is not a string');
    operations.push(selectOperation(request.query, name));
    if (ids.size > 0) {
      const hash = createHash("sha256").update(request.query).digest("hex");
      for (const spelling of [hash, `sha256:${hash}`]) ids.delete(spelling);
    }
  }
  for (const id of ids) {
    const registered = persistedQueries.get(id);
    // Another name would pick another operation from the stored document.
    operations.push(registered && (name === null || (registered.name ?? name) === name) ? registered : null);
  }
  return operations;
}

function requestInUrl(reading: Parameters): Record<string, unknown> {
  const request: Record<string, unknown> = {};
  for (const [written, [value = "", ...repeats]] of reading) {
    // Frameworks read "extensions[persistedQuery][sha256Hash]" as members of "extensions".
    const key = findRequestKey(written.split("[", 1)[0] as string);
    if (key === undefined) continue;
    if (key !== written || repeats.length > 0) throw new MalformedCall(`the URL has no single value for "${key}"`);
    request[key] = key === "extensions" && value !== "" ? parseJson(value) : value;
  }
  return request;
}

export function readOperations(
  head: RequestHead,
  readings: readonly Parameters[],
  body: Uint8Array,
  endpoint: Endpoint,
): Operations {
  const inUrl = readings.map(requestInUrl);
  if (head.method === "GET") return inUrl.flatMap((request) => operationsIn(request, endpoint));
  if (head.method !== "POST") throw new MalformedCall("GraphQL is sent by GET or POST");
  if (inUrl.some((request) => Object.keys(request).length > 0)) {
    throw new MalformedCall("it has GraphQL parameters in the URL as well as a body");
  }
  return parseBatch(head, body).flatMap((item) => operationsIn(item, endpoint));
}

/** A message that only manages the connection has none. */
export function readMessageOperations(text: string, endpoint: Endpoint): Operations {
  const message = readMessage(parseJson(text));
  const type = nameIn('"type"', message.type);
  if (STARTING_MESSAGES.includes(type)) return operationsIn(message.payload, endpoint);
  if (CONTROL_MESSAGES.includes(type)) return [];
  throw new MalformedCall(`${quoted(type)} is no GraphQL message that a client sends`);
}
