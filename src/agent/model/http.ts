// Posts to the model's server. Node's fetch would give up after five silent minutes, and knows no proxy.
import { Agent, type ClientRequest, type IncomingMessage, request } from "node:http";
import type { Duplex } from "node:stream";
import { proxyTo } from "../../egress/upstream/proxy.ts";
import { ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import { formatSize } from "../../support/sizes.ts";
import { serverOf } from "../../support/urls.ts";
import { ModelFailure, refusal } from "./failures.ts";

// Each token of a stream takes some 300 bytes, so this is over 200,000 tokens.
const MAX_REPLY_BYTES = 64 * 1024 * 1024;
const MAX_ERROR_BYTES = 64 * 1024;
const MAX_REPLY_MS = 30 * 60_000;
// For the rest of an error, and for the end of a body that has said all that it had to.
const LAST_BYTES_MS = 2000;

export interface Posting {
  body: string;
  headers: Record<string, string>;
  openTimeoutMs: number;
  idleTimeoutMs: number;
  signal: AbortSignal;
}

type Connect = (url: URL, signal: AbortSignal) => Promise<Duplex>;

/** TLS and proxies take milliseconds to load, and a server on loopback needs neither. */
async function loadConnector(): Promise<Connect> {
  const { connector } = await import("../../egress/upstream/connect.ts");
  const { namedAuthorities, trusting } = await import("../../egress/tls/trust.ts");
  return connector(process.env, {
    kind: "the model's server",
    trust: () => trusting(namedAuthorities(process.env)),
    howToTrust: () => "name its file in SSL_CERT_FILE",
  });
}

function timedOut(what: string, ms: number): ModelFailure {
  return new ModelFailure("timeout", `The model's server ${what} ${ms / 1000} s`, "retry");
}

/** One URL, and a connection to it that is kept between calls. It follows no redirect. */
export class Route {
  readonly #url: URL;
  readonly #agent = new Agent({ keepAlive: true });
  readonly #closing = new AbortController();

  constructor(url: URL) {
    this.#url = url;
    if (url.protocol === "http:" && !proxyTo(url, process.env)) return;
    const createConnection = (_: unknown, done: (error: Error | null, socket?: Duplex) => void) =>
      void loadConnector()
        .then((connect) => connect(url, this.#closing.signal))
        .then((socket) => done(null, socket), done);
    Object.assign(this.#agent, { createConnection });
  }

  /** Resolves to the body of a reply that succeeded. Both throw a ModelFailure, or else the signal's reason. */
  async post(posting: Posting): Promise<AsyncIterable<Buffer>> {
    const response = await this.#send(posting);
    const { statusCode = 0, headers } = response;
    if (statusCode >= 200 && statusCode < 300) return this.#body(response, posting);

    const body = new Gathered();
    const timer = setTimeout(() => response.destroy(), LAST_BYTES_MS);
    const gathering = async () => {
      for await (const chunk of response) {
        body.add(chunk);
        if (body.length > MAX_ERROR_BYTES) break;
      }
    };
    await gathering().catch(ignore);
    clearTimeout(timer);
    // A body that was cut may end in most of a key, which would not be masked.
    const text = response.readableEnded ? `${body.bytes}` : `${body.bytes}`.replace(/[\w.~%+/=-]{1,512}$/, "");
    throw refusal(statusCode, text, headers["retry-after"]);
  }

  close(): void {
    this.#closing.abort();
    this.#agent.destroy();
  }

  #send(posting: Posting): Promise<IncomingMessage> {
    const { body, openTimeoutMs, signal } = posting;
    const { host, pathname, search } = this.#url;
    const headers = { host, ...posting.headers, "content-length": Buffer.byteLength(body) };
    return new Promise((resolve, reject) => {
      const target = { ...serverOf(this.#url), path: pathname + search };
      const asking: ClientRequest = request({ ...target, method: "POST", headers, agent: this.#agent, signal });
      let isOver = false;
      const settle = (outcome: () => void) => {
        clearTimeout(timer);
        if (!isOver) outcome();
        isOver = true;
      };
      const timer = setTimeout(() => {
        settle(() => reject(timedOut("did not begin to answer within", openTimeoutMs)));
        asking.destroy();
      }, openTimeoutMs);
      // A kept socket is without a listener for a moment, when its request ends.
      asking.on("socket", (socket) => asking.reusedSocket || socket.on("error", ignore));
      asking.on("response", (response) => settle(() => resolve(response.on("error", ignore))));
      asking.on("error", (error) => {
        // A server may close an idle connection just as it is used again. That is no failure of the server's.
        const wasStale = asking.reusedSocket && ["ECONNRESET", "EPIPE"].includes(errorCode(error) ?? "");
        settle(() => (wasStale ? resolve(this.#send(posting)) : reject(this.#failure(error, signal))));
      });
      asking.end(body);
    });
  }

  async *#body(response: IncomingMessage, { idleTimeoutMs, signal }: Posting): AsyncGenerator<Buffer> {
    const limit = (what: string, ms: number) => setTimeout(() => response.destroy(timedOut(what, ms)), ms).unref();
    const idle = limit("was silent for", idleTimeoutMs);
    const whole = limit("went on for more than", Math.max(MAX_REPLY_MS, idleTimeoutMs));
    let bytes = 0;
    try {
      for await (const chunk of response.iterator({ destroyOnReturn: false })) {
        idle.refresh();
        bytes += chunk.length;
        if (bytes > MAX_REPLY_BYTES) {
          throw new ModelFailure("parse", `The model's reply is over ${formatSize(MAX_REPLY_BYTES)}`, null);
        }
        yield chunk;
      }
    } catch (error) {
      response.destroy();
      throw this.#failure(error, signal);
    } finally {
      clearTimeout(idle);
      clearTimeout(whole);
      // Read to its end, the connection can be used again.
      if (!response.resume().complete) setTimeout(() => response.complete || response.destroy(), LAST_BYTES_MS).unref();
    }
  }

  #failure(error: unknown, signal: AbortSignal): unknown {
    if (signal.aborted) return signal.reason;
    if (error instanceof ModelFailure) return error;
    // A certificate or a protocol that is wrong will be wrong again.
    const isLasting = ["permission_denied", "protocol", "unsupported"].includes(errorCode(error) ?? "");
    const failure = new ModelFailure(
      "network",
      `The connection to ${this.#url.host} failed`,
      isLasting ? null : "retry",
    );
    failure.said = errorMessage(error) || (errorCode(error) ?? "");
    return failure;
  }
}
