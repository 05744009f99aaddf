// One term of one route, from its claim until the last of its connections has ended.
import { HoldfastError } from "../../api/errors.ts";
import type { KeeperAddress } from "../../box/driver.ts";
import { Door } from "../../box/drivers/kubernetes/address.ts";
import { type Reach, reach } from "../../box/drivers/namespace/address.ts";
import type { Charter } from "../../egress/charter.ts";
import { Supervisor } from "../../egress/supervisor.ts";
import { LinkLost } from "../../keeper/connection.ts";
import { type Gate, ignore, sleep } from "../../support/async.ts";
import { type Brief, charterIn, type DialApi } from "../brief.ts";
import type { Assignment } from "../messages.ts";
import type { EventPost } from "./events.ts";

const ASK_AGAIN_MS = 100;

/** What a member's duties share. */
export interface Post {
  readonly graceMs: number;
  readonly dialApi: DialApi;
  readonly events: EventPost;
  /** Where that claim waits its turn. */
  gateFor(assignment: Assignment): Gate;
  brief(route: string): Promise<Brief | null>;
  isAssigned(assignment: Assignment): boolean;
  amendmentsOf(org: string): number;
  onAdmitted(assignment: Assignment): void;
  /** It may be called again, with no term. */
  onReleased(assignment: Assignment, keepersTerm?: number): void;
}

export class Duty {
  readonly assignment: Assignment;
  readonly #post: Post;
  #supervisor: Supervisor | undefined;
  /** Fetched before the keeper is claimed, so that no connection has to wait for it. */
  #ahead: Brief | null = null;
  /** The org's count, for the charter that is in force. */
  #amendments = 0;
  #isOver = false;

  constructor(assignment: Assignment, post: Post) {
    this.assignment = assignment;
    this.#post = post;
  }

  get openConnections(): number {
    return this.#supervisor?.openConnections ?? 0;
  }

  /** Resolves when nothing of it is left. Rejects if the keeper cannot be claimed. */
  async run(): Promise<void> {
    const [post, { assignment }] = [this.#post, this];
    let grace: NodeJS.Timeout | undefined;
    try {
      const found = await this.#findKeeper();
      if (!found) return;
      const { dial, record, close } = found.keeper;
      const enter = () => Promise.reject(new HoldfastError("unsupported", "A gateway's boxes have no ports."));
      const supervisor = new Supervisor({ dial, record, enter, load: (least) => this.#load(least) }, found.stream, {
        term: assignment.term,
        generation: assignment.generation,
        cutTerm: assignment.cut_term,
        onAdmitted: () => post.onAdmitted(assignment),
        onFenced: (keepersTerm) => {
          post.onReleased(assignment, keepersTerm);
          grace = setTimeout(() => supervisor.cut(), post.graceMs);
        },
      });
      this.#supervisor = supervisor;
      await supervisor.unlinked;
      this.#end();
      await supervisor.ended.finally(close);
      if (!(supervisor.failure instanceof LinkLost)) throw supervisor.failure;
    } finally {
      clearTimeout(grace);
      this.#end();
    }
  }

  /** Resolves when it goes by all of its org's amendments. With a route that is no longer its own, it can only stop. */
  async conform(): Promise<void> {
    if (!this.#supervisor || this.#amendments >= this.#post.amendmentsOf(this.assignment.org)) return;
    if (this.#post.isAssigned(this.assignment)) return this.#supervisor.reload();
    this.stop();
  }

  stop(): void {
    this.#supervisor?.cut();
    this.#end();
  }

  #end(): void {
    this.#isOver = true;
    this.#post.onReleased(this.assignment);
  }

  async #findKeeper() {
    const [post, { assignment }] = [this.#post, this];
    const isWanted = () => !this.#isOver && post.isAssigned(assignment);
    const ask = async () => (isWanted() ? post.brief(assignment.route) : null);
    this.#ahead = await insist(() => post.gateFor(assignment).pass(ask), isWanted);
    if (!this.#ahead) return null;
    const keeper = this.#reach(this.#ahead.address);
    const stream = await keeper.dial();
    return stream && { keeper, stream };
  }

  #reach(address: KeeperAddress): Reach {
    if (address.driver === "namespace") return reach(address.folder);
    const door = new Door(address);
    return {
      dial: () => door.dialKeeper(),
      record: (event) => this.#post.events.record(address.route, event),
      close: ignore,
    };
  }

  /** With no gateway it waits, and the box's connections with it, until the keeper loses patience. */
  async #load(revision: number): Promise<Charter> {
    const isCurrent = ({ amendments, terms }: Brief) =>
      amendments >= this.#post.amendmentsOf(this.assignment.org) &&
      ("problem" in terms || (terms.own?.network.revision ?? 0) >= revision);
    const ahead = this.#ahead;
    this.#ahead = null;
    const ask = () => this.#post.brief(this.assignment.route);
    const brief = ahead && isCurrent(ahead) ? ahead : await insist(ask, () => !this.#isOver);
    if (!brief) throw new HoldfastError("closed", "The route has been given up.");
    this.#amendments = brief.amendments;
    return charterIn(brief, this.#post.dialApi);
  }
}

async function insist(ask: () => Promise<Brief | null>, isWanted: () => boolean): Promise<Brief | null> {
  while (isWanted()) {
    const brief = await ask();
    if (brief) return brief;
    await sleep(ASK_AGAIN_MS);
  }
  return null;
}
