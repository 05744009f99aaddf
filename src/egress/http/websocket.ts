// Carries a WebSocket once its handshake is over. A direction is parsed only if something has to be done to it.
import type { Socket } from "node:net";
import type { Writable } from "node:stream";
import { Receiver, Sender } from "ws";
import { errorCode, errorMessage } from "../../support/failures.ts";
import type { Mask } from "../secrets/mask.ts";
import { noRoomToHold, Refusal } from "./refusal.ts";
import { Opcode, ServerFrames } from "./server-frames.ts";
import { closeSoon, linger } from "./sockets.ts";

// The package exports these, but its types do not.
declare module "ws" {
  class Receiver extends Writable {
    constructor(options: { isServer: boolean; maxPayload: number; maxFragments: number; maxBufferedChunks: number });
  }
  const Sender: { frame(data: Buffer, options: { opcode: number; fin: boolean; mask: boolean }): Buffer[] };
}

/** A message from the box is held whole, to be judged. */
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
/** Of fragments or reads in one message. Each costs far more memory than the one byte that it may bring. */
const MAX_MESSAGE_PIECES = 16_384;
const Close = { protocolError: 1002, noStatus: 1005, policyViolation: 1008, tooBig: 1009 } as const;

interface WebSocketDuties {
  /** For what the server sends. */
  mask: Mask | null;
  /** Gives what to send for each message from the box, or throws to close the WebSocket. */
  screen: ((message: Buffer, isBinary: boolean) => Buffer) | null;
  /** Is told how much of a message has come. False if that is more than may be held. */
  hold(bytes: number): boolean;
  /** Is told why we ended it. */
  onRefusal(error: unknown): void;
}

function closePayload(code: number, reason: Buffer = Buffer.alloc(0)): Buffer {
  return code === Close.noStatus ? reason : Buffer.concat([Buffer.from([code >> 8, code & 0xff]), reason]);
}

class Relay {
  readonly #client: Socket;
  readonly #server: Socket;
  readonly #duties: WebSocketDuties;
  #isClosing = false;
  #heldBytes = 0;

  constructor(client: Socket, server: Socket, duties: WebSocketDuties) {
    this.#client = client;
    this.#server = server;
    this.#duties = duties;
  }

  start(): void {
    const { mask, screen } = this.#duties;
    const [client, server] = [this.#client, this.#server];
    const frames = new ServerFrames(mask, (...frame) => this.#send(client, ...frame));
    const receiver = screen && this.#receiver(screen);
    this.#pump(client, server, (chunk) => (receiver ? this.#receive(receiver, chunk) : server.write(chunk)));
    this.#pump(server, client, (chunk) => (mask || screen ? frames.push(chunk) : client.write(chunk)));
    client.on("close", () => closeSoon(server));
  }

  #pump(from: Socket, to: Socket, pass: (chunk: Buffer) => void): void {
    const ended = () => to.end();
    const flow = () => (this.#isClosing || !to.writableNeedDrain) && from.resume();
    const closed = () => (from.readableEnded || this.#isClosing ? linger(to) : to.destroy());
    from.on("data", (chunk: Buffer) => {
      if (this.#isClosing || !to.writable) return;
      to.cork();
      try {
        pass(chunk);
      } catch (error) {
        this.#close(Close.protocolError, new Refusal("upstream_failed", `The server sent ${errorMessage(error)}`));
      }
      to.uncork();
      // One chunk can hold thousands of messages, so after each the other connections get their turn.
      from.pause();
      setImmediate(flow);
    });
    to.on("drain", flow);
    from.on("end", ended).on("close", closed).resume();
    if (from.readableEnded) ended();
    if (from.destroyed) closed();
  }

  #receive(receiver: Receiver, chunk: Buffer): void {
    this.#heldBytes += chunk.length;
    receiver.write(chunk);
    // Pings count too, until the next message, but a message's own limit is never passed.
    if (!this.#duties.hold(Math.min(this.#heldBytes, MAX_MESSAGE_BYTES))) this.#close(Close.tooBig, noRoomToHold());
  }

  #receiver(screen: NonNullable<WebSocketDuties["screen"]>): Receiver {
    const server = this.#server;
    const pieces = { maxFragments: MAX_MESSAGE_PIECES, maxBufferedChunks: MAX_MESSAGE_PIECES };
    const receiver = new Receiver({ isServer: true, maxPayload: MAX_MESSAGE_BYTES, ...pieces });
    receiver.on("message", (message: Buffer, isBinary: boolean) => {
      this.#heldBytes = 0;
      if (this.#isClosing) return;
      try {
        this.#send(server, isBinary ? Opcode.binary : Opcode.text, screen(message, isBinary));
      } catch (error) {
        this.#close(Close.policyViolation, error);
      }
    });
    receiver.on("ping", (payload: Buffer) => this.#send(server, Opcode.ping, payload));
    receiver.on("pong", (payload: Buffer) => this.#send(server, Opcode.pong, payload));
    receiver.on("conclude", (code: number, why: Buffer) => this.#send(server, Opcode.close, closePayload(code, why)));
    return receiver.on("error", (error) => {
      const code = errorCode(error) ?? "";
      // What follows the box's own close frame is dropped.
      if (!code.startsWith("WS_ERR_")) return;
      if (!/_UNSUPPORTED_|_TOO_MANY_/.test(code)) {
        this.#close(Close.protocolError, new Refusal("invalid_request", error.message));
        return;
      }
      const detail = `A message is longer than ${MAX_MESSAGE_BYTES} bytes, or in more than ${MAX_MESSAGE_PIECES} pieces`;
      this.#close(Close.tooBig, new Refusal("limit_exceeded", detail));
    });
  }

  #send(to: Socket, opcode: number, payload: Buffer, fin = true): void {
    if (!to.writable) return;
    for (const part of Sender.frame(payload, { opcode, fin, mask: to === this.#server })) to.write(part);
  }

  #close(code: number, why: unknown): void {
    if (this.#isClosing) return;
    this.#isClosing = true;
    for (const socket of [this.#client, this.#server]) {
      // An unparsed direction may be in the middle of a frame.
      if (socket === this.#client || this.#duties.screen) this.#send(socket, Opcode.close, closePayload(code));
      linger(socket);
    }
    this.#duties.onRefusal(why);
  }
}

/** Takes over both sockets, which are paused just past the handshake. */
export function relayWebSocket(client: Socket, server: Socket, duties: WebSocketDuties): void {
  new Relay(client, server, duties).start();
}
