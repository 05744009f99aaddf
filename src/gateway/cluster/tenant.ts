// An org in a cluster. Its home lasts no longer than the gateway's Pod, so nothing in it matters.
import type { Images } from "../../api/images.ts";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import { Claims } from "../../box/drivers/kubernetes/claims.ts";
import type { Cluster } from "../../box/drivers/kubernetes/cluster.ts";
import { PodContents } from "../../box/drivers/kubernetes/contents.ts";
import { KubernetesDriver } from "../../box/drivers/kubernetes/driver.ts";
import { ImageFinder, NO_IMAGES } from "../../box/drivers/kubernetes/images.ts";
import type { Learn } from "../../box/drivers/kubernetes/starter.ts";
import { localAccess } from "../../box/images/access.ts";
import { Lifecycle } from "../../box/lifecycle.ts";
import { lendKey } from "../../box/network/sealed.ts";
import type { Site } from "../../box/site.ts";
import type { CreateRequest } from "../../box/spec.ts";
import { withRider } from "../../store/boxes.ts";
import { SqlPodLedger } from "../../store/pods.ts";
import type { Gateway } from "../gateway.ts";
import { Tenant } from "../orgs/tenant.ts";
import { warn } from "../warnings.ts";

export class ClusterTenant extends Tenant {
  readonly site: Site;
  readonly lifecycle: Lifecycle;
  readonly #cluster: Cluster;

  constructor(gateway: Gateway, cluster: Cluster, orgId: string) {
    super(gateway, orgId);
    this.#cluster = cluster;
    lendKey(this.home, gateway.vault.keyFor(`secrets ${orgId}`));
    // It is no part of the call that happens to boot the box.
    const learn: Learn = (box, { user, image }) =>
      withRider({}, () =>
        this.lifecycle.respecify(box, (spec) => ({
          ...spec,
          image,
          user: spec.user.toFind === undefined ? spec.user : user,
        })),
      );
    const driver = new KubernetesDriver(cluster, orgId, new SqlPodLedger(gateway.database), learn);
    const images = new ImageFinder(cluster.settings, { member: this.registries(), operator: localAccess() });
    this.site = this.siteWith(driver, (life) => {
      const claims = new Claims(cluster, orgId, () => life.registry.records());
      return new PodContents(driver, life, { images, claims, admitVolume: (name) => this.admitVolume(name) });
    });
    this.lifecycle = new Lifecycle(this.site, warn);
  }

  async images(): Promise<Images> {
    return NO_IMAGES;
  }

  async withOperatorsImage(request: CreateRequest): Promise<CreateRequest> {
    return { ...request, isOperatorsImage: true };
  }

  volumes(): Promise<Volumes> {
    return this.lifecycle.contents.volumes();
  }

  async allVolumes(): Promise<VolumeInfo[]> {
    return (await this.volumes()).list();
  }

  protected bareVolumes(): Promise<VolumeInfo[]> {
    return this.#unused().list();
  }

  hasVolume(_pool: string, volume: string): Promise<boolean> {
    return this.#unused().has(volume);
  }

  removeHome(_pool: string, volume: string): Promise<void> {
    return this.#unused(() => this.noBoxes()).remove(volume);
  }

  protected presentBoxes(): Map<string, string> {
    const own = this.#cluster.pods.all().filter(({ orgId, deletingAt }) => orgId === this.orgId && deletingAt === null);
    return new Map(own.map(({ boxId, name }) => [boxId, `pod/${name}`]));
  }

  /** For which no box's record is read. */
  #unused(boxes = async (): Promise<never[]> => []): Claims {
    return new Claims(this.#cluster, this.orgId, boxes);
  }
}
