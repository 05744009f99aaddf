// What a policy would decide on a URL, without resolving a name or sending anything.

import type { DenialCode } from "../api/network.ts";
import { invalid } from "../support/failures.ts";
import { hostAndPort, quoted } from "../support/text.ts";
import { SCHEME_PORTS, unbracketed } from "../support/urls.ts";
import { canonicalHost } from "./hosts.ts";
import { WEBSOCKET_TEXT } from "./matchers.ts";
import { judgeMessage, judgeRequest, routeRequest } from "./requests.ts";
import { judgeAddresses, type Rules } from "./rules.ts";
import type { Denial, Passage } from "./verdicts.ts";

const URL_PARTS = /^(https?|wss?|tcp):\/\/([^/?#\\]+)([/?][^#]*)?(#.*)?$/is;
const UPGRADE_HEADERS = { connection: "upgrade", upgrade: "websocket" };
const PLAIN_HEADERS = { accept: "application/json, text/event-stream", "content-type": "application/json" };

export interface Inquiry {
  /** As text, its path is judged as written. A URL object has already resolved its dot segments. */
  url: string | URL;
  /** The program, and then its ancestors. */
  programs: string[];
  /** Default: POST with a body, and else GET. For a WebSocket, the upgrade; and then a message, if there is a body. */
  method: string | null;
  body: Uint8Array | null;
}

export interface Explanation {
  verdict: "allow" | "deny" | "audit";
  rule: string | null;
  reason: DenialCode | null;
  detail: string;
  inspected: boolean;
}

type Outcome = Omit<Explanation, "inspected">;

function readUrl(url: string): { scheme: string; host: string; port: number; target: string } {
  const [, written = "", authority = "", target = ""] = URL_PARTS.exec(url) ?? [];
  const scheme = written.toLowerCase();
  // The host is read as http's whatever the scheme, and the port as tcp's, which has no default to drop.
  const spellings = [`http://${authority}/`, `tcp://${authority}/`];
  const [web, tcp] = spellings.map((text) => (authority && URL.canParse(text) ? new URL(text) : null));
  const port = Number(tcp?.port || SCHEME_PORTS.get(scheme));
  if (!web || !port) {
    throw invalid(`Cannot read ${quoted(url)} as a URL. Give an http, https, ws or wss one, or tcp://HOST:PORT.`);
  }
  const host = canonicalHost(unbracketed(web.hostname));
  return { scheme, host, port, target: target.startsWith("/") ? target : `/${target}` };
}

function allowed(rule: string, detail: string): Outcome {
  return { verdict: "allow", rule, reason: null, detail };
}

function denied({ verdict, rule, reason, detail }: Denial): Outcome {
  return { verdict, rule, reason, detail };
}

function explainRequest(passage: Passage, target: string, isSocket: boolean, inquiry: Inquiry): Outcome {
  const { body } = inquiry;
  const implied = body ? (isSocket ? WEBSOCKET_TEXT : "POST") : "GET";
  const method = inquiry.method?.toUpperCase() ?? implied;
  const sendsMessage = method === WEBSOCKET_TEXT;
  const headers = isSocket || sendsMessage ? UPGRADE_HEADERS : PLAIN_HEADERS;
  const routed = routeRequest(passage, { method: sendsMessage ? "GET" : method, target, headers });
  if (routed.verdict !== "routed") return denied(routed);
  let verdict = judgeRequest(routed, sendsMessage ? null : body);
  if (sendsMessage && verdict.verdict !== "deny") {
    const onMessage = judgeMessage(routed, { text: new TextDecoder().decode(body ?? undefined) });
    if (verdict.verdict === "allow" || onMessage.verdict === "deny") verdict = onMessage;
  }
  return verdict.verdict === "allow" ? allowed(verdict.rule, `${method} ${routed.path} is allowed`) : denied(verdict);
}

export function explain(rules: Rules, inquiry: Inquiry): Explanation {
  const { scheme, host, port, target } = readUrl(String(inquiry.url));
  const passage = rules.judge({ host, port, programs: inquiry.programs.map((path) => ({ path, changed: false })) });
  if (passage.verdict !== "allow") return { ...denied(passage), inspected: false };
  const { rule, inspected } = passage;
  const blocked = judgeAddresses(passage, []);
  if (blocked) return { ...denied(blocked), inspected };
  if (inspected && scheme !== "tcp") {
    return { ...explainRequest(passage, target, scheme.startsWith("ws"), inquiry), inspected };
  }
  const extent = inspected ? "for HTTP alone, and each request is judged" : "and what it carries is not judged";
  return { ...allowed(rule, `${hostAndPort(host, port)} is allowed, ${extent}`), inspected };
}
