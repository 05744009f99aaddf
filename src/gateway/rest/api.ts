// The REST face: each request becomes one call of an operation.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { WebSocketServer } from "ws";
import { OPERATIONS } from "../../api/operations/all.ts";
import { SOCKET_OPTIONS } from "../../remote/tunnel.ts";
import { deferred, ignore } from "../../support/async.ts";
import { invalid } from "../../support/failures.ts";
import { isFields } from "../../support/json.ts";
import { tokenOf } from "../browser/credentials.ts";
import type { SocketGrant } from "../call.ts";
import type { Dispatcher } from "../dispatch.ts";
import type { Gateway } from "../gateway.ts";
import { HttpError, INERT_HEADERS, sendJson } from "./answers.ts";
import { addressOf, bodyOf, chooseProtocol, idempotencyKeyOf, readJson } from "./requests.ts";
import { type Routed, route } from "./routes.ts";

const MAX_STRANGERS_BODY_BYTES = 4096;

async function inputOf(request: IncomingMessage, { operation, named, query }: Routed): Promise<unknown> {
  const { method, stream, role } = OPERATIONS[operation];
  if (method === "GET" || method === "DELETE" || stream) return { ...query, ...named };
  const body = await readJson(request, role === "anyone" ? MAX_STRANGERS_BODY_BYTES : undefined);
  if (!isFields(body)) throw invalid("The request's body must be a JSON object.");
  return { ...query, ...body, ...named };
}

export class RestApi {
  readonly #gateway: Gateway;
  readonly #dispatcher: Dispatcher;
  readonly #webSockets = new WebSocketServer({
    ...SOCKET_OPTIONS,
    noServer: true,
    clientTracking: false,
    handleProtocols: chooseProtocol,
  });

  constructor(gateway: Gateway, dispatcher: Dispatcher) {
    this.#gateway = gateway;
    this.#dispatcher = dispatcher;
  }

  #call(request: IncomingMessage, routed: Routed, over: Promise<unknown>): Promise<unknown> {
    const { operation, org, named } = routed;
    const carried = { body: bodyOf(request), idempotencyKey: idempotencyKeyOf(request) };
    const from = { token: tokenOf(this.#gateway, request), address: addressOf(request) };
    return this.#dispatcher.dispatch({
      operation,
      org,
      named,
      over,
      ...from,
      ...carried,
      input: () => inputOf(request, routed),
    });
  }

  /** `over` resolves when the client has gone, or has had its answer. */
  async answer(
    request: IncomingMessage,
    response: ServerResponse,
    { pathname, searchParams }: URL,
    over: Promise<unknown>,
  ): Promise<void> {
    const routed = route(request.method ?? "", pathname, searchParams);
    if (OPERATIONS[routed.operation].stream === "socket") {
      throw new HttpError(426, "invalid_argument", "That route is a WebSocket.", { upgrade: "websocket" });
    }
    const answer = await this.#call(request, routed, over);
    if (!(answer instanceof Readable))
      return sendJson(response, routed.operation.endsWith(".create") ? 201 : 200, answer);
    const type = routed.operation === "sandboxes.events" ? "application/x-ndjson" : "application/octet-stream";
    response.writeHead(200, { ...INERT_HEADERS, "content-type": type }).flushHeaders();
    await pipeline(answer, response).catch(ignore);
  }

  async upgrade(
    request: IncomingMessage,
    socket: Socket,
    head: Buffer,
    { pathname, searchParams }: URL,
  ): Promise<void> {
    const routed = route(request.method ?? "", pathname, searchParams);
    if (OPERATIONS[routed.operation].stream !== "socket") throw invalid("That route is not a WebSocket.");
    const over = deferred<void>();
    if (socket.destroyed) return;
    socket.once("close", over.resolve);
    const grant = (await this.#call(request, routed, over.promise)) as SocketGrant;
    let isRelayed = false;
    void over.promise.then(() => isRelayed || grant.abandon?.());
    this.#webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      const { streams } = this.#gateway.metrics;
      isRelayed = true;
      streams.inc();
      void grant.serve(webSocket, socket).then(() => streams.dec());
    });
  }
}
