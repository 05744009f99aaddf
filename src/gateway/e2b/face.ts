// The face for E2B's SDK. Each request is carried out as one of the gateway's operations, and nothing runs in a box for it.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Dispatcher } from "../dispatch.ts";
import type { Gateway } from "../gateway.ts";
import { ENVD_PORT, sandboxAddressOf } from "./addresses.ts";
import { ControlPlane, isForControlPlane } from "./control/plane.ts";
import { Envd } from "./envd/envd.ts";

export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  target: URL;
  /** Resolves when the client has gone, or has had its answer. */
  over: Promise<unknown>;
}

export class E2bFace {
  readonly #gateway: Gateway;
  readonly #control: ControlPlane;
  readonly #envd: Envd;

  constructor(gateway: Gateway, dispatcher: Dispatcher) {
    this.#gateway = gateway;
    this.#control = new ControlPlane(gateway, dispatcher);
    this.#envd = new Envd(gateway, dispatcher);
  }

  /** What answers the request, if it is for this face. That never rejects. */
  claim(exchange: Exchange): (() => Promise<void>) | null {
    const { pathname } = exchange.target;
    const address = sandboxAddressOf(this.#gateway, exchange.request);
    if (address?.port === ENVD_PORT) return () => this.#envd.answer(exchange, address.id);
    // A signed URL names no sandbox.
    if (pathname === "/files") return () => this.#envd.answer(exchange, null);
    return isForControlPlane(pathname) ? () => this.#control.answer(exchange) : null;
  }
}
