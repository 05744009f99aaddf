// The two ways in which Node hands over a client: with a response to fill in, or as a bare socket.
import { type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex, Writable } from "node:stream";
import { type Header, headText } from "../../egress/http/headers.ts";
import { ignore } from "../../support/async.ts";

export interface Client {
  /** Takes the body. It emits "close" once the answer is over, or the client has gone. */
  readonly output: Writable;
  /** Null unless the client asked to switch protocols. */
  readonly socket: Duplex | null;
  readonly isAnswered: boolean;
  /** Sends the head at once: an event stream's first event may be long in coming. */
  begin(status: number, headers: readonly Header[]): void;
}

export function ordinaryClient(response: ServerResponse): Client {
  return {
    output: response.on("error", ignore),
    socket: null,
    get isAnswered() {
      return response.headersSent;
    },
    begin(status, headers) {
      // Unlike flushHeaders, this leaves bytes above 127 as they are.
      response.writeHead(status, headers.flat()).write(Buffer.alloc(0));
    },
  };
}

export function upgradingClient(socket: Duplex, head: Buffer): Client {
  let isAnswered = false;
  if (head.length > 0) socket.unshift(head);
  socket.on("error", ignore).once("finish", () => socket.destroy());
  socket.once("end", () => isAnswered || socket.destroy());
  return {
    output: socket,
    socket,
    get isAnswered() {
      return isAnswered;
    },
    begin(status, headers) {
      isAnswered = true;
      const all: readonly Header[] = status === 101 ? headers : [...headers, ["Connection", "close"]];
      socket.write(headText(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ""}`, all), "latin1");
      // Only by reading do we learn that the client has gone.
      if (status !== 101) socket.once("end", () => socket.destroy()).resume();
    },
  };
}
