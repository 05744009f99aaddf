// Gives a request to the endpoint whose protocol and enforcement apply to it.

import { quoted } from "../support/text.ts";
import { compileScope, specificityOf } from "./glob.ts";
import { headerText, isWebSocketUpgrade } from "./headers.ts";
import { memoized } from "./memo.ts";
import { type Endpoint, isInspected } from "./model.ts";
import { canonicalTarget, hasEncodedSlash, withSlashesDecoded } from "./paths.ts";
import type { Denial, Match, Passage, RequestHead, Routed } from "./verdicts.ts";

const scopeOf = memoized(({ path }: Endpoint) => compileScope(path ?? "**"));

function readsBody({ protocol }: Endpoint): boolean {
  return protocol === "graphql" || protocol === "json-rpc" || protocol === "mcp";
}

/** Endpoints from flags and providers may tie with a file's. The one that looks closer at this request wins. */
function scrutiny(endpoint: Endpoint, upgrades: boolean): number {
  if (endpoint.protocol === "rest") return 1;
  return (endpoint.protocol === "websocket") === upgrades ? 2 : 0;
}

function choose({ matches }: Passage, path: string, upgrades: boolean): Match | undefined {
  const candidates = matches.filter(({ endpoint }) => isInspected(endpoint) && scopeOf(endpoint)(path));
  return candidates.sort(
    ({ endpoint: a }, { endpoint: b }) =>
      specificityOf(b.path) - specificityOf(a.path) ||
      Number(b.enforce) - Number(a.enforce) ||
      scrutiny(b, upgrades) - scrutiny(a, upgrades),
  )[0];
}

/** The Host header is for the caller to check. What is refused here is refused under `audit` too. */
export function routeRequest(passage: Passage, head: RequestHead): Routed | Denial {
  const refusal = (reason: Denial["reason"], detail: string, rule = passage.rule): Denial => {
    return { verdict: "deny", rule, reason, detail };
  };
  const target = canonicalTarget(head.target);
  // The query stays out of details, as it may hold a token.
  const shown = () => `The target ${quoted(head.target.split("?", 1)[0] as string)}`;
  if ("flaw" in target) return refusal("invalid_request_target", `${shown()} ${target.flaw}`);
  const settings = { endpoint: null, protocol: null, maxBodyBytes: null, judgesMessages: false };
  const routed: Routed = { verdict: "routed", passage, head, ...target, ...settings };
  if (!passage.inspected) return routed;

  const upgrades = isWebSocketUpgrade(head);
  const chosen = choose(passage, target.path, upgrades);
  if (!chosen) return refusal("policy_denied", `${head.method} ${target.path} not permitted by policy`);
  const { key, endpoint } = chosen;
  if (hasEncodedSlash(target.path) && !endpoint.allowEncodedSlash) {
    return refusal("invalid_request_target", `${shown()} has "%2F", which needs allow_encoded_slash`, key);
  }
  // Or else "%2F" would lead from a lenient endpoint into the paths of a strict one.
  const decoded = withSlashesDecoded(target.path);
  const reached = (decoded !== target.path && choose(passage, decoded, upgrades)?.endpoint) || endpoint;
  const isAsLenient =
    reached.protocol === "rest" && reached.allowEncodedSlash && (endpoint.enforce || !reached.enforce);
  if (reached !== endpoint && !isAsLenient) {
    return refusal("invalid_request_target", `${shown()} hides the path of another endpoint behind an escape`, key);
  }
  const upgrade = headerText(head, "upgrade");
  if (upgrade !== "" && upgrade !== "websocket") {
    return refusal("unsupported_l7_protocol", `An upgrade to ${quoted(upgrade)} cannot be inspected`, key);
  }
  routed.endpoint = endpoint;
  routed.protocol = endpoint.protocol;
  if (readsBody(endpoint)) routed.maxBodyBytes = endpoint.maxBodyBytes;
  routed.judgesMessages = endpoint.protocol === "websocket";
  return routed;
}
