// The box that is a workspace's root, and what its spec takes from the workspace.
import { HoldfastError } from "../../api/errors.ts";
import * as check from "../../box/check.ts";
import { SYSTEM } from "../../box/images/names.ts";
import { type BoxSpec, CREATE_OPTIONS } from "../../box/spec.ts";
import type { BoxRecord } from "../../box/store.ts";
import type { Account } from "../../image/accounts.ts";
import { Catalog } from "../../image/store/catalog.ts";
import { digestPrefixIn, findImage } from "../../image/store/find.ts";
import { storedIn } from "../../store/boxes.ts";
import type { Queries } from "../../store/tables.ts";
import { quoted, randomId } from "../../support/text.ts";
import { isAtLeast } from "../access/roles.ts";
import type { Call } from "../call.ts";
import { loadOrg, type Org } from "../orgs/org.ts";
import type { Tenant } from "../orgs/tenant.ts";
import { pulledAsOperator, recordBoxes } from "../sandboxes/making.ts";
import { hostsOf, placeholderOf, secretRowsOf } from "../secrets/secrets.ts";
import { DEFAULT_POOL, homePath } from "./homes.ts";
import { ownVariables, PROFILE, profileText, RUN_FOLDER, TOKEN_FILE } from "./profile.ts";
import { missingWorkspace, WORKSPACE_BOX_PREFIX, type Workspace } from "./record.ts";

const USER_ID = 1000;

export function accountOf({ user: name }: Pick<Workspace, "user">): Account {
  const id = name === "root" ? 0 : USER_ID;
  return { name, uid: id, gid: id, home: homePath(name) };
}

/** A box that has only one id has no root but its user, who owns all of its files. */
export function hasRoot({ site }: Tenant, { spec }: BoxRecord): boolean {
  return spec.user.uid === 0 || site.driver.hasRoot(spec);
}

/** With none of its own it still has a network, for its route to the gateway and its secrets. */
export function policyOf({ policy }: Workspace): object {
  return policy ?? { version: 1 };
}

export function nextDriver({ settings }: Org, { driver }: Workspace): BoxSpec["driver"] {
  return settings.require_vm ? "vm" : driver;
}

/** A new policy takes the place of the hosts that were allowed too. */
export async function imposePolicy({ lifecycle }: Tenant, root: BoxRecord, workspace: Workspace): Promise<void> {
  await lifecycle.changeNetwork(root, { policy: policyOf(workspace) });
  if (workspace.allow.length > 0) await lifecycle.changeNetwork(root, { allow: workspace.allow });
}

/** Resolves to what makes a spec say what the workspace does. */
export async function conformer(queries: Queries, workspace: Workspace): Promise<(spec: BoxSpec) => BoxSpec> {
  const { orgId, name, cpus, memory, policy } = workspace;
  const owner = await loadOrg(queries, orgId);
  const [org, driver] = [owner.name, nextDriver(owner, workspace)];
  const bound = (await secretRowsOf(queries, workspace)).filter((row) => hostsOf(row).length > 0);
  const placeholders = Object.fromEntries(bound.map((row) => [row.name, placeholderOf(workspace, row.name)]));
  const env = { ...workspace.env, ...placeholders, ...ownVariables(org, name), HOLDFAST_TOKEN_FILE: TOKEN_FILE };
  // Such a policy holds for the gateway's own writes too, so there the file is mounted.
  const inlineFiles: BoxSpec["inlineFiles"] = policy?.filesystem_policy
    ? { [PROFILE]: profileText(workspace.env, org, name) }
    : {};
  return (spec) => ({ ...spec, driver, env, inlineFiles, limits: { ...spec.limits, cpus, memory } });
}

/** Any member can give any name to an image, and would so get the workspace's token. */
function requireTrustedImage({ site }: Tenant, { tokenRole, image }: Workspace, { spec }: BoxRecord): void {
  // In a cluster, only a registry can.
  if (!isAtLeast(tokenRole, "admin") || image === SYSTEM || spec.driver === "kubernetes") return;
  const { naming, record } = findImage(new Catalog(site.home), image) ?? {};
  const isNamedByDigest = !naming && digestPrefixIn(image) && record;
  if (isNamedByDigest || (naming?.pulled && naming.digest === spec.image?.digest)) return;
  throw new HoldfastError(
    "permission_denied",
    `Any member can change what ${quoted(image)} stands for, ` +
      `so a workspace with the token_role ${tokenRole} cannot go by that name. Give its digest.`,
  );
}

/** It is not started, and is not yet the workspace's own. */
export async function makeRoot(call: Call, workspace: Workspace, pull: "missing" | "always"): Promise<BoxRecord> {
  const { tenant, org, database, signal } = call;
  const { id, name, image, home, cpus, memory, rootSize } = workspace;
  const user = accountOf(workspace);
  const options = {
    name: `${WORKSPACE_BOX_PREFIX}${name}.${randomId()}`,
    image,
    pull,
    entrypoint: [],
    detach: true,
    signal,
    user: `${user.uid}:${user.gid}`,
    cwd: user.home,
    policy: policyOf(workspace),
    allow: workspace.allow,
    writableGit: true,
    limits: {
      cpus: cpus ?? undefined,
      memory: memory ?? undefined,
      disk: rootSize ?? undefined,
      pids: org.settings.limits.pids,
    },
    mounts: [{ ...(home.kind === "host" ? { source: home.folder } : { volume: home.volume }), target: user.home }],
  };
  const request = await pulledAsOperator(call, check.checkOptions(options, CREATE_OPTIONS), workspace.isOperatorsImage);
  const conform = await conformer(database, workspace);
  // A record that names no folder is still good when the gateway's home has moved.
  const isElsewhere = home.kind === "volume" && home.pool !== DEFAULT_POOL && !call.gateway.cluster;
  const volumeHomes = isElsewhere ? { [home.volume]: tenant.poolHome(home.pool) } : undefined;
  const adjust = (spec: BoxSpec) => conform({ ...spec, user, memoryFolders: [RUN_FOLDER], volumeHomes });
  const making = {
    terms: () => ({ workspace_id: id }),
    alongside: async (_: Queries, record: BoxRecord) => requireTrustedImage(tenant, workspace, record),
  };
  const [row] = await recordBoxes(call, making, async () => [await tenant.lifecycle.contents.create(request, adjust)]);
  if (!row) throw missingWorkspace(name);
  return storedIn(row).record;
}
