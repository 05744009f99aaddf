// The TLS contexts of one box: those that it is shown, and the one that checks servers for it.
import { createSecureContext, type SecureContext } from "node:tls";
import { RecentMap } from "../../support/recent-map.ts";
import type { Certificates } from "../tunnel.ts";
import { type Authority, issue, LEAF_LIFE_MS } from "./authority.ts";
import { trusting } from "./trust.ts";

/** A context takes about a millisecond to make again, so a wildcard's many hosts need not all be kept. */
const MAX_CONTEXTS = 128;
const REISSUE_AFTER_MS = LEAF_LIFE_MS / 2;

/** Makes nothing until it is asked: most boxes never have a connection inspected. */
export class BoxCertificates implements Certificates {
  readonly #authority: () => Authority;
  readonly #extraCas: readonly string[];
  readonly #contexts = new RecentMap<string, { context: SecureContext; issuedAt: number }>(MAX_CONTEXTS);
  #upstream: SecureContext | undefined;

  /** `authority` gives the same one every time. `extraCas` are PEM texts, with any number of certificates each. */
  constructor(authority: () => Authority, extraCas: readonly string[]) {
    this.#authority = authority;
    this.#extraCas = extraCas;
  }

  contextFor(host: string): SecureContext {
    const now = Date.now();
    let entry = this.#contexts.get(host);
    if (!entry || now < entry.issuedAt || now > entry.issuedAt + REISSUE_AFTER_MS) {
      entry = { context: createSecureContext(issue(this.#authority(), host)), issuedAt: now };
    }
    this.#contexts.set(host, entry);
    return entry.context;
  }

  upstream(): SecureContext {
    this.#upstream ??= trusting(this.#extraCas);
    return this.#upstream;
  }
}
