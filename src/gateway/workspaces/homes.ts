// Where a workspace's home is kept: in a volume of a storage pool, or in a folder of the host.
import { existsSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { HoldfastError } from "../../api/errors.ts";
import { cannot } from "../../box/drivers/kubernetes/admission.ts";
import { volumeName } from "../../box/spec.ts";
import type { Queries } from "../../store/tables.ts";
import { errorCode, errorMessage, explained, invalid } from "../../support/failures.ts";
import { formatSize } from "../../support/sizes.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast, requirePlatform, requireRole } from "../access/roles.ts";
import type { Call } from "../call.ts";
import type { GatewayConfig, StorageConfig } from "../config.ts";
import type { Org } from "../orgs/org.ts";
import type { Tenant } from "../orgs/tenant.ts";
import { warn } from "../warnings.ts";
import { type Home, roleToUse, strongerTokenWarning, type Workspace } from "./record.ts";

export const DEFAULT_POOL = "default";
const DEFAULT_WORKSPACE = "workspace";

/** It holds a folder for each org. The default pool's are the orgs' own homes. */
export function poolFolder({ home, pools }: StorageConfig, name: string): string {
  const folder = name === DEFAULT_POOL ? `${home}/orgs` : pools.get(name);
  if (folder) return folder;
  throw invalid(
    `There is no storage pool ${quoted(name)}. The gateway has ${[DEFAULT_POOL, ...pools.keys()].join(", ")}, ` +
      "and --storage-pool NAME=FOLDER adds one.",
  );
}

export function homeVolume(org: string, workspace: string): string {
  return `${org}_${workspace}_home`;
}

export function isHomeVolume({ name }: Org, volume: string): boolean {
  return volume.startsWith(`${name}_`) && volume.endsWith("_home");
}

/** Whoever could write to one, or make it beforehand, could run programs in a workspace that they may not use. */
export function refuseHomeVolume(org: Org, volume: string): void {
  if (!isHomeVolume(org, volume)) return;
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
    if (config.cluster) throw cannot("host mounts", "Leave home_path out, and the home is a volume");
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

/** The pool that has it. */
export async function findHomeVolume({ gateway, tenant }: Call, volume: string): Promise<string | undefined> {
  const name = volumeName(volume, "A volume's name");
  for (const pool of [DEFAULT_POOL, ...gateway.config.pools.keys()])
    if (await tenant.hasVolume(pool, name)) return pool;
  return undefined;
}

/** Booting without it would make an empty one, and hide the work done there once its disk is back. */
export async function requireHome(tenant: Tenant, { name, home }: Workspace): Promise<void> {
  if (home.kind === "host" ? existsSync(home.folder) : await tenant.hasVolume(home.pool, home.volume)) return;
  throw new HoldfastError(
    "unavailable",
    `The home of workspace ${quoted(name)} is missing. Have the gateway's operator mount its disk, or restore it.`,
  );
}

/** A folder of the host outlasts its workspace, and its org. Whoever gets it next must have had the right to it. */
export async function claimHostHome({ caller }: Call, queries: Queries, workspace: Workspace): Promise<void> {
  if (workspace.home.kind !== "host") return;
  const claim = { folder: workspace.home.folder, org_id: workspace.orgId, role: roleToUse(workspace) };
  const old = await queries.selectFrom("host_homes").selectAll().where("folder", "=", claim.folder).executeTakeFirst();
  if (old) {
    const what = "Taking over the home that an older workspace has left on the host";
    if (old.org_id !== claim.org_id) requirePlatform(caller, what);
    requireRole(caller, old.role, what);
    if (!isAtLeast(old.role, claim.role)) warn(strongerTokenWarning(old.role, workspace));
  }
  await queries
    .insertInto("host_homes")
    .values(claim)
    .onConflict((conflict) => conflict.column("folder").doUpdateSet(claim))
    .execute();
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
    // Every claim has a size.
    if (isSizeChosen || workspace.driver === "kubernetes") throw error;
    if (!["unsupported", "limit_exceeded"].includes(errorCode(error) ?? "")) throw error;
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
