// Serves https://inference.local: the box names no provider and holds no key, and the owner's route supplies both.

import type { Inference } from "../../api/network.ts";
import { canonicalTarget } from "../../policy/paths.ts";
import type { Denial, RequestHead } from "../../policy/verdicts.ts";
import { unbracketed } from "../../support/urls.ts";
import { Mask } from "../secrets/mask.ts";
import { inHeader } from "../secrets/swap.ts";
import type { Carriage, Certificates, Tunnel } from "../tunnel.ts";
import { CeilingCheck } from "./ceiling-check.ts";
import { Conversation } from "./conversation.ts";
import type { Exchange, Outbound } from "./exchange.ts";
import { type Header, valuesOf } from "./headers.ts";
import { withModel } from "./model-choice.ts";
import { Refusal } from "./refusal.ts";
import { headOf } from "./request.ts";

const RULE = "inference";
const MAX_REQUEST_BYTES = 10 * 1024 * 1024;
/** The API refuses a request that names none. */
const ANTHROPIC_VERSION = "2023-06-01";

type Api = NonNullable<Inference["api"]>;

/** Matched against "METHOD /path". The last is Bedrock's, which no route speaks. */
const CALLS: [pattern: RegExp, apis: Api[]][] = [
  [/^POST \/v1\/(chat\/completions|completions|responses|embeddings)$/, ["openai"]],
  [/^POST \/v1\/messages$/, ["anthropic"]],
  [/^GET \/v1\/models(\/.*)?$/, ["openai", "anthropic"]],
  [/^POST \/model\/[^/]+\/invoke$/, []],
];

/** All others are dropped, the box's own credentials among them. */
const KEPT_HEADERS: Record<Api, string[]> = {
  openai: ["accept", "content-type", "user-agent"],
  anthropic: ["accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta"],
};

function headersFor(route: Inference, url: URL, given: readonly Header[]): Header[] {
  const { api = "openai", key } = route;
  const headers: Header[] = [["Host", url.host]];
  headers.push(...given.filter(([name]) => KEPT_HEADERS[api].includes(name.toLowerCase())));
  if (key) headers.push(api === "openai" ? ["Authorization", `Bearer ${inHeader(key)}`] : ["x-api-key", inHeader(key)]);
  if (api === "anthropic" && valuesOf(headers, "anthropic-version").length === 0) {
    headers.push(["anthropic-version", ANTHROPIC_VERSION]);
  }
  return headers;
}

type Call = Omit<Outbound, "onConnected">;

async function callFor(conversation: Conversation, exchange: Exchange, route: Inference | null): Promise<Call> {
  const { method, headers } = exchange.request;
  if (!conversation.isSecure) throw new Refusal("unsupported_l7_protocol", "Use https://inference.local");
  const target = canonicalTarget(exchange.request.target);
  if ("flaw" in target) throw new Refusal("invalid_request_target", `The target ${target.flaw}`);
  const { path, query } = target;
  const call = `${method} ${path}`;
  const [, apis] = CALLS.find(([pattern]) => pattern.test(call)) ?? [];
  if (!apis) throw new Refusal("policy_denied", `${call} is not a call that inference.local serves`);
  if (!route) throw new Refusal("upstream_failed", "The box has no inference route. Create it with one", 503);
  const { api = "openai", model, key } = route;
  if (!apis.includes(api)) throw new Refusal("invalid_request", `${call} is not in the route's API, ${api}`, 400);

  const body = await exchange.hold(MAX_REQUEST_BYTES);
  if (!body) throw new Refusal("limit_exceeded", `The body is longer than ${MAX_REQUEST_BYTES} bytes`, 413);
  const url = new URL(route.url);
  return {
    target: url.pathname.replace(/(\/v1)?\/*$/, "") + path + query,
    headers: headersFor(route, url, headers),
    body: method === "POST" && model ? withModel(body, model) : body,
    tlsHost: url.protocol === "https:" ? unbracketed(url.hostname) : null,
    mask: key ? new Mask([key]) : null,
  };
}

/** `tunnel.dial()` leads to the host and port of the route's URL. No policy applies but the org's ceiling. */
export function serveInference(
  tunnel: Tunnel,
  context: { certificates: Certificates; route: Inference | null },
): Carriage {
  let underWay: { head: RequestHead; body: Buffer | null } | null = null;
  const handle = async (exchange: Exchange) => {
    const call = await callFor(conversation, exchange, context.route);
    const head = headOf({ ...exchange.request, target: call.target, headers: call.headers });
    const ceiling = CeilingCheck.of(tunnel.ceiling(), head);
    const audited: Denial | null = ceiling?.request(call.body) ?? null;
    // The route's own path need not be canonical, and what was judged is what must be sent.
    const target = ceiling ? ceiling.routed.path + ceiling.routed.query : call.target;
    const onConnected = () => conversation.record(audited ?? { verdict: "allow", rule: RULE });
    underWay = { head, body: call.body };
    try {
      await exchange.forward({ ...call, target, onConnected });
    } finally {
      underWay = null;
    }
    return false;
  };
  const conversation: Conversation = new Conversation(tunnel, context.certificates, { rule: () => RULE, handle });
  return {
    reconsider() {
      try {
        if (underWay) CeilingCheck.of(tunnel.ceiling(), underWay.head)?.request(underWay.body);
      } catch (error) {
        conversation.abort();
        conversation.recordFailure(error);
      }
    },
  };
}
