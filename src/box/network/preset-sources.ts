// Turns the URLs that a package manager is set to use into what a box may reach.

import { isLoopback, normalHost, parsePlace, placeText } from "../../policy/read/place.ts";
import { errorMessage } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { serverOf } from "../../support/urls.ts";

export interface Preset {
  /** `HOST:PORT`. */
  places: string[];
  /** For a mirror on this machine's localhost. */
  hostPorts: number[];
  /** What the tool in the box needs to use the same mirror, since it cannot see the user's configuration. */
  env: Record<string, string>;
  warnings: string[];
}

export class Sources {
  readonly env: Record<string, string> = {};
  readonly #tool: string;
  readonly #places = new Set<string>();
  readonly #hostPorts = new Set<number>();
  readonly #warnings = new Set<string>();

  constructor(tool: string) {
    this.#tool = tool;
  }

  /** Gives the URL as a box may see it, or nothing if no box can use it. Only its host is ever shown. */
  add(written: string): string[] {
    const url = URL.canParse(written) ? new URL(written) : undefined;
    if (url?.protocol !== "http:" && url?.protocol !== "https:") {
      this.warn("has a source that is not an http or https URL, which is left out. Mount it, or use --allow.");
      return [];
    }
    if (url.username || url.password || url.search) {
      const wayOut = "If that source needs them, use --secret.";
      this.warn(`has credentials or a query in its URL for ${quoted(url.host)}. The box does not get them. ${wayOut}`);
    }
    const host = normalHost(url.hostname);
    const { port } = serverOf(url);
    try {
      if (isLoopback(host)) this.#hostPorts.add(port);
      else this.#places.add(placeText(parsePlace(host, "A preset").host, port));
    } catch (error) {
      this.warn(`has a source that is left out. ${errorMessage(error)}`);
      return [];
    }
    return [`${url.origin}${url.pathname}`];
  }

  /** The words follow the tool's name. */
  warn(words: string): void {
    this.#warnings.add(`${this.#tool} ${words}`);
  }

  preset(): Preset {
    if (this.#places.size + this.#hostPorts.size === 0) {
      this.warn("is set to use no server that a box can reach, so its preset allows nothing. Use --allow HOST.");
    }
    return { places: [...this.#places], hostPorts: [...this.#hostPorts], env: this.env, warnings: [...this.#warnings] };
  }
}
