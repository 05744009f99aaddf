// An org's folders, reached with no gateway.
import { ensureKeeper } from "../../box/drivers/namespace/binary.ts";
import { NamespaceDriver } from "../../box/drivers/namespace/driver.ts";
import type { HomeAccess } from "../../box/home-access.ts";
import type { StorageConfig } from "../config.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import type { Reporter } from "./report.ts";

/** In a `pool`, it is only for volumes. It knows of no box, so whoever replaces a volume must look for its users. */
export function orgAccess(config: StorageConfig, orgId: string, { warn }: Reporter, pool = DEFAULT_POOL): HomeAccess {
  const home = `${poolFolder(config, pool)}/${orgId}`;
  return {
    home,
    driver: new NamespaceDriver(home),
    keeper: () => ensureKeeper(config.home),
    boxes: async () => [],
    warn,
  };
}
