// A sandbox's id is all that guards its public ports, so each network may try only so many that are nobody's.
import type { IncomingMessage } from "node:http";
import { SECOND_MS } from "../../support/durations.ts";
import { textOf } from "../../support/json.ts";
import { RecentMap } from "../../support/recent-map.ts";
import { networkOf, RateLimit } from "../access/rate-limit.ts";
import { RateLimited } from "../failures.ts";
import { addressOf } from "../rest/requests.ts";

// At this rate, finding one of 10,000 sandboxes takes 180 years.
const MISSES_PER_SECOND = 5;
// Some 10 MiB.
const MAX_REMEMBERED = 50_000;
const MAX_ADDRESS_CHARACTERS = 64;

/** A proxy's clients share its address. It adds their own to the end of this header, where they cannot forge it. */
function visitorOf(request: IncomingMessage): string {
  const forwardedFor = textOf(request.headers["x-forwarded-for"]).split(",").at(-1) ?? "";
  return `${addressOf(request)} ${forwardedFor.slice(0, MAX_ADDRESS_CHARACTERS)}`;
}

export class Guesses {
  readonly #misses = new RateLimit(MISSES_PER_SECOND);
  /** Whoever has had the answer for an id learns nothing from having it again. So their visits go on through a flood. */
  readonly #answered = new RecentMap<string, true>(MAX_REMEMBERED);

  /** Past the limit a right guess is refused too, or the refusals would only point it out. */
  async check<T>(request: IncomingMessage, id: string, find: () => Promise<T | undefined>): Promise<T | undefined> {
    const [network, question] = [networkOf(addressOf(request)), `${visitorOf(request)} ${id}`];
    const isNew = () => !this.#answered.has(question);
    const requireRoom = () => {
      if (isNew() && !this.#misses.hasRoom(network)) throw new RateLimited(SECOND_MS);
    };
    requireRoom();
    const found = await find();
    // Again, or a crowd could all begin before the first had missed.
    requireRoom();
    if (!found && isNew()) this.#misses.take(network);
    this.#answered.set(question, true);
    return found;
  }
}
