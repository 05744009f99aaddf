// Signed statements that a token's holder may see one hostname: a ticket for a link, a cookie for a browser.
import { createHmac, randomBytes } from "node:crypto";
import { isSameSecret } from "../access/tokens.ts";
import type { Visitor } from "./model.ts";
import { Refusal } from "./refusal.ts";

type Kind = "ticket" | "cookie";

/** A cookie lasts a working day. Its token is still checked at every request. */
export const LIFETIME_MS: Record<Kind, number> = { ticket: 60_000, cookie: 12 * 3_600_000 };
/** About 10 MiB. To forget one early would let it be used again, so past this sign-ins wait. */
const MAX_SPENT_TICKETS = 50_000;

export class Passes {
  readonly #key: Buffer;
  /** When each may be forgotten, soonest first. */
  readonly #spent = new Map<string, number>();

  constructor(key: Buffer) {
    this.#key = key;
  }

  issue(kind: Kind, hostname: string, { tokenId }: Visitor): string {
    const expiry = Date.now() + LIFETIME_MS[kind];
    const claim = [Buffer.from(tokenId).toString("base64url"), expiry, randomBytes(9).toString("base64url")].join(".");
    return this.#signed(kind, hostname, claim);
  }

  /** Null if it is forged, has expired, or is of another kind or hostname. */
  read(kind: Kind, hostname: string, pass: string): Visitor | null {
    const [tokenId = "", expiry, nonce] = pass.split(".");
    // The whole text is compared, so that a spent ticket has no second spelling.
    const expected = this.#signed(kind, hostname, [tokenId, expiry, nonce].join("."));
    const isLive = isSameSecret(pass, expected) && Number(expiry) > Date.now();
    return isLive ? { tokenId: Buffer.from(tokenId, "base64url").toString() } : null;
  }

  /** Like `read`, but only once for a ticket. */
  redeem(hostname: string, ticket: string): Visitor | null {
    const visitor = this.read("ticket", hostname, ticket);
    if (!visitor || this.#spent.has(ticket)) return null;
    for (const [old, until] of this.#spent) {
      if (until > Date.now()) break;
      this.#spent.delete(old);
    }
    if (this.#spent.size >= MAX_SPENT_TICKETS) throw new Refusal(503, "Too many sign-ins. Try again in a minute.");
    this.#spent.set(ticket, Date.now() + LIFETIME_MS.ticket);
    return visitor;
  }

  #signed(kind: Kind, hostname: string, claim: string): string {
    const subject = JSON.stringify(["preview", kind, hostname, claim]);
    return `${claim}.${createHmac("sha256", this.#key).update(subject).digest("base64url")}`;
  }
}
