// E2B's keys and tokens. Each is a token's id under the gateway's signature, so it has that token's role and ends with it.
// None is stored, and none opens anything but this face.
import { createHmac } from "node:crypto";
import { isSameSecret } from "../access/tokens.ts";
import type { Gateway } from "../gateway.ts";

const KEY_PREFIX = "e2b_";
// With the id, it makes the 40 hex digits of E2B's own keys.
const SIGNATURE_DIGITS = 28;
const TOKEN_ID_DIGITS = 12;

/** "access" is for a sandbox's commands and files, and "traffic" for its ports. */
type Purpose = "key" | "access" | "traffic";

export class Credentials {
  readonly #key: Buffer;

  constructor({ vault }: Pick<Gateway, "vault">) {
    this.#key = vault.keyFor("e2b");
  }

  /** `org` is only for a platform admin who acts in another than their own. */
  keyFor(tokenId: string, org = ""): string {
    return KEY_PREFIX + this.issue("key", org, tokenId) + Buffer.from(org).toString("hex");
  }

  readKey(key: string): { tokenId: string; org: string | undefined } | null {
    const [, pass = "", orgDigits = ""] = /^e2b_([\da-f]{40})((?:[\da-f]{2})*)$/.exec(key) ?? [];
    const org = Buffer.from(orgDigits, "hex").toString();
    const tokenId = this.read("key", org, pass);
    return tokenId === null ? null : { tokenId, org: org || undefined };
  }

  issue(purpose: Purpose, subject: string, tokenId: string): string {
    const signature = createHmac("sha256", this.#key).update(JSON.stringify([purpose, subject, tokenId]));
    return tokenId + signature.digest("hex").slice(0, SIGNATURE_DIGITS);
  }

  /** The token's id, or null if it was not issued for that. */
  read(purpose: Purpose, subject: string, pass: string): string | null {
    const tokenId = pass.slice(0, TOKEN_ID_DIGITS);
    return isSameSecret(pass, this.issue(purpose, subject, tokenId)) ? tokenId : null;
  }
}
