// Finds out how boxes are doing, and keeps the connections to their keepers.
import { KeeperConnection, LinkLost } from "../keeper/connection.ts";
import { type KeeperState, killedStatus } from "../keeper/messages.ts";
import { Phase } from "../keeper/protocol.ts";
import { SharedCalls, sleep, within } from "../support/async.ts";
import { errorCode, errorMessage } from "../support/failures.ts";
import { RecentMap } from "../support/recent-map.ts";
import type { Driver, Ending } from "./driver.ts";

// A keeper answers in microseconds. Only a stopped one, or a badly starved machine, takes this long.
export const ANSWER_PATIENCE_MS = 5000;
// Reconnecting takes about 0.2 ms, so keeping more would only use up descriptors.
const MAX_IDLE_CONNECTIONS = 256;
// Each look again is for a change that came in the middle of the last one.
const MAX_LOOKS = 50;
export const MAX_ENDS_KEPT = 1024;

export type Sighting =
  | { kind: "none"; generation: 0 }
  | { kind: "live"; generation: number; pid: number | null; connection: KeeperConnection; state: KeeperState }
  | { kind: "ended"; generation: number; ending: Ending }
  /** `silent`: its keeper is there, and may yet answer. */
  | { kind: "unknown"; generation: number; problem: string; silent: boolean };

type Ended = Extract<Sighting, { kind: "ended" }>;

export const NEVER_BOOTED: Sighting = { kind: "none", generation: 0 };

function endOf({ generation, reason, exit, startedAt, finishedAt }: KeeperState): Ended {
  return { kind: "ended", generation, ending: { reason: reason ?? "killed", exit, startedAt, finishedAt } };
}

/** For a box that went with no record of how, which only a kill does. */
export function unrecordedEnd(generation: number): Sighting {
  const ending: Ending = { reason: "killed", exit: killedStatus(), startedAt: null, finishedAt: null };
  return { kind: "ended", generation, ending };
}

export class Lookout {
  readonly #driver: Driver;
  /** Least recently used first. */
  readonly #connections = new Map<string, KeeperConnection>();
  readonly #dialling = new SharedCalls<KeeperConnection | null>();
  readonly #endsHeard = new RecentMap<string, Sighting>(MAX_ENDS_KEPT);
  #closedWith: Error | undefined;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  async look(id: string): Promise<Sighting> {
    try {
      for (let looks = 0; looks < MAX_LOOKS; looks++) {
        const sighting = await this.#lookOnce(id);
        if (sighting) return sighting;
        if (looks > 1) await sleep(looks);
      }
      return { kind: "unknown", generation: 0, problem: "Its keeper keeps hanging up.", silent: true };
    } catch (error) {
      if (this.#closedWith) throw this.#closedWith;
      return { kind: "unknown", generation: 0, problem: errorMessage(error), silent: false };
    }
  }

  async #lookOnce(id: string): Promise<Sighting | undefined> {
    const observed = await this.#driver.observe(id);
    if (!observed) return this.#lookBehindAbsence(id);
    const { generation } = observed;
    if (observed.ending) return { kind: "ended", generation, ending: observed.ending };

    const connection = await this.#link(id);
    if (!connection) {
      const again = await this.#driver.observe(id);
      if (again?.generation !== generation || again.ending) return undefined;
      return again.exited ? { kind: "ended", generation, ending: again.exited } : unrecordedEnd(generation);
    }
    // An end is final, and a keeper that has announced one is probably too far gone to be asked.
    const told = connection.state;
    if (told?.generation === generation && told.phase === Phase.ended) return this.endIn(id, told);
    const state = await within(ANSWER_PATIENCE_MS, settledState(connection));
    if (state === undefined)
      return { kind: "unknown", generation, problem: "Its keeper does not answer.", silent: true };
    if (state?.generation !== generation) return undefined;
    return state.phase === Phase.ended
      ? this.endIn(id, state)
      : { kind: "live", generation, pid: observed.pid, connection, state };
  }

  /** A box whose state has been emptied or deleted under it must not pass for one that has never run. */
  async #lookBehindAbsence(id: string): Promise<Sighting | undefined> {
    const connection = await this.#link(id);
    const state = connection && (await within(ANSWER_PATIENCE_MS, connection.status().catch(nullIfLost)));
    if (!state) return NEVER_BOOTED;
    if (await this.#driver.observe(id)) return undefined;
    // A keeper listens before its state is written, but is told to start only afterwards.
    if (!state.startedAt || state.reason) return NEVER_BOOTED;
    return { kind: "live", generation: state.generation, pid: null, connection, state };
  }

  /** For a state that is a keeper's last. */
  async endIn(id: string, state: KeeperState): Promise<Sighting> {
    const end = endOf(state);
    return { ...end, ending: (await this.#driver.explainEnd?.(id, end.generation, end.ending)) ?? end.ending };
  }

  /** Null once that generation's keeper has gone. */
  async connect(id: string, generation: number): Promise<KeeperConnection | null> {
    for (let looks = 0; looks < MAX_LOOKS; looks++) {
      const connection = await this.#link(id);
      if (!connection) return null;
      const state = connection.state ?? (await connection.status().catch(nullIfLost));
      if (state && state.generation >= generation) return state.generation === generation ? connection : null;
      connection.close(); // an earlier keeper's, whose hang-up has not been noticed yet
    }
    throw new LinkLost();
  }

  /** The generation of a keeper that last said it was waiting to start. Only a request can confirm that. */
  preparedGeneration(id: string): number | undefined {
    const { isOpen, state } = this.#connections.get(id) ?? {};
    return isOpen && state?.phase === Phase.prepared ? state.generation : undefined;
  }

  /** For a box that has been removed: how its keeper last said that it ended, if this client was listening. */
  async endHeard(id: string): Promise<Sighting | undefined> {
    const last = await within(ANSWER_PATIENCE_MS, Promise.resolve(this.#connections.get(id)?.ended()));
    return last ? endOf(last) : this.#endsHeard.get(id);
  }

  close(reason: Error): void {
    this.#closedWith = reason;
    for (const connection of this.#connections.values()) connection.close(reason);
  }

  async #link(id: string): Promise<KeeperConnection | null> {
    if (this.#closedWith) throw this.#closedWith;
    const known = this.#connections.get(id);
    if (known?.isOpen) return this.#keep(id, known);
    return this.#dialling.run(id, () => this.#dial(id));
  }

  async #dial(id: string): Promise<KeeperConnection | null> {
    const stream = await this.#driver.dial(id);
    if (!stream) return null;
    const connection = new KeeperConnection(stream);
    if (this.#closedWith) connection.close(this.#closedWith);
    void connection.closed.then(() => {
      if (this.#connections.get(id) === connection) this.#connections.delete(id);
      if (connection.state?.phase === Phase.ended) this.#endsHeard.set(id, endOf(connection.state));
    });
    for (const [otherId, other] of this.#connections) {
      if (this.#connections.size < MAX_IDLE_CONNECTIONS) break;
      if (other.isIdle && this.#connections.delete(otherId)) other.close();
    }
    return this.#keep(id, connection);
  }

  #keep(id: string, connection: KeeperConnection): KeeperConnection {
    this.#connections.delete(id);
    this.#connections.set(id, connection);
    return connection;
  }
}

export function nullIfLost(error: unknown): null {
  if (error instanceof LinkLost) return null;
  throw error;
}

/** For a request that a keeper refuses once its box has begun to stop. */
export function nullIfEnding(error: unknown): null {
  return errorCode(error) === "not_running" ? null : nullIfLost(error);
}

/** A box whose main command has exited is moments from its end, and must not be taken for running. */
async function settledState(connection: KeeperConnection): Promise<KeeperState | null> {
  const state = await connection.status().catch(nullIfLost);
  if (state?.phase !== Phase.stopping || state.reason === "stopped" || state.reason === "lost") return state;
  return (await connection.ended()) ?? null;
}
