// Carries one admitted request into the box, and its answer back.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { sendMessage } from "../../egress/http/body.ts";
import {
  type Framing,
  framed,
  framingOf,
  headText,
  paired,
  persists,
  WEBSOCKET_UPGRADE,
} from "../../egress/http/headers.ts";
import { ResponseReader } from "../../egress/http/response-reader.ts";
import { closeSoon } from "../../egress/http/sockets.ts";
import { abortable, deferred, ignore } from "../../support/async.ts";
import type { Client } from "./clients.ts";
import type { Connections } from "./connections.ts";
import { takeTicket } from "./credentials.ts";
import type { Destination, Site } from "./model.ts";
import { badAnswer, Refusal } from "./refusal.ts";
import { headersForBox, headersForClient } from "./rewrite.ts";

/** From the last byte of the request to the head of the answer. Long polls and first compiles take less. */
const ANSWER_TIMEOUT_MS = 5 * 60_000;
const SAFE_METHODS = ["GET", "HEAD", "OPTIONS"];

export interface Visit {
  destination: Destination;
  site: Site;
  request: IncomingMessage;
  client: Client;
  /** Aborts when the client has gone, or may stay no longer. */
  signal: AbortSignal;
}

/** Egress's HTTP code is typed for sockets, but uses only what every Duplex has. */
function asSocket(stream: Duplex): Socket {
  return stream as Socket;
}

export class Relay {
  readonly #visit: Visit;
  readonly #connections: Connections;
  readonly #framing: Framing;
  /** Any other protocol would carry requests that we do not see, so it is declined by answering in HTTP/1.1. */
  readonly #isWebSocket: boolean;
  #isSent = false;

  constructor(visit: Visit, connections: Connections) {
    const { request, client } = visit;
    const framing = framingOf(paired(request.rawHeaders));
    if (framing === undefined) throw new Refusal(400, "Send the body with a Content-Length, or simply chunked.");
    if (client.socket && framing) throw new Refusal(400, "A request with a body cannot upgrade. Send it as HTTP/1.1.");
    this.#visit = visit;
    this.#connections = connections;
    this.#framing = framing;
    this.#isWebSocket =
      !!client.socket && request.method === "GET" && /^websocket$/i.test(request.headers.upgrade ?? "");
  }

  async run(): Promise<void> {
    const { destination, signal } = this.#visit;
    destination.onTraffic();
    const kept = this.#connections.reuse(destination);
    if (kept && (await this.#exchange(kept, true))) return;
    await this.#exchange(await this.#connections.dial(destination, signal), false);
  }

  /** False if the server had closed a kept connection, and the request can safely be made again. */
  async #exchange(connection: Duplex, isReused: boolean): Promise<boolean> {
    const { destination, request, client, signal } = this.#visit;
    const method = request.method ?? "GET";
    const reader = new ResponseReader(asSocket(connection), method, ignore);
    let isReusable = false;
    try {
      const response = await this.#ask(connection, reader);
      if (!response) {
        if (isReused && !reader.hasHeard && !this.#framing && SAFE_METHODS.includes(method)) return false;
        throw badAnswer(destination);
      }
      if (reader.hasSwitched && this.#isWebSocket && client.socket)
        await this.#tunnel(response, connection, client.socket);
      else {
        await abortable(this.#answer(response), signal);
        isReusable = this.#isSent && persists(response.httpVersion, paired(response.rawHeaders));
      }
      return true;
    } finally {
      reader.release();
      if (isReusable && !signal.aborted) this.#connections.keep(destination, connection);
      else connection.destroy();
    }
  }

  /** Null if the server closed the connection, or did not speak HTTP. */
  async #ask(connection: Duplex, reader: ResponseReader): Promise<IncomingMessage | null> {
    const { destination, site, request, signal } = this.#visit;
    const answer = deferred<IncomingMessage | null>();
    const advice = `The server gave no answer in ${ANSWER_TIMEOUT_MS / 60_000} minutes. Try again, or have it restarted.`;
    const timer = setTimeout(() => answer.reject(new Refusal(504, advice)), ANSWER_TIMEOUT_MS);
    const headers = framed(headersForBox(request, site, destination), this.#framing);
    if (this.#isWebSocket) headers.push(...WEBSOCKET_UPGRADE);
    const sent = () => {
      this.#isSent = true;
    };
    this.#isSent = false;
    sendMessage(asSocket(connection), {
      head: headText(`${request.method} ${takeTicket(request.url ?? "/").rest} HTTP/1.1`, headers),
      isChunked: this.#framing === "chunked",
      start: null,
      rest: this.#framing ? Readable.from(this.#upload(timer), { objectMode: false }) : null,
      trailers: () => [],
      mask: null,
    }).then(sent, () => connection.destroy());
    reader.head.then(answer.resolve, () => answer.resolve(null));
    return abortable(answer.promise, signal).finally(() => clearTimeout(timer));
  }

  async *#upload(timer: NodeJS.Timeout): AsyncIterable<Buffer> {
    const { destination, request, client } = this.#visit;
    try {
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        if (!client.isAnswered) timer.refresh();
        destination.onTraffic();
        yield chunk;
      }
    } finally {
      // A client may not look at an early answer, such as a 413, until it has sent everything.
      request.resume();
    }
  }

  async #answer(response: IncomingMessage): Promise<void> {
    const { destination, site, client } = this.#visit;
    const status = response.statusCode ?? 0;
    const framing = framingOf(paired(response.rawHeaders));
    if (status < 200 || framing === undefined) throw badAnswer(destination);
    // The length goes last: Node garbles a Content-Disposition that follows it.
    client.begin(status, framed(headersForClient(response, site, destination), framing === "chunked" ? null : framing));
    const piping = pipeline(response, client.output, { end: false });
    response.on("data", () => destination.onTraffic());
    await piping;
    client.output.end();
  }

  async #tunnel(response: IncomingMessage, connection: Duplex, socket: Duplex): Promise<void> {
    const { destination, site, client, signal } = this.#visit;
    if (!/^websocket$/i.test(response.headers.upgrade ?? "") || connection.destroyed) throw badAnswer(destination);
    client.begin(101, [...headersForClient(response, site, destination), ...WEBSOCKET_UPGRADE]);
    const closed = deferred<void>();
    connection.once("close", closed.resolve);
    for (const [from, to] of [
      [socket, connection],
      [connection, socket],
    ] as const) {
      from.pipe(to);
      // A WebSocket has no use for half a connection, so the other side gets only the time to take what is left.
      from.on("data", () => destination.onTraffic()).once("end", () => closeSoon(asSocket(to)));
    }
    await abortable(closed.promise, signal);
    if (!connection.readableEnded) socket.destroy();
  }
}
