// Ports of the host that lead into a box.
import { type AddressInfo, createServer, type Server } from "node:net";
import type { Duplex } from "node:stream";
import { HoldfastError } from "../api/errors.ts";
import type { PublishedPort } from "../api/network.ts";
import { ignore } from "../support/async.ts";
import { errorCode, errorMessage, explained } from "../support/failures.ts";
import { hostAndPort } from "../support/text.ts";
import { relay, reset } from "./splice/relay.ts";

// Each takes one of the 1,024 commands that a box can run at once, and must leave room for its users' own.
const MAX_VISITORS = 512;

const WAYS_OUT: Record<string, string> = {
  EADDRINUSE: "Stop whatever uses that port, or choose another.",
  EACCES: "Choose a port from 1024 up.",
  EADDRNOTAVAIL: "Choose an address that this machine has.",
};

export interface Listening {
  server: Server;
  /** The host's port. It differs from the one asked for only if that was 0. */
  port: number;
}

/** Neither the server nor its connections keep Node alive. */
export function publish(wanted: Required<PublishedPort>, enter: (port: number) => Promise<Duplex>): Promise<Listening> {
  const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (visitor) => {
    visitor.on("error", ignore).unref();
    enter(wanted.box).then(
      (inside) => (visitor.destroyed ? inside.destroy() : relay(visitor, inside)),
      () => reset(visitor),
    );
  });
  server.maxConnections = MAX_VISITORS;
  return new Promise((resolve, reject) => {
    server.on("error", (error) => {
      const cause = errorMessage(explained(`listen on ${hostAndPort(wanted.address, wanted.host)}`, error));
      reject(new HoldfastError("unavailable", `${cause} ${WAYS_OUT[errorCode(error) ?? ""] ?? ""}`.trim()));
    });
    server.unref().listen({ host: wanted.address, port: wanted.host, exclusive: true }, () => {
      resolve({ server, port: (server.address() as AddressInfo).port });
    });
  });
}
