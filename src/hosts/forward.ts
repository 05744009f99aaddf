// A port of this machine's loopback that leads to one of a host's. It listens whether or not the link is up, so it
// keeps its number through an outage.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { ignore } from "../support/async.ts";
import { explained } from "../support/failures.ts";

// Each is a process of the relay's, which has room for 1,024.
const MAX_CONNECTIONS = 256;

/** What either end has said is delivered before the other is closed. */
export function joinToPort(near: Duplex, far: Duplex): void {
  if (near.destroyed) far.destroy();
  near.on("error", ignore).once("close", () => (near.readableEnded ? far.resume() : far.destroy()));
  far.on("error", ignore).once("close", () => far.readableEnded || near.destroy());
  far.once("end", () => near.resume());
  near.pipe(far).pipe(near);
}

export class Forward {
  readonly localPort: number;
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();

  private constructor(server: Server, dial: () => Promise<Duplex>) {
    this.localPort = (server.address() as AddressInfo).port;
    this.#server = server.on("error", ignore).on("connection", (socket) => {
      this.#sockets.add(socket.on("error", ignore).once("close", () => this.#sockets.delete(socket)));
      dial().then(
        (far) => joinToPort(socket, far),
        () => socket.resetAndDestroy(),
      );
    });
  }

  /** 0 is any port that is free. */
  static async open(localPort: number, dial: () => Promise<Duplex>): Promise<Forward> {
    const server = createServer({ allowHalfOpen: true, noDelay: true });
    server.maxConnections = MAX_CONNECTIONS;
    await once(server.listen(localPort, "127.0.0.1"), "listening").catch((error) => {
      throw explained(`listen on 127.0.0.1:${localPort}`, error);
    });
    return new Forward(server, dial);
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}
