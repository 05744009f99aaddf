// An org's boxes, images and volumes, as its gateway has them: in a home of the org's own, or in a cluster.
import { mkdirSync } from "node:fs";
import type { Images } from "../../api/images.ts";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import type { Named } from "../../box/backend.ts";
import { Box } from "../../box/box.ts";
import type { Driver } from "../../box/driver.ts";
import { fencedAccess } from "../../box/images/access/fenced.ts";
import type { Lifecycle } from "../../box/lifecycle.ts";
import type { Site } from "../../box/site.ts";
import type { CreateRequest } from "../../box/spec.ts";
import type { RegistryAccess } from "../../image/registry/access.ts";
import { explained } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { Gateway } from "../gateway.ts";
import { DEFAULT_POOL, isHomeVolume, poolFolder } from "../workspaces/homes.ts";
import { amendCharter, fenceOf } from "./charters.ts";
import { checkRegistry } from "./images.ts";
import { loadOrg, type Org } from "./org.ts";
import { checkImageRoom, checkUncountedVolume } from "./quotas.ts";

export abstract class Tenant {
  abstract readonly site: Site;
  abstract readonly lifecycle: Lifecycle;
  protected readonly gateway: Gateway;
  protected readonly orgId: string;
  protected readonly home: string;

  constructor(gateway: Gateway, orgId: string) {
    [this.gateway, this.orgId] = [gateway, orgId];
    this.home = this.poolHome(DEFAULT_POOL);
    try {
      mkdirSync(this.home, { recursive: true, mode: 0o700 });
    } catch (error) {
      throw explained(`use ${quoted(this.home)}`, error);
    }
  }

  /** As the operator, they have the machine's own credentials, files and network. */
  abstract images(options?: { asOperator?: boolean }): Promise<Images>;
  /** For a request whose image the operator has chosen, and may so have with their own credentials. */
  abstract withOperatorsImage(request: CreateRequest): Promise<CreateRequest>;
  abstract volumes(pool?: string): Promise<Volumes>;
  /** Of every pool. */
  abstract allVolumes(): Promise<VolumeInfo[]>;
  /** One whose record is damaged counts. */
  abstract hasVolume(pool: string, volume: string): Promise<boolean>;
  /** Only its workspace's roots can mount it, so once those are gone no other record matters, damaged or not. */
  abstract removeHome(pool: string, volume: string): Promise<void>;
  /** Like `allVolumes`, but no box's record is read, so none has users. */
  protected abstract bareVolumes(): Promise<VolumeInfo[]>;
  /** Where each box is that has a folder or a Pod, by its id. */
  protected abstract presentBoxes(): Map<string, string>;

  /** Whatever it boots is on no lease. */
  handle(box: Named): Box {
    return new Box(() => this.lifecycle, box, { detach: true });
  }

  async requireImageRoom(org: Org): Promise<void> {
    if (org.settings.quotas.disk !== undefined) checkImageRoom(org, await (await this.images()).list());
  }

  /** What stands in for the org's home, for the volumes in a pool. */
  poolHome(pool: string): string {
    return `${poolFolder(this.gateway.config, pool)}/${this.orgId}`;
  }

  /** The sum of the volumes' sizes. */
  async volumeBytes(): Promise<number> {
    return (await this.bareVolumes()).reduce((sum, { size }) => sum + (size ?? 0), 0);
  }

  /** Where the boxes are that have no record. */
  async strays(): Promise<string[]> {
    // In this order, since a box is recorded before it is anywhere, and until it is nowhere.
    const before = this.presentBoxes();
    const rows = await this.gateway.database
      .selectFrom("boxes")
      .select("id")
      .where("org_id", "=", this.orgId)
      .execute();
    const [known, remaining] = [new Set(rows.map(({ id }) => id)), this.presentBoxes()];
    return [...before].flatMap(([id, place]) => (!known.has(id) && remaining.has(id) ? place : []));
  }

  /** No box stops for it. */
  close(): Promise<void> {
    return this.lifecycle.close();
  }

  protected siteWith(driver: Driver, openContents: Site["openContents"]): Site {
    const { gateway, home, orgId } = this;
    const tenancy: Site["tenancy"] = {
      requiresVm: async () => (await this.#org()).settings.require_vm,
      amend: (charter, box) => amendCharter(gateway, charter, box),
      onStarting: async ({ id }, generation) => gateway.pool?.open({ box_id: id, org_id: orgId, generation }),
    };
    return { home, scope: orgId, store: gateway.store, driver, openContents, tenancy };
  }

  /** As a member reaches them. */
  protected registries(): RegistryAccess {
    return {
      ...fencedAccess(async () => fenceOf(this.gateway, await this.#org())),
      admit: async (registry, direction) => {
        const org = await this.#org();
        checkRegistry(org, registry, direction);
        if (direction === "pull") await this.requireImageRoom(org);
      },
    };
  }

  /** Throws if a volume that is missing may not be made on the way to something else. */
  protected async admitVolume(name: string): Promise<void> {
    const org = await this.#org();
    // A workspace whose home was lost has no other way to a new one.
    if (!isHomeVolume(org, name)) checkUncountedVolume(org, name);
  }

  /** It is asked just before a home is deleted, and fails for a gateway whose turn has passed, as the name may have too. */
  protected async noBoxes(): Promise<never[]> {
    await this.#org();
    return [];
  }

  #org(): Promise<Org> {
    return loadOrg(this.gateway.database, this.orgId);
  }
}
