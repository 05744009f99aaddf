// The life of a box, written once over a store and a driver: record the intent, then act.
import type { Duplex } from "node:stream";
import { HoldfastError } from "../api/errors.ts";
import type { NetworkEvent } from "../api/network.ts";
import type { BoxInfo } from "../api/types.ts";
import { type Command, killedStatus } from "../keeper/messages.ts";
import type { Remains, Route } from "../keeper/process.ts";
import { MAIN_PROCESS_ID, Phase } from "../keeper/protocol.ts";
import { abortable, ignore, mapLimited, sleep, stayingAlive, within } from "../support/async.ts";
import { errorCode, errorMessage } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { accountIn } from "./accounts.ts";
import type { Backend, BootOptions, BoxRef, FilesLease, Found, Named, Traits } from "./backend.ts";
import { Booter } from "./booter.ts";
import { type ExecWish, execCommand, mainCommand, workerCommand } from "./commands.ts";
import type { SiteContents } from "./contents.ts";
import { describe, pausedError, unknownError } from "./describe.ts";
import type { Driver } from "./driver.ts";
import { Lookout, nullIfEnding, nullIfLost, type Sighting, unrecordedEnd } from "./lookout.ts";
import { Networks } from "./network/networks.ts";
import type { NetworkChange, ReachChange } from "./network/options.ts";
import { BOXES_AT_ONCE, Registry } from "./registry.ts";
import type { Site, Tenancy } from "./site.ts";
import { type BoxSpec, type CreateRequest, isJob, writableSources } from "./spec.ts";
import { stillnessOver } from "./stillness.ts";
import type { BoxRecord, Intent, Stored } from "./store.ts";
import { noGatewayError, refuseTerms } from "./terms.ts";

// Past its grace period a keeper kills the box itself. This is for one that cannot.
const STOP_OVERRUN_MS = 5000;
// Whoever closes a runtime is usually about to exit.
const CLOSE_GRACE_MS = 2000;
// A box that has not booted has nothing to watch.
const UNSTARTED_POLL_MS = 50;

export function closedError(): HoldfastError {
  return new HoldfastError("closed", "This runtime has been closed. Open a new one.");
}

export class Lifecycle implements Backend<BoxRef> {
  readonly contents: SiteContents;
  readonly #driver: Driver;
  readonly #tenancy: Tenancy | undefined;
  readonly #lookout: Lookout;
  readonly #registry: Registry;
  readonly #booter: Booter;
  readonly #networks: Networks;
  /** The boxes that end with this process. Generation 0 is a throwaway box that has not booted. */
  readonly #owned = new Map<string, { box: BoxRef; generation: number }>();
  readonly #underWay = new Set<Promise<unknown>>();
  /** A gateway's boxes end with their clients' leases, and never with the gateway. */
  readonly #owns: boolean;
  #closed = false;

  constructor(site: Site, onWarning: (message: string) => void) {
    const { scope, store, driver } = site;
    this.#driver = driver;
    this.#tenancy = site.tenancy;
    this.#owns = !site.tenancy;
    this.#lookout = new Lookout(driver);
    this.#registry = new Registry(scope, store, driver, this.#lookout, onWarning);
    this.#networks = new Networks(site, this.#registry, onWarning);
    this.#booter = new Booter(this.#registry, driver, {
      onBoot: (...boot) => this.#onBoot(...boot),
      onWarning,
      onSummons: (box) => this.#networks.supervise(box),
      requiresVm: async () => !!(await site.tenancy?.requiresVm()),
    });
    this.contents = site.openContents({
      registry: this.#registry,
      networks: this.#networks,
      warn: onWarning,
      track: (work) => this.#track(work),
      onCreate: (box) => {
        if (this.#owns && box.spec.autoRemove && !box.spec.detach) this.#owned.set(box.id, { box, generation: 0 });
      },
      stillnessOf: (box) => stillnessOver(box.name, () => this.leaseFiles(box)),
    });
  }

  async create(request: CreateRequest): Promise<BoxRef> {
    refuseTerms(request);
    return this.contents.create(request);
  }

  find(nameOrId: string): Promise<Found | null> {
    return this.#registry.find(nameOrId);
  }

  list(labels: Record<string, string>): Promise<BoxInfo[]> {
    return this.#registry.list(labels);
  }

  /** Finishes whatever was left half done of a box. Null if that was its removal. */
  settle(stored: Stored): Promise<BoxInfo | null> {
    return this.#registry.settle(stored);
  }

  async inspect(box: BoxRef): Promise<BoxInfo> {
    const record = await this.#recordOf(box);
    const seen = record && (await this.#registry.look(record));
    if (!seen || (await this.#wentDuringLook(box, seen))) return this.#registry.farewell(box);
    return describe(record, seen);
  }

  /** A box that has just been removed looks like one that has never booted. */
  async #wentDuringLook(box: BoxRef, seen: Sighting): Promise<boolean> {
    return seen.kind === "none" && !(await this.#recordOf(box));
  }

  /** Null once the box has been removed, which is finished here if it is under way. */
  async #recordOf(box: BoxRef): Promise<BoxRecord | null> {
    const stored = await this.#registry.read(box);
    if (stored?.record.intent.wanted !== "removed") return stored?.record ?? null;
    await this.#registry.erase(stored);
    return null;
  }

  prepare(box: BoxRef, { detach = box.spec.detach, generation }: BootOptions): Promise<number> {
    return this.#track(this.#booter.bringUp(box, detach, generation));
  }

  async start(box: BoxRef, options: BootOptions): Promise<number> {
    const prepared = this.#lookout.preparedGeneration(box.id);
    if (prepared !== undefined && (await this.#hasRun(box, prepared))) return prepared;
    return this.#runMain(box, await this.prepare(box, options));
  }

  async #tellToStart(box: BoxRef, generation: number): Promise<boolean> {
    const connection = await this.#lookout.connect(box.id, generation);
    if (!connection) return false;
    const spec = await this.currentSpec(box);
    if (connection.state?.phase === Phase.prepared) {
      await this.#networks.enact({ ...box, spec }, connection).catch(async (error) => {
        await this.#driver.kill(box.id, generation);
        throw new HoldfastError("boot_failed", `Box ${quoted(box.name)} did not start. ${errorMessage(error)}`, {
          cause: error,
        });
      });
      await this.#tenancy?.onStarting(box, generation);
    }
    const state = await connection.start(mainCommand(spec)).catch(nullIfLost);
    if (state?.paused) throw pausedError(box.name, "start");
    return !!state?.startedAt;
  }

  /** Starts that generation's main command. False if its keeper has ended without. */
  async #hasRun(box: BoxRef, generation: number): Promise<boolean> {
    if (await this.#tellToStart(box, generation)) return true;
    // It may have run to its end already, on someone else's word.
    const seen = await this.#lookout.look(box.id);
    return seen.generation !== generation || (seen.kind === "ended" && !!seen.ending.startedAt);
  }

  async #runMain(box: BoxRef, generation: number): Promise<number> {
    if (await this.#hasRun(box, generation)) return generation;
    throw new HoldfastError("not_running", `Box ${quoted(box.name)} ended before its command ran. Start it again.`);
  }

  // The next generation is recorded first, so that nobody sweeps an autoRemove box away between the two.
  async restart(box: BoxRef, graceMs: number, options: BootOptions): Promise<number> {
    let next = { generation: 0, detach: false };
    const seen = await this.#intend(box, (intent, { kind, generation }) => {
      // One that is up keeps its hold on life, unless the caller asks for more.
      const detach = options.detach ?? (box.spec.detach || (kind === "live" && intent.detach));
      next = { generation: Math.max(intent.generation, generation + 1), detach };
      return { wanted: "up", ...next };
    });
    await this.#halt(box, seen, graceMs);
    return this.#runMain(box, await this.#track(this.#booter.bringUp(box, next.detach, next.generation)));
  }

  async stop(box: BoxRef, graceMs: number): Promise<number | null> {
    if (box.spec.autoRemove && !(await this.#recordOf(box))) return null;
    const seen = await this.#intend(box, (intent, { kind, generation }) => {
      const over = kind !== "live" && kind !== "unknown" && generation >= intent.generation;
      return intent.wanted === "up" && !over ? { ...intent, wanted: "stopped", graceMs } : null;
    });
    const stopped = await this.#halt(box, seen, graceMs);
    if (box.spec.autoRemove) await this.#registry.sweep(box, await this.#lookout.look(box.id));
    return stopped ? seen.generation : null;
  }

  /** Records what `decide` asks for, if anything, and returns the sighting that it went by. */
  async #intend(box: BoxRef, decide: (intent: Intent, seen: Sighting) => Intent | null): Promise<Sighting> {
    for (;;) {
      const stored = await this.#registry.load(box);
      const seen = await this.#registry.look(stored.record);
      if (seen.kind === "unknown" && !seen.silent) throw unknownError(box.name, seen.problem);
      // After a stall, the record may be older than what is seen, and what it wanted stopped is long gone.
      const isNewer = seen.generation > stored.record.intent.generation;
      if (isNewer && (await this.#registry.load(box)).revision !== stored.revision) continue;
      const intent = decide(stored.record.intent, seen);
      if (!intent || (await this.#registry.intend(stored, intent))) return seen;
    }
  }

  /** Returns whether it was this that ended the box. */
  async #halt({ id }: BoxRef, seen: Sighting, graceMs: number): Promise<boolean> {
    if (seen.kind === "none" || seen.kind === "ended") return false;
    if (seen.kind === "live") {
      const stopping = async () => {
        const connection = await this.#lookout.connect(id, seen.generation);
        const asked = await connection?.stop(graceMs).catch(nullIfLost);
        return { stopped: asked?.reason === "stopped", saidItEnded: !!(await connection?.ended()) };
      };
      // A guest's keeper can refuse, or hang up, and run on.
      const told = await within(graceMs + STOP_OVERRUN_MS, stopping()).catch((error) =>
        errorCode(error) === "closed" ? Promise.reject(error) : undefined,
      );
      if (told && ((await this.#registry.hasLeft(id, seen.generation)) || told.saidItEnded)) return told.stopped;
    }
    await this.#driver.kill(id, seen.generation);
    return true;
  }

  async kill(box: BoxRef): Promise<void> {
    const { record } = await this.#registry.load(box);
    await this.#driver.kill(box.id, record.intent.generation);
    await this.#registry.sweep(box, await this.#lookout.look(box.id));
  }

  async wait(box: BoxRef, signal: AbortSignal | undefined): Promise<BoxInfo> {
    for (;;) {
      signal?.throwIfAborted();
      const record = await this.#recordOf(box);
      if (!record) return this.#registry.farewell(box);
      const seen = await stayingAlive(abortable(this.#untilEnded(record), signal));
      if (await this.#wentDuringLook(box, seen)) return this.#registry.farewell(box);
      const info = describe(record, seen);
      if (info.status === "stopped") {
        if (!(await this.#registry.sweep(box, seen))) await this.#registry.hasLeft(box.id, seen.generation);
        return info;
      }
      if (seen.kind === "unknown" && !seen.silent) throw unknownError(box.name, seen.problem);
      await sleep(UNSTARTED_POLL_MS);
      if (this.#closed) throw closedError();
    }
  }

  /** Waits only for a box that is up. */
  async #untilEnded(record: BoxRecord): Promise<Sighting> {
    const seen = await this.#registry.look(record);
    if (seen.kind !== "live") return seen;
    const last = await seen.connection.ended();
    if (last) return this.#lookout.endIn(record.id, last);
    const after = await this.#lookout.look(record.id);
    // If it has been removed or has booted again, the record of the kill is gone.
    return after.kind === "unknown" || after.generation === seen.generation ? after : unrecordedEnd(seen.generation);
  }

  async remove(box: BoxRef, force: boolean): Promise<void> {
    for (let stored = await this.#registry.read(box); stored; stored = await this.#registry.read(box)) {
      if (!force && stored.record.intent.wanted !== "removed") {
        const seen = await this.#registry.look(stored.record);
        if (seen.kind === "unknown") throw unknownError(box.name, seen.problem);
        if (seen.kind === "live" && seen.state.phase !== Phase.prepared) {
          throw new HoldfastError(
            "running",
            `Box ${quoted(box.name)} is ${seen.state.paused ? "paused" : "running"}. Stop it first, or force the removal.`,
          );
        }
      }
      if (await this.#registry.erase(stored)) break;
    }
    this.#owned.delete(box.id);
  }

  removeDamaged(nameOrId: string): Promise<boolean> {
    return this.#registry.eraseDamaged(nameOrId);
  }

  async currentSpec(box: BoxRef): Promise<BoxSpec> {
    return ((await this.#registry.read(box))?.record ?? box).spec;
  }

  /** For what a box goes by at its next exec or boot. */
  async respecify(box: Named, change: (spec: BoxSpec) => BoxSpec): Promise<void> {
    await this.#registry.respecify(box, change);
  }

  async setPaused({ id }: BoxRef, generation: number, paused: boolean): Promise<boolean> {
    const keeper = await this.#lookout.connect(id, generation);
    return !!(await (paused ? keeper?.pause() : keeper?.resume())?.catch(nullIfEnding));
  }

  async wasIdled(): Promise<boolean> {
    return false;
  }

  async changeTerms(): Promise<BoxInfo> {
    throw noGatewayError();
  }

  traitsOf({ spec }: BoxRef): Traits {
    return { cwd: spec.cwd, isJob: isJob(spec), sharedFolders: writableSources(spec) };
  }

  async commandFor(box: BoxRef, argv: readonly string[], wish: ExecWish): Promise<Command> {
    const spec = await this.currentSpec(box);
    const user =
      wish.user === undefined ? undefined : await accountIn(spec, await this.leaseFiles(box), wish.user, wish.signal);
    return execCommand(spec, argv, { ...wish, user });
  }

  async workerFor(box: BoxRef, program: Command["program"], words: readonly string[]): Promise<Command> {
    return { ...workerCommand(await this.currentSpec(box), program, ""), argv: words };
  }

  changeNetwork(box: BoxRef, change: NetworkChange | ReachChange): Promise<void> {
    return this.#track(this.#networks.change(box, change));
  }

  /** For a change that was stored by someone who may have died before its keeper was told. */
  async announceNetwork(box: BoxRef, generation: number): Promise<void> {
    const keeper = box.spec.network && (await this.#lookout.connect(box.id, generation));
    if (keeper) await this.#networks.announce(box, keeper);
  }

  events(box: BoxRef, follow: boolean, signal: AbortSignal | undefined): AsyncGenerator<NetworkEvent> {
    const isOver = async () => {
      const record = follow && !this.#closed && (await this.#recordOf(box));
      return !record || describe(record, await this.#registry.look(record)).status === "stopped";
    };
    return this.#networks.events(box, isOver, signal);
  }

  route({ id }: BoxRef, generation: number): Route {
    const remains = async (processId: string): Promise<Remains> => {
      const observed = processId === MAIN_PROCESS_ID ? await this.#driver.observe(id) : null;
      if (observed?.generation !== generation) return { exit: killedStatus() };
      const output = await this.#driver.lastOutput(id, generation);
      const ending = observed.ending ?? observed.exited;
      return { exit: ending?.exit ?? killedStatus(), oom: ending?.reason === "oom", output };
    };
    return { holdMs: this.#driver.holdMs, connect: () => this.#lookout.connect(id, generation), remains };
  }

  async leaseFiles(box: BoxRef): Promise<FilesLease> {
    const reached = await this.#booter.reachFiles(box);
    return typeof reached === "number" ? { route: this.route(box, reached), release: async () => {} } : reached;
  }

  /** A stream of the caller's own to that generation's keeper, or null if that has gone. */
  async dial({ id }: BoxRef, generation: number): Promise<Duplex | null> {
    const isThere = async () => (await this.#driver.observe(id))?.generation === generation;
    const stream = await this.#driver.dial(id);
    if (await isThere()) return stream;
    stream?.destroy();
    return null;
  }

  /** Likewise, to a keeper that can serve the box's files. If that is a helper, it goes when the stream closes. */
  dialFiles(box: BoxRef): Promise<Duplex> {
    return this.#booter.dialFiles(box);
  }

  /** Answers a keeper's call for a supervisor. */
  supervise(box: Named): void {
    this.#networks.supervise(box);
  }

  /** Resolves when the boxes that are supervised here go by what their tenancy says now. */
  reloadCharters(): Promise<void> {
    return this.#networks.reload();
  }

  #onBoot(box: BoxRef, generation: number, detach: boolean): void {
    const ownership = { box, generation };
    if (detach || !this.#owns) this.#owned.delete(box.id);
    else this.#owned.set(box.id, ownership);
    const tidy = async () => {
      // If this fails, the next client to list or get the box sweeps it.
      if (box.spec.autoRemove) await this.#registry.sweep(box, await this.#lookout.look(box.id)).catch(ignore);
      if (this.#owned.get(box.id) === ownership) this.#owned.delete(box.id);
    };
    this.#driver.watch(box.id, generation).then(tidy).catch(ignore);
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#underWay.add(work);
    return work.finally(() => this.#underWay.delete(work));
  }

  async release(box: BoxRef): Promise<void> {
    const generation = this.#owned.get(box.id)?.generation;
    const intent = generation === undefined ? undefined : (await this.#registry.read(box))?.record.intent;
    // Someone else may have started it since.
    if (!intent || (intent.generation !== generation && !intent.bootFailure)) return;
    try {
      if (generation === 0 || intent.wanted === "removed") await this.remove(box, true);
      else await this.stop(box, CLOSE_GRACE_MS);
    } catch (error) {
      if (errorCode(error) !== "not_found") throw error;
    }
  }

  async close(): Promise<void> {
    const reason = closedError();
    this.contents.close(reason);
    await this.#booter.closeHelpers(reason); // first, since a boot may be waiting for one to go
    await Promise.allSettled(this.#underWay);
    const failures: unknown[] = [];
    await mapLimited([...this.#owned.values()], 8 * BOXES_AT_ONCE, ({ box }) =>
      this.release(box).catch((error) => failures.push(error)),
    );
    await this.#networks.close();
    this.#closed = true;
    this.#lookout.close(reason);
    if (failures.length > 0) throw failures[0];
  }
}
