// The secrets of one box, and where each may go.
import { compileScope, type Glob } from "../../policy/glob.ts";
import { hostMatches } from "../../policy/hosts.ts";
import type { BoundSecret } from "../tunnel.ts";
import { Mask } from "./mask.ts";
import { basicAuthOf, Placeholders } from "./placeholders.ts";
import { type Destination, Swap } from "./swap.ts";

function placesAt(secret: BoundSecret, host: string, port: number): BoundSecret["places"] {
  return secret.places.filter((place) => (place.ports?.includes(port) ?? true) && hostMatches(place.host, host));
}

export class Secrets {
  readonly #secrets: readonly BoundSecret[];
  readonly #placeholders: Placeholders;
  readonly #scopes = new Map<string, Glob>();
  /** By the secrets that they hide, of which the places allow only so many sets. */
  readonly #masks = new Map<string, Mask>();

  constructor(secrets: readonly BoundSecret[]) {
    this.#secrets = secrets;
    this.#placeholders = new Placeholders(secrets.filter(({ header }) => header === undefined));
    for (const { path } of secrets.flatMap(({ places }) => places)) {
      if (path !== null) this.#scopes.set(path, compileScope(path));
    }
  }

  get isEmpty(): boolean {
    return this.#secrets.length === 0;
  }

  covers(host: string, port: number): boolean {
    return this.#secrets.some((secret) => placesAt(secret, host, port).length > 0);
  }

  /** Whether that host still gets every secret that it did, with the same value and at every path. */
  givesAllOf(earlier: Secrets, host: string, port: number): boolean {
    const grants = (secrets: Secrets) =>
      secrets.#secrets.flatMap((secret) =>
        placesAt(secret, host, port).map(({ path }) => JSON.stringify([secret.placeholder, secret.value, path])),
      );
    const kept = new Set(grants(this));
    return grants(earlier).every((grant) => kept.has(grant));
  }

  /** Whether a header's value, with Basic auth decoded too, or a target holds any placeholder. */
  mentionedIn(text: string): boolean {
    return this.#placeholders.areIn(text) || this.#placeholders.areIn(basicAuthOf(text)?.credentials ?? "");
  }

  swapFor(destination: Destination): Swap {
    const { host, port, path } = destination;
    const added = this.#secrets.filter((secret) => secret.header && placesAt(secret, host, port).length > 0);
    return new Swap(this.#placeholders, added, destination, (secret) =>
      placesAt(secret, host, port).filter((place) => place.path === null || this.#scopes.get(place.path)?.(path)),
    );
  }

  /** Hides every value that the host could have been given. Null if there is none. */
  maskFor(host: string, port: number): Mask | null {
    const covering = this.#secrets.filter((secret) => !secret.header && placesAt(secret, host, port).length > 0);
    if (covering.length === 0) return null;
    const key = covering.map((secret) => this.#secrets.indexOf(secret)).join();
    const mask = this.#masks.get(key) ?? new Mask(covering.map(({ value }) => value));
    this.#masks.set(key, mask);
    return mask;
  }
}
