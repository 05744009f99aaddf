// Records new boxes. What they are made from, and what can be made of them, is each kind of site's own.
import { setMaxListeners } from "node:events";
import type { ImageInfo, Images } from "../api/images.ts";
import type { ApplyResult, Diff } from "../api/review.ts";
import type { Volumes } from "../api/volumes.ts";
import { ignore } from "../support/async.ts";
import { randomId, unforeseeableId } from "../support/text.ts";
import type { BoxRef, Contents } from "./backend.ts";
import type { Driver } from "./driver.ts";
import type { Networks } from "./network/networks.ts";
import { withOwner } from "./ownership.ts";
import { defaultName, type Registry } from "./registry.ts";
import type { ApplyRequest, DiffRequest } from "./review/options.ts";
import type { BoxSpec, CreateRequest, ForkRequest, SnapshotRequest } from "./spec.ts";
import type { Stillness } from "./stillness.ts";
import type { BoxRecord } from "./store.ts";

/** What this needs of the lifecycle. */
export interface Life {
  registry: Registry;
  networks: Networks;
  warn(message: string): void;
  /** Closing the runtime waits for such work. */
  track<T>(work: Promise<T>): Promise<T>;
  onCreate(box: BoxRef): void;
  stillnessOf(box: BoxRef): Stillness;
}

export abstract class SiteContents implements Contents<BoxRef> {
  protected readonly life: Life;
  readonly #driver: Driver;
  /** One for each call: Node 20 keeps a trace of every signal that was ever derived from one that lasts. */
  readonly #underWay = new Set<AbortController>();
  #closedWith: Error | undefined;

  constructor(driver: Driver, life: Life) {
    this.#driver = driver;
    this.life = life;
  }

  abstract images(): Promise<Images>;
  abstract volumes(): Promise<Volumes>;
  abstract snapshot(box: BoxRef, name: string | null, request: SnapshotRequest): Promise<ImageInfo>;
  abstract fork(box: BoxRef, requests: ForkRequest[], signal: AbortSignal | undefined): Promise<BoxRef[]>;
  abstract diff(box: BoxRef, request: DiffRequest): Promise<Diff>;
  abstract apply(box: BoxRef, request: ApplyRequest): Promise<ApplyResult>;

  protected abstract resolve(request: CreateRequest, adjust: (spec: BoxSpec) => BoxSpec): Promise<BoxSpec>;
  /** Makes what a box needs besides its record, which is stored by then. */
  protected abstract provide(box: BoxRef, origin: BoxRef | undefined): Promise<void>;

  /** Pulls, pushes and snapshots that are under way fail with `reason`. */
  close(reason: Error): void {
    this.#closedWith ??= reason;
    for (const closing of this.#underWay) closing.abort(reason);
  }

  /** `adjust` gives the box what no option can. */
  create(request: CreateRequest, adjust = (spec: BoxSpec) => spec): Promise<BoxRef> {
    return this.untilClosed(request.signal, async (signal) =>
      this.add(await this.resolve({ ...request, signal }, adjust), request.name),
    );
  }

  protected untilClosed<T>(given: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    given?.throwIfAborted();
    const closing = new AbortController();
    setMaxListeners(0, closing.signal); // each of its parts that is under way listens
    if (this.#closedWith) closing.abort(this.#closedWith);
    this.#underWay.add(closing);
    const working = work(given ? AbortSignal.any([given, closing.signal]) : closing.signal);
    return this.life.track(working.finally(() => this.#underWay.delete(closing)));
  }

  protected async add(spec: BoxSpec, name: string | undefined, origin?: BoxRef): Promise<BoxRef> {
    const { registry, networks, onCreate } = this.life;
    await this.#driver.admit(spec);
    // Whoever knows a sandbox's id can reach its public ports.
    const id = spec.hosted ? unforeseeableId() : randomId();
    const record: BoxRecord = {
      id,
      scope: registry.scope,
      name: name ?? defaultName(id),
      createdAt: new Date().toISOString(),
      spec,
      intent: withOwner(spec, { wanted: "created", generation: 0, detach: spec.detach }),
    };
    await registry.add(record);
    try {
      await this.provide(record, origin);
    } catch (error) {
      await this.takeBack(record);
      throw error;
    }
    onCreate(record);
    networks.warnOf(record);
    return record;
  }

  protected async takeBack(box: BoxRef): Promise<void> {
    const stored = await this.life.registry.read(box).catch(ignore);
    if (stored) await this.life.registry.erase(stored).catch(ignore);
  }
}
