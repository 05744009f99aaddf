// Brings boxes up. Any number of processes may ask for the same boot at once, and it happens once.
import type { Duplex } from "node:stream";
import { HoldfastError } from "../api/errors.ts";
import { KeeperConnection } from "../keeper/connection.ts";
import { Phase } from "../keeper/protocol.ts";
import { ignore, sleep, stayingAlive } from "../support/async.ts";
import { errorMessage } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import type { BoxRef, FilesLease } from "./backend.ts";
import { removedError, unknownError } from "./describe.ts";
import type { Driver } from "./driver.ts";
import { Helpers } from "./helpers.ts";
import type { Sighting } from "./lookout.ts";
import type { Registry } from "./registry.ts";
import type { BoxRecord, Stored } from "./store.ts";

// Another process may be copying files out of a stopped box, which holds it for that long.
const BUSY_PATIENCE_MS = 60_000;
const LONGEST_PAUSE_MS = 100;

type Settled = Exclude<Sighting, { kind: "unknown" }>;

export interface BootListener {
  onBoot(box: BoxRef, generation: number, detach: boolean): void;
  onWarning(message: string): void;
  onSummons(box: BoxRef): void;
  requiresVm(): Promise<boolean>;
}

export class Booter {
  readonly #registry: Registry;
  readonly #driver: Driver;
  readonly #helpers: Helpers<BoxRef>;
  readonly #listener: BootListener;

  constructor(registry: Registry, driver: Driver, listener: BootListener) {
    this.#registry = registry;
    this.#driver = driver;
    this.#helpers = new Helpers(async (box) => {
      const helper = await driver.bootHelper(box);
      return helper && { connection: new KeeperConnection(helper.stream), gone: helper.gone };
    });
    this.#listener = listener;
  }

  /** Resolves to the generation that is up, or that someone else's boot ran in the meantime. */
  bringUp(box: BoxRef, detach: boolean, wanted?: number): Promise<number> {
    let generation = wanted;
    return this.#persist(box, async (stored, seen) => {
      if (seen.kind === "live" || (generation !== undefined && seen.generation >= generation)) return seen.generation;
      const { intent } = stored.record;
      // Fixed at the first look: were it to move on, two starts of a quick job would run it twice.
      generation ??= Math.max(intent.generation, seen.generation + 1);
      const record = await this.#asRequired(stored.record);
      const isWanted = intent.wanted === "up" && intent.generation === generation && intent.detach === detach;
      const recorded = isWanted && record === stored.record;
      if (!recorded && !(await this.#registry.intend({ ...stored, record }, { wanted: "up", generation, detach })))
        return null;
      await this.#clearAway(box, seen);
      return (await this.#boot(record, generation, detach)) ? generation : null;
    });
  }

  /** Both drivers keep a box's files alike, so one that was made before the requirement loses nothing by it. */
  async #asRequired(record: BoxRecord): Promise<BoxRecord> {
    if (record.spec.driver === "vm" || !(await this.#listener.requiresVm())) return record;
    return { ...record, spec: { ...record.spec, driver: "vm" } };
  }

  /** Resolves to the generation if the box is up, and otherwise to a helper. */
  reachFiles(box: BoxRef): Promise<number | FilesLease> {
    return this.#persist<number | FilesLease>(box, async ({ record }, seen) => {
      if (seen.kind === "live") return seen.generation;
      await this.#clearAway(box, seen);
      const lease = await this.#helpers.lease(record).catch((error) => this.#explainHelper(box, error));
      return lease && { route: lease.route, release: () => lease.release().then(() => this.#undoIfRemoved(box)) };
    });
  }

  /** Like `reachFiles`, but the stream, and any helper, are the caller's alone. */
  dialFiles(box: BoxRef): Promise<Duplex> {
    return this.#persist<Duplex>(box, async ({ record }, seen) => {
      if (seen.kind === "live") return this.#driver.dial(box.id);
      await this.#clearAway(box, seen);
      const helper = await this.#driver.bootHelper(record).catch((error) => this.#explainHelper(box, error));
      helper?.gone.then(() => this.#undoIfRemoved(box)).catch(ignore);
      return helper?.stream ?? null;
    });
  }

  async #explainHelper(box: BoxRef, error: unknown): Promise<never> {
    await this.#undoIfRemoved(box);
    await this.#registry.load(box); // a removal is the better explanation
    throw error;
  }

  closeHelpers(reason: Error): Promise<void> {
    return this.#helpers.close(reason);
  }

  /** Tries until `attempt` gives a result. A box that is stopping is waited for first. */
  async #persist<T>(box: BoxRef, attempt: (stored: Stored, seen: Settled) => Promise<T | null>): Promise<T> {
    let waitedMs = 0;
    for (let pauseMs = 1; waitedMs < BUSY_PATIENCE_MS; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      const stored = await this.#registry.load(box);
      const seen = await this.#registry.look(stored.record);
      if (seen.kind === "unknown") throw unknownError(box.name, seen.problem);
      if (seen.kind === "live" && seen.state.phase === Phase.stopping) {
        await stayingAlive(seen.connection.ended());
        continue;
      }
      const result = await attempt(stored, seen);
      if (result !== null) return result;
      await sleep(pauseMs);
      waitedMs += pauseMs;
    }
    throw new HoldfastError(
      "unavailable",
      `Box ${quoted(box.name)} has been busy for a minute, with a copy or an open file stream. ` +
        "Try again when that is done, or start the box before opening one.",
    );
  }

  // An ended keeper that still serves a stalled reader has saved all that it holds, so it can go.
  async #clearAway({ id }: BoxRef, seen: Settled): Promise<void> {
    if (seen.kind === "ended" && !(await this.#registry.hasLeft(id, seen.generation))) {
      await this.#driver.kill(id, seen.generation);
    }
  }

  async #boot(box: BoxRef, generation: number, detach: boolean): Promise<boolean> {
    const { id, name, spec } = box;
    const { onBoot, onWarning, onSummons } = this.#listener;
    try {
      const request = { id, name, spec, generation, detach, onWarning, onSummons: () => onSummons(box) };
      if (!(await this.#driver.boot(request))) return false;
    } catch (error) {
      throw await this.#recordFailure(box, generation, error);
    }
    onBoot(box, generation, detach);

    // Whoever stopped or removed the box during the boot found nothing to act on.
    const intent = (await this.#registry.read(box))?.record.intent;
    if (!intent || intent.wanted === "removed") {
      await this.#driver.destroy(box.id);
      throw removedError(box.name);
    }
    if (intent.wanted === "stopped" && intent.generation === generation && !intent.bootFailure) {
      await this.#driver.kill(box.id, generation);
      throw new HoldfastError("not_running", `Box ${quoted(box.name)} was stopped while it started. Start it again.`);
    }
    return true;
  }

  async #recordFailure(box: BoxRef, generation: number, error: unknown): Promise<HoldfastError> {
    const bootFailure = errorMessage(error);
    const stored = await this.#registry.read(box);
    const intent = stored?.record.intent;
    if (stored && intent?.wanted === "up" && intent.generation === generation) {
      await this.#registry.intend(stored, { ...intent, wanted: "stopped", bootFailure });
    }
    await this.#undoIfRemoved(box);
    if (!intent || intent.wanted === "removed") return removedError(box.name);
    return new HoldfastError("boot_failed", `Box ${quoted(box.name)} did not start. ${bootFailure}`, { cause: error });
  }

  /** A boot that raced with a removal has made the box's folder again. */
  async #undoIfRemoved(box: BoxRef): Promise<void> {
    if (!(await this.#registry.read(box))) await this.#driver.destroy(box.id);
  }
}
