// Changes a workspace, and brings to a running one what can be brought.
import { isDeepStrictEqual } from "node:util";
import type { Input } from "../../api/operations/all.ts";
import { isUp } from "../../box/describe.ts";
import { limits } from "../../box/limits/options.ts";
import { CREATE_OPTIONS } from "../../box/spec.ts";
import type { BoxRecord } from "../../box/store.ts";
import { withRider } from "../../store/boxes.ts";
import { lockOrg } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { logged } from "../../support/log.ts";
import { isAtLeast } from "../access/roles.ts";
import { requireMember } from "../access/tokens.ts";
import type { Call } from "../call.ts";
import { countAmendment, enforceAmendment } from "../orgs/charters.ts";
import { driverFor, requireMachines } from "../orgs/drivers.ts";
import { checkImageName } from "../orgs/images.ts";
import { checkQuotas } from "../orgs/quotas.ts";
import { warn } from "../warnings.ts";
import { checkEnv, checkScript, checkScriptTimeout, checkWorkspacePolicy, withChanges } from "./checks.ts";
import { requireSecrets } from "./create.ts";
import { refurnish } from "./furnish.ts";
import { claimHostHome } from "./homes.ts";
import {
  changeWorkspace,
  loadWorkspace,
  requireTokenRole,
  roleToUse,
  rootOf,
  strongerTokenWarning,
  type Workspace,
} from "./record.ts";
import { conformer, imposePolicy } from "./roots.ts";
import { nextSetup } from "./setup-state.ts";
import { freshToken } from "./token.ts";

type Request = Omit<Input<"workspaces.update">, "workspace">;

/** Null asks for the org's default, as leaving it out of a create does. */
function settingsAfter(call: Call, before: Workspace, request: Request) {
  const { org, caller } = call;
  const usual = org.settings;
  if ([request.policy, request.secrets, request.token_role].some((field) => field !== undefined))
    requireMember(caller, "Changing a workspace's policy, secrets or token_role");
  const chosen = <Given, Kept>(given: Given | null | undefined, kept: Kept, fallback: Kept | undefined) =>
    (given === undefined ? kept : (given ?? fallback)) ?? undefined;
  const { cpus, memory, disk } = limits({
    cpus: chosen(request.cpus, before.cpus, usual.limits.cpus),
    memory: chosen(request.memory, before.memory, usual.limits.memory),
    disk: chosen(request.root_size, before.rootSize, usual.limits.disk),
  });
  const [policy, tokenRole] = [
    chosen(request.policy, before.policy, usual.policy),
    request.token_role ?? before.tokenRole,
  ];
  requireTokenRole(caller, tokenRole, `Giving a workspace the token_role ${tokenRole}`);
  return {
    image: checkImageName(request.image ?? before.image),
    driver: request.driver === undefined ? before.driver : driverFor(call, request.driver),
    cpus,
    memory,
    rootSize: disk,
    tokenRole,
    isOperatorsImage: request.image === undefined ? before.isOperatorsImage : caller.isPlatformAdmin,
    env: checkEnv(withChanges(before.env, request.env)),
    labels: CREATE_OPTIONS.labels(withChanges(before.labels, request.labels), "labels"),
    secrets: [...new Set(request.secrets ?? before.secrets)],
    policy: policy ? checkWorkspacePolicy(policy) : null,
    allow: request.policy === undefined ? before.allow : [],
    script: request.setup_script === undefined ? before.script : checkScript(request.setup_script ?? ""),
    scriptTimeoutMs: checkScriptTimeout(request.setup_timeout ?? before.scriptTimeoutMs),
    updatedAt: Date.now(),
  };
}

/** It needs the workspace's turn. What is refused changes nothing. */
export async function updateWorkspace(call: Call, before: Workspace, request: Request): Promise<void> {
  const { gateway, database, org, tenant } = call;
  const { lifecycle } = tenant;
  const settings = settingsAfter(call, before, request);
  const [after, root] = [{ ...before, ...settings }, await rootOf(database, before)];
  if (request.driver === "vm") await requireMachines(gateway.config);
  // Those who could read the old token may not be able to use the workspace any more.
  const fresh = after.tokenRole === before.tokenRole ? undefined : await freshToken(gateway.vault);
  const isAmendment = !isDeepStrictEqual([after.secrets, !after.policy], [before.secrets, !before.policy]);
  const write = async (queries: Queries) => {
    await lockOrg(queries, org.id);
    await requireSecrets(queries, after);
    const grown = (name: "memory" | "cpus") => (after[name] === before[name] ? {} : { [name]: after[name] });
    await checkQuotas(queries, org, {
      wanted: { ...grown("memory"), ...grown("cpus") },
      volumeBytes: 0,
      except: before.id,
    });
    await fresh?.issue(queries, after);
    if (fresh) await claimHostHome(call, queries, after);
    await changeWorkspace(queries, before.id, ({ setup, token }) => ({
      ...settings,
      token: fresh?.token ?? token,
      setup:
        after.script === before.script
          ? setup
          : nextSetup(setup, { type: after.script ? "script set" : "script removed" }, Date.now()),
    }));
    if (isAmendment) await countAmendment(queries, org.id);
    await call.audit(queries);
  };
  // What runs keeps its limits, so the quotas go on counting those.
  const isRunning = isUp(await lifecycle.inspect(root));
  const counted = (name: "memory" | "cpus") => {
    const [now, next] = [root.spec.limits[name], after[name]];
    return isRunning && now !== null && next !== null ? Math.max(now, next) : next;
  };
  const conform = await conformer(database, { ...after, memory: counted("memory"), cpus: counted("cpus") });
  const hasNewPolicy = !isDeepStrictEqual([after.policy, after.allow], [before.policy, before.allow]);
  // First, since a running root may refuse it. If the rest is then lost, its next start puts the old one back.
  if (hasNewPolicy) await imposePolicy(tenant, root, after);
  try {
    // Its driver and inline files are left for the next start, which has to see that they have changed.
    await withRider({ onSwap: { id: root.id, write } }, () =>
      lifecycle.respecify(root, (spec) => ({ ...conform(spec), driver: spec.driver, inlineFiles: spec.inlineFiles })),
    );
  } catch (error) {
    if (hasNewPolicy) await imposePolicy(tenant, root, before).catch(logged("undo_failed", { workspace: before.name }));
    throw error;
  }
  if (fresh) await gateway.watches.recheck(org.id);
  if (!isAtLeast(roleToUse(before), after.tokenRole)) warn(strongerTokenWarning(roleToUse(before), after));
  if (isAmendment) await enforceAmendment(gateway, org.id);
  await refurnish(gateway, before.id);
  await gateway.setups.advance(await loadWorkspace(database, before.id));
}

/** It needs the workspace's turn. */
export async function allowHosts(call: Call, workspace: Workspace, hosts: string[]): Promise<void> {
  requireMember(call.caller, "Letting a workspace reach more hosts");
  const root = await rootOf(call.database, workspace);
  const write = async (queries: Queries, { spec }: BoxRecord) => {
    await changeWorkspace(queries, workspace.id, () => ({ allow: spec.network?.allow ?? [], updatedAt: Date.now() }));
    await call.audit(queries);
  };
  await withRider({ onSwap: { id: root.id, write } }, () =>
    call.tenant.lifecycle.changeNetwork(root, { allow: hosts }),
  );
}
