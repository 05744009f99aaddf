// E2B's control plane: which operation each route is, and whose key has come with it.
import type { IncomingMessage } from "node:http";
import { HoldfastError } from "../../../api/errors.ts";
import { checkFields } from "../../../remote/input.ts";
import { textOf } from "../../../support/json.ts";
import type { Dispatcher, Errand } from "../../dispatch.ts";
import { presentable } from "../../failures.ts";
import type { Gateway } from "../../gateway.ts";
import { INERT_HEADERS, sendJson } from "../../rest/answers.ts";
import { addressOf, idempotencyKeyOf, readJson } from "../../rest/requests.ts";
import { decoded } from "../../rest/routes.ts";
import type { Exchange } from "../face.ts";
import { notOffered, sendE2bFailure } from "../failures.ts";
import { create, fork } from "./create.ts";
import { connect, kill, pauseNow, setTimeout } from "./life.ts";
import { getInfo, list, listRunning } from "./list.ts";
import { getMetrics, Meters } from "./metrics.ts";
import { updateNetwork } from "./network.ts";
import type { Asked, Route } from "./route.ts";
import { createSnapshot, deleteSnapshot, findTemplate, listSnapshots } from "./templates.ts";

// Those with no version are of SDKs up to 2.50.
const DECLARED: Record<string, Route> = {
  "POST (?:/v2)?/sandboxes": ["sandboxes.create", create],
  "GET /v2/sandboxes": ["sandboxes.list", list],
  "GET /sandboxes": ["sandboxes.list", listRunning],
  "GET /sandboxes/ID": ["sandboxes.get", getInfo],
  "DELETE /sandboxes/ID": ["sandboxes.remove", kill],
  "POST (?:/v2)?/sandboxes/ID/connect": ["sandboxes.start", connect],
  "POST /sandboxes/ID/timeout": ["sandboxes.extend", setTimeout],
  "POST /sandboxes/ID/pause": ["sandboxes.pause", pauseNow],
  "PUT /sandboxes/ID/network": ["sandboxes.setPolicy", updateNetwork],
  "GET /sandboxes/ID/metrics": ["keeper.connect", getMetrics],
  "POST /sandboxes/ID/fork": ["sandboxes.fork", fork],
  "POST /sandboxes/ID/snapshots": ["images.snapshot", createSnapshot],
  "GET /snapshots": ["images.list", listSnapshots],
  "DELETE /templates/(?!tags$)ID": ["images.remove", deleteSnapshot],
  "GET /templates/aliases/ID": ["images.get", findTemplate],
};
const ROUTES = Object.entries(DECLARED).map(([line, route]) => ({
  pattern: new RegExp(`^${line.replace("ID", "([^/]+)")}$`),
  route,
}));

const VOLUMES = ["API for volumes", "Use `holdfast volume`, and give a volume's name in volumeMounts"] as const;
const NOT_OFFERED: Record<string, readonly [what: string, wayOut: string]> = {
  templates: ["template builds and tags", "A template is an image: build one with Docker, or make a snapshot"],
  volumes: VOLUMES,
  volumecontent: VOLUMES,
  secrets: ["stored secrets", "Put the value in a header of network.rules, which the sandbox never holds"],
  sandboxes: ["other routes for sandboxes", "Holdfast's docs/e2b.md lists those that it has"],
  snapshots: ["other routes for snapshots", "Holdfast's docs/e2b.md lists those that it has"],
};

function familyOf(path: string): string {
  return /^(?:\/v\d)?\/([a-z]+)(?:\/|$)/.exec(path)?.[1] ?? "";
}

export function isForControlPlane(path: string): boolean {
  return Object.hasOwn(NOT_OFFERED, familyOf(path));
}

function routeOf(method: string, path: string): [Route, id: string] {
  for (const { pattern, route } of ROUTES) {
    const match = pattern.exec(`${method} ${path}`);
    if (match) return [route, decoded(match[1] ?? "")];
  }
  const [what = "", wayOut = ""] = NOT_OFFERED[familyOf(path)] ?? [];
  throw notOffered(what, wayOut);
}

/** A name that is given twice counts as a list, with commas. */
function fieldsIn(query: URLSearchParams): Record<string, string> {
  const given = [...new Set(query.keys())].map((name) => [name, query.getAll(name).join()]);
  return Object.fromEntries(given.filter(([, value]) => value !== ""));
}

export class ControlPlane {
  readonly #gateway: Gateway;
  readonly #dispatcher: Dispatcher;
  readonly #meters: Meters;

  constructor(gateway: Gateway, dispatcher: Dispatcher) {
    this.#gateway = gateway;
    this.#dispatcher = dispatcher;
    this.#meters = new Meters(gateway);
  }

  async answer({ request, response, target, over }: Exchange): Promise<void> {
    try {
      const [[operation, handle], id] = routeOf(request.method ?? "", target.pathname);
      const asked: Asked = {
        id,
        meters: this.#meters,
        read: async (schema) =>
          checkFields(schema, request.method === "GET" ? fieldsIn(target.searchParams) : await readJson(request)),
      };
      const carried = { named: { sandbox: id }, idempotencyKey: idempotencyKeyOf(request) };
      const errand = { operation, over, ...carried, ...this.#senderOf(request) };
      const { status, body, next } = await this.#dispatcher.carryOut(errand, (call) => handle(call, asked));
      if (body === undefined) response.writeHead(status, INERT_HEADERS).end();
      else sendJson(response, status, body, next ? { "x-next-token": next } : {});
    } catch (error) {
      if (this.#gateway.closing.aborted) response.destroy();
      else sendE2bFailure(response, presentable(error, "e2b"));
      request.resume();
    }
  }

  /** SDKs from 2.46 take a key of any form, and so a token of Holdfast's own too. */
  #senderOf(request: IncomingMessage): Pick<Errand, "token" | "tokenId" | "org" | "address"> {
    const [key, address] = [textOf(request.headers["x-api-key"]).trim(), addressOf(request)];
    if (key.startsWith("hf_")) return { token: key, address };
    const holder = this.#gateway.e2bCredentials.readKey(key);
    if (holder) return { ...holder, token: undefined, address };
    this.#dispatcher.admitStranger({ address });
    const why = key ? "This key is not one of this gateway's" : "A key is needed, in X-API-KEY";
    throw new HoldfastError("unauthenticated", `${why}. \`holdfast e2b env\` prints yours.`);
  }
}
