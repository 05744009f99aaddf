// A WebSocket as the byte stream of the keeper's protocol. Binary messages are its bytes, and each text one is the
// gateway's refusal of a channel. Both ends use this.
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { WebSocket } from "ws";
import { type ErrorCode, HoldfastError } from "../api/errors.ts";
import { HEADER_BYTES, MAX_PAYLOAD_BYTES } from "../keeper/wire.ts";
import { ignore } from "../support/async.ts";
import { fieldsOf, parseJson, textOf } from "../support/json.ts";

export const SOCKET_OPTIONS = { perMessageDeflate: false, maxPayload: HEADER_BYTES + MAX_PAYLOAD_BYTES };

// A dead link is given up after two or three of these, well within the minute for which a keeper waits.
const HEARTBEAT_MS = 10_000;
const MAX_SILENT_BEATS = 2;
// Below this a write is done at once, so that the last few are not lost to a close.
const MAX_UNSENT_BYTES = 1024 * 1024;
const EVERY_CHANNEL = 0;

export function failureIn(body: unknown): HoldfastError | undefined {
  const { code, message } = fieldsOf(fieldsOf(body).error);
  return textOf(code) && textOf(message) ? new HoldfastError(code as ErrorCode, textOf(message)) : undefined;
}

/** Each gets what the other says, and neither outlasts the other. */
export function joinStreams(socket: Socket, tunnel: Tunnel): void {
  const ends: Duplex[] = [socket, tunnel];
  if (socket.destroyed) tunnel.destroy();
  socket.pipe(tunnel).pipe(socket);
  for (const end of ends) end.on("error", ignore);
  socket.once("close", () => tunnel.end());
  tunnel.once("close", () => socket.destroySoon());
}

export class Tunnel extends Duplex {
  /** With no channel, the whole connection is refused from here on. */
  onRefusal: (error: HoldfastError, channel: number | null) => void = ignore;
  readonly #webSocket: WebSocket;
  readonly #socket: Pick<Socket, "ref" | "unref" | "on">;
  readonly #heartbeat = setInterval(() => this.#beat(), HEARTBEAT_MS).unref();
  #silentBeats = 0;

  constructor(webSocket: WebSocket, socket: Socket) {
    super({ allowHalfOpen: false, highWaterMark: MAX_UNSENT_BYTES });
    this.#webSocket = webSocket;
    this.#socket = socket.on("data", () => {
      this.#silentBeats = 0;
    });
    webSocket.on("message", (data: Buffer, isBinary) => {
      if (!isBinary) this.#hear(parseJson(data));
      else if (!this.destroyed && !this.push(data)) webSocket.pause();
    });
    webSocket.on("error", ignore).on("close", () => this.push(null));
  }

  ref(): void {
    this.#socket.ref();
  }

  unref(): void {
    this.#socket.unref();
  }

  refuse({ code, message }: HoldfastError, channel = EVERY_CHANNEL): void {
    this.#webSocket.send(JSON.stringify({ channel, error: { code, message } }));
  }

  #hear(message: unknown): void {
    const error = failureIn(message);
    if (error) this.onRefusal(error, Number(fieldsOf(message).channel) || null);
  }

  #beat(): void {
    // A socket that this end is not reading cannot be heard from.
    if (!this.#webSocket.isPaused && this.#silentBeats++ >= MAX_SILENT_BEATS) this.#webSocket.terminate();
    else this.#webSocket.ping();
  }

  override _read(): void {
    this.#webSocket.resume();
  }

  override _write(bytes: Buffer, _encoding: string, done: () => void): void {
    const isBehind = this.#webSocket.bufferedAmount > MAX_UNSENT_BYTES;
    this.#webSocket.send(bytes, isBehind ? () => done() : undefined);
    if (!isBehind) done();
  }

  override _final(done: () => void): void {
    this.#webSocket.close();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearInterval(this.#heartbeat);
    this.#webSocket.resume();
    this.#webSocket.close();
    done(error);
  }
}
