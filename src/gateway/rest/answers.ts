// How answers and failures are written in HTTP.
import { type OutgoingHttpHeaders, type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { type ErrorCode, HoldfastError } from "../../api/errors.ts";
import { DatabaseAway } from "../../store/postgres.ts";
import { RateLimited } from "../failures.ts";

/** Any other is 500. */
export const STATUSES: Partial<Record<ErrorCode, number>> = {
  invalid_argument: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  conflict: 409,
  in_use: 409,
  not_running: 409,
  running: 409,
  spent: 409,
  limit_exceeded: 422,
  unsupported: 422,
  rate_limited: 429,
  unavailable: 503,
  closed: 503,
};

/** A box's files pass through here, and no browser may take one for a page of the gateway's. */
export const INERT_HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
};

export class HttpError extends HoldfastError {
  readonly status: number;
  readonly headers: OutgoingHttpHeaders;

  constructor(status: number, code: ErrorCode, message: string, headers: OutgoingHttpHeaders = {}) {
    super(code, message);
    this.status = status;
    this.headers = headers;
  }
}

export function sendText(
  response: ServerResponse,
  status: number,
  type: string,
  text: string | Buffer,
  headers: OutgoingHttpHeaders = {},
): void {
  response.writeHead(status, {
    ...INERT_HEADERS,
    ...headers,
    "content-type": type,
    "content-length": Buffer.byteLength(text),
  });
  response.end(text);
}

export function sendJson(response: ServerResponse, status: number, body: unknown, headers?: OutgoingHttpHeaders): void {
  sendText(response, status, "application/json", `${JSON.stringify(body)}\n`, headers);
}

function failureAnswer(error: HoldfastError) {
  const { code, message } = error;
  const own = error instanceof HttpError ? error : undefined;
  const headers = {
    ...own?.headers,
    ...(code === "unauthenticated" && { "www-authenticate": "Bearer" }),
    ...(error instanceof DatabaseAway && { "retry-after": "1" }),
    ...(error instanceof RateLimited && { "retry-after": String(Math.ceil(error.waitMs / 1000)) }),
  };
  return { status: own?.status ?? STATUSES[code] ?? 500, headers, body: { error: { code, message } } };
}

/** Once an answer has begun, only a broken connection tells the client that it is not whole. */
export function sendFailure(response: ServerResponse, error: HoldfastError): void {
  const { status, headers, body } = failureAnswer(error);
  if (response.headersSent) response.destroy();
  else sendJson(response, status, body, headers);
}

export function refuseUpgrade(socket: Duplex, error: HoldfastError): void {
  const { status, headers, body } = failureAnswer(error);
  const text = `${JSON.stringify(body)}\n`;
  const all = {
    ...headers,
    connection: "close",
    "content-type": "application/json",
    "content-length": Buffer.byteLength(text),
  };
  const head = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${head.join("")}\r\n${text}`, () => socket.destroy());
}
