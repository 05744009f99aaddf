import { HoldfastError } from "../../api/errors.ts";
import { PLATFORM_SETTINGS } from "../../api/operations/orgs.ts";
import { lockOrg } from "../../store/database.ts";
import { writeDocument } from "../../store/documents.ts";
import { pageOf } from "../../store/pages.ts";
import { isoTime } from "../../support/durations.ts";
import { fieldsOf, parseJson } from "../../support/json.ts";
import { quoted } from "../../support/text.ts";
import { requirePlatform } from "../access/roles.ts";
import { requireMember } from "../access/tokens.ts";
import type { Handlers, Under } from "../call.ts";
import { countAmendment, enforceAmendment } from "../orgs/charters.ts";
import { volumeBytes } from "../orgs/disk.ts";
import { requireMachines, warnOfSharedKernels } from "../orgs/drivers.ts";
import { addOrg, loadOrg, Org } from "../orgs/org.ts";
import { usageOf } from "../orgs/quotas.ts";
import { checkSettings } from "../orgs/settings.ts";
import { nextPoll } from "../secrets/refresh.ts";
import { withWarnings } from "../warnings.ts";

function orgView({ name, createdAt, settings }: Org) {
  return { name, created_at: isoTime(createdAt), settings };
}

export const ORGS: Handlers<Under<"orgs" | "audit">> = {
  async "orgs.list"({ database, caller }, paging) {
    const all = database.selectFrom("orgs").selectAll();
    return pageOf(caller.isPlatformAdmin ? all : all.where("id", "=", caller.org.id), paging, (row) =>
      orgView(new Org(row)),
    );
  },

  async "orgs.create"(call, { name }) {
    call.target = name;
    return call.change(async (queries) => {
      const org = await addOrg(queries, name);
      if (org) return orgView(org);
      throw new HoldfastError("already_exists", `An org named ${quoted(name)} already exists. Choose another name.`);
    });
  },

  async "orgs.get"(call) {
    const usage = await usageOf(call.database, call.org);
    return { ...orgView(call.org), usage: { ...usage, disk: usage.disk + (await volumeBytes(call)) } };
  },

  async "orgs.update"(call, change) {
    const { id, name } = call.org;
    const names = Object.keys(change);
    const reserved = names.find((setting) => setting in PLATFORM_SETTINGS);
    [call.target, call.detail] = [name, { settings: names }];
    if (reserved) requirePlatform(call.caller, `Setting ${reserved}`);
    if ("ceiling" in change) requireMember(call.caller, "Changing the org's ceiling");
    const checked = {
      ...checkSettings(change, call.gateway.config),
      ...("image" in change && { is_operators_image: call.caller.isPlatformAdmin }),
    };
    if (change.require_vm) await requireMachines(call.gateway.config);
    const isAmendment = "ceiling" in change || "open_ranges" in change;
    const org = await call.change(async (queries) => {
      await lockOrg(queries, id);
      const chosen = { ...(await loadOrg(queries, id)).chosen, ...checked };
      const settings = writeDocument(chosen, chosen.require_vm ? "vm" : "namespace");
      await queries.updateTable("orgs").set({ settings }).where("id", "=", id).execute();
      if (isAmendment) await countAmendment(queries, id);
      const changed = await loadOrg(queries, id);
      const poll_at = nextPoll(changed);
      await queries
        .updateTable("secrets")
        .set({ poll_at })
        .where("org_id", "=", id)
        .where("poll_at", ">", poll_at)
        .execute();
      return changed;
    });
    if ("hostnames" in change) await call.gateway.watches.recheck(id);
    if (isAmendment) await enforceAmendment(call.gateway, id);
    if ("open_ranges" in change) await call.gateway.workbench.of(id).refresh();
    return withWarnings(async () => {
      if (change.require_vm) await warnOfSharedKernels(call);
      return orgView(org);
    });
  },

  async "orgs.remove"(call) {
    const { org, caller, gateway, tenant } = call;
    const inUse = (why: string) => new HoldfastError("in_use", `Cannot remove org ${quoted(org.name)}: ${why}.`);
    call.target = org.name;
    if (org.id === caller.org.id) throw inUse("this token is of it. Use a platform admin of another org");
    if ((await tenant.allVolumes()).length > 0) throw inUse("it has volumes. Remove those first");
    if ((await tenant.strays()).length > 0) throw inUse("it has boxes with no record. See `holdfast org strays`");
    await call.change(async (queries) => {
      await lockOrg(queries, org.id);
      for (const table of ["workspaces", "boxes", "terminals"] as const) {
        const one = await queries
          .selectFrom(table)
          .select("id")
          .where("org_id", "=", org.id)
          .limit(1)
          .executeTakeFirst();
        if (one) throw inUse(`it has ${table}. Remove those first`);
      }
      await queries.deleteFrom("orgs").where("id", "=", org.id).execute();
      // Nobody can read the org's own log from here on.
      await call.audit(queries, { orgId: caller.org.id });
    });
    await gateway.watches.recheck(org.id);
    await gateway.workbench.of(org.id).refresh();
    await gateway.tenants.erase(org.id);
    return {};
  },

  "orgs.strays": async ({ tenant }) => ({ folders: await tenant.strays() }),

  "audit.list": ({ database, org }, paging) =>
    pageOf(
      database.selectFrom("audit").selectAll().where("org_id", "=", org.id),
      paging,
      ({ time, actor, token_id, action, target, outcome, detail }) => {
        return { time: isoTime(time), actor, token_id, action, target, outcome, detail: fieldsOf(parseJson(detail)) };
      },
      { newestFirst: true },
    ),
};
