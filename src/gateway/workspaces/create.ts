// Makes a workspace: its record first, which holds the name, and then its home and its root.
import { HoldfastError } from "../../api/errors.ts";
import type { Input } from "../../api/operations/all.ts";
import { limits } from "../../box/limits/options.ts";
import { CREATE_OPTIONS } from "../../box/spec.ts";
import { VOLUME_SIZE } from "../../box/volumes/handle.ts";
import { lockOrg, transact } from "../../store/database.ts";
import { nextPosition } from "../../store/pages.ts";
import type { Queries } from "../../store/tables.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { quoted, randomId } from "../../support/text.ts";
import { requirePlatform } from "../access/roles.ts";
import { requireMember } from "../access/tokens.ts";
import { type Call, type Claim, releaseClaim } from "../call.ts";
import { withVolumeBytes } from "../orgs/disk.ts";
import { driverFor } from "../orgs/drivers.ts";
import { checkImageName } from "../orgs/images.ts";
import { checkQuotas } from "../orgs/quotas.ts";
import { missingSecret, secretRowsOf } from "../secrets/secrets.ts";
import { undoLater } from "../undoing.ts";
import {
  checkEnv,
  checkScript,
  checkScriptTimeout,
  checkUserName,
  checkWorkspaceName,
  checkWorkspacePolicy,
} from "./checks.ts";
import { refurnish } from "./furnish.ts";
import { chooseHome, claimHostHome, findHomeVolume, homeVolume, makeHome } from "./homes.ts";
import { bootRoot, eraseWorkspace, inTurn } from "./life.ts";
import { changeWorkspace, recordOf, requireTokenRole, type Workspace } from "./record.ts";
import { recoverWorkspace } from "./recovery.ts";
import { hasRoot, makeRoot } from "./roots.ts";
import { NO_SETUP, nextSetup } from "./setup-state.ts";
import { freshToken } from "./token.ts";

const DEFAULT_HOME_BYTES = 20 * 1024 ** 3;
const DEFAULT_SCRIPT_TIMEOUT_MS = 30 * MINUTE_MS;
const NO_ROOT =
  "It has no root account, so sudo will not work, and its setup script runs as its user. To have one, run the " +
  "gateway as root; or give the gateway's user subordinate ids, and the workspace an OCI image.";

type Request = Input<"workspaces.create">;

export async function requireSecrets(queries: Queries, workspace: Workspace): Promise<void> {
  const rows = await secretRowsOf(queries, workspace);
  const missing = workspace.secrets.find((name) => !rows.some((row) => row.name === name));
  if (missing) throw missingSecret(missing);
}

function draft(call: Call, request: Request, token: Workspace["token"]): Workspace {
  const { org, caller, gateway } = call;
  const { settings } = org;
  const [name, time] = [checkWorkspaceName(request.name), Date.now()];
  requireTokenRole(caller, request.token_role, `Giving a workspace the token_role ${request.token_role}`);
  if (request.home_path !== undefined) requirePlatform(caller, "Naming a folder of the host");
  if (request.secrets.length > 0) requireMember(caller, "Giving a workspace secrets");
  const home = chooseHome(gateway.config, org, name, request.home_path);
  if (home.kind === "host" && request.home_size !== undefined)
    throw invalid("A home that is a folder of the host has no size. Leave home_size out.");
  const usual = settings.limits;
  const { cpus, memory, disk } = limits({
    cpus: request.cpus ?? usual.cpus,
    memory: request.memory ?? usual.memory,
    disk: request.root_size ?? usual.disk,
  });
  const [script, policy] = [checkScript(request.setup_script ?? ""), request.policy ?? settings.policy];
  return {
    id: randomId(),
    orgId: org.id,
    name,
    wanted: "running",
    boxId: null,
    user: checkUserName(request.user),
    image: checkImageName(request.image ?? settings.image),
    driver: driverFor(call, request.driver),
    cpus,
    memory,
    rootSize: disk,
    home,
    isOperatorsImage: request.image === undefined ? org.hasOperatorsImage : caller.isPlatformAdmin,
    homeSize: home.kind === "host" ? null : VOLUME_SIZE(request.home_size ?? DEFAULT_HOME_BYTES, "home_size"),
    env: checkEnv(request.env),
    labels: CREATE_OPTIONS.labels(request.labels, "labels"),
    secrets: [...new Set(request.secrets)],
    policy: policy && checkWorkspacePolicy(policy),
    allow: [],
    tokenRole: request.token_role,
    token,
    script,
    ports: [],
    warnings: { made: [], furnished: [] },
    scriptTimeoutMs: checkScriptTimeout(request.setup_timeout ?? DEFAULT_SCRIPT_TIMEOUT_MS),
    setup: script ? nextSetup(NO_SETUP, { type: "script set" }, time) : NO_SETUP,
    creatorId: caller.holderId,
    createdBy: call.actor,
    createdAt: time,
    updatedAt: time,
    rebuiltAt: null,
  };
}

async function reserve(call: Call, queries: Queries, workspace: Workspace): Promise<void> {
  const { org } = call;
  const { id, name } = workspace;
  await lockOrg(queries, org.id);
  const names = (table: "workspaces" | "boxes") =>
    queries.selectFrom(table).select("name").where("org_id", "=", org.id);
  const taken = (what: string) =>
    new HoldfastError(
      "already_exists",
      `A ${what} named ${quoted(name)} already exists. Use it, or choose another name.`,
    );
  const others = await names("workspaces").execute();
  if (others.some((other) => other.name === name)) throw taken("workspace");
  if (await names("boxes").where("name", "=", name).executeTakeFirst()) throw taken("sandbox");
  if (others.length >= org.settings.max_workspaces) {
    throw new HoldfastError(
      "limit_exceeded",
      `The org's max_workspaces is ${org.settings.max_workspaces}, and it has that many. Remove one, ` +
        "or ask a platform admin to raise it.",
    );
  }
  await requireSecrets(queries, workspace);
  await claimHostHome(call, queries, workspace);
  await queries
    .insertInto("workspaces")
    .values({ id, org_id: org.id, name, position: nextPosition(), record: recordOf(workspace), setup_log: "" })
    .execute();
}

async function build(call: Call, drafted: Workspace, isSizeChosen: boolean): Promise<Workspace> {
  const { gateway, org, tenant, database } = call;
  const hasQuota = org.settings.quotas.disk !== undefined;
  const { warnings, ...home } = await withVolumeBytes(call, async (volumeBytes) => {
    const claim = { wanted: drafted.home.kind === "volume" ? { disk: drafted.homeSize } : {}, volumeBytes };
    if (hasQuota) await transact(database, (queries) => checkQuotas(queries, org, claim));
    return makeHome(tenant, drafted, isSizeChosen || hasQuota);
  });
  const workspace = { ...drafted, ...home };
  const root = await makeRoot(call, workspace, "missing");
  await bootRoot(gateway, workspace, root);
  const made = [...warnings, ...(hasRoot(tenant, root) ? [] : [NO_ROOT])];
  return call.change((queries) =>
    changeWorkspace(queries, workspace.id, (now) => ({ ...home, boxId: root.id, warnings: { ...now.warnings, made } })),
  );
}

/** Resolves to its id. If any step fails, or the gateway dies before the last, all of them are undone. */
export async function createWorkspace(call: Call, request: Request, claim: Claim): Promise<string> {
  const { gateway, database } = call;
  const fresh = await freshToken(gateway.vault);
  const drafted = draft(call, request, fresh.token);
  const { id, orgId, name, image, tokenRole } = drafted;
  call.detail = { id, image, token_role: tokenRole, secrets: drafted.secrets };
  const volume = homeVolume(call.org.name, name);
  const hasOldHome = (await findHomeVolume(call, volume)) !== undefined;
  return inTurn(gateway, id, async () => {
    await transact(database, async (queries) => {
      await reserve(call, queries, drafted);
      // As after a database has been restored. Undoing this creation would delete it.
      if (hasOldHome) {
        const wayOut = "An owner can save it with `holdfast volume export`, and remove it. Or choose another name";
        throw new HoldfastError(
          "already_exists",
          `The home ${quoted(volume)} is left of an older workspace. ${wayOut}.`,
        );
      }
      await fresh.issue(queries, drafted);
      await claim(queries, id);
    });
    const workspace = await build(call, drafted, request.home_size !== undefined).catch(async (error) => {
      await releaseClaim(database, id)
        .then(() => eraseWorkspace(gateway, { id, org_id: orgId, name }))
        .catch(() => undoLater(gateway, () => recoverWorkspace(gateway, id)));
      throw error;
    });
    // One of its secrets may have changed while it had no root to bring that to.
    if (workspace.secrets.length > 0) await refurnish(gateway, id);
    await gateway.setups.advance(workspace);
    return id;
  });
}
