// Finds the images of new boxes. For one that is here, that takes two small reads, no lock and none of the pulling code.
import { existsSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { parseImageName } from "../../image/reference.ts";
import { Catalog, type ImageRecord } from "../../image/store/catalog.ts";
import { digestPrefixIn, type FoundImage, findImage, isCurrent } from "../../image/store/find.ts";
import { quoted } from "../../support/text.ts";
import { loadImaging } from "../bundles/load.ts";
import type { HomeAccess } from "../home-access.ts";
import type { CreateRequest, ImageUse } from "../spec.ts";
import { idMapFor, likelyUser } from "./identity.ts";
import type { LocalImages } from "./local.ts";
import { missingImage } from "./names.ts";

export interface Taken {
  name: string;
  /** It has its survey, unless the image lies on the system's. */
  record: ImageRecord;
}

export class Shelf {
  readonly #access: HomeAccess;
  readonly #catalog: Catalog;
  #images: Promise<LocalImages> | undefined;

  constructor(access: HomeAccess) {
    this.#access = access;
    this.#catalog = new Catalog(access.home);
  }

  images(): Promise<LocalImages> {
    this.#images ??= loadImaging().then(({ LocalImages }) => new LocalImages(this.#access));
    return this.#images;
  }

  async take(text: string, request: CreateRequest): Promise<Taken> {
    const { record, naming } = await this.#find(text, request);
    const use = { name: naming?.name ?? text.trim(), digest: record.image.manifest.digest };
    if (record.survey || record.image.overSystem) return { name: use.name, record };
    const ids = idMapFor(this.#access.driver, likelyUser(record, request.user));
    await (await loadImaging()).makeStack(this.#access, use, { ids, base: [] });
    return { name: use.name, record: this.#catalog.record(use.digest) ?? record };
  }

  async #find(text: string, { pull = "missing", user, signal, onProgress }: CreateRequest): Promise<FoundImage> {
    const found = findImage(this.#catalog, text);
    if (found && (!found.naming || (pull !== "always" && isCurrent(found)))) return found;
    if (digestPrefixIn(text) || (pull === "never" && parseImageName(text).kind === "registry"))
      throw missingImage(text);
    return (await this.images()).obtain(text, pull === "always", user, { signal, onProgress });
  }

  /** For a box that has just been recorded: from here on its image is safe. See `collect` for the order. */
  async confirm({ name, digest }: ImageUse): Promise<void> {
    const isHere = existsSync(this.#catalog.collectingMark)
      ? await (await this.images()).hasSurvived(digest)
      : this.#catalog.record(digest) !== null;
    if (isHere) return;
    throw new HoldfastError(
      "not_found",
      `The image ${quoted(name)} was removed as the box was being created. Try again.`,
    );
  }
}
