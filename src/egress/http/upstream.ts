// The server's side of one connection from the box: dialled when first needed, and again whenever it has closed.
import { isIP, type Socket } from "node:net";
import { connect } from "node:tls";
import { deferred, ignore } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import type { Certificates, Tunnel } from "../tunnel.ts";
import { Refusal } from "./refusal.ts";
import { ResponseReader } from "./response-reader.ts";

const HANDSHAKE_TIMEOUT_MS = 30_000;
const UNKNOWN_ISSUER = /SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)/;

export class Upstream {
  readonly #tunnel: Tunnel;
  readonly #certificates: Certificates;
  #socket: Socket | null = null;
  #reader: ResponseReader | null = null;
  #isClosed = false;

  constructor(tunnel: Tunnel, certificates: Certificates) {
    this.#tunnel = tunnel;
    this.#certificates = certificates;
  }

  /** Whether the connection has carried a request before, and so may have been closed for being idle. */
  get isReused(): boolean {
    return this.#reader !== null;
  }

  /** With `tlsHost`, it resolves only once the server has proved to be that host. Rejects with a Refusal. */
  async connect(tlsHost: string | null): Promise<Socket> {
    if (this.#socket && !this.#socket.destroyed) return this.#socket;
    this.drop();
    try {
      const socket = this.#adopt((await this.#tunnel.dial()).setNoDelay().unref());
      return tlsHost === null ? socket : await this.#secure(socket, tlsHost);
    } catch (error) {
      this.drop();
      const hint = UNKNOWN_ISSUER.test(errorCode(error) ?? "")
        ? ". Name its CA in NODE_EXTRA_CA_CERTS on the host"
        : "";
      throw new Refusal("upstream_failed", errorMessage(error).trim() + hint);
    }
  }

  /** For the request that is about to be written to the socket that `connect` gave. */
  expect(...request: ConstructorParameters<typeof ResponseReader>): ResponseReader {
    this.#reader?.release();
    this.#reader = new ResponseReader(...request);
    return this.#reader;
  }

  /** The next request gets a new connection. */
  drop(): void {
    this.#socket?.destroy();
    this.#socket = null;
    this.#reader = null;
  }

  /** Hands the socket over for good: `close` will leave it alone. */
  disown(): void {
    this.#socket = null;
  }

  close(): void {
    this.#isClosed = true;
    this.drop();
  }

  #adopt<T extends Socket>(socket: T): T {
    this.#socket = socket.on("error", ignore);
    if (this.#isClosed) throw new Error("The connection was closed before the server answered");
    return socket;
  }

  async #secure(plain: Socket, host: string): Promise<Socket> {
    const socket = this.#adopt(
      connect({
        socket: plain,
        host,
        servername: isIP(host) ? undefined : host,
        secureContext: this.#certificates.upstream(),
        // Said outright, since the default gives way to NODE_TLS_REJECT_UNAUTHORIZED.
        rejectUnauthorized: true,
        ALPNProtocols: ["http/1.1"],
      }),
    );
    const verified = deferred<Socket>();
    const fail = (why: string, cause?: unknown) =>
      verified.reject(Object.assign(new Error(`TLS with ${host} failed: ${why}`), { code: errorCode(cause) }));
    const failed = (error: Error & { reason?: string }) => fail(error.reason ?? error.message, error);
    const closed = () => fail("the server closed the connection");
    const timer = setTimeout(fail, HANDSHAKE_TIMEOUT_MS, "the server did not answer").unref();
    socket.once("secureConnect", () => verified.resolve(socket));
    socket.on("error", failed).on("close", closed);
    try {
      return await verified.promise;
    } finally {
      clearTimeout(timer);
      // Node leaves a socket open after an error in its TLS.
      socket.off("error", failed).off("close", closed);
      socket.on("error", () => socket.destroy());
    }
  }
}
