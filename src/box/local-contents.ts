// Makes boxes from a home's images, volumes and other boxes, and makes images and patches of them. Most of that is loaded
// on demand.
import type { ImageInfo, Images } from "../api/images.ts";
import type { ApplyResult, Diff } from "../api/review.ts";
import type { Volumes } from "../api/volumes.ts";
import type { SystemImage } from "../image/system/system.ts";
import { eachUntilFailure, mapLimited } from "../support/async.ts";
import type { BoxRef } from "./backend.ts";
import { loadImaging, loadReviewing, loadStoring } from "./bundles/load.ts";
import { type Life, SiteContents } from "./contents.ts";
import { checkFreeDisk } from "./disk-floor.ts";
import { forkSpec } from "./forks.ts";
import type { HomeAccess } from "./home-access.ts";
import { subordinateIdsFor } from "./images/identity.ts";
import { Shelf } from "./images/shelf.ts";
import { provide } from "./provisions.ts";
import { BOXES_AT_ONCE } from "./registry.ts";
import { localRoot, resolveSpec } from "./resolve.ts";
import type { ApplyRequest, DiffRequest } from "./review/options.ts";
import { type BoxSpec, type CreateRequest, type ForkRequest, isUnderReview, type SnapshotRequest } from "./spec.ts";
import type { Stillness } from "./stillness.ts";

export class LocalContents extends SiteContents {
  readonly access: HomeAccess;
  readonly #system: SystemImage | undefined;
  readonly #shelf: Shelf;

  /** `system` is for boxes that are not for this machine's user. */
  constructor(home: Omit<HomeAccess, "boxes" | "warn">, life: Life, system?: SystemImage) {
    super(home.driver, life);
    this.access = { ...home, boxes: () => life.registry.records(), warn: life.warn };
    this.#system = system;
    this.#shelf = new Shelf(this.access);
  }

  protected async resolve(request: CreateRequest, adjust: (spec: BoxSpec) => BoxSpec): Promise<BoxSpec> {
    const { home, driver } = this.access;
    checkFreeDisk(home, "create a box");
    const plain = adjust(await resolveSpec(request, () => localRoot(this.#shelf, request, this.#system)));
    const spec = await this.life.networks.resolve(plain, request);
    // A policy may have changed the user.
    return spec.system ? spec : { ...spec, ids: subordinateIdsFor(driver, spec.user) };
  }

  protected async provide(box: BoxRef, origin: BoxRef | undefined): Promise<void> {
    if (box.spec.image) await this.#shelf.confirm(box.spec.image);
    await provide(this.access, box, origin);
  }

  async images(): Promise<Images> {
    const images = await this.#shelf.images();
    return {
      pull: (name, options) => this.untilClosed(options?.signal, (signal) => images.pull(name, { ...options, signal })),
      push: (name, options) => this.untilClosed(options?.signal, (signal) => images.push(name, { ...options, signal })),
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
    return this.untilClosed(request.signal, async (signal) => {
      const { record } = await this.life.registry.load(box);
      const { snapshot } = await loadImaging();
      return snapshot(this.access, record, name, { ...request, signal }, this.life.stillnessOf(box));
    });
  }

  fork(box: BoxRef, requests: ForkRequest[], given: AbortSignal | undefined): Promise<BoxRef[]> {
    return this.untilClosed(given, async (signal) => {
      const { record: origin } = await this.life.registry.load(box);
      const { withForkImage } = await loadImaging();
      const forks: BoxRef[] = [];
      let digest = "";
      const add = async ([index, request]: [number, ForkRequest]) => {
        signal.throwIfAborted();
        forks[index] = await this.add(forkSpec(origin.spec, digest, request), request.name, forks[0] ?? origin);
      };
      const addFirst = (still: Stillness) =>
        withForkImage(this.access, origin, { still, signal }, (made) => {
          digest = made;
          return add([0, requests[0] ?? {}]);
        });
      try {
        const still = this.life.stillnessOf(box);
        // The changes for review have to be of the same moment as the rest.
        await (isUnderReview(origin.spec)
          ? still((standstill) => addFirst((work) => work(standstill)))
          : addFirst(still));
        await eachUntilFailure([...requests.entries()].slice(1), BOXES_AT_ONCE, add);
      } catch (error) {
        await mapLimited(Object.values(forks), BOXES_AT_ONCE, (fork) => this.takeBack(fork));
        throw error;
      }
      return forks;
    });
  }

  async diff(box: BoxRef, request: DiffRequest): Promise<Diff> {
    const { record } = await this.life.registry.load(box);
    return (await loadReviewing()).diff(this.access, record, request, this.life.stillnessOf(box));
  }

  async apply(box: BoxRef, request: ApplyRequest): Promise<ApplyResult> {
    const { record } = await this.life.registry.load(box);
    return this.life.track((await loadReviewing()).apply(this.access, record, request, this.life.stillnessOf(box)));
  }
}
