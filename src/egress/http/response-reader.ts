// Takes one response off a server's connection.
import { type IncomingMessage, type InformationEvent, request } from "node:http";
import type { Socket } from "node:net";
import { deferred } from "../../support/async.ts";
import { MAX_HEAD_BYTES } from "./headers.ts";
import { Inlet } from "./inlet.ts";

export class ResponseReader {
  readonly #socket: Socket;
  readonly #inlet: Inlet;
  readonly #head = deferred<IncomingMessage>();
  #message: IncomingMessage | null = null;
  #hasHeard = false;
  #hasSwitched = false;

  /** `onInterim` is given each 1xx response but a 101, and must not throw. */
  constructor(socket: Socket, method: string, onInterim: (interim: InformationEvent) => void) {
    this.#socket = socket;
    this.#inlet = new Inlet(socket);
    // Never sent: it only tells the parser whether a body can follow.
    const standIn = request({
      method: method === "HEAD" ? method : "GET",
      headers: [],
      createConnection: () => this.#inlet,
      maxHeaderSize: MAX_HEAD_BYTES,
      insecureHTTPParser: false,
    });
    standIn.maxHeadersCount = 0;
    standIn
      .on("socket", () => this.#listen())
      .on("error", (error) => this.#head.reject(error))
      .on("information", onInterim)
      .on("response", (message) => this.#begin(message))
      .on("upgrade", (message, _inlet, rest) => this.#switch(message, rest));
    socket.pause().on("close", this.#closed);
  }

  /** After a 101 the socket is left paused, just past the head. Otherwise the body's stream fails if it is cut short. */
  get head(): Promise<IncomingMessage> {
    return this.#head.promise;
  }

  /** Whether the server has sent anything at all. */
  get hasHeard(): boolean {
    return this.#hasHeard;
  }

  /** Whether the response is a 101 with the headers of an upgrade. */
  get hasSwitched(): boolean {
    return this.#hasSwitched;
  }

  /** Until this is called, anything that follows the response closes the socket: it answers no request. */
  release(): void {
    this.#inlet.detach();
    this.#socket.off("data", this.#read).off("end", this.#ended).off("close", this.#closed);
    if (!this.#message?.complete) this.#inlet.destroy();
  }

  #listen(): void {
    if (this.#socket.readableEnded || this.#socket.destroyed) this.#inlet.destroy();
    else this.#socket.on("data", this.#read).on("end", this.#ended).resume();
  }

  #begin(message: IncomingMessage): void {
    this.#message = message;
    this.#head.resolve(message);
  }

  #switch(message: IncomingMessage, rest: Buffer): void {
    if (this.#message) {
      this.#socket.destroy();
      return;
    }
    this.#hasSwitched = true;
    this.#begin(message);
    this.release();
    this.#socket.pause();
    if (rest.length > 0) this.#socket.unshift(rest);
  }

  readonly #read = (chunk: Buffer): void => {
    this.#hasHeard = true;
    const isSurplus = this.#message?.complete;
    if (!isSurplus) this.#inlet.feed(chunk);
    if (isSurplus || this.#inlet.destroyed) this.#socket.destroy();
  };

  readonly #ended = (): void => {
    // This is what completes a body that has neither a length nor chunks.
    if (!this.#inlet.destroyed && !this.#message?.complete) this.#inlet.emit("end");
    this.#socket.destroy();
  };

  readonly #closed = (): void => {
    if (!this.#message?.complete) this.#inlet.destroy();
  };
}
