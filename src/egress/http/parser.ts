// Node's parser of requests, which is to be had only as a server. This one never listens, and is fed through Inlets.
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { MAX_HEAD_BYTES } from "./headers.ts";
import type { Inlet } from "./inlet.ts";

let sharedServer: Server | undefined;

/** It has no listener for upgrades, so those are parsed like any other request. */
function parsingServer(): Server {
  const server = createServer({ maxHeaderSize: MAX_HEAD_BYTES, insecureHTTPParser: false, requireHostHeader: false });
  const seen = (message: IncomingMessage, response?: ServerResponse) =>
    message.socket.emit("message", message, response);
  // By default, headers past a certain count are silently dropped.
  server.maxHeadersCount = 0;
  for (const event of ["request", "checkContinue", "checkExpectation"]) server.on(event, seen);
  return server
    .on("connect", (message) => seen(message))
    .on("clientError", (error, inlet) => inlet.emit("malformed", error));
}

/** The inlet then emits "message" for each head, with Node's response unless it is a CONNECT, or else "malformed". */
export function parseRequests(inlet: Inlet): void {
  sharedServer ??= parsingServer();
  sharedServer.emit("connection", inlet);
}
