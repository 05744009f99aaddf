// Keeps cleartext HTTP/1 from asking a shared server for another host, and from taking a placeholder to it.
import type { IncomingMessage } from "node:http";
import type { DenialCode } from "../../api/network.ts";
import type { Denial } from "../../policy/verdicts.ts";
import { quoted } from "../../support/text.ts";
import { refusalResponse, type Subject } from "../http/refusal.ts";
import type { Secrets } from "../secrets/secrets.ts";
import type { Tunnel } from "../tunnel.ts";
import { FirstLine } from "./first-line.ts";
import { type Guard, isHostOf, Objection } from "./guard.ts";
import { RequestWatcher, Unparsable } from "./request-watcher.ts";

const STATUS_BYTES = "HTTP/1.1 101".length;
const SWITCHED = /^HTTP\/1\.[01] 101/;
const CONNECTED = /^HTTP\/1\.[01] 2\d\d/;
const SCHEME_AND_AUTHORITY = /^[a-z]+:\/\/([^/]*)/i;

/** Holds nothing back: the chunk that would complete an offending head is simply never passed on. */
export class RequestGuard implements Guard {
  readonly #tunnel: Tunnel;
  readonly #checksHost: boolean;
  readonly #secrets: Secrets;
  /** Null once there is no more to judge. */
  #stage: FirstLine | RequestWatcher | null = new FirstLine();
  #hasServerSpoken = false;
  /** While the client waits to hear whether the connection leaves HTTP. */
  #offer: { acceptance: RegExp; answer: string; isProof: boolean } | null = null;

  constructor(tunnel: Tunnel, checksHost: boolean, secrets: Secrets) {
    this.#tunnel = tunnel;
    this.#checksHost = checksHost;
    this.#secrets = secrets;
  }

  admit(chunk: Buffer): Buffer {
    this.#offer = null;
    const bytes = this.#stage instanceof FirstLine ? this.#decide(this.#stage.read(chunk)) : chunk;
    if (bytes) this.#watch((watcher) => this.#read(watcher, bytes));
    return chunk;
  }

  end(): void {
    const bytes = this.#stage instanceof FirstLine ? this.#decide(this.#stage.end()) : null;
    this.#watch((watcher) => {
      if (bytes) this.#read(watcher, bytes);
      watcher.end();
    });
  }

  hear(chunk: Buffer): void {
    this.#hasServerSpoken = true;
    const offer = this.#offer;
    if (!offer) return;
    offer.answer += chunk.toString("latin1", 0, STATUS_BYTES);
    if (offer.answer.length < STATUS_BYTES) return;
    this.#offer = null;
    if (!offer.acceptance.test(offer.answer)) return;
    this.release();
    // After an earlier request, those bytes could be part of its response's body, which the client may have chosen.
    // So what follows is let go only if it does not look like HTTP.
    if (!offer.isProof) this.#stage = new FirstLine();
  }

  /** Only for the first request, since responses are not followed and one may be under way. */
  farewell(denial: Denial, request?: Subject): Buffer | null {
    const isFirst = this.#stage instanceof RequestWatcher && this.#stage.completed === 0;
    return isFirst && !this.#hasServerSpoken ? refusalResponse(this.#tunnel, denial, request) : null;
  }

  release(): void {
    if (this.#stage instanceof RequestWatcher) this.#stage.release();
    this.#stage = null;
  }

  /** The bytes to parse, if there are any yet. */
  #decide(reading: ReturnType<FirstLine["read"]>): Buffer | null {
    if (reading === "undecided") return null;
    this.#stage = reading === "other" ? null : new RequestWatcher(this.#tunnel.client);
    return reading === "other" ? null : reading;
  }

  #watch(step: (watcher: RequestWatcher) => void): void {
    try {
      if (this.#stage instanceof RequestWatcher) step(this.#stage);
    } catch (error) {
      if (!(error instanceof Unparsable)) throw error;
      if (this.#checksHost) throw new Objection("invalid_request", `Malformed HTTP: ${error.message}`);
      // A placeholder is no secret. It is refused only to tell the program why its request would fail.
      this.release();
    }
  }

  #read(watcher: RequestWatcher, bytes: Buffer): void {
    for (const request of watcher.read(bytes)) this.#judge(request);
    const last = watcher.justEnded;
    const acceptance = last?.method === "CONNECT" ? CONNECTED : last?.headers.upgrade ? SWITCHED : null;
    if (!acceptance) return;
    // Some servers answer 200 to any method, so that proves nothing.
    const isProof = acceptance === SWITCHED && watcher.completed === 1 && !this.#hasServerSpoken;
    this.#offer = { acceptance, answer: "", isProof };
  }

  #judge(request: IncomingMessage): void {
    const { method = "", url = "", rawHeaders } = request;
    const { host } = this.#tunnel;
    const objection = (reason: DenialCode, detail: string) =>
      new Objection(reason, detail, { method, path: url.replace(SCHEME_AND_AUTHORITY, "").replace(/[?#].*/s, "") });
    const authorities = this.#checksHost ? authoritiesOf(request) : [];
    const other = authorities.map(withoutPort).find((name) => !isHostOf(this.#tunnel, name));
    if (other !== undefined) {
      throw objection("request_authority_mismatch", `The request is for ${quoted(other)}, not for ${host}`);
    }
    if (!this.#secrets.isEmpty && [url, ...rawHeaders].some((text) => this.#secrets.mentionedIn(text))) {
      throw objection(
        "credential_endpoint_mismatch",
        `The request has the placeholder of a secret that is not for ${host}`,
      );
    }
  }
}

/** Every place where a request names a host. An empty Host header names none. */
function authoritiesOf({ method, url = "", headersDistinct }: IncomingMessage): string[] {
  const headers = (headersDistinct.host ?? []).filter(Boolean);
  if (method !== "CONNECT" && /^[/*]/.test(url)) return headers;
  return [SCHEME_AND_AUTHORITY.exec(url)?.[1] ?? url, ...headers];
}

function withoutPort(authority: string): string {
  return authority.replace(/:\d*$/, "").replace(/^\[([\da-f:.]+)\]$/i, "$1");
}
