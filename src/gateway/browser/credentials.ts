// Where a browser's session rides in a request. Its token is in two halves: a cookie, which no script can read, and a
// proof, which only the gateway's own page has. Cookies ignore ports, so other servers of the host are sent the first.
import type { IncomingMessage } from "node:http";
import { HoldfastError } from "../../api/errors.ts";
import { PROOF_HEADER, PROOF_PROTOCOL_PREFIX } from "../../api/workbench.ts";
import { serverOf } from "../../support/urls.ts";
import type { Gateway } from "../gateway.ts";
import { cookiesIn } from "../ingress/credentials.ts";
import { hostnameOf } from "../ingress/names.ts";
import { bearerOf } from "../rest/requests.ts";

export interface Halves {
  cookie: string;
  proof: string;
}

/** No other token has a dot, so none can be passed off as a session's. */
export function joinHalves({ cookie, proof }: Halves): string {
  return `${cookie}.${proof}`;
}

/** The gateway's address as this browser knows it, which may be a proxy's or a tunnel's. */
function siteOf({ url, config }: Gateway, { headers: { host } }: IncomingMessage): URL {
  const [hostname, direct] = [hostnameOf(host), `${config.tls ? "https" : "http"}://${host}`];
  const isPublic = config.publicUrl !== null && hostname === serverOf(url).host;
  return isPublic || hostname === null || !URL.canParse(direct) ? url : new URL(direct);
}

/** It starts as the ingress's own does, so that no preview is given it or can set it. */
function cookieName(site: URL): string {
  return `${site.protocol === "https:" ? "__Host-" : ""}holdfast_session_${serverOf(site).port}`;
}

/** With no life left, it takes the cookie away. */
export function setCookieHeader(gateway: Gateway, request: IncomingMessage, value: string, lifeMs: number) {
  const site = siteOf(gateway, request);
  const terms = `Path=/; Max-Age=${Math.ceil(lifeMs / 1000)}; HttpOnly; SameSite=Strict`;
  return { "set-cookie": `${cookieName(site)}=${value}; ${terms}${site.protocol === "https:" ? "; Secure" : ""}` };
}

/** Browsers name the origin of every write and WebSocket, and of no read that a page makes of its own site. */
export function requireOwnOrigin(gateway: Gateway, request: IncomingMessage): void {
  const { origin, upgrade } = request.headers;
  const isRead = request.method === "GET" && upgrade === undefined;
  if (origin === undefined ? isRead : origin === siteOf(gateway, request).origin) return;
  throw new HoldfastError(
    "permission_denied",
    `Only the gateway's own page can use a browser's session. Open ${gateway.url.origin}, or send a bearer token.`,
  );
}

/** A page cannot give a WebSocket a header. */
function proofOf({ headers }: IncomingMessage): string | undefined {
  if (headers.upgrade === undefined) return headers[PROOF_HEADER]?.toString();
  const protocols = headers["sec-websocket-protocol"]?.split(",").map((protocol) => protocol.trim());
  return protocols?.find((protocol) => protocol.startsWith(PROOF_PROTOCOL_PREFIX))?.slice(PROOF_PROTOCOL_PREFIX.length);
}

/** Undefined unless the request has both halves. */
export function sessionTokenOf(gateway: Gateway, request: IncomingMessage): string | undefined {
  const proof = proofOf(request);
  if (!proof) return undefined;
  requireOwnOrigin(gateway, request);
  const prefix = `${cookieName(siteOf(gateway, request))}=`;
  // One that another server has planted for a longer path comes first.
  const cookie = cookiesIn(request.headers.cookie ?? "").findLast((each) => each.startsWith(prefix));
  return cookie && joinHalves({ cookie: cookie.slice(prefix.length), proof });
}

export function tokenOf(gateway: Gateway, request: IncomingMessage): string | undefined {
  return bearerOf(request) ?? sessionTokenOf(gateway, request);
}
