// One assignment stream, from its greeting until it closes or its gateway falls silent.
import type { WebSocket } from "ws";
import { deferred } from "../../support/async.ts";
import type { Brief } from "../brief.ts";
import { RENEWALS_PER_LEASE } from "../leases.ts";
import {
  type Assignments,
  type Beat,
  type FromGateway,
  type Hello,
  type RouteEvents,
  readFromGateway,
  send,
} from "../messages.ts";

// Until the gateway has said what the lease is.
const FIRST_PATIENCE_MS = 5000;
const FAREWELL_PATIENCE_MS = 1000;
// A beat must not wait behind more than this.
const MAX_UNSENT_BYTES = 256 * 1024;

export interface LinkHandlers {
  onWelcome(id: string): void;
  onAssignments(assignments: Assignments): void;
  report(): Omit<Beat, "type">;
}

export class Link {
  /** Resolves to why. */
  readonly ended: Promise<string>;
  /** Null until it has been welcomed. */
  leaseMs: number | null = null;
  readonly #socket: WebSocket;
  readonly #handlers: LinkHandlers;
  readonly #over = deferred<string>();
  readonly #asked = new Map<number, (brief: Brief | null) => void>();
  #requests = 0;
  #beats: NodeJS.Timeout | undefined;
  #silence: NodeJS.Timeout | undefined;

  /** `lastLeaseMs` is what an earlier stream was told. */
  constructor(socket: WebSocket, hello: Hello, lastLeaseMs: number | null, handlers: LinkHandlers) {
    this.#socket = socket;
    this.#handlers = handlers;
    this.ended = this.#over.promise.finally(() => this.#tidy());
    socket.on("message", (data: Buffer) => this.#hear(readFromGateway(data)));
    socket.once("close", () => this.#over.resolve("The link was closed."));
    send(socket, hello);
    this.#awaitRenewal(lastLeaseMs);
  }

  beat(): void {
    if (this.leaseMs !== null) send(this.#socket, { type: "beat", ...this.#handlers.report() });
  }

  async brief(route: string): Promise<Brief | null> {
    if (this.leaseMs === null || this.#socket.readyState !== this.#socket.OPEN) return null;
    const id = ++this.#requests;
    send(this.#socket, { type: "brief", id, route });
    return new Promise((resolve) => this.#asked.set(id, resolve));
  }

  sendEvents(events: RouteEvents): boolean {
    const { readyState, OPEN, bufferedAmount } = this.#socket;
    if (this.leaseMs === null || readyState !== OPEN || bufferedAmount > MAX_UNSENT_BYTES) return false;
    send(this.#socket, { type: "events", events });
    return true;
  }

  /** The gateway hangs up once it has recorded that. */
  leave(): void {
    send(this.#socket, { type: "left" });
    setTimeout(() => this.#socket.terminate(), FAREWELL_PATIENCE_MS).unref();
  }

  #hear(message: FromGateway | undefined): void {
    switch (message?.type) {
      case "welcome":
        this.leaseMs = message.lease_ms;
        this.#beats ??= setInterval(() => this.beat(), message.lease_ms / RENEWALS_PER_LEASE);
        this.#awaitRenewal(this.leaseMs);
        this.#handlers.onWelcome(message.id);
        break;
      case "renewed":
        this.#awaitRenewal(this.leaseMs);
        break;
      case "refused":
        this.#over.resolve(message.message);
        break;
      case "assignments":
        this.#handlers.onAssignments(message);
        break;
      case "brief":
        this.#asked.get(message.id)?.(message.brief);
        this.#asked.delete(message.id);
    }
  }

  /** For half of a lease, which leaves the other half for finding another gateway. */
  #awaitRenewal(leaseMs: number | null): void {
    clearTimeout(this.#silence);
    const giveUp = () => this.#silence === timer && this.#over.resolve("The gateway has not renewed the lease.");
    // If it was this process that stalled, the answer may be waiting: let I/O have one turn first.
    const timer = setTimeout(() => setImmediate(giveUp), leaseMs === null ? FIRST_PATIENCE_MS : leaseMs / 2);
    this.#silence = timer;
  }

  #tidy(): void {
    this.#socket.removeAllListeners("message").terminate();
    clearInterval(this.#beats);
    clearTimeout(this.#silence);
    for (const answer of this.#asked.values()) answer(null);
  }
}
