import { HoldfastError } from "../../api/errors.ts";
import { duration } from "../../box/terms.ts";
import { lockOrg } from "../../store/database.ts";
import { pageOf } from "../../store/pages.ts";
import type { TokenRow } from "../../store/tables.ts";
import { DAY_MS, isoTime, roughDuration, SECOND_MS } from "../../support/durations.ts";
import { invalid } from "../../support/failures.ts";
import { isAtLeast, requirePlatform, requireRole } from "../access/roles.ts";
import { currentCaller, mintToken } from "../access/tokens.ts";
import type { Handlers, Under } from "../call.ts";
import { sandboxDomain } from "../e2b/addresses.ts";
import { bounded } from "../orgs/settings.ts";

const MAX_TOKENS_EACH = 1000;
const LONGEST_EXPIRY_MS = 3650 * DAY_MS;

export function tokenView({ id, name, holder, role, is_platform_admin, created_at, expires_at }: TokenRow) {
  const times = { created_at: isoTime(created_at), expires_at: expires_at === null ? null : isoTime(expires_at) };
  return { id, name, holder, role, platform_admin: !!is_platform_admin, ...times };
}

/** A token that outlasted the one that made it would be stronger than that. */
function expiryWithin(expiry: string | number | undefined, latest: number | null): number | null {
  if (expiry === undefined) return latest;
  const now = Date.now();
  const wanted = now + bounded(duration(expiry, "expiry"), "expiry", SECOND_MS, LONGEST_EXPIRY_MS);
  if (latest === null || wanted <= latest) return wanted;
  const left = roughDuration(latest - now);
  throw new HoldfastError("permission_denied", `This token expires in ${left}, and cannot make one that lasts longer.`);
}

export const TOKENS: Handlers<Under<"tokens"> | "whoami"> = {
  async whoami({ caller: { org, name, role, isPlatformAdmin, tokenId, expiresAt } }) {
    const expires_at = expiresAt === null ? null : isoTime(expiresAt);
    return { org: org.name, name, role, platform_admin: isPlatformAdmin, token_id: tokenId, expires_at };
  },

  async "tokens.create"(call, { name, role: wanted, expiry, platform_admin }) {
    if (call.org.id !== call.caller.org.id)
      throw invalid("A token is of its holder's own org. To give someone access here, invite them.");
    return call.change(async (queries) => {
      await lockOrg(queries, call.org.id);
      // Or one could be made as its maker was being revoked.
      const caller = await currentCaller(queries, call.caller.tokenId);
      const role = wanted ?? caller.role;
      requireRole(caller, role, `Making a token with the role ${role}`);
      if (platform_admin) requirePlatform(caller, "Making a platform admin's token");
      if (platform_admin && role !== "owner")
        throw invalid("A platform admin's token is an owner's in every org. Leave the role out.");
      await queries
        .deleteFrom("tokens")
        .where("holder_id", "=", caller.holderId)
        .where("expires_at", "<", Date.now())
        .execute();
      const held = await queries.selectFrom("tokens").select("id").where("holder_id", "=", caller.holderId).execute();
      if (held.length >= MAX_TOKENS_EACH)
        throw new HoldfastError("limit_exceeded", `You have ${MAX_TOKENS_EACH} tokens. Revoke some.`);
      const minted = await mintToken(queries, {
        org_id: call.org.id,
        holder_id: caller.holderId,
        holder: caller.name,
        name,
        role,
        is_platform_admin: platform_admin ? 1 : 0,
        expires_at: expiryWithin(expiry, caller.standsUntil),
      });
      [call.target, call.detail] = [minted.id, { role, platform_admin }];
      return { ...tokenView(minted), token: minted.token };
    });
  },

  async "tokens.e2bKey"(call) {
    const { gateway, caller, org } = call;
    call.target = caller.tokenId;
    const key = gateway.e2bCredentials.keyFor(caller.tokenId, org.id === caller.org.id ? undefined : org.name);
    return { key, domain: sandboxDomain(gateway) };
  },

  async "tokens.list"({ database, org, caller }, paging) {
    const all = database.selectFrom("tokens").selectAll().where("org_id", "=", org.id);
    return pageOf(
      isAtLeast(caller.role, "admin") ? all : all.where("holder_id", "=", caller.holderId),
      paging,
      tokenView,
    );
  },

  async "tokens.revoke"(call, { token: id }) {
    const { org, caller, gateway } = call;
    await call.change(async (queries) => {
      await lockOrg(queries, org.id);
      const token = await queries
        .selectFrom("tokens")
        .selectAll()
        .where("org_id", "=", org.id)
        .where("id", "=", id)
        .executeTakeFirst();
      if (!token || (token.holder_id !== caller.holderId && !isAtLeast(caller.role, "admin"))) {
        throw new HoldfastError("not_found", "There is no token with that id. `holdfast token ls` lists them.");
      }
      [call.target, call.detail] = [id, { holder: token.holder }];
      requireRole(caller, token.role, "Revoking that token");
      if (token.is_platform_admin) requirePlatform(caller, "Revoking that token");
      if (token.sealed)
        throw invalid("That is a workspace's own token. Replace it with `holdfast workspace rotate-token`.");
      await queries.deleteFrom("tokens").where("id", "=", id).execute();
    });
    await gateway.watches.recheck(org.id);
    return {};
  },
};
