// The way in to a workspace's published ports, by their previews and their public hostnames, and to E2B's sandboxes.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { type Client, ordinaryClient, upgradingClient } from "./clients.ts";
import { Connections } from "./connections.ts";
import { Doorman } from "./doorman.ts";
import type { Destination, Directory, Site, Visitor } from "./model.ts";
import { hostnameOf } from "./names.ts";
import { Refusal } from "./refusal.ts";
import { Relay } from "./relay.ts";

export type { Destination, Directory, Visitor };

const TARGET = /^\/[!-~\x80-\xff]*$/;

export class Ingress {
  readonly #directory: Directory;
  readonly #scheme: Site["scheme"];
  readonly #doorman: Doorman;
  readonly #connections = new Connections();
  /** What ends each request and WebSocket that is under way. */
  readonly #visits = new Set<() => void>();
  #isClosed = false;

  /** `isSecure` is whether clients come by HTTPS, whoever ends the TLS. */
  constructor(options: { directory: Directory; signingKey: Buffer; isSecure: boolean }) {
    this.#directory = options.directory;
    this.#scheme = options.isSecure ? "https" : "http";
    this.#doorman = new Doorman(options.directory, options.signingKey);
  }

  /** Never rejects. The response must have no headers set yet. */
  serve(destination: Destination, request: IncomingMessage, response: ServerResponse): Promise<void> {
    return this.#receive(destination, request, ordinaryClient(response));
  }

  /** Never rejects. Resolves when the WebSocket has ended. */
  upgrade(destination: Destination, request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    return this.#receive(destination, request, upgradingClient(socket, head));
  }

  /** A path and query, to put after the preview's origin, that signs a browser in: once, within a minute. */
  ticket(hostname: string, visitor: Visitor): string {
    return this.#doorman.ticket(hostname, visitor);
  }

  /** Cuts off all that is under way. */
  close(): void {
    this.#isClosed = true;
    for (const end of this.#visits) end();
    this.#connections.closeIdle();
  }

  async #receive(destination: Destination, request: IncomingMessage, client: Client): Promise<void> {
    if (request.socket.destroyed) return;
    const over = new AbortController();
    const { signal } = over;
    const end = () => {
      over.abort();
      client.output.destroy();
    };
    // The socket, since a response that is queued behind another is not told that its client has gone.
    request.socket.once("close", end);
    this.#visits.add(end);
    let unwatch: (() => void) | undefined;
    try {
      if (this.#isClosed) throw new Refusal(503, "The gateway is shutting down. Try again in a moment.");
      const site = this.#siteOf(request);
      const redirect =
        !destination.isPublic && !client.socket && (await this.#doorman.signIn(destination, site, request));
      if (redirect) {
        client.begin(302, redirect);
        client.output.end();
        return;
      }
      const visitor = destination.isPublic ? null : await this.#doorman.admit(destination, site, request);
      unwatch = (await destination.admit?.(request, end)) ?? this.#directory.watch(destination, visitor, end);
      signal.throwIfAborted();
      await new Relay({ destination, site, request, client, signal }, this.#connections).run();
    } catch (error) {
      // Once an answer has begun, only a broken connection tells the client that it is not whole.
      if (client.isAnswered || signal.aborted) end();
      else refuse(client, error);
    } finally {
      request.socket.off("close", end);
      this.#visits.delete(end);
      unwatch?.();
    }
  }

  #siteOf({ headers, url }: IncomingMessage): Site {
    const hostname = hostnameOf(headers.host);
    const address = `${this.#scheme}://${headers.host}`;
    if (hostname === null || !URL.canParse(address) || !TARGET.test(url ?? "")) {
      throw new Refusal(400, 'A request needs a valid Host header, and a path that starts with "/".');
    }
    const { host, origin } = new URL(address);
    return { hostname, host, origin, scheme: this.#scheme };
  }
}

function refuse(client: Client, error: unknown): void {
  const refusal =
    error instanceof Refusal ? error : new Refusal(503, "The gateway cannot serve this now. Try again in a moment.");
  const { headers, body } = refusal.page;
  client.begin(refusal.status, headers);
  client.output.end(body);
}
