// What the box is told of a request, and the client of a response. Framing is left to whoever sends them.
import type { IncomingMessage } from "node:http";
import { endToEnd, type Header, paired, withHeader, without } from "../../egress/http/headers.ts";
import { INERT_HEADERS } from "../rest/answers.ts";
import { cookiesIn, isOurCookie, ourToken, takeTicket } from "./credentials.ts";
import type { Destination, Site } from "./model.ts";

// CGI and its heirs cannot tell "_" from "-" in a header's name.
const FORWARDING = /^(forwarded|x[-_]forwarded[-_].*|x[-_]real[-_]ip)$/;
/** Alt-Svc would take the browser, with our cookie, to another server. X-Accel-* commands an nginx in front of us. */
const STEERING = /^(alt-svc|x-accel-(?!buffering$).*)$/;
/** What a CDN would go by before Cache-Control, and what would stay with the name. */
const LASTING = /^(.+-cache-control|surrogate-.+|edge-control|expires|set-cookie|strict-transport-security)$/;
const DISOWNING = { ...INERT_HEADERS, vary: "*" };
const LOCAL_URL = /^(?:https?:)?\/\/(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(?::(\d+))?(?=[/?#]|$)/i;

/** `change` is given the name in lower case, and drops the header by returning null. */
function rewritten(message: IncomingMessage, change: (name: string, value: string) => string | null): Header[] {
  const headers = without(endToEnd(paired(message.rawHeaders)), ["content-length", "transfer-encoding", "trailer"]);
  return headers.flatMap<Header>(([name, value]) => {
    const changed = change(name.toLowerCase(), value);
    return changed === null ? [] : [[name, changed]];
  });
}

/** Dev servers answer only to localhost, so the site goes by that name. Other origins stay, for the app to refuse. */
export function headersForBox(request: IncomingMessage, site: Site, destination: Destination): Header[] {
  const { host: localHost = `localhost:${destination.port}` } = destination;
  const local = (url: string) =>
    `${url}/`.startsWith(`${site.origin}/`) ? `http://${localHost}${url.slice(site.origin.length)}` : url;
  const headers = rewritten(request, (name, value) => {
    if (destination.withholds?.(name, value)) return null;
    switch (name) {
      case "host":
      case "expect":
        return null;
      case "authorization":
        return ourToken(value) ? null : value;
      case "cookie":
        return (
          cookiesIn(value)
            .filter((cookie) => !isOurCookie(cookie))
            .join("; ") || null
        );
      case "origin":
        // Next's server actions want it to match X-Forwarded-Host.
        return "next-action" in request.headers ? value : local(value);
      case "referer":
        return local(takeTicket(value).rest);
      default:
        return FORWARDING.test(name) ? null : value;
    }
  });
  const address = request.socket.remoteAddress?.replace(/^::ffff:(?=.*\.)/, "");
  if (address) headers.push(["X-Forwarded-For", address]);
  return [["Host", localHost], ...headers, ["X-Forwarded-Host", site.host], ["X-Forwarded-Proto", site.scheme]];
}

export function headersForClient(response: IncomingMessage, site: Site, destination: Destination): Header[] {
  const { port, isPublic, isOnGatewaysName } = destination;
  const headers = rewritten(response, (name, value) => {
    if (isOnGatewaysName && (LASTING.test(name) || Object.hasOwn(DISOWNING, name))) return null;
    switch (name) {
      case "set-cookie":
        // Without its Domain a cookie still works, for this hostname alone.
        return isOurCookie(value) ? null : value.replace(/;\s*domain\s*(=[^;]*)?(?=;|$)/gi, "");
      case "clear-site-data":
        // Cookies are cleared for the whole parent domain, ours among them.
        return value.match(/"(cache|storage|executionContexts)"/g)?.join(", ") ?? null;
      case "location":
      case "content-location":
        return value.replace(LOCAL_URL, (url, named = "80") => (Number(named) === port ? site.origin : url));
      default:
        return STEERING.test(name) ? null : value;
    }
  });
  if (isOnGatewaysName) headers.push(...Object.entries(DISOWNING));
  // Browsers send Sec-Fetch-* only under TLS and to localhost. This keeps a sibling from embedding it elsewhere too.
  return isPublic ? headers : withHeader(headers, "Cross-Origin-Resource-Policy", "same-origin");
}
