import type { WorkspaceView } from "../../api/operations/all.ts";
import { exactDuration, isoTime } from "../../support/durations.ts";
import { errorMessage } from "../../support/failures.ts";
import { isAtLeast } from "../access/roles.ts";
import type { Call } from "../call.ts";
import { isUnsupervised, UNSUPERVISED } from "../pool/views.ts";
import { homePath } from "./homes.ts";
import { portView } from "./ports.ts";
import { roleToUse, rootOf, type Workspace } from "./record.ts";
import { nextDriver } from "./roots.ts";

export function setupView({
  setup: { state, time, runs, exitCode, message },
  scriptTimeoutMs,
}: Workspace): WorkspaceView["setup"] {
  return state === "none"
    ? null
    : { state, time: isoTime(time), runs, exit_code: exitCode, message, timeout: exactDuration(scriptTimeoutMs) };
}

async function conditionOf(
  { gateway, tenant, database }: Call,
  workspace: Workspace,
): Promise<Pick<WorkspaceView, "status" | "problem" | "root_image" | "root_driver">> {
  const rootless = { problem: null, root_image: null, root_driver: null };
  if (workspace.wanted === "removed") return { ...rootless, status: "removing" };
  if (workspace.boxId === null) return { ...rootless, status: "creating" };
  try {
    const { status, problem, image, driver } = await tenant.lifecycle.inspect(await rootOf(database, workspace));
    const isCutOff = status === "running" && (await isUnsupervised(gateway, workspace.boxId));
    return { status, problem: isCutOff ? UNSUPERVISED : problem, root_image: image, root_driver: driver };
  } catch (error) {
    return { ...rootless, status: "unknown", problem: errorMessage(error) };
  }
}

export async function workspaceView(call: Call, workspace: Workspace): Promise<WorkspaceView> {
  const { id, name, user, image, cpus, memory, home, labels, secrets, policy, warnings, rebuiltAt } = workspace;
  const mayUse = isAtLeast(call.caller.role, roleToUse(workspace));
  const place = home.kind === "volume" ? { ...home, folder: null } : { ...home, volume: null, pool: null };
  return {
    id,
    name,
    org: call.org.name,
    ...(await conditionOf(call, workspace)),
    user,
    image,
    driver: nextDriver(call.org, workspace),
    cpus,
    memory,
    root_size: workspace.rootSize,
    home_size: workspace.homeSize,
    home: { path: homePath(user), ...place, folder: call.caller.isPlatformAdmin ? place.folder : null },
    env: Object.fromEntries(
      Object.entries(workspace.env).map(([variable, value]) => [variable, mayUse ? value : null]),
    ),
    labels,
    secrets,
    policy,
    allow: workspace.allow,
    token_role: workspace.tokenRole,
    token_id: workspace.token.id,
    setup: setupView(workspace),
    ports: workspace.ports.map((port) => portView(call.gateway, workspace, port)),
    warnings: [...warnings.made, ...warnings.furnished],
    created_by: workspace.createdBy,
    created_at: isoTime(workspace.createdAt),
    updated_at: isoTime(workspace.updatedAt),
    rebuilt_at: rebuiltAt === null ? null : isoTime(rebuiltAt),
  };
}
