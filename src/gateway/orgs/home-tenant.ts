// An org on the gateway's own machine. It has a home within the gateway's, so its names, images, volumes and keys are its
// alone.
import { closeSync, constants, mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { homedir } from "node:os";
import { dirname } from "node:path";
import type { Images } from "../../api/images.ts";
import type { VolumeInfo, Volumes } from "../../api/volumes.ts";
import type { Named } from "../../box/backend.ts";
import { loadImaging, loadStoring } from "../../box/bundles/load.ts";
import { ensureKeeper } from "../../box/drivers/namespace/binary.ts";
import { guestFolderIn, NamespaceDriver } from "../../box/drivers/namespace/driver.ts";
import { BOXES_FOLDER, SUPERVISOR_SOCKET } from "../../box/drivers/namespace/plan.ts";
import type { HomeAccess } from "../../box/home-access.ts";
import { SYSTEM } from "../../box/images/names.ts";
import { Lifecycle } from "../../box/lifecycle.ts";
import { LocalContents } from "../../box/local-contents.ts";
import { hear } from "../../box/network/calls.ts";
import type { Site } from "../../box/site.ts";
import type { CreateRequest } from "../../box/spec.ts";
import { readRecord, volumeFolder } from "../../box/volumes/record.ts";
import { digestPrefixIn } from "../../image/store/find.ts";
import type { SystemImage } from "../../image/system/system.ts";
import { ignore } from "../../support/async.ts";
import { explained, unless } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { logged } from "../../support/log.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import type { Gateway } from "../gateway.ts";
import { warn } from "../warnings.ts";
import { DEFAULT_POOL } from "../workspaces/homes.ts";
import { Tenant } from "./tenant.ts";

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

export class HomeTenant extends Tenant {
  readonly site: Site;
  readonly lifecycle: Lifecycle;
  readonly #stopListening: () => void;

  constructor(gateway: Gateway, orgId: string) {
    super(gateway, orgId);
    const [{ config, pool }, { home }] = [gateway, this];
    try {
      this.#stopListening = pool ? ignore : listenForKeepers(home, (box) => this.lifecycle.supervise(box));
    } catch (error) {
      throw explained(`use ${quoted(home)}`, error);
    }
    const driver = new NamespaceDriver(home, {
      secluded: [config.home, ...config.pools.values()],
      guestFolder: guestFolderIn(config.home),
    });
    const own = {
      home,
      driver,
      keeper: () => ensureKeeper(home),
      registries: this.registries(),
      admitVolume: (name: string) => this.admitVolume(name),
    };
    this.site = this.siteWith(driver, (life) => new LocalContents(own, life, hostedSystem()));
    this.lifecycle = new Lifecycle(this.site, warn);
  }

  get #access(): HomeAccess {
    return (this.lifecycle.contents as LocalContents).access;
  }

  async images({ asOperator = false } = {}): Promise<Images> {
    if (!asOperator) return this.lifecycle.contents.images();
    return new (await loadImaging()).LocalImages({ ...this.#access, registries: undefined });
  }

  async withOperatorsImage(request: CreateRequest): Promise<CreateRequest> {
    const { image = SYSTEM, pull = "missing", signal } = request;
    if (image === SYSTEM || pull === "never" || digestPrefixIn(image)) return request;
    const images = await this.images({ asOperator: true });
    if (pull === "always" || !(await images.get(image))) await images.pull(image, { signal });
    return { ...request, pull: "missing" };
  }

  async volumes(pool = DEFAULT_POOL, instead: Partial<HomeAccess> = {}): Promise<Volumes> {
    const home = this.poolHome(pool);
    mkdirSync(home, { recursive: true, mode: 0o700 });
    return (await loadStoring()).openVolumes({ ...this.#access, home, ...instead });
  }

  async allVolumes(instead?: Partial<HomeAccess>): Promise<VolumeInfo[]> {
    const pools = [DEFAULT_POOL, ...this.gateway.config.pools.keys()];
    const lists = await Promise.all(pools.map(async (pool) => (await this.volumes(pool, instead)).list()));
    return lists.flat().sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  protected bareVolumes(): Promise<VolumeInfo[]> {
    return this.allVolumes(NO_BOXES);
  }

  async hasVolume(pool: string, volume: string): Promise<boolean> {
    return unless(["corrupt"], () => readRecord(volumeFolder(this.poolHome(pool), volume))) !== null;
  }

  async removeHome(pool: string, volume: string): Promise<void> {
    const access = { ...this.#access, home: this.poolHome(pool), boxes: () => this.noBoxes() };
    await (await loadStoring()).openVolumes(access).remove(volume);
  }

  protected presentBoxes(): Map<string, string> {
    const folder = `${this.home}/${BOXES_FOLDER}`;
    return new Map((unless(["ENOENT"], () => readdirSync(folder)) ?? []).map((id) => [id, `${folder}/${id}`]));
  }

  override close(): Promise<void> {
    this.#stopListening();
    return super.close();
  }
}
