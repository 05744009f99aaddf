// What is read of an HTTP request.
import type { IncomingMessage } from "node:http";
import { WORKBENCH_PROTOCOL } from "../../api/workbench.ts";
import { within } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { parseJson } from "../../support/json.ts";
import { formatSize } from "../../support/sizes.ts";
import { CALLER_LEFT, RateLimited } from "../failures.ts";
import { workspaceAddressOf } from "../workspaces/door.ts";
import { HttpError } from "./answers.ts";

// Room for the largest box and the largest policy. Files and archives have routes of their own, with no limit.
export const MAX_BODY_BYTES = 8 * 1024 * 1024;
const BODY_PATIENCE_MS = 60_000;
// Checking costs time for each, and far more for each that is wrong.
const MAX_VALUES = 50_000;
// Checking a layout takes a few frames of the stack for each level. The deepest that is allowed has 53.
const MAX_LEVELS = 128;
// Of all the bodies that are being read. Small ones do not count, so that nobody can keep those out.
const MAX_HELD_BYTES = 16 * MAX_BODY_BYTES;
const SMALL_BODY_BYTES = 64 * 1024;

let heldBytes = 0;

export function bearerOf({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1];
}

/** Left to itself, the WebSocket server would echo whichever came first, which may be a session's proof. */
export function chooseProtocol(offered: Set<string>): string | false {
  return offered.has(WORKBENCH_PROTOCOL) && WORKBENCH_PROTOCOL;
}

export function addressOf({ socket }: IncomingMessage): string {
  return workspaceAddressOf(socket) ?? socket.remoteAddress ?? "unknown";
}

export function idempotencyKeyOf({ headers }: IncomingMessage): string | undefined {
  const key = headers["idempotency-key"];
  if (key === undefined || (typeof key === "string" && /^[ -~]{1,255}$/.test(key))) return key;
  throw invalid("An Idempotency-Key is 1 to 255 characters of ASCII. Use a UUID.");
}

/** The request stays open if its reader stops early, so that it can still be answered. */
export async function* bodyOf(request: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* request.iterator({ destroyOnReturn: false });
  } catch {
    throw CALLER_LEFT;
  }
}

function tooLarge(most: string): HttpError {
  return new HttpError(413, "limit_exceeded", `A request's body is at most ${most}. Send large data as a file.`);
}

function checkExtent(top: unknown): void {
  const values = [{ value: top, level: 1 }];
  for (const { value, level } of values) {
    const parts = typeof value === "object" && value !== null ? Object.values(value) : [];
    if (values.length + parts.length > MAX_VALUES) throw tooLarge(`${MAX_VALUES} values`);
    if (level > MAX_LEVELS) throw tooLarge(`${MAX_LEVELS} levels deep`);
    for (const part of parts) values.push({ value: part, level: level + 1 });
  }
}

export async function readBody(request: IncomingMessage, maxBytes = MAX_BODY_BYTES): Promise<Buffer> {
  if (Number(request.headers["content-length"]) > maxBytes) throw tooLarge(formatSize(maxBytes));
  const read = async () => {
    const body = new Gathered();
    let counted = 0;
    try {
      for await (const chunk of bodyOf(request)) {
        if (body.length + chunk.length > maxBytes) throw tooLarge(formatSize(maxBytes));
        body.add(chunk);
        if (body.length <= SMALL_BODY_BYTES) continue;
        counted += chunk.length;
        heldBytes += chunk.length;
        if (heldBytes > MAX_HELD_BYTES) throw new RateLimited(1000);
      }
      return body.bytes;
    } finally {
      heldBytes -= counted;
    }
  };
  const bytes = await within(BODY_PATIENCE_MS, read());
  if (!bytes) throw new HttpError(408, "invalid_argument", "The request's body did not arrive within a minute.");
  return bytes;
}

export async function readJson(request: IncomingMessage, maxBytes?: number): Promise<unknown> {
  return jsonIn(await readBody(request, maxBytes));
}

/** An empty body is an empty object. */
export function jsonIn(bytes: Buffer): unknown {
  const value = bytes.length === 0 ? {} : parseJson(bytes);
  if (value === undefined) throw invalid("The request's body is not JSON.");
  checkExtent(value);
  return value;
}
