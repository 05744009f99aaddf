// What one member holds, as a pure machine. Gateways tell it what to claim, and only keepers what it has lost.
import { type Loss, MAX_KEEPERS_TERM } from "./placement.ts";

// A keeper that keeps refusing is claimed ever less often, down to once in this many reports.
const LONGEST_BACKOFF = 25;

export interface Grant {
  route: string;
  term: number;
}

/** For the log. The last of a route's says whether this member serves it. */
export interface Change extends Grant {
  event: "admitted" | "withdrawn" | "relinquished" | "superseded";
}

interface Holding {
  /** The highest term that has been claimed, or seen at the keeper. */
  highest: number;
  claimed: number;
  /** The terms that are being claimed or served. */
  open: Set<number>;
  serving: number | null;
  /** Claims in a row that came to nothing. */
  failures: number;
  reportsToSkip: number;
}

export class Holdings {
  readonly #held = new Map<string, Holding>();
  #assigned = new Map<string, number>();

  get serving(): number {
    return [...this.#held.values()].filter(({ serving }) => serving !== null).length;
  }

  isAssigned({ route, term }: Grant): boolean {
    return this.#assigned.get(route) === term;
  }

  /** Takes the whole desired state, and returns what is to be claimed. A route that is not in it is still served. */
  assign<Given extends Grant>(grants: Given[]): Given[] {
    this.#assigned = new Map(grants.map(({ route, term }) => [route, term]));
    for (const route of this.#held.keys()) this.#forgetIfIdle(route);
    return grants.filter(({ route, term }) => {
      const holding = this.#held.get(route) ?? fresh();
      this.#held.set(route, holding);
      if (term <= holding.claimed) return false;
      holding.open.add(term);
      [holding.claimed, holding.highest] = [term, Math.max(holding.highest, term)];
      return true;
    });
  }

  /** The keeper has taken that term. */
  admit({ route, term }: Grant): Change[] {
    const holding = this.#held.get(route);
    if (!holding?.open.has(term) || (holding.serving ?? 0) > term) return [];
    const former = holding.serving ?? term;
    [holding.serving, holding.failures] = [term, 0];
    const admitted: Change = { event: "admitted", route, term };
    return former < term ? [{ event: "superseded", route, term: former }, admitted] : [admitted];
  }

  /** That term is over, or never began. `keepersTerm` is the keeper's own, if it was that which ended it. */
  release({ route, term }: Grant, keepersTerm = 0): Change[] {
    const holding = this.#held.get(route);
    if (!holding?.open.delete(term)) return [];
    const wasServing = holding.serving === term;
    const isSuperseded = keepersTerm > term && holding.open.has(keepersTerm);
    holding.highest = Math.max(holding.highest, keepersTerm);
    if (wasServing) holding.serving = isSuperseded ? keepersTerm : null;
    else holding.reportsToSkip = Math.min(2 ** holding.failures++ - 1, LONGEST_BACKOFF);
    this.#forgetIfIdle(route);
    const event = isSuperseded ? "superseded" : keepersTerm > term ? "relinquished" : "withdrawn";
    return wasServing ? [{ event, route, term }] : [];
  }

  /** What it has been given and does not hold. Each is told again until the assignments have changed. */
  report(): Loss[] {
    return [...this.#assigned].flatMap(([route, term]) => {
      const holding = this.#held.get(route);
      if (!holding || Math.max(0, ...holding.open) >= term || holding.reportsToSkip-- > 0) return [];
      return [{ route, term, keeper_term: Math.min(holding.highest, MAX_KEEPERS_TERM) }];
    });
  }

  #forgetIfIdle(route: string): void {
    if (!this.#assigned.has(route) && this.#held.get(route)?.open.size === 0) this.#held.delete(route);
  }
}

function fresh(): Holding {
  return { highest: 0, claimed: 0, open: new Set(), serving: null, failures: 0, reportsToSkip: 0 };
}
