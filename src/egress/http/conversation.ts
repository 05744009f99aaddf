// One inspected connection from the box: its requests in turn, and whatever ends it.

import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { canonicalTarget } from "../../policy/paths.ts";
import type { Denial, RequestVerdict } from "../../policy/verdicts.ts";
import { ignore } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import { hostAndPort, quoted } from "../../support/text.ts";
import { HTTP_PORT, HTTPS_PORT } from "../../support/urls.ts";
import type { Certificates, Decision, Tunnel } from "../tunnel.ts";
import { isAuthorityOf } from "./authority.ts";
import { Exchange } from "./exchange.ts";
import { greet, HandshakeFailure } from "./greeting.ts";
import { valuesOf } from "./headers.ts";
import { Refusal, refusalResponse, type Subject } from "./refusal.ts";
import { type BoxRequest, boxRequest } from "./request.ts";
import { RequestReader } from "./request-reader.ts";
import { HALF_CLOSED_SILENCE_MS, linger } from "./sockets.ts";
import { Upstream } from "./upstream.ts";

/** Of a target that has no canonical path, in an event. */
const MAX_SHOWN_PATH_CHARS = 300;

function shownPath(target: string): string {
  const canonical = canonicalTarget(target);
  return "path" in canonical ? canonical.path : target.replace(/[?#].*/s, "").slice(0, MAX_SHOWN_PATH_CHARS);
}

/** The policy's own "no". */
export class Denied extends Refusal {
  readonly verdict: RequestVerdict & Denial;

  constructor(verdict: RequestVerdict & Denial) {
    super(verdict.reason, verdict.detail);
    this.verdict = verdict;
  }
}

export interface Handler {
  /** The entry to name in a refusal that is not the policy's. */
  rule(): string;
  /** Forwards the request, or throws a Refusal. Resolves to true if it has taken the connection over. */
  handle(exchange: Exchange): Promise<boolean>;
}

export class Conversation {
  /** The request under way, for events and refusals. */
  subject: Subject | undefined;
  readonly #tunnel: Tunnel;
  readonly #certificates: Certificates;
  readonly #handler: Handler;
  readonly #upstream: Upstream;
  #client: Socket;
  #reader: RequestReader | null = null;

  /** Begins at once, but calls the handler only later. */
  constructor(tunnel: Tunnel, certificates: Certificates, handler: Handler) {
    this.#handler = handler;
    this.#tunnel = tunnel;
    this.#certificates = certificates;
    this.#upstream = new Upstream(tunnel, certificates);
    this.#client = tunnel.client.on("error", ignore).once("close", () => this.#release());
    this.#run().catch(() => this.abort());
  }

  get isSecure(): boolean {
    return this.#client !== this.#tunnel.client;
  }

  record(decision: Decision): void {
    const { method, path, protocol } = this.subject ?? {};
    this.#tunnel.record({ ...(method && { method, path }), ...(protocol && { protocol }), ...decision });
  }

  recordFailure(error: unknown): void {
    this.record(this.#decisionOn(error));
  }

  /** Resets the connection. */
  abort(): void {
    this.#client.destroy();
    this.#tunnel.client.destroy();
    this.#release();
  }

  async #run(): Promise<void> {
    try {
      this.#client = await greet(this.#tunnel, this.#certificates);
    } catch (error) {
      this.recordFailure(error);
      this.abort();
      return;
    }
    this.#client.once("end", () => this.#client.setTimeout(HALF_CLOSED_SILENCE_MS, () => this.abort()));
    let goesOn = true;
    while (goesOn && !this.#client.destroyed) goesOn = await this.#serveNext();
  }

  /** Whether there can be another. If not, the connection has been seen to. */
  async #serveNext(): Promise<boolean> {
    const client = this.#client;
    const reader = new RequestReader(client);
    let exchange: Exchange | undefined;
    this.#reader = reader;
    this.subject = undefined;
    try {
      const message = await reader.head;
      if (message) {
        exchange = new Exchange(this.#admit(message), {
          tunnel: this.#tunnel,
          client,
          upstream: this.#upstream,
          reader,
          message,
        });
        if (await this.#handler.handle(exchange)) return false;
      }
    } catch (error) {
      if (client.destroyed || this.#tunnel.client.destroyed) return false;
      this.#refuse(error, exchange?.isAnswered ?? false);
    }
    this.#tunnel.hold(0);
    if (exchange?.persists) {
      reader.release();
      return true;
    }
    this.#release();
    linger(client);
    return false;
  }

  #admit(message: IncomingMessage): BoxRequest {
    const { method = "", url = "" } = message;
    this.subject = { method, path: shownPath(url) };
    const request = boxRequest(message);
    if (method === "CONNECT" || !url.startsWith("/")) {
      throw new Refusal("invalid_request_target", "The target must be a path, as the box has no proxy to ask");
    }
    const [host, ...others] = valuesOf(request.headers, "host");
    const defaultPort = this.isSecure ? HTTPS_PORT : HTTP_PORT;
    if (host === undefined || others.length > 0 || !isAuthorityOf(this.#tunnel, host, defaultPort)) {
      const found = host === undefined ? "none" : others.length > 0 ? "several" : quoted(host);
      const wanted = hostAndPort(this.#tunnel.host, this.#tunnel.port);
      throw new Refusal(
        "request_authority_mismatch",
        `The Host header must be ${wanted}, but the request has ${found}`,
      );
    }
    return request;
  }

  #refuse(error: unknown, isAnswered: boolean): void {
    const decision = this.#decisionOn(error);
    this.record(decision);
    const status = error instanceof Refusal ? error.status : undefined;
    if (isAnswered) this.abort();
    else this.#client.write(refusalResponse(this.#tunnel, { ...decision, verdict: "deny" }, this.subject, status));
  }

  #decisionOn(error: unknown): Decision & Omit<Denial, "verdict"> {
    if (error instanceof Denied) return { ...error.verdict, rule: error.verdict.rule ?? this.#handler.rule() };
    const rule = this.#handler.rule();
    if (!(error instanceof Refusal)) {
      // Its message could quote anything, a secret too.
      const name = errorCode(error) ?? (error instanceof Error ? error.name : "unknown");
      return { verdict: "error", rule, reason: "upstream_failed", detail: `The proxy failed (${name})` };
    }
    const isFailure = error instanceof HandshakeFailure || error.reason === "upstream_failed";
    return { verdict: isFailure ? "error" : "deny", rule, reason: error.reason, detail: error.message };
  }

  #release(): void {
    this.#reader?.release();
    this.#reader = null;
    this.#upstream.close();
  }
}
