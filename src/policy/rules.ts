// Whether a program may connect to a host and port.
import { hostAndPort, quoted } from "../support/text.ts";
import { EndpointIndex } from "./endpoint-index.ts";
import { compileGlob, type Glob } from "./glob.ts";
import { memoized } from "./memo.ts";
import { ANY_PROGRAM, type Endpoint, type Entry, isInspected } from "./model.ts";
import type { Attempt, Denial, Passage } from "./verdicts.ts";

export { judgeAddresses } from "./destinations.ts";

interface Listing {
  entry: Entry;
  endpoint: Endpoint;
  /** By the entry's key, and then as written. */
  order: number;
}

/** Leaves out `/**`, which needs no path to match. */
function programMatcher({ programs }: Entry, links: ReadonlyMap<string, string>): Glob {
  const exact = new Set<string>();
  const globs: Glob[] = [];
  for (const path of programs) {
    if (!path.includes("*")) exact.add(path).add(links.get(path) ?? path);
    else if (path !== ANY_PROGRAM) globs.push(compileGlob(path, "/"));
  }
  return (path) => exact.has(path) || globs.some((glob) => glob(path));
}

export class Rules {
  readonly #index = new EndpointIndex<Listing>();
  readonly #matcherOf: (entry: Entry) => Glob;

  /** `links` gives, for a listed program's path, where it really leads in the box. Both spellings count. */
  constructor(entries: readonly Entry[], links: ReadonlyMap<string, string> = new Map()) {
    this.#matcherOf = memoized((entry: Entry) => programMatcher(entry, links));
    let order = 0;
    for (const entry of entries.toSorted((a, b) => Number(a.key > b.key) - Number(a.key < b.key))) {
      for (const endpoint of entry.endpoints) this.#index.add({ entry, endpoint, order: order++ });
    }
  }

  judge(attempt: Attempt): Passage | Denial {
    const { host, port, programs } = attempt;
    const listings = this.#index.find(host, port).sort((a, b) => a.order - b.order);
    const listed = new Set<number>();
    const matches = listings.flatMap(({ entry, endpoint }) => {
      const lists = this.#matcherOf(entry);
      const positions = programs.flatMap(({ path, changed }, position) => (!changed && lists(path) ? position : []));
      for (const position of positions) listed.add(position);
      return positions.length > 0 || entry.programs.includes(ANY_PROGRAM) ? { key: entry.key, endpoint } : [];
    });
    const [first] = matches;
    if (!first) return this.#refusal(attempt, listings);
    const inspected = matches.some(({ endpoint }) => isInspected(endpoint));
    const positions = [...listed].sort((a, b) => a - b);
    return { verdict: "allow", rule: first.key, attempt, matches, inspected, listed: positions };
  }

  #refusal({ host, port, programs }: Attempt, listings: Listing[]): Denial {
    const denial = (reason: Denial["reason"], why: string): Denial => {
      const detail = `${hostAndPort(host, port)} not permitted by policy: ${why}`;
      return { verdict: "deny", rule: null, reason, detail };
    };
    if (listings.length === 0) return denial("endpoint_not_listed", "no entry has that host and port");
    // Had a listed program been unchanged, it would have been allowed.
    const changed = programs.find(({ path }) => listings.some(({ entry }) => this.#matcherOf(entry)(path)));
    if (changed) return denial("program_changed", `${quoted(changed.path)} has changed since its first use`);
    const program = programs[0] ? `the program ${quoted(programs[0].path)}` : "a program that could not be identified";
    return denial("program_not_listed", `the endpoint is listed, but not for ${program}`);
  }
}
