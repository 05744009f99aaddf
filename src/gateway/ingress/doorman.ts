// Who may see a preview.
import type { IncomingMessage } from "node:http";
import type { Header } from "../../egress/http/headers.ts";
import { cookieName, cookiesIn, ourToken, TICKET_PARAMETER, takeTicket } from "./credentials.ts";
import type { Destination, Directory, Site, Visitor } from "./model.ts";
import { LIFETIME_MS, Passes } from "./passes.ts";
import { Refusal, signInNeeded } from "./refusal.ts";

/**
 * Whether the preview's own pages, or the user, made the request. Previews are same-site with each other, so SameSite
 * does not keep one box's page from using the cookie of another.
 */
function isOwnRequest({ headers, method }: IncomingMessage, site: Site): boolean {
  const { origin, "sec-fetch-site": initiator } = headers;
  // A page with "Referrer-Policy: no-referrer" posts its own forms as "null".
  if (origin !== undefined) return origin === site.origin || (origin === "null" && initiator === "same-origin");
  // Browsers name the origin of every write and WebSocket, so with neither header this is a read, or no browser.
  if (initiator === undefined || initiator === "same-origin" || initiator === "none") return true;
  return method === "GET" && headers["sec-fetch-mode"] === "navigate" && headers["sec-fetch-dest"] === "document";
}

export class Doorman {
  readonly #directory: Directory;
  readonly #passes: Passes;

  constructor(directory: Directory, signingKey: Buffer) {
    this.#directory = directory;
    this.#passes = new Passes(signingKey);
  }

  ticket(hostname: string, visitor: Visitor): string {
    return `/?${TICKET_PARAMETER}=${this.#passes.issue("ticket", hostname, visitor)}`;
  }

  /** The headers of the redirect that trades the request's ticket for a cookie. Null if it brings no ticket. */
  async signIn(destination: Destination, site: Site, request: IncomingMessage): Promise<Header[] | null> {
    const { ticket, rest } = takeTicket(request.url ?? "/");
    if (ticket === undefined || request.method !== "GET") return null;
    const headers: Header[] = [
      // A browser reads "//host" and "/\host" as another site.
      ["Location", rest.replace(/^[/\\]+/, "/")],
      ["Cache-Control", "no-store"],
      ["Referrer-Policy", "no-referrer"],
      ["Content-Length", "0"],
    ];
    const bearer = this.#passes.redeem(site.hostname, ticket);
    const isUnspent = bearer && (await this.#directory.spend?.(ticket)) !== false;
    const visitor = isUnspent && (await this.#stillAdmitted(bearer, destination));
    if (visitor) return [...headers, ["Set-Cookie", this.#cookie(site, visitor)]];
    // The link was opened again, in the browser that it signed in.
    if (await this.#stillAdmitted(this.#cookieHolder(site, request), destination)) return headers;
    throw signInNeeded("This link is no longer valid: each works once, within a minute.", destination);
  }

  /** Rejects with a Refusal. */
  async admit(destination: Destination, site: Site, request: IncomingMessage): Promise<Visitor> {
    const token = ourToken(request.headers.authorization ?? "");
    const visitor = token
      ? await this.#directory.admit({ token }, destination)
      : await this.#stillAdmitted(this.#cookieHolder(site, request), destination);
    if (!visitor) throw signInNeeded("This preview is for the members of its org.", destination);
    if (token || isOwnRequest(request, site)) return visitor;
    throw new Refusal(
      403,
      "Another site's page made this request, and a preview answers only its own. Open it in a tab of its own, " +
        "or have your dev server proxy to this port.",
    );
  }

  async #stillAdmitted(visitor: Visitor | null, destination: Destination): Promise<Visitor | null> {
    return visitor && this.#directory.admit({ tokenId: visitor.tokenId }, destination);
  }

  /** Each is tried, since without TLS a sibling's script can plant one of the same name for the parent domain. */
  #cookieHolder({ hostname, scheme }: Site, request: IncomingMessage): Visitor | null {
    const prefix = `${cookieName(scheme === "https")}=`;
    for (const cookie of cookiesIn(request.headers.cookie ?? "")) {
      const visitor = cookie.startsWith(prefix) && this.#passes.read("cookie", hostname, cookie.slice(prefix.length));
      if (visitor) return visitor;
    }
    return null;
  }

  #cookie({ hostname, scheme }: Site, visitor: Visitor): string {
    const isSecure = scheme === "https";
    const cookie = `${cookieName(isSecure)}=${this.#passes.issue("cookie", hostname, visitor)}`;
    return (
      `${cookie}; Path=/; Max-Age=${LIFETIME_MS.cookie / 1000}; HttpOnly; ` +
      `SameSite=Lax${isSecure ? "; Secure" : ""}`
    );
  }
}
