// Follows the requests in a copy of the client's bytes, with Node's parser. It keeps nothing and answers nothing.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { Inlet } from "../http/inlet.ts";
import { parseRequests } from "../http/parser.ts";

const LINE_FEED = 0x0a;
/** Ends every head and every chunked body. */
const BLANK_LINE = Buffer.from("\n\r\n");

export class Unparsable extends Error {}

export class RequestWatcher {
  readonly #client: Socket;
  #inlet: Inlet;
  readonly #arrivals: IncomingMessage[] = [];
  #problem: string | null = null;
  /** Of a body that has a length. */
  #bodyBytesLeft = 0;
  /** From its head to its end. */
  #current: IncomingMessage | null = null;
  /** The request with whose last byte the stream so far ends, if there is one. */
  justEnded: IncomingMessage | null = null;
  /** How many requests have come whole. */
  completed = 0;

  constructor(client: Socket) {
    this.#client = client;
    this.#inlet = this.#open();
  }

  /** Yields each head that these bytes complete. Throws Unparsable. */
  *read(chunk: Buffer): Generator<IncomingMessage> {
    for (let at = 0; at < chunk.length; ) {
      const cut = this.#nextCut(chunk, at);
      this.#inlet.feed(chunk.subarray(at, cut));
      at = cut;
      for (const request of this.#arrivals.splice(0)) {
        yield request;
        this.#begin(request);
      }
      this.#throwAnyProblem();
      this.justEnded = this.#current?.complete ? this.#current : null;
      if (this.justEnded) this.#finish(this.justEnded);
    }
  }

  /** Throws Unparsable if the stream ends within a head, which some servers would take for the head's end. */
  end(): void {
    if (this.#current) return;
    this.#inlet.emit("end");
    this.#throwAnyProblem();
  }

  release(): void {
    this.#inlet.destroy();
  }

  #open(): Inlet {
    const inlet = new Inlet(this.#client)
      .on("message", (request: IncomingMessage, response?: ServerResponse) => {
        this.#arrivals.push(request);
        // With this the server forgets the request, and discards its body.
        response?.emit("finish");
      })
      .on("malformed", (error: Error & { reason?: string }) => {
        this.#problem ??= error.reason ?? error.message;
      });
    inlet.detach();
    parseRequests(inlet);
    return inlet;
  }

  /**
   * After a request that asks for an upgrade, Node's parser skips the rest of what it was given, where another request
   * could hide. So it is given no more at a time than up to the next place at which a request could end.
   */
  #nextCut(chunk: Buffer, at: number): number {
    if (this.#bodyBytesLeft > 0) {
      const length = Math.min(this.#bodyBytesLeft, chunk.length - at);
      this.#bodyBytesLeft -= length;
      return at + length;
    }
    // The blank line may have begun in the chunk before.
    if (at === 0 && chunk[0] === LINE_FEED) return 1;
    if (at === 0 && chunk[1] === LINE_FEED) return 2;
    const found = chunk.indexOf(BLANK_LINE, Math.max(0, at - 1));
    return found < 0 ? chunk.length : found + BLANK_LINE.length;
  }

  #begin(request: IncomingMessage): void {
    this.#current = request;
    this.#bodyBytesLeft = Number(request.headers["content-length"] ?? 0);
    if (request.method === "CONNECT" && (this.#bodyBytesLeft > 0 || request.headers["transfer-encoding"])) {
      // Servers disagree on where such a request ends.
      this.#problem = "a CONNECT request has a body";
    }
  }

  #finish(request: IncomingMessage): void {
    this.#current = null;
    this.completed++;
    if (request.method !== "CONNECT") return;
    // Node stops parsing after a CONNECT, but a server that refuses it goes on.
    this.release();
    this.#inlet = this.#open();
  }

  #throwAnyProblem(): void {
    if (this.#problem !== null) throw new Unparsable(this.#problem);
  }
}
