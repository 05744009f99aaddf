// What is read of an HTTP request.
import type { IncomingMessage } from "node:http";
import { within } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { parseJson } from "../../support/json.ts";
import { formatSize } from "../../support/sizes.ts";
import { CALLER_LEFT } from "../dispatch.ts";
import { HttpError } from "./answers.ts";

// Room for the largest box and the largest policy. Files and archives have routes of their own, with no limit.
export const MAX_BODY_BYTES = 8 * 1024 * 1024;
const BODY_PATIENCE_MS = 60_000;

export function bearerOf({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1];
}

export function addressOf({ socket }: IncomingMessage): string {
  return socket.remoteAddress ?? "workspace";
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

/** An empty body is an empty object. */
export async function readJson(request: IncomingMessage, maxBytes = MAX_BODY_BYTES): Promise<unknown> {
  const tooLarge = () =>
    new HttpError(
      413,
      "limit_exceeded",
      `A request's body is at most ${formatSize(maxBytes)}. Send large data as a file.`,
    );
  if (Number(request.headers["content-length"]) > maxBytes) throw tooLarge();
  const read = async () => {
    const body = new Gathered();
    for await (const chunk of bodyOf(request)) {
      if (body.length + chunk.length > maxBytes) throw tooLarge();
      body.add(chunk);
    }
    return body.bytes;
  };
  const bytes = await within(BODY_PATIENCE_MS, read());
  if (!bytes) throw new HttpError(408, "invalid_argument", "The request's body did not arrive within a minute.");
  const value = bytes.length === 0 ? {} : parseJson(bytes);
  if (value === undefined) throw invalid("The request's body is not JSON.");
  return value;
}
