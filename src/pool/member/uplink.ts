// A member's way to the gateways. It is attached to one at a time, and moves to another when that fails.
import { randomBytes } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import type { WebSocket } from "ws";
import { ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { log } from "../../support/log.ts";
import type { Brief } from "../brief.ts";
import { ASSIGNMENTS_PATH, type Assignments, type Beat, type RouteEvents, vantage } from "../messages.ts";
import type { MemberConfig } from "./config.ts";
import { dialGateway } from "./dial.ts";
import { Link } from "./link.ts";

// The next gateway is tried beside one that has not answered by now, which may be frozen.
const STAGGER_MS = 100;
const RETRY_MS = 100;
// For what only a person can mend.
const REFUSED_RETRY_MS = 500;

export interface Listener {
  readonly isLeaving: boolean;
  /** A new stream has begun, on which revisions start afresh. */
  onAttached(): void;
  onAssignments(assignments: Assignments): void;
  report(): Omit<Beat, "type">;
}

export class Uplink {
  /** The URL of the one that it is attached to. */
  gateway: string | null = null;
  readonly #config: MemberConfig;
  readonly #listener: Listener;
  readonly #key = randomBytes(32).toString("base64url");
  readonly #closing = new AbortController();
  /** By gateway, so that a failure which lasts is logged once. */
  readonly #complaints = new Map<string, string>();
  #link: Link | undefined;
  #links = 0;
  #leaseMs: number | null = null;

  constructor(config: MemberConfig, listener: Listener) {
    this.#config = config;
    this.#listener = listener;
  }

  /** Resolves once it has been closed. */
  async run(): Promise<void> {
    const { signal } = this.#closing;
    for (let order = this.#config.gateways; !signal.aborted; ) {
      const reached = await this.#reachAny(order);
      if (!reached) return;
      const wasAttached = await this.#hold(reached.url, reached.webSocket);
      order = [...order.filter((url) => url !== reached.url), reached.url];
      if (!wasAttached) await pause(RETRY_MS, null, { signal }).catch(ignore);
    }
  }

  beat(): void {
    this.#link?.beat();
  }

  /** Null if it cannot be had for now, or the route is not this member's. */
  async brief(route: string): Promise<Brief | null> {
    return this.#link?.brief(route) ?? null;
  }

  /** False if they cannot be sent for now. */
  sendEvents(events: RouteEvents): boolean {
    return this.#link?.sendEvents(events) ?? false;
  }

  close(): void {
    this.#closing.abort();
    this.#link?.leave();
  }

  /** Each is tried again and again by itself, so that one which hangs holds up no other. Null if closed first. */
  async #reachAny(urls: string[]): Promise<{ url: string; webSocket: WebSocket } | null> {
    const found = new AbortController();
    const abandon = () => found.abort();
    const { signal } = found;
    const keepTrying = async (url: string, place: number) => {
      for (let pauseMs = place * STAGGER_MS; ; ) {
        await pause(pauseMs, null, { signal });
        try {
          const { webSocket } = await dialGateway(url + ASSIGNMENTS_PATH, this.#config, signal);
          if (signal.aborted) webSocket.terminate();
          signal.throwIfAborted();
          abandon();
          return { url, webSocket };
        } catch (error) {
          signal.throwIfAborted();
          this.#complain(url, errorMessage(error));
          pauseMs = errorCode(error) === "unavailable" ? RETRY_MS : REFUSED_RETRY_MS;
        }
      }
    };
    this.#closing.signal.addEventListener("abort", abandon);
    const reached = await Promise.any(urls.map(keepTrying)).catch(() => null);
    this.#closing.signal.removeEventListener("abort", abandon);
    return reached;
  }

  #complain(gateway: string, error: string): void {
    if (this.#complaints.get(gateway) !== error) log("warn", "attach_failed", { gateway, error });
    this.#complaints.set(gateway, error);
  }

  /** Resolves at the stream's end, to whether the member was attached by it. */
  async #hold(gateway: string, socket: WebSocket): Promise<boolean> {
    const [{ name, isInCluster }, listener] = [this.#config, this.#listener];
    const self = { key: this.#key, name, vantage: vantage(isInCluster), is_leaving: listener.isLeaving };
    const link = new Link(socket, { type: "hello", link: ++this.#links, ...self }, this.#leaseMs, {
      onWelcome: (id) => {
        [this.gateway, this.#leaseMs] = [gateway, link.leaseMs];
        this.#complaints.clear();
        listener.onAttached();
        log("info", "attached", { gateway, name, id });
      },
      onAssignments: (assignments) => listener.onAssignments(assignments),
      report: () => listener.report(),
    });
    this.#link = link;
    const reason = await link.ended;
    [this.#link, this.gateway] = [undefined, null];
    if (link.leaseMs === null) this.#complain(gateway, reason);
    else if (this.#closing.signal.aborted) log("info", "detached", { gateway, name, reason: "It has left." });
    else log("warn", "detached", { gateway, name, reason });
    return link.leaseMs !== null;
  }
}
