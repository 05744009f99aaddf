// An org's volumes, as PersistentVolumeClaims.
import type { V1PersistentVolumeClaim } from "@kubernetes/client-node";
import { HoldfastError } from "../../../api/errors.ts";
import type { VolumeInfo, VolumeOptions, Volumes } from "../../../api/volumes.ts";
import { ignore } from "../../../support/async.ts";
import { formatSize } from "../../../support/sizes.ts";
import { quoted } from "../../../support/text.ts";
import type { BoxRecord } from "../../store.ts";
import { missingError } from "../../volumes/record.ts";
import { checkUnused, usersByVolume } from "../../volumes/users.ts";
import { CLAIMS, nullIfStatus } from "./api.ts";
import type { Cluster } from "./cluster.ts";
import { Annotation, claimName, Label, labelValue, OBJECT_VERSION, ownLabels, selectorOf } from "./names.ts";

// A claim that has been deleted stays until the last Pod that had it has gone.
const LEAVING_PATIENCE_MS = 60_000;
const UNITS: Record<string, number> = { k: 1, M: 2, G: 3, T: 4, P: 5, Ki: 1, Mi: 2, Gi: 3, Ti: 4, Pi: 5 };

function bytesIn(quantity = ""): number {
  const [, count, unit = ""] = /^([\d.e+]+?)([kMGTP]|[KMGTP]i)?$/.exec(quantity) ?? [];
  return Number(count) * (unit.endsWith("i") ? 1024 : 1000) ** (UNITS[unit] ?? 0);
}

function describe({ metadata, spec }: V1PersistentVolumeClaim, users: Map<string, string[]>): VolumeInfo {
  const name = metadata?.annotations?.[Annotation.name] ?? "";
  const createdAt = new Date(metadata?.creationTimestamp ?? 0).toISOString();
  return { name, size: bytesIn(spec?.resources?.requests?.storage), usedBy: users.get(name) ?? [], createdAt };
}

function refuseArchive(): never {
  const wayOut = "Mount it in a box, and use `holdfast cp`";
  throw new HoldfastError("unsupported", `A volume in a cluster cannot be exported or imported. ${wayOut}.`);
}

export class Claims implements Volumes {
  readonly #cluster: Cluster;
  readonly #orgId: string;
  readonly #users: { boxes(): Promise<BoxRecord[]> };
  readonly export = refuseArchive;
  readonly import = refuseArchive;

  constructor(cluster: Cluster, orgId: string, boxes: () => Promise<BoxRecord[]>) {
    this.#cluster = cluster;
    this.#orgId = orgId;
    this.#users = { boxes };
  }

  async has(name: string): Promise<boolean> {
    return !!(await this.#find(name));
  }

  /** Without `usedBy`, for which every box's record is read. */
  async make(name: string, size?: number): Promise<V1PersistentVolumeClaim> {
    const { api, settings } = this.#cluster;
    const metadata = {
      name: claimName(this.#orgId, name),
      labels: { ...this.#labels(), [Label.name]: labelValue(name) },
      annotations: { [Annotation.version]: OBJECT_VERSION, [Annotation.name]: name },
    };
    const spec = {
      accessModes: [settings.accessMode],
      storageClassName: settings.storageClassName ?? undefined,
      resources: { requests: { storage: `${size ?? settings.volumeBytes}` } },
    };
    // A quota is asked before the name is, and would refuse one that is there already.
    const old = await api.get<V1PersistentVolumeClaim>(CLAIMS, metadata.name);
    if (old?.metadata?.deletionTimestamp) await this.#outlast(old);
    else if (old) return old;
    const made = await api.create<V1PersistentVolumeClaim>(CLAIMS, { metadata, spec }).catch(nullIfStatus(409));
    const claim = made ?? (await this.#find(name));
    if (claim) return claim;
    throw new HoldfastError("unavailable", `An older volume ${quoted(name)} is still being removed. Try again.`);
  }

  async create(name: string, { size }: VolumeOptions = {}): Promise<VolumeInfo> {
    const info = describe(await this.make(name, size as number | undefined), await usersByVolume(this.#users));
    if (size === undefined || size === info.size) return info;
    const wayOut = "Its operator can enlarge its claim";
    throw new HoldfastError(
      "already_exists",
      `The volume ${quoted(name)} exists, with a size of ${formatSize(info.size ?? 0)}. ${wayOut}.`,
    );
  }

  async list(): Promise<VolumeInfo[]> {
    const [users, infos] = [await usersByVolume(this.#users), [] as VolumeInfo[]];
    await this.#cluster.api.list<V1PersistentVolumeClaim>(
      CLAIMS,
      { labelSelector: selectorOf(this.#labels()) },
      (claim) => {
        if (!claim.metadata?.deletionTimestamp) infos.push(describe(claim, users));
      },
    );
    return infos.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async get(name: string): Promise<VolumeInfo | null> {
    const claim = await this.#find(name);
    return claim && describe(claim, await usersByVolume(this.#users));
  }

  async remove(name: string): Promise<void> {
    const { metadata } = (await this.#find(name)) ?? {};
    if (!metadata?.name || !metadata.uid) throw missingError(name);
    await checkUnused(this.#users, name, `remove the volume ${quoted(name)}`);
    await this.#cluster.api.remove(CLAIMS, metadata.name, metadata.uid);
  }

  #labels(): Record<string, string> {
    return { ...ownLabels(this.#cluster.settings.instance, "volume"), [Label.org]: this.#orgId };
  }

  async #find(name: string): Promise<V1PersistentVolumeClaim | null> {
    const claim = await this.#cluster.api.get<V1PersistentVolumeClaim>(CLAIMS, claimName(this.#orgId, name));
    return claim?.metadata?.deletionTimestamp ? null : claim;
  }

  async #outlast({ metadata = {} }: V1PersistentVolumeClaim): Promise<void> {
    const over = new AbortController();
    const timer = setTimeout(() => over.abort(), LEAVING_PATIENCE_MS);
    const query = { fieldSelector: `metadata.name=${metadata.name}`, resourceVersion: metadata.resourceVersion ?? "" };
    await this.#cluster.api
      .watch(CLAIMS, query, (type) => type === "DELETED" && over.abort(), over.signal)
      .catch(ignore);
    clearTimeout(timer);
  }
}
