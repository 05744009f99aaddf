// Answers for one running box: its connections out, and its published ports.

import type { Server, Socket } from "node:net";
import { constants } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { PublishedPort } from "../api/network.ts";
import { type Ask, type Claim, type PolicyNotice, SupervisorLink } from "../keeper/supervision.ts";
import { protocolError } from "../keeper/wire.ts";
import type { Denial } from "../policy/verdicts.ts";
import { ignore, within } from "../support/async.ts";
import { errorMessage } from "../support/failures.ts";
import { Budget, MAX_CONNECTIONS } from "./budget.ts";
import { Carriers } from "./carriers.ts";
import { emptyCharter, type Ward } from "./charter.ts";
import { Crossing, recordDecision, type Surroundings } from "./crossing.ts";
import { publish } from "./ports.ts";
import { Regime } from "./regime.ts";
import { Resolver } from "./upstream/resolver.ts";

// How long what a box sent last may take to leave, once the box has gone.
const LAST_BYTES_PATIENCE_MS = 2000;
// One process serves many boxes, so none may keep the event loop for long.
const ASKS_PER_TURN = 2;
const RECONSIDERED_PER_TURN = 32;
const LISTEN_AGAIN_MS = 1000;

const { EACCES, ENOBUFS } = constants.errno;
const TOO_MANY: Denial = {
  verdict: "deny",
  rule: null,
  reason: "limit_exceeded",
  detail: `The box has too many connections open: ${MAX_CONNECTIONS}, or its share of \`ulimit -n\`. Close some.`,
};

/** What a member of a pool supervises by. Once it is fenced, its connections go on until they end or it is closed. */
export interface Office extends Claim {
  /** The connections of this term and earlier ones are reset. Those of later ones may finish. */
  cutTerm: number;
  /** Called once, when the keeper has begun to ask. */
  onAdmitted(): void;
  onFenced(keepersTerm: number): void;
}

export class Supervisor {
  /** Resolves when the box has gone or another supervisor has it, and nothing of it is left here. */
  readonly ended: Promise<void>;
  /** Resolves a little before that, when nothing more will be asked. */
  readonly unlinked: Promise<void>;
  readonly #around: Surroundings;
  readonly #office: Office | undefined;
  readonly #crossings = new Set<Crossing>();
  readonly #listeners = new Map<string, Server>();
  #regime = new Regime(emptyCharter(0), new Map());
  /** Why the box's charter could not be had. Until it can, everything is refused. */
  #problem: string | undefined;
  /** The last that was applied. */
  #notice: PolicyNotice | undefined;
  /** The newest that waits for its turn. It stands for those before it, so a flood of them takes no memory. */
  #waiting: PolicyNotice | undefined;
  readonly #budget = new Budget();
  readonly #asks: Ask[] = [];
  #isAnswering = false;
  #applying = Promise.resolve();

  /** `stream` leads to the box's keeper. */
  constructor(ward: Ward, stream: Socket, office?: Office) {
    const onFenced = (term: number) => {
      office?.onFenced(term);
      this.#leaveIfDone();
    };
    // One write, so that the keeper is woken once.
    stream.cork();
    const link = new SupervisorLink(
      stream,
      {
        onPolicy: (notice) => this.#heed(notice),
        onAsk: (ask) => this.#hear(ask),
        onFenced: office && onFenced,
      },
      office,
    );
    if (office?.cutTerm) link.connection.fence(office.cutTerm, office.generation).catch(ignore);
    stream.uncork();
    this.#office = office;
    this.#around = { ward, link, carriers: new Carriers(ward.dial), resolver: new Resolver() };
    this.unlinked = link.connection.closed;
    this.ended = this.unlinked.then(() => this.#windUp());
  }

  get openConnections(): number {
    return this.#crossings.size;
  }

  /** Why it is unlinked. */
  get failure(): Error | undefined {
    return this.#around.link.failure;
  }

  /** The keeper calls for another supervisor, if the box needs one. */
  close(): Promise<void> {
    this.#around.link.connection.close();
    return this.ended;
  }

  /** Like `close`, but its connections are reset at once. */
  cut(): void {
    for (const crossing of this.#crossings) crossing.close();
    void this.close();
  }

  /**
   * Loads the charter again, for a change that brings no new revision, and closes what it no longer allows. Resolves
   * when that is in force. It never rejects: if the charter cannot be had, everything is refused until it can.
   */
  reload(): Promise<void> {
    this.#inTurn(async () => {
      // Nothing is asked before the first notice, which loads the charter itself.
      if (!this.#notice || !this.#around.link.connection.isOpen) return;
      const hadNone = this.#problem !== undefined;
      await this.#enact(this.#notice);
      if (hadNone) await this.#listen(this.#regime.charter.ports);
    });
    return this.#applying;
  }

  #inTurn(work: () => Promise<unknown>): void {
    this.#applying = this.#applying.then(work).then(ignore, (error) => this.#around.link.connection.close(error));
  }

  #heed(notice: PolicyNotice): void {
    if (!this.#waiting) {
      this.#inTurn(() => {
        const newest = this.#waiting ?? notice;
        this.#waiting = undefined;
        return this.#apply(newest);
      });
    }
    this.#waiting = notice;
  }

  async #apply(notice: PolicyNotice): Promise<void> {
    const [{ link }, isFirst] = [this.#around, !this.#notice];
    this.#notice = notice;
    await this.#enact(notice);
    link.applied(notice.revision, this.#problem ?? (await this.#listen(this.#regime.charter.ports)));
    if (isFirst && link.isInOffice) this.#office?.onAdmitted();
  }

  async #enact({ revision, links }: PolicyNotice): Promise<void> {
    try {
      const charter = await this.#around.ward.load(revision);
      if (charter.revision < revision) throw new Error("The box's record is older than its policy. Restart the box.");
      [this.#regime, this.#problem] = [new Regime(charter, links), undefined];
    } catch (error) {
      [this.#regime, this.#problem] = [new Regime(emptyCharter(revision), links), errorMessage(error)];
    }
    for (const [at, crossing] of [...this.#crossings].entries()) {
      crossing.reconsider(this.#regime);
      if ((at + 1) % RECONSIDERED_PER_TURN === 0) await nextTurn();
    }
  }

  /** Resolves to what went wrong, or to nothing. A port that is taken is tried again for as long as the box runs. */
  async #listen(ports: readonly Required<PublishedPort>[]): Promise<string> {
    const { ward, link } = this.#around;
    for (const port of ports) {
      const key = `${port.address} ${port.host}`;
      if (this.#listeners.has(key) || !link.connection.isOpen) continue;
      try {
        this.#listeners.set(key, (await publish(port, (inside) => ward.enter(link.connection, inside))).server);
      } catch (error) {
        setTimeout(() => this.#inTurn(() => this.#listen(ports)), LISTEN_AGAIN_MS).unref();
        return errorMessage(error);
      }
    }
    return "";
  }

  #hear(ask: Ask): void {
    if (this.#asks.push(ask) > MAX_CONNECTIONS) throw protocolError("more connections than a box can have");
    if (this.#isAnswering) return;
    this.#isAnswering = true;
    // Not before all that came with it has been read. After a freeze, that ends with the word that it is fenced.
    queueMicrotask(() => this.#answerSome());
  }

  /** The rest wait until the event loop has been round, so that a box that floods delays another by a few at most. */
  #answerSome(): void {
    const some = this.#around.link.isInOffice ? this.#asks.splice(0, ASKS_PER_TURN) : [];
    try {
      for (const ask of some) this.#answer(ask);
    } catch (error) {
      this.#around.link.connection.close(error as Error);
    }
    this.#isAnswering = some.length > 0;
    if (this.#isAnswering) setImmediate(() => this.#answerSome());
  }

  #answer(ask: Ask): void {
    const course = this.#regime.judge(ask);
    if ("verdict" in course) {
      this.#deny(ask, course, EACCES);
      return;
    }
    const share = this.#budget.admit();
    if (!share) {
      this.#deny(ask, TOO_MANY, ENOBUFS);
      return;
    }
    const crossing = new Crossing(this.#around, ask, this.#regime, course, share);
    this.#crossings.add(crossing);
    void crossing.closed.then(() => {
      this.#crossings.delete(crossing);
      this.#leaveIfDone();
    });
  }

  #leaveIfDone(): void {
    const { link } = this.#around;
    if (!link.isInOffice && this.#crossings.size === 0) link.connection.close();
  }

  #deny(ask: Ask, denial: Denial, errno: number): void {
    const { ward, link } = this.#around;
    recordDecision(
      ward,
      ask,
      this.#problem ? { ...denial, reason: "policy_unavailable", detail: this.#problem } : denial,
    );
    link.deny(ask, errno);
  }

  async #windUp(): Promise<void> {
    this.#around.carriers.close();
    await this.#applying;
    for (const server of this.#listeners.values()) server.close();
    await within(LAST_BYTES_PATIENCE_MS, Promise.all([...this.#crossings].map(({ passedOn }) => passedOn)));
    for (const crossing of this.#crossings) crossing.close();
  }
}
