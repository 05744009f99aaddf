import { HoldfastError } from "../../api/errors.ts";
import { lockOrg } from "../../store/database.ts";
import { pageOf } from "../../store/pages.ts";
import type { MemberRow, Queries } from "../../store/tables.ts";
import { isoTime } from "../../support/durations.ts";
import { quoted } from "../../support/text.ts";
import { requirePlatform, requireRole } from "../access/roles.ts";
import type { Call, Handlers, Under } from "../call.ts";

function memberView({ name, role, is_platform_admin, created_at }: MemberRow) {
  return { name, role, platform_admin: !!is_platform_admin, created_at: isoTime(created_at) };
}

/** Nobody changes a member who is above them. */
async function memberToChange({ org, caller }: Call, queries: Queries, name: string): Promise<MemberRow> {
  await lockOrg(queries, org.id);
  const query = queries.selectFrom("members").selectAll().where("org_id", "=", org.id);
  const member = await query.where("name", "=", name).executeTakeFirst();
  if (!member)
    throw new HoldfastError("not_found", `There is no member ${quoted(name)}. \`holdfast member ls\` lists them.`);
  requireRole(caller, member.role, `Changing ${quoted(name)}`);
  if (member.is_platform_admin) requirePlatform(caller, `Changing ${quoted(name)}`);
  return member;
}

/** Once `was` has been changed or removed. */
async function requireSuccessor(queries: Queries, was: MemberRow): Promise<void> {
  const members = queries.selectFrom("members").select("id").limit(1);
  const owners = members.where("org_id", "=", was.org_id).where("role", "=", "owner");
  const last = (what: string) =>
    new HoldfastError("conflict", `${quoted(was.name)} is the last ${what}. Make another first.`);
  if (was.role === "owner" && !(await owners.executeTakeFirst())) throw last("owner");
  if (was.is_platform_admin && !(await members.where("is_platform_admin", "=", 1).executeTakeFirst()))
    throw last("platform admin");
}

export const MEMBERS: Handlers<Under<"members">> = {
  "members.list": ({ database, org }, paging) =>
    pageOf(database.selectFrom("members").selectAll().where("org_id", "=", org.id), paging, memberView),

  async "members.update"(call, { member: name, role, platform_admin }) {
    call.detail = { role, platform_admin };
    if (role) requireRole(call.caller, role, `Giving the role ${role}`);
    if (platform_admin !== undefined) requirePlatform(call.caller, "Choosing platform admins");
    const changed = await call.change(async (queries) => {
      const was = await memberToChange(call, queries, name);
      const now = {
        role: role ?? was.role,
        is_platform_admin: (platform_admin ?? was.is_platform_admin) ? 1 : 0,
      } as const;
      await queries.updateTable("members").set(now).where("id", "=", was.id).execute();
      await queries.updateTable("tokens").set(now).where("holder_id", "=", was.id).where("is_whole", "=", 1).execute();
      await queries.deleteFrom("invites").where("inviter_id", "=", was.id).execute();
      await requireSuccessor(queries, was);
      return { ...was, ...now };
    });
    await call.gateway.watches.recheck(call.org.id);
    return memberView(changed);
  },

  async "members.remove"(call, { member: name }) {
    await call.change(async (queries) => {
      const was = await memberToChange(call, queries, name);
      await queries.deleteFrom("members").where("id", "=", was.id).execute();
      await queries.deleteFrom("tokens").where("holder_id", "=", was.id).execute();
      await queries.deleteFrom("invites").where("inviter_id", "=", was.id).execute();
      await requireSuccessor(queries, was);
    });
    await call.gateway.watches.recheck(call.org.id);
    return {};
  },
};
