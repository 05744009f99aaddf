// Where a workspace's home is kept: in a volume of a storage pool, or in a folder of the host.
import { mkdirSync, realpathSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { errorCode, errorMessage, explained, invalid } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import type { GatewayConfig } from "../config.ts";
import type { Org } from "../orgs/org.ts";
import type { Tenant } from "../orgs/tenants.ts";
import type { Home, Workspace } from "./record.ts";

export const DEFAULT_POOL = "default";
export const DEFAULT_WORKSPACE = "workspace";

/** It holds a folder for each org. The default pool's are the orgs' own homes. */
export function poolFolder({ home, pools }: GatewayConfig, name: string): string {
  const folder = name === DEFAULT_POOL ? `${home}/orgs` : pools.get(name);
  if (folder) return folder;
  throw invalid(
    `There is no storage pool ${quoted(name)}. The gateway has ${[DEFAULT_POOL, ...pools.keys()].join(", ")}, and --storage-pool NAME=FOLDER adds one.`,
  );
}

export function homeVolume(org: string, workspace: string): string {
  return `${org}_${workspace}_home`;
}

/** Whoever could write to one, or make it beforehand, could run programs in a workspace that they may not use. */
export function refuseHomeVolume({ name }: Org, volume: string): void {
  if (!volume.startsWith(`${name}_`) || !volume.endsWith("_home")) return;
  throw new HoldfastError(
    "permission_denied",
    `The volume name ${quoted(volume)} is reserved for a workspace's home, which goes with that. Choose another.`,
  );
}

export function homePath(user: string): string {
  return user === "root" ? "/root" : `/home/${user}`;
}

export function chooseHome(config: GatewayConfig, org: Org, name: string, path: string | undefined): Home {
  const { home_kind, home_pool } = org.settings;
  if (path !== undefined) {
    if (isAbsolute(path)) return { kind: "host", folder: path };
    throw invalid("home_path must be an absolute path on the gateway's machine.");
  }
  if (home_kind === "volume") {
    const pool = home_pool ?? config.workspacePool ?? DEFAULT_POOL;
    poolFolder(config, pool);
    return { kind: "volume", volume: homeVolume(org.name, name), pool };
  }
  if (!config.workspaceHomeRoot) {
    throw new HoldfastError(
      "unsupported",
      'The org\'s home_kind is "host", and the gateway was started without --workspace-home-root. Change either.',
    );
  }
  return {
    kind: "host",
    folder: [config.workspaceHomeRoot, org.name, name === DEFAULT_WORKSPACE ? [] : name, "home"].flat().join("/"),
  };
}

/** Resolves to what the record is to say of it. A size that nobody asked for is done without, if it has to be. */
export async function makeHome(
  tenant: Tenant,
  workspace: Workspace,
  isSizeChosen: boolean,
): Promise<Pick<Workspace, "home" | "homeSize"> & { warnings: string[] }> {
  const { home, homeSize } = workspace;
  if (home.kind === "host") {
    try {
      mkdirSync(home.folder, { recursive: true, mode: 0o700 });
      if (!statSync(home.folder).isDirectory()) throw invalid("The workspace's home must be a folder.");
      return { home: { ...home, folder: realpathSync.native(home.folder) }, homeSize: null, warnings: [] };
    } catch (error) {
      throw explained("make the workspace's home on the host", error);
    }
  }
  const volumes = await tenant.volumes(home.pool);
  try {
    await volumes.create(home.volume, { size: homeSize ?? undefined });
    return { home, homeSize, warnings: [] };
  } catch (error) {
    if (isSizeChosen || !["unsupported", "limit_exceeded"].includes(errorCode(error) ?? "")) throw error;
    await volumes.create(home.volume);
    const why = errorMessage(error)
      .replace(/^[^:]*: /, "")
      .replace(/, or leave the size out\.$/, ".");
    return {
      home,
      homeSize: null,
      warnings: [`The home's default size of ${formatSize(homeSize ?? 0)} is not enforced: ${why}`],
    };
  }
}
