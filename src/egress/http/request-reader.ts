// Takes one request off the box's connection, and leaves what follows it unread. So pipelined requests wait their turn
// in the socket, where they cost nothing.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { deferred } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { MAX_HEAD_BYTES } from "./headers.ts";
import { Inlet } from "./inlet.ts";
import { parseRequests } from "./parser.ts";
import { Refusal } from "./refusal.ts";

/** From a head's first byte. Node's own limit applies only to a server that listens. */
const HEAD_TIMEOUT_MS = 60_000;
/** Ends every head and every chunked body. */
const BLANK_LINE = "\r\n\r\n";
const NOT_HTTP_1 = ["HPE_INVALID_METHOD", "HPE_PAUSED_H2_UPGRADE"];

export function notHttp1(): Refusal {
  return new Refusal(
    "unsupported_l7_protocol",
    "Only HTTP/1 can be inspected. For another protocol, list the endpoint with no `protocol` and no secret",
  );
}

export function malformed(problem: string): Refusal {
  return new Refusal("invalid_request", `Malformed HTTP: ${problem}`, 400);
}

function refusalFor(error: Error & { reason?: string }): Refusal {
  const code = errorCode(error) ?? "";
  if (NOT_HTTP_1.includes(code)) return notHttp1();
  if (code !== "HPE_HEADER_OVERFLOW") return malformed(error.reason ?? error.message);
  return new Refusal("limit_exceeded", `The request's head is longer than ${MAX_HEAD_BYTES} bytes`, 431);
}

export class RequestReader {
  readonly #socket: Socket;
  readonly #inlet: Inlet;
  readonly #head = deferred<IncomingMessage | null>();
  #message: IncomingMessage | null = null;
  #failure: Refusal | null = null;
  #timer: NodeJS.Timeout | undefined;
  /** Of a body that has a length. */
  #bytesLeft = 0;
  /** The last bytes that were fed, as they may be the start of a blank line. */
  #tail = "";

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#inlet = new Inlet(socket)
      .on("message", (message: IncomingMessage) => this.#begin(message))
      .on("malformed", (error: Error) => this.#fail(refusalFor(error)));
    socket.on("data", this.#read).on("end", this.#ended).resume();
    parseRequests(this.#inlet);
    if (socket.readableEnded) this.#ended();
  }

  /** Null if the connection ends first. Rejects with a Refusal. */
  get head(): Promise<IncomingMessage | null> {
    return this.#head.promise;
  }

  /** Why the body cannot be read to its end, if that is known yet. Its stream fails with the same. */
  get failure(): Refusal | null {
    return this.#failure;
  }

  /** Leaves the socket paused. The body's stream fails, if it has not been read. */
  release(): void {
    this.#stopReading();
    this.#inlet.destroy();
    this.#head.resolve(null);
  }

  readonly #read = (chunk: Buffer): void => {
    let rest = chunk;
    while (rest.length > 0 && !this.#message?.complete && !this.#failure) {
      const length = this.#nextCut(rest);
      this.#inlet.feed(rest.subarray(0, length));
      rest = rest.subarray(length);
    }
    if (this.#failure) return;
    if (this.#message?.complete) {
      this.#stopReading();
      if (rest.length > 0) this.#socket.unshift(rest);
    } else if (!this.#message) {
      const late = () => this.#fail(new Refusal("limit_exceeded", "The request's head took too long to arrive", 408));
      this.#timer ??= setTimeout(late, HEAD_TIMEOUT_MS).unref();
    }
  };

  /** The next place at which the request could end. Whether it does is for the parser to say. */
  #nextCut(bytes: Buffer): number {
    if (this.#bytesLeft > 0) {
      const length = Math.min(this.#bytesLeft, bytes.length);
      this.#bytesLeft -= length;
      return length;
    }
    const tail = this.#tail;
    const overlap = BLANK_LINE.length - 1;
    this.#tail = "";
    const across = (tail + bytes.toString("latin1", 0, overlap)).indexOf(BLANK_LINE);
    if (across >= 0) return across + BLANK_LINE.length - tail.length;
    const within = bytes.indexOf(BLANK_LINE);
    if (within >= 0) return within + BLANK_LINE.length;
    this.#tail = (tail + bytes.subarray(-overlap).toString("latin1")).slice(-overlap);
    return bytes.length;
  }

  #begin(message: IncomingMessage): void {
    if (this.#message) {
      this.#fail(malformed("a request does not end in CRLF"));
      return;
    }
    clearTimeout(this.#timer);
    this.#message = message;
    this.#bytesLeft = Number(message.headers["content-length"] ?? 0);
    this.#head.resolve(message);
  }

  readonly #ended = (): void => {
    if (this.#message) this.#fail(malformed("the request ends within its body"));
    else if (this.#tail.trim() !== "") this.#fail(malformed("the request ends within its head"));
    else this.release();
  };

  #fail(refusal: Refusal): void {
    this.#failure ??= refusal;
    this.#stopReading();
    this.#head.reject(refusal);
    this.#message?.destroy(refusal);
  }

  #stopReading(): void {
    clearTimeout(this.#timer);
    this.#inlet.detach();
    this.#socket.off("data", this.#read).off("end", this.#ended).pause();
  }
}
