// Makes boxes from images, volumes and other boxes, and makes images and patches of them. Most of that is loaded on demand.
import type { ImageInfo, Images } from "../api/images.ts";
import type { ApplyResult, Diff } from "../api/review.ts";
import type { Volumes } from "../api/volumes.ts";
import { ignore } from "../support/async.ts";
import { randomId } from "../support/text.ts";
import type { BoxRef, Contents } from "./backend.ts";
import { loadReviewing, loadStoring } from "./bundles/load.ts";
import { notYet } from "./check.ts";
import { checkFreeDisk } from "./disk-floor.ts";
import type { HomeAccess } from "./home-access.ts";
import type { Networks } from "./network/networks.ts";
import { provide } from "./provisions.ts";
import { defaultName, type Registry } from "./registry.ts";
import { resolveSpec } from "./resolve.ts";
import type { ApplyRequest, DiffRequest } from "./review/options.ts";
import type { Site } from "./site.ts";
import type { BoxSpec, CreateRequest, ForkRequest, SnapshotRequest } from "./spec.ts";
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

export class LocalContents implements Contents {
  readonly #access: HomeAccess;
  readonly #registry: Registry;
  readonly #networks: Networks;
  readonly #life: Life;

  constructor({ home, keeper, driver }: Site, registry: Registry, networks: Networks, life: Life) {
    this.#access = { home, keeper, driver, boxes: () => registry.records(), warn: life.warn };
    this.#registry = registry;
    this.#networks = networks;
    this.#life = life;
  }

  create(request: CreateRequest): Promise<BoxRef> {
    const creating = async () => {
      checkFreeDisk(this.#access.home, "create a box");
      const spec = await this.#networks.resolve(await resolveSpec(this.#access, request), request);
      return this.#add(spec, request.name);
    };
    return this.#life.track(creating());
  }

  async #add(spec: BoxSpec, name: string | undefined, origin?: BoxRef): Promise<BoxRef> {
    this.#access.driver.admit(spec);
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
      await provide(this.#access, record, origin);
    } catch (error) {
      const stored = await this.#registry.read(record).catch(ignore);
      if (stored) await this.#registry.erase(stored).catch(ignore);
      throw error;
    }
    this.#life.onCreate(record);
    this.#networks.warnOf(record);
    return record;
  }

  async images(): Promise<Images> {
    return notYet(null, "images");
  }

  async volumes(): Promise<Volumes> {
    return (await loadStoring()).openVolumes(this.#access);
  }

  async snapshot(_box: BoxRef, _name: string | null, _request: SnapshotRequest): Promise<ImageInfo> {
    return notYet(null, "snapshot");
  }

  async fork(_box: BoxRef, _requests: ForkRequest[]): Promise<BoxRef[]> {
    return notYet(null, "fork");
  }

  async diff(box: BoxRef, request: DiffRequest): Promise<Diff> {
    const { record } = await this.#registry.load(box);
    return (await loadReviewing()).diff(this.#access, record, request, this.#life.stillnessOf(box));
  }

  async apply(box: BoxRef, request: ApplyRequest): Promise<ApplyResult> {
    const { record } = await this.#registry.load(box);
    return this.#life.track((await loadReviewing()).apply(this.#access, record, request, this.#life.stillnessOf(box)));
  }
}
