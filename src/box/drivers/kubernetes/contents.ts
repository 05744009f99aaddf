// What a cluster's boxes are made from: images in registries, and claims. Their files are on no gateway's disk.
import type { Images } from "../../../api/images.ts";
import type { BoxRef } from "../../backend.ts";
import { type Life, SiteContents } from "../../contents.ts";
import type { Driver } from "../../driver.ts";
import { resolveSpec } from "../../resolve.ts";
import type { BoxSpec, CreateRequest } from "../../spec.ts";
import { volumeMounts } from "../../volumes/users.ts";
import { cannot } from "./admission.ts";
import type { Claims } from "./claims.ts";
import { type ImageFinder, NO_IMAGES } from "./images.ts";

export interface Stock {
  images: ImageFinder;
  claims: Claims;
  /** Throws if a volume that is missing may not be made on the way to something else. */
  admitVolume(name: string): Promise<void>;
}

const BUILD_INSTEAD = "Build an image, and push it to a registry";
const COPY_INSTEAD = "Use git in the box, or `holdfast cp`";

export class PodContents extends SiteContents {
  readonly #stock: Stock;

  constructor(driver: Driver, life: Life, stock: Stock) {
    super(driver, life);
    this.#stock = stock;
  }

  protected async resolve(request: CreateRequest, adjust: (spec: BoxSpec) => BoxSpec): Promise<BoxSpec> {
    const plain = await resolveSpec(request, () => this.#stock.images.find(request, this.life.warn));
    return this.life.networks.resolve(adjust(plain), request);
  }

  protected async provide(box: BoxRef): Promise<void> {
    const { claims, admitVolume } = this.#stock;
    for (const volume of new Set(volumeMounts(box).map((mount) => mount.volume))) {
      if (!(await claims.has(volume))) await admitVolume(volume).then(() => claims.make(volume));
    }
  }

  async images(): Promise<Images> {
    return NO_IMAGES;
  }

  async volumes(): Promise<Claims> {
    return this.#stock.claims;
  }

  async snapshot(): Promise<never> {
    throw cannot("snapshots", BUILD_INSTEAD);
  }

  async fork(): Promise<never> {
    throw cannot("forks, which are snapshots", BUILD_INSTEAD);
  }

  async diff(): Promise<never> {
    throw cannot("review", COPY_INSTEAD);
  }

  async apply(): Promise<never> {
    throw cannot("review", COPY_INSTEAD);
  }
}
