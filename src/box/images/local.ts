// The images of one home, as `runtime.images` and new boxes use them.
import { existsSync, renameSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { ImageInfo, Images, PruneResult, TransferOptions } from "../../api/images.ts";
import type { Image } from "../../image/model.ts";
import { type ImageName, parseImageName } from "../../image/reference.ts";
import type { RegistryAccess } from "../../image/registry/access.ts";
import { pushImage } from "../../image/registry/push.ts";
import type { ImageRecord } from "../../image/store/catalog.ts";
import { type Collected, collect } from "../../image/store/collect.ts";
import { digestPrefixIn, type FoundImage, findImage } from "../../image/store/find.ts";
import { pullImage } from "../../image/store/pull.ts";
import type { ImageStore } from "../../image/store/store.ts";
import { errorMessage, invalid, unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { HomeAccess } from "../home-access.ts";
import { localAccess } from "./access.ts";
import { idMapFor, likelyUser } from "./identity.ts";
import { missingImage, SYSTEM } from "./names.ts";
import { SharedTransfers } from "./shared-transfers.ts";
import { openStore } from "./store.ts";

const MAX_BOXES_NAMED = 10;

export function describeStored(
  { manifest, config, layers, platform, createdAt }: Image,
  name: string | null,
): ImageInfo {
  const size = [manifest, config, ...layers].reduce((sum, blob) => sum + blob.size, 0);
  return { name, digest: manifest.digest, size, layers: layers.length, platform, createdAt };
}

function infoOf({ record, naming }: FoundImage): ImageInfo {
  return describeStored(record.image, naming?.name ?? null);
}

/** For a name that a user gives an image. */
export function ownName(text: string): ImageName {
  const name = parseImageName(text);
  const isFree = text.trim() !== SYSTEM && !digestPrefixIn(text);
  if (name.kind === "registry" && !name.digest && isFree) return name;
  throw invalid(`An image cannot be named ${quoted(text)}, which has a meaning already. Give a name such as "dev:1".`);
}

export class LocalImages implements Images {
  readonly store: ImageStore;
  readonly #access: HomeAccess;
  readonly #pulls = new SharedTransfers<FoundImage>();

  constructor(access: HomeAccess) {
    this.store = openStore(access);
    this.#access = access;
  }

  #registries(): RegistryAccess {
    return this.#access.registries ?? localAccess();
  }

  /** Pulls it, with `refresh` even if it is here. `user` is the one that it is about to be run as. */
  obtain(text: string, refresh: boolean, user: string | undefined, options: TransferOptions): Promise<FoundImage> {
    if (text.trim() === SYSTEM) throw invalid(`"${SYSTEM}" is this machine's own software, and needs no pull.`);
    const name = parseImageName(text);
    const idsFor = (record: ImageRecord) => idMapFor(this.#access.driver, likelyUser(record, user));
    return this.#pulls.join(`${refresh} ${name.text}`, options, (shared) =>
      pullImage(this.store, name, { ...shared, access: this.#registries(), refresh, idsFor, warn: this.#access.warn }),
    );
  }

  /** Waits out whoever is deleting images, and says whether this one is still here. */
  hasSurvived(digest: string): Promise<boolean> {
    const { catalog } = this.store;
    return this.store.using(undefined, async () => {
      unless(["ENOENT"], () => renameSync(catalog.collectingMark, catalog.restingMark)); // left by a crash
      return catalog.record(digest) !== null;
    });
  }

  async pull(name: string, options: TransferOptions = {}): Promise<ImageInfo> {
    return infoOf(await this.obtain(name, true, undefined, options));
  }

  async list(): Promise<ImageInfo[]> {
    const { catalog } = this.store;
    const warnOf = (error: unknown) => this.#access.warn(errorMessage(error));
    const namings = catalog.namings(warnOf).sort((a, b) => (a.name < b.name ? -1 : 1));
    const named = new Set(namings.map(({ digest }) => digest));
    const unnamed = catalog.digests().filter((digest) => !named.has(digest));
    return [...namings, ...unnamed.map((digest) => ({ digest, name: null }))].flatMap(({ digest, name }) => {
      try {
        const record = catalog.record(digest);
        return record ? [describeStored(record.image, name)] : [];
      } catch (error) {
        warnOf(error);
        return [];
      }
    });
  }

  async get(image: string): Promise<ImageInfo | null> {
    const found = findImage(this.store.catalog, image);
    return found && infoOf(found);
  }

  #find(image: string): FoundImage {
    const found = findImage(this.store.catalog, image);
    if (!found) throw missingImage(image);
    return found;
  }

  async tag(image: string, text: string): Promise<ImageInfo> {
    const name = ownName(text);
    return this.store.using(undefined, async () => {
      const found = this.#find(image).record.image;
      await this.store.catalog.giveName(name, found.manifest.digest);
      return describeStored(found, name.short);
    });
  }

  push(image: string, { to, ...options }: TransferOptions & { to?: string } = {}): Promise<string> {
    return this.store.using(options.signal, async () => {
      const { record, naming } = this.#find(image);
      if (record.image.overSystem) {
        throw new HoldfastError(
          "unsupported",
          `${quoted(image)} holds only changes to this machine's own software, and could not run elsewhere. ` +
            "Make the snapshot of a box that was created with an image.",
        );
      }
      const destination = to ?? naming?.name;
      if (destination === undefined)
        throw invalid(`Say where to push ${quoted(image)}, as in "ghcr.io/owner/image:tag".`);
      const how = {
        ...options,
        access: this.#registries(),
        blobs: this.store.blobs,
        from: this.#originOf(record.image),
      };
      return pushImage(record.image, parseImageName(destination), how);
    });
  }

  /** Where an image with the same first layer was pulled from. */
  #originOf({ layers: [first] }: Image): ImageName | null {
    const { catalog } = this.store;
    const kin = catalog
      .namings()
      .find(({ digest, pulled }) => pulled && catalog.record(digest)?.image.layers[0]?.digest === first?.digest);
    return kin ? parseImageName(kin.name) : null;
  }

  async remove(image: string, { force = false }: { force?: boolean } = {}): Promise<void> {
    this.#find(image);
    const { catalog } = this.store;
    await this.#alone(async () => {
      const { record, naming } = this.#find(image);
      const { digest } = record.image.manifest;
      const all = catalog.namings().filter((each) => each.digest === digest);
      if (!naming && all.length > 1 && !force) {
        throw new HoldfastError(
          "in_use",
          `That image has ${all.length} names. Remove them one by one, or force the removal.`,
        );
      }
      if (!force && (!naming || all.length === 1)) await this.#refuseIfUsed(image, digest);
      for (const { name } of naming ? [naming] : all) catalog.removeNaming(parseImageName(name));
      await this.#collect(digest);
    });
  }

  async #refuseIfUsed(image: string, digest: string): Promise<void> {
    const users = (await this.#access.boxes()).filter(({ spec }) => spec.image?.digest === digest);
    if (users.length === 0) return;
    const names = users.slice(0, MAX_BOXES_NAMED).map(({ name }) => quoted(name));
    const more = users.length > names.length ? ` and ${users.length - names.length} more` : "";
    throw new HoldfastError(
      "in_use",
      `The image ${quoted(image)} is used by ${names.join(", ")}${more}. Remove those boxes first, or force the ` +
        "removal, which takes only its name.",
    );
  }

  async prune({ all = false }: { all?: boolean } = {}): Promise<PruneResult> {
    const { catalog } = this.store;
    if (!existsSync(catalog.folder)) return { images: [], freedBytes: 0 };
    return this.#alone(async () => {
      const used = await this.#inUse();
      const dropped = catalog.namings().filter(({ digest, pulled }) => all && pulled && !used.has(digest));
      for (const { name } of dropped) catalog.removeNaming(parseImageName(name));
      const { images, freedBytes } = await this.#collect(undefined);
      const nameOf = ({ manifest }: Image) => dropped.find(({ digest }) => digest === manifest.digest)?.name ?? null;
      return { images: images.map((image) => describeStored(image, nameOf(image))), freedBytes };
    });
  }

  #alone<T>(work: () => Promise<T>): Promise<T> {
    return this.store.alone(() => this.#access.warn("Waiting for a pull, a push or a snapshot to end."), work);
  }

  async #inUse(): Promise<Set<string>> {
    return new Set((await this.#access.boxes()).flatMap(({ spec }) => spec.image?.digest ?? []));
  }

  #collect(only: string | undefined): Promise<Collected> {
    return collect(this.store, { inUse: () => this.#inUse(), only });
  }
}
