// One request and its response. Whether and where it goes is for its handler to say.

import type { IncomingMessage, InformationEvent } from "node:http";
import type { Socket } from "node:net";
import { errorMessage } from "../../support/failures.ts";
import type { Mask } from "../secrets/mask.ts";
import type { Tunnel } from "../tunnel.ts";
import { bodyOf, readUpTo, sendMessage } from "./body.ts";
import {
  framed,
  type Header,
  headText,
  paired,
  persists,
  safeTrailers,
  tokensOf,
  withHeader,
  without,
} from "./headers.ts";
import { noRoomToHold, Refusal } from "./refusal.ts";
import { interimHead, replyTo } from "./reply.ts";
import type { BoxRequest } from "./request.ts";
import type { RequestReader } from "./request-reader.ts";
import type { Upstream } from "./upstream.ts";

const SWITCHING_PROTOCOLS = 101;
const IDEMPOTENT_METHODS = ["GET", "HEAD", "OPTIONS", "PUT", "DELETE"];

export interface Outbound {
  target: string;
  headers: Header[];
  /** Sent in place of the request's own body, which has been held. */
  body: Buffer | null;
  /** The name that the server has to prove. Null for cleartext. */
  tlsHost: string | null;
  mask: Mask | null;
  /** Called once the server is connected, and before anything is sent. It may throw a Refusal. */
  onConnected(): void;
}

interface Parties {
  tunnel: Tunnel;
  client: Socket;
  upstream: Upstream;
  reader: RequestReader;
  message: IncomingMessage;
}

interface Sent {
  server: Socket;
  response: IncomingMessage;
  hasSwitched: boolean;
  /** Tells whether all of the request went. */
  upload: Promise<boolean>;
}

export class Exchange {
  readonly request: BoxRequest;
  readonly client: Socket;
  /** Once the box has had a response's head, a failure can be told only by a reset. */
  isAnswered = false;
  /** Whether the connection can carry another request, now that this one is over. */
  persists = false;
  readonly #parties: Parties;
  /** What `hold` read of a body that proved too long. */
  #start: Buffer | null = null;
  #hasContinued = false;

  constructor(request: BoxRequest, parties: Parties) {
    this.request = request;
    this.client = parties.client;
    this.#parties = parties;
  }

  /** The whole body. Null if it is longer, and it can then still be forwarded. To be called once at most. */
  async hold(maxBytes: number): Promise<Buffer | null> {
    const { framing, expectsContinue } = this.request;
    if (typeof framing === "number" && framing > maxBytes) return null;
    if (expectsContinue) this.client.write("HTTP/1.1 100 Continue\r\n\r\n");
    this.#hasContinued = expectsContinue;
    const bytes = await readUpTo(this.#parties.message, maxBytes, (length) => {
      if (!this.#parties.tunnel.hold(length)) throw noRoomToHold();
    });
    if (bytes.length <= maxBytes) return bytes;
    this.#start = bytes;
    return null;
  }

  /**
   * Resolves when both bodies have passed. If the server has agreed to a WebSocket, it resolves at once with that
   * answer, which the box has not been given yet.
   */
  async forward(outbound: Outbound): Promise<Pick<Sent, "server" | "response"> | null> {
    const { upstream } = this.#parties;
    const server = await this.#connect(outbound);
    outbound.onConnected();
    const sent = await this.#send(server, outbound);
    const { response, hasSwitched } = sent;
    if (response.statusCode !== SWITCHING_PROTOCOLS) {
      await this.#answer(response, sent.upload, outbound.mask);
      return null;
    }
    const isAgreed = hasSwitched && tokensOf(paired(response.rawHeaders), "upgrade").join() === "websocket";
    if (!this.request.isWebSocket || !isAgreed) {
      throw new Refusal("upstream_failed", "The server switched to a protocol that it was not asked for");
    }
    upstream.disown();
    return sent;
  }

  async #connect({ tlsHost }: Outbound): Promise<Socket> {
    const { upstream, reader } = this.#parties;
    if (reader.failure) throw reader.failure;
    const server = await upstream.connect(tlsHost);
    if (reader.failure) throw reader.failure;
    return server;
  }

  async #send(server: Socket, outbound: Outbound): Promise<Sent> {
    const { upstream, reader } = this.#parties;
    const { method, framing } = this.request;
    const canRepeat = upstream.isReused && IDEMPOTENT_METHODS.includes(method) && (outbound.body !== null || !framing);
    const answer = upstream.expect(server, method, (interim) => this.#inform(interim, outbound.mask));
    const upload = this.#upload(server, outbound);
    try {
      return { server, response: await answer.head, hasSwitched: answer.hasSwitched, upload };
    } catch (error) {
      upstream.drop();
      // The server closed an idle connection just as the request went.
      if (canRepeat && !answer.hasHeard && !this.client.destroyed) {
        return this.#send(await this.#connect(outbound), outbound);
      }
      throw reader.failure ?? new Refusal("upstream_failed", `The server gave no response: ${errorMessage(error)}`);
    }
  }

  #upload(server: Socket, outbound: Outbound): Promise<boolean> {
    const { message } = this.#parties;
    const { request } = this;
    const { body } = outbound;
    const framing = body && (request.framing !== null || body.length > 0) ? body.length : request.framing;
    let headers = framed(this.#hasContinued ? without(outbound.headers, ["expect"]) : outbound.headers, framing);
    if (outbound.mask) headers = withHeader(headers, "Accept-Encoding", "identity");
    if (!request.persists && !request.isWebSocket) headers.push(["Connection", "close"]);
    const held = body ?? this.#start;
    const sending = sendMessage(server, {
      head: headText(`${request.method} ${outbound.target} HTTP/1.1`, headers),
      isChunked: framing === "chunked",
      ...(held ? { start: held, rest: body ? null : message } : bodyOf(message)),
      trailers: () => safeTrailers(message.rawTrailers),
      mask: null,
    });
    return new Promise((resolve) => {
      const done = () => {
        server.off("close", done);
        resolve(message.complete && !server.destroyed);
      };
      // The box may have stopped sending, and then only this tells that the rest is not wanted.
      server.on("close", done);
      sending.catch(() => server.destroy()).then(done);
    });
  }

  #inform(interim: InformationEvent, mask: Mask | null): void {
    // They are only hints, so they are dropped rather than queued for a box that is not reading.
    if (this.request.isHttp10 || this.client.writableNeedDrain || !this.client.writable) return;
    this.#hasContinued ||= interim.statusCode === 100;
    this.client.write(interimHead(interim, mask), "latin1");
  }

  async #answer(response: IncomingMessage, upload: Promise<boolean>, mask: Mask | null): Promise<void> {
    const { upstream, message, reader } = this.#parties;
    const { request, client } = this;
    const serverPersists = persists(response.httpVersion, paired(response.rawHeaders));
    const isBodyUnwanted = !message.complete && (!serverPersists || (request.expectsContinue && !this.#hasContinued));
    const reply = replyTo(request, response, { mask, persists: request.persists && !isBodyUnwanted });
    this.isAnswered = true;
    try {
      await sendMessage(client, reply);
    } catch (error) {
      throw reader.failure ?? new Refusal("upstream_failed", `The response broke off: ${errorMessage(error)}`);
    }
    if (!reply.persists) client.end();
    // A server may answer first and read on.
    const isUploaded = await upload;
    if (!isUploaded || !serverPersists || !response.complete) upstream.drop();
    this.persists = reply.persists && message.complete;
  }
}
