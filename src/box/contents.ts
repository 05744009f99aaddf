// Makes boxes from images, volumes and other boxes, and makes images and patches of them. Most of that is loaded on demand.
import { setMaxListeners } from "node:events";
import type { ImageInfo, Images } from "../api/images.ts";
import type { ApplyResult, Diff } from "../api/review.ts";
import type { Volumes } from "../api/volumes.ts";
import type { SystemImage } from "../image/system/system.ts";
import { eachUntilFailure, ignore, mapLimited } from "../support/async.ts";
import { randomId } from "../support/text.ts";
import type { BoxRef, Contents } from "./backend.ts";
import { loadImaging, loadReviewing, loadStoring } from "./bundles/load.ts";
import { checkFreeDisk } from "./disk-floor.ts";
import { forkSpec } from "./forks.ts";
import type { HomeAccess } from "./home-access.ts";
import { subordinateIdsFor } from "./images/identity.ts";
import { Shelf } from "./images/shelf.ts";
import type { Networks } from "./network/networks.ts";
import { provide } from "./provisions.ts";
import { BOXES_AT_ONCE, defaultName, type Registry } from "./registry.ts";
import { resolveSpec } from "./resolve.ts";
import type { ApplyRequest, DiffRequest } from "./review/options.ts";
import type { Site } from "./site.ts";
import { type BoxSpec, type CreateRequest, type ForkRequest, isUnderReview, type SnapshotRequest } from "./spec.ts";
import type { Stillness } from "./stillness.ts";
import type { BoxRecord } from "./store.ts";

/** What this needs of the lifecycle. */
export interface Life {
  warn(message: string): void;
  /** Closing the runtime waits for such work. */
  track<T>(work: Promise<T>): Promise<T>;
  onCreate(box: BoxRef): void;
  stillnessOf(box: BoxRef): Stillness;
}

export class LocalContents implements Contents<BoxRef> {
  readonly #system: SystemImage | undefined;
  readonly access: HomeAccess;
  readonly #shelf: Shelf;
  readonly #closing = new AbortController();
  readonly #registry: Registry;
  readonly #networks: Networks;
  readonly #life: Life;

  constructor({ home, keeper, driver, tenancy }: Site, registry: Registry, networks: Networks, life: Life) {
    this.#system = tenancy?.system;
    const { registries, admitVolume } = tenancy ?? {};
    this.access = { home, keeper, driver, registries, admitVolume, boxes: () => registry.records(), warn: life.warn };
    this.#shelf = new Shelf(this.access);
    this.#registry = registry;
    this.#networks = networks;
    this.#life = life;
    setMaxListeners(0, this.#closing.signal); // every create that is under way listens
  }

  /** Pulls, pushes and snapshots that are under way fail with `reason`. */
  close(reason: Error): void {
    this.#closing.abort(reason);
  }

  #untilClosed<T>(given: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    given?.throwIfAborted();
    return this.#life.track(work(given ? AbortSignal.any([given, this.#closing.signal]) : this.#closing.signal));
  }

  /** `adjust` gives the box what no option can. */
  create(request: CreateRequest, adjust = (spec: BoxSpec) => spec): Promise<BoxRef> {
    return this.#untilClosed(request.signal, async (signal) => {
      const { home, driver } = this.access;
      checkFreeDisk(home, "create a box");
      const plain = adjust(await resolveSpec(this.#shelf, { ...request, signal }, this.#system));
      const spec = await this.#networks.resolve(plain, request);
      // A policy may have changed the user.
      return this.#add(spec.system ? spec : { ...spec, ids: subordinateIdsFor(driver, spec.user) }, request.name);
    });
  }

  async #add(spec: BoxSpec, name: string | undefined, origin?: BoxRef): Promise<BoxRef> {
    await this.access.driver.admit(spec);
    const id = randomId();
    const record: BoxRecord = {
      id,
      scope: this.#registry.scope,
      name: name ?? defaultName(id),
      createdAt: new Date().toISOString(),
      spec,
      intent: { wanted: "created", generation: 0, detach: spec.detach },
    };
    await this.#registry.add(record);
    try {
      if (spec.image) await this.#shelf.confirm(spec.image);
      await provide(this.access, record, origin);
    } catch (error) {
      await this.#takeBack(record);
      throw error;
    }
    this.#life.onCreate(record);
    this.#networks.warnOf(record);
    return record;
  }

  async #takeBack(box: BoxRef): Promise<void> {
    const stored = await this.#registry.read(box).catch(ignore);
    if (stored) await this.#registry.erase(stored).catch(ignore);
  }

  async images(): Promise<Images> {
    const images = await this.#shelf.images();
    return {
      pull: (name, options) =>
        this.#untilClosed(options?.signal, (signal) => images.pull(name, { ...options, signal })),
      push: (name, options) =>
        this.#untilClosed(options?.signal, (signal) => images.push(name, { ...options, signal })),
      list: () => images.list(),
      get: (image) => images.get(image),
      tag: (image, name) => images.tag(image, name),
      remove: (image, options) => images.remove(image, options),
      prune: (options) => images.prune(options),
    };
  }

  async volumes(): Promise<Volumes> {
    return (await loadStoring()).openVolumes(this.access);
  }

  snapshot(box: BoxRef, name: string | null, request: SnapshotRequest): Promise<ImageInfo> {
    return this.#untilClosed(request.signal, async (signal) => {
      const { record } = await this.#registry.load(box);
      const { snapshot } = await loadImaging();
      return snapshot(this.access, record, name, { ...request, signal }, this.#life.stillnessOf(box));
    });
  }

  fork(box: BoxRef, requests: ForkRequest[], given: AbortSignal | undefined): Promise<BoxRef[]> {
    return this.#untilClosed(given, async (signal) => {
      const { record: origin } = await this.#registry.load(box);
      const { withForkImage } = await loadImaging();
      const forks: BoxRef[] = [];
      let digest = "";
      const add = async ([index, request]: [number, ForkRequest]) => {
        signal.throwIfAborted();
        forks[index] = await this.#add(forkSpec(origin.spec, digest, request), request.name, forks[0] ?? origin);
      };
      const addFirst = (still: Stillness) =>
        withForkImage(this.access, origin, { still, signal }, (made) => {
          digest = made;
          return add([0, requests[0] ?? {}]);
        });
      try {
        const still = this.#life.stillnessOf(box);
        // The changes for review have to be of the same moment as the rest.
        await (isUnderReview(origin.spec)
          ? still((standstill) => addFirst((work) => work(standstill)))
          : addFirst(still));
        await eachUntilFailure([...requests.entries()].slice(1), BOXES_AT_ONCE, add);
      } catch (error) {
        await mapLimited(Object.values(forks), BOXES_AT_ONCE, (fork) => this.#takeBack(fork));
        throw error;
      }
      return forks;
    });
  }

  async diff(box: BoxRef, request: DiffRequest): Promise<Diff> {
    const { record } = await this.#registry.load(box);
    return (await loadReviewing()).diff(this.access, record, request, this.#life.stillnessOf(box));
  }

  async apply(box: BoxRef, request: ApplyRequest): Promise<ApplyResult> {
    const { record } = await this.#registry.load(box);
    return this.#life.track((await loadReviewing()).apply(this.access, record, request, this.#life.stillnessOf(box)));
  }
}
