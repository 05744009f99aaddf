// A member of the pool: it claims the routes that it is assigned, and serves each until its keeper fences it.
import { deferred, Gate, sleep } from "../../support/async.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import { log } from "../../support/log.ts";
import type { Brief, DialApi } from "../brief.ts";
import { type Change, Holdings } from "../holdings.ts";
import type { Assignment, Assignments } from "../messages.ts";
import type { MemberConfig } from "./config.ts";
import { Duty, type Post } from "./duty.ts";
import { EventPost } from "./events.ts";
import { type Listener, Uplink } from "./uplink.ts";

// For boxes that have no network meanwhile.
const RESCUES_AT_ONCE = 64;
// A leaving owner serves on until each is claimed, so there is no hurry, and more at once would hold connections up.
const HANDOVERS_AT_ONCE = 1;
// A handover takes milliseconds for each route. This is for one that has stalled, or that no gateway is there to begin.
const HANDOVER_PATIENCE_MS = 5000;
const LEAVING_POLL_MS = 20;

export class Member implements Listener, Post {
  readonly uplink: Uplink;
  readonly graceMs: number;
  readonly dialApi: DialApi;
  readonly events = new EventPost((batch) => this.uplink.sendEvents(batch));
  isLeaving = false;
  readonly #drained = deferred<void>();
  readonly #rescues = new Gate(RESCUES_AT_ONCE);
  readonly #handovers = new Gate(HANDOVERS_AT_ONCE);
  readonly #holdings = new Holdings();
  readonly #duties = new Set<Duty>();
  #latest: Assignments | undefined;
  #hasLeft = false;
  /** Of this stream. */
  #progress: { revision: number | null; applied: number } = { revision: null, applied: 0 };

  constructor(config: MemberConfig, dialApi: DialApi) {
    this.uplink = new Uplink(config, this);
    this.graceMs = config.graceMs;
    this.dialApi = dialApi;
  }

  /** Resolves when an operator has asked it to leave. */
  get drained(): Promise<void> {
    return this.#drained.promise;
  }

  get routes(): number {
    return this.#holdings.serving;
  }

  get openConnections(): number {
    return [...this.#duties].reduce((sum, duty) => sum + duty.openConnections, 0);
  }

  /** Hands its routes over, and then lets its connections finish, until the end of its grace. */
  async leave(): Promise<void> {
    this.isLeaving = true;
    log("info", "leaving", { routes: this.routes, connections: this.openConnections });
    this.uplink.beat();
    const isHandedOver = () => this.routes === 0 || (!!this.#latest?.is_leaving && !this.#latest.has_successor);
    for (let before = Number.POSITIVE_INFINITY; this.routes < before && !isHandedOver(); ) {
      before = this.routes;
      await until(HANDOVER_PATIENCE_MS, isHandedOver);
    }
    await until(this.graceMs, () => this.openConnections === 0);
    log("info", "left", { routes: this.routes, connections: this.openConnections });
    this.#hasLeft = true;
    for (const duty of this.#duties) duty.stop();
  }

  onAttached(): void {
    this.#progress = { revision: null, applied: 0 };
  }

  onAssignments(assignments: Assignments): void {
    if (this.#hasLeft) return;
    const [progress, { revision, routes, amendments }] = [this.#progress, assignments];
    const isAmended =
      progress.revision === null || JSON.stringify(amendments) !== JSON.stringify(this.#latest?.amendments);
    [this.#latest, progress.revision] = [assignments, revision];
    for (const assignment of this.#holdings.assign(routes)) void this.#take(new Duty(assignment, this));
    void Promise.all([...this.#duties].map((duty) => duty.conform())).then(() => {
      progress.applied = Math.max(progress.applied, revision);
      // Whoever made the amendment is waiting to hear.
      if (isAmended) this.uplink.beat();
    });
    if (assignments.is_leaving) this.#drained.resolve();
  }

  report(): ReturnType<Listener["report"]> {
    return { ...this.#progress, is_leaving: this.isLeaving, losses: this.#hasLeft ? [] : this.#holdings.report() };
  }

  gateFor({ term, cut_term }: Assignment): Gate {
    return cut_term === term - 1 ? this.#rescues : this.#handovers;
  }

  brief(route: string): Promise<Brief | null> {
    return this.uplink.brief(route);
  }

  isAssigned(assignment: Assignment): boolean {
    return this.#holdings.isAssigned(assignment);
  }

  amendmentsOf(org: string): number {
    return this.#latest?.amendments[org] ?? 0;
  }

  onAdmitted(assignment: Assignment): void {
    tell(assignment, this.#holdings.admit(assignment));
  }

  onReleased(assignment: Assignment, keepersTerm?: number): void {
    tell(assignment, this.#holdings.release(assignment, keepersTerm));
  }

  async #take(duty: Duty): Promise<void> {
    const { route, term, sandbox_id } = duty.assignment;
    this.#duties.add(duty);
    await duty.run().catch((error) => {
      // The box has booted again since.
      if (errorCode(error) === "not_running") return;
      log("warn", "claim_failed", { route, term, sandbox_id, error: errorMessage(error) });
    });
    this.#duties.delete(duty);
  }
}

function tell({ sandbox_id, generation }: Assignment, changes: Change[]): void {
  for (const { event, route, term } of changes) log("info", event, { route, term, sandbox_id, generation });
}

async function until(patienceMs: number, isDone: () => boolean): Promise<void> {
  const deadline = performance.now() + patienceMs;
  while (!isDone() && performance.now() < deadline) await sleep(LEAVING_POLL_MS);
}
