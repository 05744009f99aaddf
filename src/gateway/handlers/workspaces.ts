import { isDeepStrictEqual } from "node:util";
import { HoldfastError } from "../../api/errors.ts";
import { BOXES_AT_ONCE } from "../../box/registry.ts";
import { lockOrg } from "../../store/database.ts";
import { cutPage, rowsFor } from "../../store/pages.ts";
import { mapLimited } from "../../support/async.ts";
import { errorCode, errorMessage, invalid, unless } from "../../support/failures.ts";
import { fieldsOf } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { requireRole } from "../access/roles.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { checkImageName } from "../orgs/images.ts";
import { warn, withWarnings } from "../warnings.ts";
import { createWorkspace } from "../workspaces/create.ts";
import { poolFolder } from "../workspaces/homes.ts";
import {
  actOn,
  eraseWorkspace,
  inTurn,
  rebuildWorkspace,
  STOP_GRACE_MS,
  startWorkspace,
  stopWorkspace,
} from "../workspaces/life.ts";
import {
  changeWorkspace,
  findWorkspace,
  loadWorkspace,
  missingWorkspace,
  requireUse,
  rootOf,
  type Workspace,
  workspaceIn,
  workspaceRow,
  workspaceRows,
} from "../workspaces/record.ts";
import { nextSetup } from "../workspaces/setup-state.ts";
import { revokeTokensOf, rotateToken } from "../workspaces/token.ts";
import { updateWorkspace } from "../workspaces/update.ts";
import { setupView, workspaceView } from "../workspaces/view.ts";

export async function workspaceNamed(call: Call, name: string, need: "see" | "use"): Promise<Workspace> {
  const workspace = await findWorkspace(call.database, call.org.id, name);
  if (!workspace) throw missingWorkspace(name);
  call.detail = { id: workspace.id };
  if (need === "use") requireUse(call.caller, workspace);
  return workspace;
}

/** Shows the workspace as `work` has left it, with what that warned of. */
async function shownAfter(call: Call, work: () => Promise<string>) {
  const { id, warnings } = await withWarnings(async () => ({ id: await work() }));
  const workspace = await loadWorkspace(call.database, id);
  // What its making warned of is told then, and when it is asked about.
  const { made, furnished } = workspace.warnings;
  const told = [...(call.operation === "workspaces.create" ? made : []), ...furnished, ...warnings];
  return { ...(await workspaceView(call, workspace)), warnings: [...new Set(told)] };
}

/** `work` has the workspace's turn. */
async function acting(call: Call, name: string, work: (workspace: Workspace) => Promise<unknown>) {
  const { id } = await workspaceNamed(call, name, "use");
  return shownAfter(call, () => actOn(call, id, work).then(() => id));
}

export const WORKSPACES: Handlers<Under<"workspaces">> = {
  async "workspaces.create"(call, request) {
    call.target = request.name;
    const again = async (id: string) => {
      if ((await loadWorkspace(call.database, id)).boxId !== null) return id;
      throw new HoldfastError("unavailable", "That creation was interrupted, and is being undone. Try again.");
    };
    return shownAfter(call, () => call.once(request, again, (claim) => createWorkspace(call, request, claim)));
  },

  "workspaces.list": (call, paging) =>
    withWarnings(async () => {
      const { rows, next } = cutPage(
        await rowsFor(workspaceRows(call.database).where("org_id", "=", call.org.id), paging),
        paging.limit,
      );
      const views = await mapLimited(rows, BOXES_AT_ONCE, async (row) => {
        try {
          return [await workspaceView(call, workspaceIn(row))];
        } catch (error) {
          warn(errorCode(error) ? errorMessage(error) : `The record of workspace ${quoted(row.name)} is damaged.`);
          return [];
        }
      });
      return { items: views.flat(), next };
    }),

  "workspaces.get": async (call, { workspace }) => workspaceView(call, await workspaceNamed(call, workspace, "see")),

  "workspaces.update": (call, { workspace: name, ...request }) =>
    acting(call, name, (workspace) => {
      Object.assign(call.detail, {
        fields: Object.keys(request).filter((name) => !isDeepStrictEqual(fieldsOf(request)[name], {})),
        token_role: request.token_role,
        secrets: request.secrets,
      });
      return updateWorkspace(call, workspace, request);
    }),

  async "workspaces.start"(call, { workspace }) {
    const { id } = await workspaceNamed(call, workspace, "use");
    return shownAfter(call, () => startWorkspace(call, id).then(() => id));
  },

  async "workspaces.stop"(call, { workspace }) {
    const { id } = await workspaceNamed(call, workspace, "use");
    return shownAfter(call, () => stopWorkspace(call, id, STOP_GRACE_MS).then(() => id));
  },

  "workspaces.rebuild": (call, { workspace: name, image, pull }) =>
    acting(call, name, (workspace) => {
      const chosen = checkImageName(image ?? workspace.image);
      call.detail.image = chosen;
      const isOperatorsImage = image === undefined ? workspace.isOperatorsImage : call.caller.isPlatformAdmin;
      return rebuildWorkspace(call, workspace, { image: chosen, isOperatorsImage }, pull);
    }),

  async "workspaces.remove"(call, { workspace: name }) {
    const { gateway, database, org, caller } = call;
    const { id } = (await workspaceRow(database, org.id, name)) ?? {};
    if (!id) throw missingWorkspace(name);
    call.detail = { id };
    await inTurn(gateway, id, async () => {
      const row = await workspaceRow(database, org.id, name);
      if (row?.id !== id) throw missingWorkspace(name);
      const workspace = unless(["corrupt"], () => workspaceIn(row));
      if (workspace) requireUse(caller, workspace);
      if (workspace?.creatorId !== caller.holderId)
        requireRole(caller, "admin", "Removing a workspace that someone else made");
      // Its home would be left behind in a pool that the gateway no longer has.
      if (workspace?.home.kind === "volume") poolFolder(gateway.config, workspace.home.pool);
      await call.change(async (queries) => {
        await lockOrg(queries, org.id);
        await revokeTokensOf(queries, id);
        if (workspace) await changeWorkspace(queries, id, () => ({ wanted: "removed" }));
      });
      await gateway.watches.recheck(org.id);
      await eraseWorkspace(gateway, row);
    });
    return {};
  },

  "workspaces.rotateToken": (call, { workspace: name }) =>
    acting(call, name, (workspace) => rootOf(call.database, workspace).then(() => rotateToken(call, workspace))),

  "workspaces.setup": (call, { workspace: name }) =>
    acting(call, name, async ({ id }) => {
      const requested = await call.change((queries) =>
        changeWorkspace(queries, id, ({ setup }) => ({ setup: nextSetup(setup, { type: "requested" }, Date.now()) })),
      );
      await call.gateway.setups.advance(requested);
    }),

  async "workspaces.setupLog"(call, { workspace: name }) {
    const workspace = await workspaceNamed(call, name, "use");
    const [setup, live] = [setupView(workspace), await call.gateway.setups.logSoFar(workspace)];
    if (!setup) throw invalid("The workspace has no setup script. Give one with --script FILE.");
    const stored = await call.database
      .selectFrom("workspaces")
      .select("setup_log")
      .where("id", "=", workspace.id)
      .executeTakeFirst();
    return { ...setup, script: workspace.script ?? "", log: live ?? stored?.setup_log ?? "" };
  },
};
