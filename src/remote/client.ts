// Calls a gateway's operations by their names, and tries again while it is away.
import { randomUUID } from "node:crypto";
import * as http from "node:http";
import * as https from "node:https";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as pause } from "node:timers/promises";
import { WebSocket } from "ws";
import { HoldfastError } from "../api/errors.ts";
import { type Given, OPERATIONS, type OperationName, type Output } from "../api/operations/all.ts";
import { API_PREFIX, type Operation } from "../api/operations/operation.ts";
import type { Abortable } from "../api/types.ts";
import { abortable, ignore } from "../support/async.ts";
import { errorCode, errorMessage } from "../support/failures.ts";
import { parseJson } from "../support/json.ts";
import { printable } from "../support/text.ts";
import { failureIn, SOCKET_OPTIONS, Tunnel } from "./tunnel.ts";

// As long as a keeper waits for a client whose link is lost.
const OUTAGE_PATIENCE_MS = 60_000;
const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 500;
const HANDSHAKE_PATIENCE_MS = 75_000;
// Under the time for which a gateway keeps an idle connection, so that it never closes one as it is being used.
const IDLE_CONNECTION_MS = 30_000;
// Finds a gateway that has vanished in the middle of a long call.
const KEEP_ALIVE_PROBE_MS = 10_000;
const MAX_ANSWER_BYTES = 256 * 1024 * 1024;
const NEVER_SENT = ["ECONNREFUSED", "EHOSTUNREACH", "ENETUNREACH", "ENOTFOUND", "EAI_AGAIN"];
const TRUST_ADVICE = "Use the name on its certificate, and for a private authority set NODE_EXTRA_CA_CERTS";
const FROM_A_PROXY = [502, 503, 504];

export interface CallOptions extends Abortable {
  /** This call can be repeated safely, though not every one of its operation can. */
  repeatable?: boolean;
  /** False fails at once if the gateway is away. */
  patient?: boolean;
  body?: AsyncIterable<Uint8Array>;
}

export interface SocketOptions extends Pick<CallOptions, "patient"> {
  /** It ends the opening, and does nothing to a socket that is open. */
  signal: AbortSignal;
  /** The most bytes in a message. Default: those of a keeper's frame. */
  maxPayload?: number;
}

/** The gateway gave no answer of its own. */
class Outage extends HoldfastError {
  readonly mayHaveActed: boolean;

  constructor(url: string, cause: unknown) {
    const code = errorCode(cause) ?? "";
    const [why, wayOut] =
      code === "EPROTO"
        ? ["it does not speak TLS", "Try http://"]
        : [
            printable(errorMessage(cause) || code),
            /CERT|SIGNATURE/.test(code) ? TRUST_ADVICE : "Check that it is running",
          ];
    super("unavailable", `Cannot reach the gateway at ${url}: ${why}. ${wayOut}.`, { cause });
    this.mayHaveActed = !NEVER_SENT.includes(code);
  }
}

/** The gateway is there, and says that what it needs is away. */
class Setback extends HoldfastError {}

export class GatewayClient {
  readonly url: string;
  org = "";
  readonly #headers: Record<string, string>;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  /** Until then a failure is more likely a wrong URL than an outage. */
  #hasAnswered = false;

  constructor(url: string, token?: string) {
    this.url = url;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    this.#transport = url.startsWith("https:") ? https : http;
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  }

  call<Name extends OperationName>(name: Name, input: Given<Name>, options: CallOptions = {}): Promise<Output<Name>> {
    return this.#exchange(name, input, options, async (response) => {
      const answer = await this.#read(response);
      if (answer === undefined) throw this.#notGateway(response);
      return answer as Output<Name>;
    });
  }

  /** For an operation whose answer is a stream. */
  stream<Name extends OperationName>(name: Name, input: Given<Name>, options: CallOptions = {}): Promise<Readable> {
    return this.#exchange(name, input, options, async (response) => response);
  }

  /** Every page of a list. */
  async *pages<Name extends OperationName>(name: Name, input: Given<Name>): AsyncGenerator<Output<Name>> {
    let after: string | null | undefined;
    do {
      const page = await this.call(name, { ...input, after });
      after = (page as { next: string | null }).next;
      yield page;
    } while (after);
  }

  tunnel(input: Given<"keeper.connect">, signal: AbortSignal): Promise<Tunnel> {
    return this.socket("keeper.connect", input, { signal }, asTunnel);
  }

  /** A connection to a port of a host. */
  dial(input: Given<"hosts.dial">, signal: AbortSignal): Promise<Tunnel> {
    return this.socket("hosts.dial", input, { signal, patient: false }, asTunnel);
  }

  /** For an operation that is a WebSocket. `take` is given it as it opens, before any message can be missed. */
  socket<Name extends OperationName, T>(
    name: Name,
    input: Given<Name>,
    { signal, patient, maxPayload = SOCKET_OPTIONS.maxPayload }: SocketOptions,
    take: (webSocket: WebSocket, socket: Socket) => T,
  ): Promise<T> {
    const { url } = this.#address(OPERATIONS[name], input);
    const open = () =>
      new Promise<T>((resolve, reject) => {
        // Masking protects proxies from browsers' pages, and would only slow an upload here.
        const how = { ...SOCKET_OPTIONS, maxPayload, generateMask: (mask: Buffer) => void mask.fill(0) };
        const webSocket = new WebSocket(url, {
          ...how,
          headers: this.#headers,
          handshakeTimeout: HANDSHAKE_PATIENCE_MS,
        });
        const abandon = () => webSocket.terminate();
        signal.addEventListener("abort", abandon);
        webSocket.on("close", () => signal.removeEventListener("abort", abandon));
        webSocket.on("error", (error) => reject(new Outage(this.url, error)));
        webSocket.on(
          "unexpected-response",
          (_, response) => void this.#failure(response).then(reject, reject).then(abandon),
        );
        webSocket.once("upgrade", ({ socket }) =>
          webSocket.once("open", () => {
            signal.removeEventListener("abort", abandon);
            resolve(take(webSocket, socket as Socket));
          }),
        );
      });
    return this.#persist(open, { signal, patient, repeatable: true });
  }

  close(): void {
    this.#agent.destroy();
  }

  #address({ method, path, stream }: Operation, input: object): { url: string; json?: string } {
    const fields: Record<string, unknown> = { ...input, org: this.org };
    const filled = path.replace(/\{(\w+)\}/g, (_, name: string) => {
      const value = String(fields[name]).toWellFormed();
      delete fields[name];
      // A URL's parser would take dots alone for steps along the path.
      return encodeURIComponent(/^\.{0,2}$/.test(value) ? ` ${value}` : value);
    });
    delete fields.org;
    const url = this.url + API_PREFIX + filled;
    if (method !== "GET" && method !== "DELETE" && !stream) return { url, json: JSON.stringify(fields) };
    const pairs = Object.entries(fields).flatMap(([name, value]) =>
      [value ?? []].flat().map((item): [string, string] => [name, String(item)]),
    );
    return { url: pairs.length > 0 ? `${url}?${new URLSearchParams(pairs)}` : url };
  }

  #exchange<T>(
    name: OperationName,
    input: object,
    options: CallOptions,
    take: (response: http.IncomingMessage) => Promise<T>,
  ) {
    const operation = OPERATIONS[name];
    const { url, json } = this.#address(operation, input);
    const headers = {
      ...this.#headers,
      ...(json && { "content-type": "application/json" }),
      ...(operation.creates && { "idempotency-key": randomUUID() }),
    };
    const { body, signal } = options;
    const send = () =>
      new Promise<http.IncomingMessage>((resolve, reject) => {
        const request = this.#transport.request(
          url,
          { method: operation.method, headers, agent: this.#agent, signal },
          resolve,
        );
        request
          .on("error", (error) => reject(new Outage(this.url, error)))
          .setSocketKeepAlive(true, KEEP_ALIVE_PROBE_MS);
        // A source that fails is the better explanation, so it is told before the request is cut.
        if (body) pipeline(watched(body, reject), request).catch(ignore);
        else request.end(json);
      });
    const attempt = async () => {
      const response = await send();
      if ((response.statusCode ?? 0) >= 300) throw await this.#failure(response);
      this.#hasAnswered = true;
      return take(response);
    };
    const repeatable =
      options.repeatable || !!operation.repeatable || !!operation.creates || !/^(POST|PATCH)$/.test(operation.method);
    return body ? abortable(attempt(), signal) : this.#persist(attempt, { ...options, repeatable });
  }

  async #persist<T>(attempt: () => Promise<T>, { signal, repeatable, patient = true }: CallOptions): Promise<T> {
    let deadline: number | undefined;
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      signal?.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        signal?.throwIfAborted();
        deadline ??= Date.now() + OUTAGE_PATIENCE_MS;
        const mayRetry =
          error instanceof Outage ? repeatable || !error.mayHaveActed : error instanceof Setback && repeatable;
        const isPassing = this.#hasAnswered && mayRetry;
        if (!patient || !(isPassing || errorCode(error) === "rate_limited") || Date.now() > deadline) throw error;
        await pause(pauseMs * (0.5 + Math.random()), null, { signal }).catch(ignore);
      }
    }
  }

  async #read(response: http.IncomingMessage): Promise<unknown> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    try {
      for await (const chunk of response as AsyncIterable<Buffer>) {
        bytes += chunk.length;
        if (bytes > MAX_ANSWER_BYTES) return undefined;
        chunks.push(chunk);
      }
    } catch (error) {
      throw new Outage(this.url, error);
    }
    return parseJson(Buffer.concat(chunks).toString());
  }

  async #failure(response: http.IncomingMessage): Promise<Error> {
    const { statusCode = 0 } = response;
    const failure = failureIn(await this.#read(response));
    if (failure?.code === "unavailable" && response.headers["retry-after"])
      return new Setback(failure.code, failure.message);
    return (
      failure ??
      (FROM_A_PROXY.includes(statusCode) ? new Outage(this.url, `HTTP ${statusCode}`) : this.#notGateway(response))
    );
  }

  #notGateway({ statusCode }: http.IncomingMessage): HoldfastError {
    return new HoldfastError(
      "protocol",
      `${this.url} does not answer as a gateway does (HTTP ${statusCode}). Check the URL.`,
    );
  }
}

function asTunnel(webSocket: WebSocket, socket: Socket): Tunnel {
  return new Tunnel(webSocket, socket);
}

async function* watched<T>(source: AsyncIterable<T>, onFailure: (error: unknown) => void): AsyncGenerator<T> {
  try {
    yield* source;
  } catch (error) {
    onFailure(error);
    throw error;
  }
}
