// What listens: it sorts requests between the ingress, the API, MCP, E2B's face and the gateway's own pages.
import * as http from "node:http";
import * as https from "node:https";
import { isIP, type Socket } from "node:net";
import { sql } from "kysely";
import { HoldfastError } from "../api/errors.ts";
import { API_PREFIX } from "../api/operations/operation.ts";
import { isLoopback } from "../egress/upstream/proxy.ts";
import { ignore, within } from "../support/async.ts";
import { errorMessage, invalid } from "../support/failures.ts";
import { requirePlatform } from "./access/roles.ts";
import { currentCaller } from "./access/tokens.ts";
import { answerSession } from "./browser/door.ts";
import { sendAsset, sendPage, wantsPage } from "./browser/page.ts";
import type { GatewayConfig } from "./config.ts";
import { Dispatcher } from "./dispatch.ts";
import { ENVD_PORT, sandboxAddressOf } from "./e2b/addresses.ts";
import { E2bFace } from "./e2b/face.ts";
import { Guesses } from "./e2b/guesses.ts";
import { findSandboxPort } from "./e2b/ports.ts";
import { presentable } from "./failures.ts";
import type { Gateway } from "./gateway.ts";
import type { Destination } from "./ingress/ingress.ts";
import { hostnameOf, parsePreviewHostname } from "./ingress/names.ts";
import { answerMcp } from "./mcp.ts";
import { admitMember, isForPool } from "./pool/door.ts";
import { refuseUpgrade, sendFailure, sendText } from "./rest/answers.ts";
import { RestApi } from "./rest/api.ts";
import { openApiJson } from "./rest/openapi.ts";
import { addressOf, bearerOf } from "./rest/requests.ts";
import { expectOrgIds } from "./workspaces/door.ts";
import { findDestination } from "./workspaces/ports.ts";

const MAX_CONNECTIONS = 16_384;
// An upload may take as long as it needs, so the limit is on the head, and on a body that nobody is reading.
const TIMEOUTS = {
  requestTimeout: 0,
  headersTimeout: 30_000,
  keepAliveTimeout: 75_000,
  keepAlive: true,
  keepAliveInitialDelay: 30_000,
};
const UNWANTED_BODY_PATIENCE_MS = 5000;
const DATABASE_PATIENCE_MS = 3000;
const TEXT = "text/plain; charset=utf-8";
const NOT_HERE_PAGE = "Nothing is published at this name. The workbench is at the gateway's --public-url.\n";
const INVITE_PAGE = "This link invites you to Holdfast. To accept it, run `holdfast login` and paste the whole link.\n";

/** Workspaces get the API and its other faces, and no page or port. In a cluster, members have a port that no Ingress leads to. */
type Audience = "everyone" | "workspaces" | "members";

function forMembersError(): HoldfastError {
  return new HoldfastError("not_found", "This port is for supervisors. The API is on the gateway's other one.");
}

export function createListener(tls: GatewayConfig["tls"]): http.Server {
  try {
    const server = tls ? https.createServer({ ...TIMEOUTS, ...tls }) : http.createServer(TIMEOUTS);
    server.maxConnections = MAX_CONNECTIONS;
    return server;
  } catch (error) {
    throw invalid(
      `The TLS certificate and key cannot be used (${errorMessage(error)}). Give both in PEM, ` +
        "the key with no passphrase.",
    );
  }
}

function targetOf({ url = "" }: http.IncomingMessage): URL {
  if (url.startsWith("/") && URL.canParse(`http://gateway${url}`)) return new URL(`http://gateway${url}`);
  throw invalid('A request\'s target must be a path that starts with "/".');
}

/** By its socket too, since a response that is queued behind another is not told that its client has gone. */
function endOf({ socket }: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      socket.off("close", end);
      resolve();
    };
    socket.setMaxListeners(0).on("close", end);
    response.once("close", end);
  });
}

export class Front {
  readonly #gateway: Gateway;
  readonly #dispatcher: Dispatcher;
  readonly #api: RestApi;
  readonly #e2b: E2bFace;
  readonly #ready: Promise<void>;
  readonly #guesses = new Guesses();
  readonly #sockets = new Set<Socket>();
  #isReady = false;

  /** Calls wait for `ready`. */
  constructor(gateway: Gateway, ready: Promise<void>) {
    this.#gateway = gateway;
    this.#dispatcher = new Dispatcher(gateway);
    this.#api = new RestApi(gateway, this.#dispatcher);
    this.#e2b = new E2bFace(gateway, this.#dispatcher);
    this.#ready = ready.then(() => {
      this.#isReady = true;
    });
  }

  attend(server: http.Server, audience: Audience): void {
    if (audience === "workspaces") expectOrgIds(server);
    server.on("connection", (socket: Socket) => {
      this.#sockets.add(socket.once("close", () => this.#sockets.delete(socket)));
    });
    server.on("request", (request, response) => {
      response.once("finish", () => {
        if (!request.complete)
          setTimeout(() => request.complete || request.socket.destroy(), UNWANTED_BODY_PATIENCE_MS).unref();
      });
      this.#answer(request, response, audience).catch((error) => {
        // A client that hears nothing tries again, as it should with a gateway that is restarting.
        if (this.#gateway.closing.aborted) response.destroy();
        else sendFailure(response, presentable(error, "http"));
        request.resume();
      });
    });
    server.on("upgrade", (request, socket: Socket, head) => {
      socket.on("error", ignore);
      this.#upgrade(request, socket, head, audience).catch((error) =>
        refuseUpgrade(socket, presentable(error, "http")),
      );
    });
  }

  cutAll(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Null for a name that can only be the gateway's own. */
  #foreignNameOf({ headers }: http.IncomingMessage): string | null {
    const name = hostnameOf(headers.host);
    return name === null || isIP(name) || !name.includes(".") || name === this.#gateway.url.hostname ? null : name;
  }

  /** A preview's name never leads to the gateway itself, even when there is no such preview. */
  async #destinationOf(request: http.IncomingMessage): Promise<Destination | null> {
    const [{ config }, hostname] = [this.#gateway, this.#foreignNameOf(request)];
    const published = hostname !== null && (await findDestination(this.#gateway, hostname));
    if (published) return published;
    const address = sandboxAddressOf(this.#gateway, request);
    if (address?.port === ENVD_PORT) return null;
    const destination = address && (await findSandboxPort(this.#gateway, this.#guesses, request, address));
    if (destination || hostname === null) return destination;
    if (!parsePreviewHostname(hostname, config.previewDomain) && !/-h[\da-f]{24}\..*\.sslip\.io$/.test(hostname))
      return null;
    throw new HoldfastError(
      "not_found",
      "No port is published at this name. `holdfast workspace port ls` lists those that are.",
    );
  }

  async #answer(request: http.IncomingMessage, response: http.ServerResponse, audience: Audience): Promise<void> {
    if (audience === "members") throw forMembersError();
    const [isWhole, over] = [audience === "everyone", endOf(request, response)];
    const destination = isWhole && (await this.#destinationOf(request));
    if (destination) return this.#gateway.ingress.serve(destination, request, response);
    const target = targetOf(request);
    const answerE2b = this.#e2b.claim({ request, response, target, over });
    if (answerE2b) return this.#ready.then(answerE2b);
    const isRead = request.method === "GET" || request.method === "HEAD";
    if (isRead && target.pathname === `${API_PREFIX}/openapi.json`)
      return sendText(response, 200, "application/json", openApiJson());
    if (isRead && isWhole && (await this.#showPage(target.pathname, request, response))) return;
    await this.#ready;
    if (target.pathname === "/mcp") return answerMcp(this.#dispatcher, request, response, over);
    if (isWhole && target.pathname === "/session")
      return answerSession(this.#gateway, this.#dispatcher, request, response);
    return this.#api.answer(request, response, target, over);
  }

  async #upgrade(request: http.IncomingMessage, socket: Socket, head: Buffer, audience: Audience): Promise<void> {
    const destination = audience === "everyone" && (await this.#destinationOf(request));
    if (destination) return this.#gateway.ingress.upgrade(destination, request, socket, head);
    if (sandboxAddressOf(this.#gateway, request)) throw invalid("A sandbox's own API has no WebSocket.");
    const target = targetOf(request);
    // Members do not wait for the recovery, whose boxes need them.
    if (audience === (this.#gateway.cluster ? "members" : "everyone") && isForPool(target.pathname))
      return admitMember(this.#gateway, target.pathname, request, socket, head);
    if (audience === "members") throw forMembersError();
    await this.#ready;
    return this.#api.upgrade(request, socket, head, target);
  }

  /** Resolves to whether there is such a page. */
  async #showPage(path: string, request: http.IncomingMessage, response: http.ServerResponse): Promise<boolean> {
    const { database, metrics, config } = this.#gateway;
    if (path === "/healthz") sendText(response, 200, TEXT, "ok\n");
    else if (path === "/" || (path === "/invite" && wantsPage(request))) {
      // A name that once led to a box may still have that box's service worker in someone's browser.
      if (this.#foreignNameOf(request) === null) await sendPage(response);
      else sendText(response, 404, TEXT, NOT_HERE_PAGE);
    } else if (path === "/invite") sendText(response, 200, TEXT, INVITE_PAGE);
    else if (path === "/readyz") {
      const isReady =
        this.#isReady && (await within(DATABASE_PATIENCE_MS, sql`select 1`.execute(database)).catch(ignore));
      sendText(response, isReady ? 200 : 503, TEXT, isReady ? "ok\n" : "starting, or without its database\n");
    } else if (path === "/metrics") {
      // Behind a proxy, everyone comes from loopback.
      if (!isLoopback(config.listen.host) || config.publicUrl) {
        const { tokenId } = await this.#dispatcher.identify({ token: bearerOf(request), address: addressOf(request) });
        requirePlatform(await currentCaller(database, tokenId), "Reading the metrics");
      }
      sendText(response, 200, metrics.registry.contentType, await metrics.registry.metrics());
    } else return sendAsset(path, request, response);
    return true;
  }
}
