import { HoldfastError } from "../../api/errors.ts";
import { lockOrg } from "../../store/database.ts";
import { pageOf } from "../../store/pages.ts";
import type { MemberRow, Queries } from "../../store/tables.ts";
import { isoTime } from "../../support/durations.ts";
import { logged } from "../../support/log.ts";
import { quoted } from "../../support/text.ts";
import { isAtLeast, requirePlatform, requireRole } from "../access/roles.ts";
import type { Call, Handlers, Under } from "../call.ts";
import { refurnish } from "../workspaces/furnish.ts";
import { roleToUse, type Workspace, workspacesOf } from "../workspaces/record.ts";
import { freshToken, replaceToken } from "../workspaces/token.ts";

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

/**
 * Changes a member. `work` resolves to them as they are left, if at all. They may have copied the token of each
 * workspace that they can now no longer use, so those are replaced in the same transaction.
 */
async function changeMember<T extends MemberRow | null>(
  call: Call,
  name: string,
  work: (queries: Queries, was: MemberRow) => Promise<T>,
): Promise<T> {
  const { gateway, org } = call;
  const { now, lost } = await call.change(async (queries) => {
    const was = await memberToChange(call, queries, name);
    const now = await work(queries, was);
    await queries.deleteFrom("invites").where("inviter_id", "=", was.id).execute();
    await requireSuccessor(queries, was);
    const mayUse = (member: MemberRow | null, workspace: Workspace) =>
      !!member && isAtLeast(member.role, roleToUse(workspace));
    const lost = (await workspacesOf(queries, org.id)).filter(
      (workspace) => workspace.wanted !== "removed" && mayUse(was, workspace) && !mayUse(now, workspace),
    );
    for (const { id } of lost) await replaceToken(queries, id, await freshToken(gateway.vault));
    if (lost.length > 0) call.detail.rotated = lost.map(({ name }) => name);
    return { now, lost };
  });
  await gateway.watches.recheck(org.id);
  await Promise.all(
    lost.map(({ id }) => refurnish(gateway, id).catch(logged("delivery_failed", { workspace_id: id }))),
  );
  return now;
}

export const MEMBERS: Handlers<Under<"members">> = {
  "members.list": ({ database, org }, paging) =>
    pageOf(database.selectFrom("members").selectAll().where("org_id", "=", org.id), paging, memberView),

  async "members.update"(call, { member: name, role, platform_admin }) {
    call.detail = { role, platform_admin };
    if (role) requireRole(call.caller, role, `Giving the role ${role}`);
    if (platform_admin !== undefined) requirePlatform(call.caller, "Choosing platform admins");
    const changed = await changeMember(call, name, async (queries, was) => {
      const now = {
        role: role ?? was.role,
        is_platform_admin: (platform_admin ?? was.is_platform_admin) ? 1 : 0,
      } as const;
      await queries.updateTable("members").set(now).where("id", "=", was.id).execute();
      await queries.updateTable("tokens").set(now).where("holder_id", "=", was.id).where("is_whole", "=", 1).execute();
      return { ...was, ...now };
    });
    return memberView(changed);
  },

  async "members.remove"(call, { member: name }) {
    await changeMember(call, name, async (queries, was) => {
      await queries.deleteFrom("members").where("id", "=", was.id).execute();
      await queries.deleteFrom("tokens").where("holder_id", "=", was.id).execute();
      return null;
    });
    return {};
  },
};
