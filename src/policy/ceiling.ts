// An org's ceiling: a second policy that all of a box's traffic must pass too. It can refuse, and never grants.
import type { NetworkEvent } from "../api/network.ts";
import type { Entry } from "./model.ts";
import { judgeAddresses, Rules } from "./rules.ts";
import type { Attempt, Denial, Passage } from "./verdicts.ts";

const RULE = "ceiling";
const OPENINGS = { deny: "The org's ceiling refused it", audit: "The org's ceiling would refuse it" };

/** Marks what the ceiling's own entries decided, so that nobody looks for the cause in the box's policy. */
export function byCeiling<T extends Denial>(denial: T): T {
  const { verdict, rule, detail } = denial;
  return { ...denial, rule: rule === null ? RULE : `${RULE}:${rule}`, detail: `${OPENINGS[verdict]}: ${detail}` };
}

/** The detail counts too, as a box's own entry may have any key. */
export function isByCeiling({ rule, detail }: Pick<NetworkEvent, "rule" | "detail">): boolean {
  return rule?.split(":")[0] === RULE && Object.values(OPENINGS).some((opening) => !!detail?.startsWith(opening));
}

export function judgeCeilingAddresses(ceiling: Passage, addresses: readonly string[]): Denial | null {
  const denial = judgeAddresses(ceiling, addresses);
  return denial && byCeiling(denial);
}

export class Ceiling {
  readonly #rules: Rules;

  /** It follows no links: which of them are resolved, and where they lead, is for the box to choose. */
  constructor(entries: readonly Entry[]) {
    this.#rules = new Rules(entries);
  }

  judge(attempt: Attempt): Passage | Denial {
    const passage = this.#rules.judge(attempt);
    return passage.verdict === "allow" ? (judgeCeilingAddresses(passage, []) ?? passage) : byCeiling(passage);
  }
}
