import { HoldfastError } from "../../api/errors.ts";
import type { Input, Output } from "../../api/operations/all.ts";
import { lockOrg, transact } from "../../store/database.ts";
import { nextPosition, pageOf } from "../../store/pages.ts";
import type { InviteRow } from "../../store/tables.ts";
import { isoTime } from "../../support/durations.ts";
import { quoted, randomId } from "../../support/text.ts";
import { requireRole } from "../access/roles.ts";
import { currentCaller, hashOf, mintToken, newSecret, requireMember } from "../access/tokens.ts";
import { audit } from "../audit.ts";
import type { Handlers, Under } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { loadOrg } from "../orgs/org.ts";
import { expiryMs } from "../orgs/settings.ts";
import { tokenView } from "./tokens.ts";

const MAX_OPEN_INVITES = 1000;

function inviteView({ id, name, role, created_at, expires_at }: InviteRow) {
  return { id, name, role, created_at: isoTime(created_at), expires_at: isoTime(expires_at) };
}

function takenError(name: string): HoldfastError {
  return new HoldfastError(
    "already_exists",
    `${quoted(name)} is a member already. Invite them by another name, or remove them first.`,
  );
}

export const INVITES: Handlers<Exclude<Under<"invites">, "invites.accept">> = {
  async "invites.create"(call, { name, role, expiry }) {
    const { org, gateway } = call;
    const [code, created_at] = [newSecret("hfi"), Date.now()];
    [call.target, call.detail] = [name, { role }];
    return call.change(async (queries) => {
      await lockOrg(queries, org.id);
      const caller = await currentCaller(queries, call.caller.tokenId);
      requireRole(caller, role, `Inviting someone as ${role}`);
      // The new member's token would outlast such a one, which could so make itself stronger.
      requireMember(caller, "Inviting");
      if (caller.standsUntil !== null)
        throw new HoldfastError("permission_denied", "Inviting needs a token that does not expire. Use another.");
      const member = queries.selectFrom("members").select("id").where("org_id", "=", org.id).where("name", "=", name);
      if (await member.executeTakeFirst()) throw takenError(name);
      await queries.deleteFrom("invites").where("org_id", "=", org.id).where("expires_at", "<=", created_at).execute();
      const open = await queries.selectFrom("invites").select("id").where("org_id", "=", org.id).execute();
      if (open.length >= MAX_OPEN_INVITES)
        throw new HoldfastError("limit_exceeded", `The org has ${MAX_OPEN_INVITES} open invites. Withdraw some.`);
      const row = {
        id: randomId(),
        org_id: org.id,
        position: nextPosition(),
        name,
        role,
        hash: hashOf(code),
        inviter_id: caller.holderId,
        token_id: caller.tokenId,
        created_at,
        expires_at: created_at + expiryMs(expiry, "expiry"),
      };
      await queries.insertInto("invites").values(row).execute();
      // A fragment is never sent, so the code is in no server's log.
      return { ...inviteView(row), link: new URL(`/invite#${code}`, gateway.url).href };
    });
  },

  "invites.list": ({ database, org }, paging) =>
    pageOf(
      database.selectFrom("invites").selectAll().where("org_id", "=", org.id).where("expires_at", ">", Date.now()),
      paging,
      inviteView,
    ),

  async "invites.revoke"(call, { invite: id }) {
    return call.change(async (queries) => {
      const query = queries.deleteFrom("invites").where("org_id", "=", call.org.id).where("id", "=", id);
      const invite = await query.returningAll().executeTakeFirst();
      if (!invite)
        throw new HoldfastError("not_found", "There is no invite with that id. `holdfast member invites` lists them.");
      call.target = invite.name;
      requireRole(call.caller, invite.role, "Withdrawing that invite");
      return {};
    });
  },
};

export function acceptInvite(
  { database }: Gateway,
  { code }: Input<"invites.accept">,
): Promise<Output<"invites.accept">> {
  return transact(database, async (queries) => {
    const query = queries.deleteFrom("invites").where("hash", "=", hashOf(code)).where("expires_at", ">", Date.now());
    const invite = await query.returningAll().executeTakeFirst();
    if (!invite)
      throw new HoldfastError(
        "unauthenticated",
        "That invite has been used, was withdrawn, or has expired. Ask for another.",
      );
    const { org_id, name, role } = invite;
    const member = await queries
      .insertInto("members")
      .values({
        id: randomId(),
        org_id,
        position: nextPosition(),
        name,
        role,
        is_platform_admin: 0,
        created_at: Date.now(),
      })
      .onConflict((conflict) => conflict.columns(["org_id", "name"]).doNothing())
      .returning("id")
      .executeTakeFirst();
    if (!member) throw takenError(name);
    const minted = await mintToken(queries, {
      org_id,
      holder_id: member.id,
      holder: name,
      name: "login",
      role,
      is_whole: 1,
    });
    await audit(queries, {
      orgId: org_id,
      actor: { name, tokenId: minted.id },
      action: "invites.accept",
      target: name,
      detail: { role },
    });
    return { ...tokenView(minted), token: minted.token, org: (await loadOrg(queries, org_id)).name };
  });
}
