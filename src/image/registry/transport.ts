// HTTP over the connections that a RegistryAccess gives: kept alive, watched for stalls, and redirected with care.
import { setMaxListeners } from "node:events";
import { Agent, type ClientRequest, type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { HoldfastError } from "../../api/errors.ts";
import { abortable, ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { Gathered } from "../../support/gathered.ts";
import type { RegistryAccess } from "./access.ts";
import { type Patience, Setback, USUAL_PATIENCE } from "./retry.ts";

const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;
/** A registry can redirect each request to a new server. Connections to any more than these are not kept. */
const MAX_ORIGINS_KEPT = 16;
/** Of a body that only explains a status. */
const MAX_REMARK_BYTES = 64 * 1024;
/** Challenges and signed URLs outgrow Node's own 16 KiB. */
const MAX_HEADER_BYTES = 128 * 1024;
/** A registry is silent while it checks and moves a layer that it has been sent. */
const UPLOAD_STALL_FACTOR = 10;

export interface Request {
  method: "GET" | "HEAD" | "POST" | "PUT";
  url: URL;
  headers?: Record<string, string>;
  /** The header goes to this origin only. */
  authorization?: { origin: string; value: string } | undefined;
  /** A function is called anew each time that the request is sent, and needs a Content-Length among the headers. */
  body?: Buffer | (() => AsyncIterable<Uint8Array>);
}

export interface Reply {
  /** Where it came from, after redirects. This may be signed, so only its host is ever shown. */
  url: URL;
  status: number;
  header(name: string): string | undefined;
  /** One of `chunks`, `bytes` and `remark` must be called, to free the connection. */
  chunks(): AsyncIterable<Buffer>;
  /** Null if there are more than `maxBytes`. */
  bytes(maxBytes: number): Promise<Buffer | null>;
  /** A short body, or else nothing. It never fails. */
  remark(): Promise<Buffer>;
}

export class Transport {
  readonly access: RegistryAccess;
  readonly patience: Patience;
  readonly signal: AbortSignal;
  readonly #closing = new AbortController();
  readonly #agents = new Map<string, Agent>();
  /** The origins that have taken a connection. One that never has is not waited for. */
  readonly #reached = new Set<string>();

  constructor(access: RegistryAccess, signal?: AbortSignal, patience?: Partial<Patience>) {
    this.access = access;
    this.patience = { ...USUAL_PATIENCE, ...patience };
    this.signal = AbortSignal.any([this.#closing.signal, ...(signal ? [signal] : [])]);
    setMaxListeners(0, this.signal);
  }

  close(): void {
    this.#closing.abort(new HoldfastError("closed", "The transfer was ended."));
    for (const agent of this.#agents.values()) agent.destroy();
  }

  hasReached({ origin }: URL): boolean {
    return this.#reached.has(origin);
  }

  async send(first: Request): Promise<Reply> {
    let { url } = first;
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const reply = await this.#exchange({ ...first, url });
      if (!REDIRECTS.includes(reply.status)) return reply;
      await reply.remark();
      url = locationIn(reply);
      // A form holds credentials, as a header would.
      if (first.method === "POST" && first.body && url.origin !== first.url.origin) {
        throw new HoldfastError("protocol", `${first.url.host} sent the sign-in on to ${url.host}, which is not safe.`);
      }
    }
    throw new HoldfastError("protocol", `${first.url.host} redirected more than ${MAX_REDIRECTS} times.`);
  }

  async #exchange({ method, url, headers, authorization, body }: Request): Promise<Reply> {
    this.signal.throwIfAborted();
    if (url.protocol === "http:" && !this.access.allowsPlainHttp(url)) throw plainHttpRefusal(url);
    const asking = request({
      agent: this.#agentFor(url),
      signal: this.signal,
      maxHeaderSize: MAX_HEADER_BYTES,
      method,
      path: url.pathname + url.search,
      headers: {
        Host: url.host,
        "User-Agent": "holdfast",
        "Accept-Encoding": "identity",
        ...headers,
        ...(authorization?.origin === url.origin && { Authorization: authorization.value }),
      },
    });
    const stallMs = this.patience.stallMs * (typeof body === "function" ? UPLOAD_STALL_FACTOR : 1);
    let stall: Setback | undefined;
    asking.setTimeout(stallMs, () => {
      stall = new Setback(`${url.host} has said nothing for ${stallMs / 1000} s. Check the network, and try again.`);
      asking.destroy(stall);
    });
    const explain = (error: unknown) => (this.signal.aborted ? this.signal.reason : (stall ?? broken(url, error)));
    const response = await abortable(answerTo(asking, body), this.signal).catch((error) => {
      throw explain(error);
    });
    return replyOf(url, response, explain);
  }

  #agentFor({ origin }: URL): Agent {
    const createConnection = (_: unknown, done: (error: unknown, socket?: Socket) => void) => {
      this.access.connect(new URL(origin), this.signal).then(
        (socket) => {
          this.#reached.add(origin);
          done(null, socket);
        },
        (error) => done(this.#mayPass(origin, error) ? new Setback(errorMessage(error)) : error),
      );
    };
    const keepAlive = this.#agents.size < MAX_ORIGINS_KEPT;
    const agent = this.#agents.get(origin) ?? Object.assign(new Agent({ keepAlive }), { createConnection });
    if (keepAlive) this.#agents.set(origin, agent);
    return agent;
  }

  #mayPass(origin: string, error: unknown): boolean {
    if (!(error instanceof HoldfastError) || error.code !== "unavailable") return false;
    return this.#reached.has(origin) || errorCode(error.cause) === "ECONNRESET";
  }
}

function answerTo(asking: ClientRequest, body: Request["body"]): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    asking.on("error", reject).on("close", () => reject(new Error("closed")));
    asking.on("response", (response) => {
      // A server that refuses an upload may answer before its end, and read no more.
      response.on("error", ignore).on("close", () => asking.writableFinished || asking.destroy());
      resolve(response);
    });
    if (typeof body === "function") pipeline(body(), asking).catch(reject);
    else asking.end(body);
  });
}

function replyOf(url: URL, response: IncomingMessage, explain: (error: unknown) => unknown): Reply {
  const reply: Reply = {
    url,
    status: response.statusCode ?? 0,
    header: (name) => response.headers[name]?.toString(),
    async *chunks() {
      try {
        yield* response;
      } catch (error) {
        throw explain(error);
      }
    },
    async bytes(maxBytes) {
      const gathered = new Gathered();
      for await (const chunk of reply.chunks()) {
        if (gathered.length + chunk.length > maxBytes) return null;
        gathered.add(chunk);
      }
      return gathered.bytes;
    },
    remark: async () => (await reply.bytes(MAX_REMARK_BYTES).catch(ignore)) ?? Buffer.alloc(0),
  };
  return reply;
}

function broken(url: URL, error: unknown): HoldfastError {
  if (error instanceof HoldfastError) return error;
  const code = errorCode(error) ?? "ECONNRESET";
  if (code.startsWith("HPE_")) {
    return new HoldfastError("protocol", `${url.host} does not answer in HTTP (${code}). Check its name and port.`);
  }
  // In TLS 1.3, a server's refusal of a client comes after the handshake.
  if (/^ERR_SSL_.*ALERT.*(CERTIFICATE|UNKNOWN_CA)/.test(code)) {
    const advice = `Put one that it accepts in Docker's certs.d/${url.host}, as client.cert and client.key`;
    return new HoldfastError("permission_denied", `${url.host} wants a client's certificate. ${advice}.`);
  }
  return new Setback(`The connection to ${url.host} broke (${code}). Check the network, and try again.`);
}

/** Where a reply points to. That is never from https down to http. */
export function locationIn({ url, header }: Reply): URL {
  const location = header("location");
  const next = location && URL.canParse(location, url.href) ? new URL(location, url) : null;
  if (next?.protocol === "https:" || next?.protocol === url.protocol) return next;
  const where = next?.protocol === "http:" ? `from https to plain HTTP at ${next.host}` : "to no web address";
  throw new HoldfastError("protocol", `${url.host} pointed ${where}, so it was not followed. Tell whoever runs it.`);
}

export function plainHttpRefusal({ host }: URL): HoldfastError {
  return new HoldfastError(
    "permission_denied",
    `${host} uses plain HTTP, which anyone on the way can read and change. To allow that, add it to HOLDFAST_INSECURE_REGISTRIES.`,
  );
}
