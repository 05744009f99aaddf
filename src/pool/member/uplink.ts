// A member's assignment stream. It is to one gateway at a time, and moves to another when that falls silent.
import { randomBytes } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import type { WebSocket } from "ws";
import { vantage } from "../../box/drivers/namespace/address.ts";
import { deferred, ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { log } from "../../support/log.ts";
import type { Brief } from "../brief.ts";
import { RENEWALS_PER_LEASE } from "../leases.ts";
import { ASSIGNMENTS_PATH, type Assignments, type Beat, type FromGateway, readFromGateway, send } from "../messages.ts";
import type { MemberConfig } from "./config.ts";
import { dialGateway } from "./dial.ts";

// Until a gateway has said what the lease is.
const FIRST_PATIENCE_MS = 5000;
// The next gateway is tried beside one that has not answered by now, which may be frozen.
const STAGGER_MS = 100;
const RETRY_MS = 100;
const FAREWELL_PATIENCE_MS = 1000;
// For what only a person can mend.
const REFUSED_RETRY_MS = 500;

export interface Listener {
  readonly isLeaving: boolean;
  /** A new stream has begun, on which revisions start afresh. */
  onAttached(): void;
  onAssignments(assignments: Assignments): void;
  report(): Omit<Beat, "type" | "is_leaving">;
}

export class Uplink {
  /** The URL of the one that it is attached to. */
  gateway: string | null = null;
  readonly #config: MemberConfig;
  readonly #listener: Listener;
  readonly #key = randomBytes(32).toString("base64url");
  readonly #closing = new AbortController();
  readonly #asked = new Map<number, (brief: Brief | null) => void>();
  /** By gateway, so that a failure which lasts is logged once. */
  readonly #complaints = new Map<string, string>();
  #socket: WebSocket | undefined;
  #links = 0;
  #requests = 0;
  /** Half of a lease, which leaves the other half for finding another gateway. */
  #patienceMs = FIRST_PATIENCE_MS;

  constructor(config: MemberConfig, listener: Listener) {
    this.#config = config;
    this.#listener = listener;
  }

  /** Resolves once it has been closed. */
  async run(): Promise<void> {
    for (let order = this.#config.gateways; !this.#closing.signal.aborted; ) {
      const reached = await this.#reachAny(order);
      if (!reached) return;
      const wasAttached = await this.#hold(reached.url, reached.webSocket);
      order = [...order.filter((url) => url !== reached.url), reached.url];
      if (!wasAttached) await pause(REFUSED_RETRY_MS, null, { signal: this.#closing.signal }).catch(ignore);
    }
  }

  beat(): void {
    if (!this.#socket || !this.gateway) return;
    send(this.#socket, { type: "beat", is_leaving: this.#listener.isLeaving, ...this.#listener.report() });
  }

  /** Null if it cannot be had for now, or the route is not this member's. */
  async brief(route: string): Promise<Brief | null> {
    if (!this.#socket || !this.gateway) return null;
    const id = ++this.#requests;
    send(this.#socket, { type: "brief", id, route });
    return new Promise((resolve) => this.#asked.set(id, resolve));
  }

  /** The gateway hangs up once it has recorded that. */
  close(): void {
    this.#closing.abort();
    const socket = this.#socket;
    if (!socket) return;
    send(socket, { type: "left" });
    setTimeout(() => socket.terminate(), FAREWELL_PATIENCE_MS).unref();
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
          const { webSocket } = await dialGateway(url + ASSIGNMENTS_PATH, this.#config.tokenFile, signal);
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
  async #hold(url: string, socket: WebSocket): Promise<boolean> {
    const { name } = this.#config;
    const over = deferred<string>();
    let [beats, silence, renewals]: [NodeJS.Timeout | undefined, NodeJS.Timeout | undefined, number] = [
      undefined,
      undefined,
      0,
    ];
    const awaitRenewal = () => {
      const awaited = ++renewals;
      clearTimeout(silence);
      // If it was this process that stalled, the answer may be waiting: let I/O have one turn first.
      const giveUp = () => awaited === renewals && over.resolve("The gateway has not renewed the lease.");
      silence = setTimeout(() => setImmediate(giveUp), this.#patienceMs);
    };
    const hear = (message: FromGateway | undefined) => {
      if (message?.type === "welcome") {
        [this.gateway, this.#patienceMs] = [url, message.lease_ms / 2];
        beats ??= setInterval(() => this.beat(), message.lease_ms / RENEWALS_PER_LEASE);
        this.#complaints.clear();
        this.#listener.onAttached();
        log("info", "attached", { gateway: url, name, id: message.id });
      }
      if (message?.type === "welcome" || message?.type === "renewed") awaitRenewal();
      if (message?.type === "refused") over.resolve(message.message);
      if (message?.type === "assignments") this.#listener.onAssignments(message);
      if (message?.type === "brief") this.#answer(message.id, message.brief);
    };
    this.#socket = socket;
    socket.on("message", (data: Buffer) => hear(readFromGateway(data)));
    socket.once("close", () => over.resolve(this.#closing.signal.aborted ? "It has left." : "The link was closed."));
    const greeting = { key: this.#key, name, link: ++this.#links, vantage: vantage() };
    send(socket, { type: "hello", ...greeting, is_leaving: this.#listener.isLeaving });
    awaitRenewal();

    const reason = await over.promise;
    const wasAttached = this.gateway !== null;
    [this.#socket, this.gateway] = [undefined, null];
    socket.removeAllListeners("message").terminate();
    clearInterval(beats);
    clearTimeout(silence);
    for (const id of this.#asked.keys()) this.#answer(id, null);
    if (wasAttached) log(this.#closing.signal.aborted ? "info" : "warn", "detached", { gateway: url, name, reason });
    else this.#complain(url, reason);
    return wasAttached;
  }

  #answer(id: number, brief: Brief | null): void {
    this.#asked.get(id)?.(brief);
    this.#asked.delete(id);
  }
}
