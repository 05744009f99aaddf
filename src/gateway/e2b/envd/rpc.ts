// Connect's protocol for calls and streams, in JSON and uncompressed, which is all that either SDK speaks.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { z } from "zod";
import type { HoldfastError } from "../../../api/errors.ts";
import { checkFields } from "../../../remote/input.ts";
import { SECOND_MS } from "../../../support/durations.ts";
import { invalid } from "../../../support/failures.ts";
import { Gathered } from "../../../support/gathered.ts";
import { textOf } from "../../../support/json.ts";
import { formatSize } from "../../../support/sizes.ts";
import { HttpError, INERT_HEADERS, sendJson } from "../../rest/answers.ts";
import { bodyOf, jsonIn, readBody, readJson } from "../../rest/requests.ts";
import { SandboxGone, sendE2bFailure, statusOf } from "../failures.ts";

const CALL_TYPE = "application/json";
const STREAM_TYPE = "application/connect+json";
const HEAD_BYTES = 5;
const Flag = { message: 0, end: 2 };
// Of a stream from the client, whose messages no limit on all bodies counts.
const MAX_STREAMED_BYTES = 1024 * 1024;
const USUAL_PING_MS = 50 * SECOND_MS;

// The SDK takes "unavailable" to mean that the sandbox is not running, so no other failure is that.
const CODES: Record<number, string> = {
  400: "invalid_argument",
  401: "unauthenticated",
  403: "permission_denied",
  404: "not_found",
  409: "failed_precondition",
  413: "invalid_argument",
  415: "unimplemented",
  429: "resource_exhausted",
  501: "unimplemented",
  502: "unavailable",
  504: "deadline_exceeded",
};

export function deadlineExceeded(): HoldfastError {
  return new HttpError(504, "limit_exceeded", "The time that it was given has run out.");
}

function rpcFailure(error: HoldfastError): { code: string; message: string } {
  const code = error.code === "already_exists" ? error.code : (CODES[statusOf(error)] ?? "internal");
  return { code, message: error.message };
}

function typeOf({ headers }: IncomingMessage): string {
  return textOf(headers["content-type"])
    .replace(/\s*;.*/, "")
    .toLowerCase();
}

function requireType(request: IncomingMessage, type: string): void {
  if (typeOf(request) !== type) throw new HttpError(415, "unsupported", `That method takes only ${type}.`);
}

function frameOf(flag: number, message: unknown): Buffer {
  const frame = Buffer.from(`${" ".repeat(HEAD_BYTES)}${JSON.stringify(message)}`);
  frame.writeUInt8(flag, 0);
  frame.writeUInt32BE(frame.length - HEAD_BYTES, 1);
  return frame;
}

async function* messagesIn(chunks: AsyncIterable<Buffer> | Buffer[], maxBytes: number): AsyncGenerator<unknown> {
  let held = new Gathered();
  for await (const chunk of chunks) {
    held.add(chunk);
    let rest = held.bytes;
    while (rest.length >= HEAD_BYTES) {
      const end = HEAD_BYTES + rest.readUInt32BE(1);
      if (rest[0] !== Flag.message) throw invalid("A message is compressed, or is no message. Send plain JSON.");
      if (end > maxBytes) throw invalid(`A message is at most ${formatSize(maxBytes)}. Send it in parts.`);
      if (end > rest.length) break;
      yield jsonIn(rest.subarray(HEAD_BYTES, end));
      rest = rest.subarray(end);
    }
    if (rest.length === held.length) continue;
    held = new Gathered();
    held.add(rest);
  }
  if (held.length > 0) throw invalid("The request ends in the middle of a message.");
}

/** Python has sent fractions. */
function numberIn({ headers }: IncomingMessage, name: string): number | undefined {
  const text = textOf(headers[name]);
  if (text === "" || /^\d{1,15}(\.\d+)?$/.test(text)) return Math.ceil(Number(text)) || undefined;
  throw invalid(`The header ${name} must be a number.`);
}

/** One call, from its request to its last frame. */
export class Rpc {
  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #isStream: boolean;
  #ping: NodeJS.Timeout | undefined;

  constructor(request: IncomingMessage, response: ServerResponse) {
    [this.#request, this.#response] = [request, response];
    this.#isStream = typeOf(request) === STREAM_TYPE;
    response.once("close", () => clearInterval(this.#ping));
  }

  /** At which the client hangs up, and says nothing. */
  get timeoutMs(): number | undefined {
    return numberIn(this.#request, "connect-timeout-ms");
  }

  /** How much the client has yet to take, beyond what the kernel holds. */
  get backlogBytes(): number {
    return this.#response.writableLength;
  }

  async read<Schema extends z.ZodObject>(schema: Schema): Promise<z.output<Schema>> {
    requireType(this.#request, CALL_TYPE);
    return checkFields(schema, await readJson(this.#request));
  }

  /** The request of a method that answers with a stream. */
  async readFramed<Schema extends z.ZodObject>(schema: Schema): Promise<z.output<Schema>> {
    requireType(this.#request, STREAM_TYPE);
    const body = await readBody(this.#request);
    for await (const message of messagesIn([body], body.length)) return checkFields(schema, message);
    throw invalid("The request has no message.");
  }

  async *readEach<Schema extends z.ZodObject>(schema: Schema): AsyncGenerator<z.output<Schema>> {
    requireType(this.#request, STREAM_TYPE);
    for await (const message of messagesIn(bodyOf(this.#request), MAX_STREAMED_BYTES))
      yield checkFields(schema, message);
  }

  /** A stream's first message, and what it sends from then on to break a silence. */
  begin(first: object, keepalive: object): void {
    const everyMs = (numberIn(this.#request, "keepalive-ping-interval") ?? Number.POSITIVE_INFINITY) * SECOND_MS;
    this.send(first);
    this.#ping = setInterval(() => this.backlogBytes > 0 || this.send(keepalive), Math.min(everyMs, USUAL_PING_MS));
  }

  send(message: object): void {
    this.#ping?.refresh();
    if (this.#open()) this.#response.write(frameOf(Flag.message, message));
  }

  /** Null if more can be sent at once. */
  room(): Promise<void> | null {
    const response = this.#response;
    if (!response.writableNeedDrain) return null;
    return new Promise((resolve) => {
      const done = () => resolve(void response.off("drain", done).off("close", done));
      response.on("drain", done).on("close", done);
    });
  }

  /** With a call's answer, or a stream's last message. */
  finish(message?: object): void {
    if (this.#isStream && message) this.send(message);
    if (this.#isStream) this.#end({});
    else sendJson(this.#response, 200, message ?? {});
  }

  fail(error: HoldfastError): void {
    // Only a broken connection makes the SDK ask whether the sandbox was killed. A pause breaks none, since some of
    // Python's releases would then start the command again.
    const isInterrupted = error.code === "not_running" && this.#response.headersSent;
    if (error instanceof SandboxGone && !isInterrupted) sendE2bFailure(this.#response, error);
    else if (this.#isStream) this.#end({ error: rpcFailure(error) });
    else sendJson(this.#response, statusOf(error), rpcFailure(error));
  }

  #end(ending: object): void {
    clearInterval(this.#ping);
    this.#ping = undefined;
    if (this.#open()) this.#response.end(frameOf(Flag.end, ending));
  }

  #open(): boolean {
    const response = this.#response;
    // A proxy that gathered the stream would hold a command's output back.
    const headers = { ...INERT_HEADERS, "content-type": STREAM_TYPE, "x-accel-buffering": "no" };
    if (!response.headersSent) response.writeHead(200, headers);
    return !response.writableEnded && !response.destroyed;
  }
}
