// URLs that the SDK signs with a sandbox's access token. They name no sandbox, so each token is tried, the newest first.
import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { HoldfastError } from "../../../api/errors.ts";
import { cutPage, rowsFor } from "../../../store/pages.ts";
import { Turns } from "../../../support/async.ts";
import { SECOND_MS } from "../../../support/durations.ts";
import { RecentMap } from "../../../support/recent-map.ts";
import { networkOf, RateLimit } from "../../access/rate-limit.ts";
import { isSameSecret } from "../../access/tokens.ts";
import { CALLER_LEFT, RateLimited } from "../../failures.ts";
import type { Gateway } from "../../gateway.ts";
import { addressOf } from "../../rest/requests.ts";
import type { Exchange } from "../face.ts";
import { isSandboxId } from "../sandbox.ts";

// A few milliseconds' worth, after which other calls have their turn.
const GRANTS_AT_ONCE = 500;
// For each address. A signature that is nobody's costs a look at every grant.
const MISSES_PER_SECOND = 5;
// Trying them all takes about a millisecond.
const MAX_RECENT = 256;

/** Whose token it is that a call into a sandbox stands on. */
export interface Grant {
  id: string;
  tokenId: string;
}

function refused(message: string): HoldfastError {
  return new HoldfastError("unauthenticated", message);
}

export class SignedUrls {
  readonly #gateway: Gateway;
  readonly #misses = new RateLimit(MISSES_PER_SECOND);
  readonly #searches = new Turns();
  readonly #recent = new RecentMap<string, Grant>(MAX_RECENT);

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Its URLs are then known with no search, and so even while strangers at the same address are being refused. */
  remember(grant: Grant): void {
    this.#recent.set(grant.id + grant.tokenId, grant);
  }

  /** `id` is the sandbox's, if the request has named one after all. */
  async grantOf({ request, target }: Exchange, id: string | null, operation: "read" | "write"): Promise<Grant> {
    const field = (name: string) => target.searchParams.get(name) ?? "";
    const [expiry, signature] = [field("signature_expiration"), field("signature")];
    const network = networkOf(addressOf(request));
    // E2B's own words, which its users' tests hold it to.
    if (expiry && !(/^-?\d{1,15}$/.test(expiry) && Number(expiry) * SECOND_MS >= Date.now()))
      throw refused("signature is already expired");
    // The signed text is joined by colons, so with one in the user it could stand for another path.
    if (field("username").includes(":")) throw refused("A user's name has no colon in it.");
    const isSigner = ({ id, tokenId }: Grant) => {
      const token = this.#gateway.e2bCredentials.issue("access", id, tokenId);
      const text = [field("path"), operation, field("username"), token, ...(expiry ? [expiry] : [])].join(":");
      return isSameSecret(signature, `v1_${createHash("sha256").update(text).digest("base64").replace(/=+$/, "")}`);
    };

    const known = [...this.#recent.values()].findLast((grant) => (id ?? grant.id) === grant.id && isSigner(grant));
    if (known) return known;
    // One at a time, or a crowd could all begin before the first had missed.
    return this.#searches.take(network, async () => {
      if (request.socket.destroyed) throw CALLER_LEFT;
      if (!this.#misses.hasRoom(network)) throw new RateLimited(SECOND_MS);
      const grant = await this.#find(id, isSigner);
      if (grant) return grant;
      this.#misses.take(network);
      throw refused("The signature is not that of any sandbox here. Sign the URL again.");
    });
  }

  async #find(id: string | null, isSigner: (grant: Grant) => boolean): Promise<Grant | undefined> {
    if (id !== null && !isSandboxId(id)) return undefined;
    const all = this.#gateway.database
      .selectFrom("e2b_grants")
      .select(["box_id as id", "token_id as tokenId", "position"]);
    const grants = id === null ? all : all.where("box_id", "=", id);
    for (let after: string | undefined; ; await nextTurn()) {
      const found = await rowsFor(grants, { limit: GRANTS_AT_ONCE, after }, { newestFirst: true });
      const { rows, next } = cutPage(found, GRANTS_AT_ONCE);
      const signer = rows.find(isSigner);
      if (signer || next === null) return signer;
      after = next;
    }
  }
}
