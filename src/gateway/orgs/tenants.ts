// Each org has a home of its own within the gateway's, so its names, images, volumes and keys are its alone.
import { closeSync, constants, mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { homedir } from "node:os";
import { dirname } from "node:path";
import type { Images } from "../../api/images.ts";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import type { Named } from "../../box/backend.ts";
import { Box } from "../../box/box.ts";
import { loadImaging, loadStoring } from "../../box/bundles/load.ts";
import { ensureKeeper } from "../../box/drivers/namespace/binary.ts";
import { guestFolderIn, NamespaceDriver } from "../../box/drivers/namespace/driver.ts";
import { BOXES_FOLDER, SUPERVISOR_SOCKET } from "../../box/drivers/namespace/plan.ts";
import type { HomeAccess } from "../../box/home-access.ts";
import { fencedAccess } from "../../box/images/access/fenced.ts";
import { Lifecycle } from "../../box/lifecycle.ts";
import { hear } from "../../box/network/calls.ts";
import type { Site } from "../../box/site.ts";
import type { SystemImage } from "../../image/system/system.ts";
import { removeTree } from "../../keeper/remove.ts";
import { fenceWith } from "../../pool/brief.ts";
import { ignore } from "../../support/async.ts";
import { explained, unless } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { logged } from "../../support/log.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { Gateway } from "../gateway.ts";
import { warn } from "../warnings.ts";
import { DEFAULT_POOL, isHomeVolume, poolFolder } from "../workspaces/homes.ts";
import { amendCharter } from "./charters.ts";
import { checkRegistry } from "./images.ts";
import { loadOrg, type Org } from "./org.ts";
import { checkImageRoom, checkUncountedVolume } from "./quotas.ts";

const NO_BOXES: Partial<HomeAccess> = { boxes: async () => [] };
const USUAL_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/** The machine's own software, and the gateway's Node unless that is in someone's home. Nothing else of its PATH. */
function hostedSystem(): SystemImage {
  const withheld = [...new Set(["/root", "/home", realPath(homedir())])].filter((folder) => folder !== "/");
  const node = dirname(process.execPath);
  const isLent = !USUAL_PATH.includes(node) && !withheld.some((folder) => isWithin(node, folder));
  return {
    caller: { name: "root", uid: 0, gid: 0, home: "/root" },
    path: [...(isLent ? [node] : []), ...USUAL_PATH],
    withheld,
  };
}

/** Through a descriptor, since the path may be too long for a socket. Returns what stops it. */
function listenForKeepers(home: string, onCall: (box: Named) => void): () => void {
  mkdirSync(`${home}/supervisor`, { recursive: true, mode: 0o700 });
  const folder = openSync(`${home}/supervisor`, constants.O_DIRECTORY);
  const path = `/proc/self/fd/${folder}/${SUPERVISOR_SOCKET}`;
  rmSync(path, { force: true });
  const server = createServer((caller) => hear(caller, onCall)).on("error", logged("supervisor_failed"));
  server.listen(path);
  return () => void server.close(() => closeSync(folder));
}

export class Tenant {
  readonly site: Site;
  readonly lifecycle: Lifecycle;
  readonly #gateway: Gateway;
  readonly #stopListening: () => void;

  constructor(gateway: Gateway, orgId: string) {
    const { config, database, store, pool } = gateway;
    const home = `${poolFolder(config, DEFAULT_POOL)}/${orgId}`;
    try {
      mkdirSync(home, { recursive: true, mode: 0o700 });
      this.#stopListening = pool ? ignore : listenForKeepers(home, (box) => this.lifecycle.supervise(box));
    } catch (error) {
      throw explained(`use ${quoted(home)}`, error);
    }
    this.#gateway = gateway;
    this.site = {
      home,
      scope: orgId,
      store,
      driver: new NamespaceDriver(home, {
        secluded: [config.home, ...config.pools.values()],
        guestFolder: guestFolderIn(config.home),
      }),
      keeper: () => ensureKeeper(home),
      tenancy: {
        system: hostedSystem(),
        registries: {
          ...fencedAccess(async () => fenceWith((await loadOrg(database, orgId)).settings.open_ranges)),
          admit: async (registry, direction) => {
            const org = await loadOrg(database, orgId);
            checkRegistry(org, registry, direction);
            if (direction === "pull") await this.requireImageRoom(org);
          },
        },
        admitVolume: async (name) => {
          const org = await loadOrg(database, orgId);
          // A workspace whose home was lost has no other way to a new one.
          if (!isHomeVolume(org, name)) checkUncountedVolume(org, name);
        },
        requiresVm: async () => (await loadOrg(database, orgId)).settings.require_vm,
        amend: (charter, box) => amendCharter(gateway, charter, box),
        onStarting: async ({ id }, generation) => pool?.open({ box_id: id, org_id: orgId, generation }),
      },
    };
    this.lifecycle = new Lifecycle(this.site, warn);
  }

  /** Whatever it boots is on no lease. */
  handle(box: Named): Box {
    return new Box(() => this.lifecycle, box, { detach: true });
  }

  /** As the operator, they have the machine's own credentials, files and network. */
  async images({ asOperator = false } = {}): Promise<Images> {
    if (!asOperator) return this.lifecycle.contents.images();
    return new (await loadImaging()).LocalImages({ ...this.lifecycle.contents.access, registries: undefined });
  }

  async requireImageRoom(org: Org): Promise<void> {
    if (org.settings.quotas.disk !== undefined) checkImageRoom(org, await (await this.images()).list());
  }

  /** What stands in for the org's home, for the volumes in a pool. */
  poolHome(pool: string): string {
    return `${poolFolder(this.#gateway.config, pool)}/${this.site.scope}`;
  }

  async volumes(pool = DEFAULT_POOL, instead: Partial<HomeAccess> = {}): Promise<Volumes> {
    const home = this.poolHome(pool);
    mkdirSync(home, { recursive: true, mode: 0o700 });
    return (await loadStoring()).openVolumes({ ...this.lifecycle.contents.access, home, ...instead });
  }

  /** Only its workspace's roots can mount it, so once those are gone no other record matters, damaged or not. */
  async removeHome(pool: string, volume: string): Promise<void> {
    // This is asked under the volume's lock. It fails for a gateway whose turn has passed, as the name may have too.
    const boxes = () => loadOrg(this.#gateway.database, this.site.scope).then(() => []);
    const access = { ...this.lifecycle.contents.access, home: this.poolHome(pool), boxes };
    await (await loadStoring()).openVolumes(access).remove(volume);
  }

  /** Of every pool. */
  async allVolumes(instead?: Partial<HomeAccess>): Promise<VolumeInfo[]> {
    const pools = [DEFAULT_POOL, ...this.#gateway.config.pools.keys()];
    const lists = await Promise.all(pools.map(async (pool) => (await this.volumes(pool, instead)).list()));
    return lists.flat().sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** The sum of the volumes' sizes, for which no box's record is read. */
  async volumeBytes(): Promise<number> {
    return (await this.allVolumes(NO_BOXES)).reduce((sum, { size }) => sum + (size ?? 0), 0);
  }

  /** The folders of boxes that have no record. */
  async strays(): Promise<string[]> {
    const folder = `${this.site.home}/${BOXES_FOLDER}`;
    // In this order, since a box is recorded before it has a folder, and until it has none.
    const ids = unless(["ENOENT"], () => readdirSync(folder)) ?? [];
    const rows = await this.#gateway.database
      .selectFrom("boxes")
      .select("id")
      .where("org_id", "=", this.site.scope)
      .execute();
    const [known, remaining] = [
      new Set(rows.map(({ id }) => id)),
      new Set(unless(["ENOENT"], () => readdirSync(folder))),
    ];
    return ids.filter((id) => !known.has(id) && remaining.has(id)).map((id) => `${folder}/${id}`);
  }

  /** No box stops for it. */
  close(): Promise<void> {
    this.#stopListening();
    return this.lifecycle.close();
  }
}

export class Tenants {
  readonly #gateway: Gateway;
  readonly #open = new Map<string, Tenant>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  of(orgId: string): Tenant {
    const tenant = this.#open.get(orgId) ?? new Tenant(this.#gateway, orgId);
    this.#open.set(orgId, tenant);
    return tenant;
  }

  /** Deletes the home of an org that has gone. */
  async erase(orgId: string): Promise<void> {
    const tenant = this.of(orgId);
    this.#open.delete(orgId);
    await tenant.close();
    await removeTree(() => ensureKeeper(this.#gateway.config.home), tenant.site.home);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map((tenant) => tenant.close()));
  }
}
