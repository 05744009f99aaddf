// A browser's session: a token that stands in for the one that it was made from, and goes when that does.
import { lockOrg, transact } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { DAY_MS } from "../../support/durations.ts";
import { type Caller, currentCaller, mintToken, newSecret, requireMember } from "../access/tokens.ts";
import { audit } from "../audit.ts";
import type { Gateway } from "../gateway.ts";
import { type Halves, joinHalves } from "./credentials.ts";
import { spendLink } from "./links.ts";

const SESSION_LIFE_MS = 30 * DAY_MS;
// For each token. One more ends the oldest, since a browser that has lost its half cannot sign out.
const MAX_SESSIONS = 32;

export interface Session extends Halves {
  expiresAt: number;
}

/** Resolves to whether any had to go. */
async function makeRoom(queries: Queries, parentId: string): Promise<boolean> {
  const siblings = queries.selectFrom("tokens").select("id").where("parent_id", "=", parentId);
  const { numDeletedRows } = await queries
    .deleteFrom("tokens")
    .where("parent_id", "=", parentId)
    .where("id", "not in", siblings.orderBy("position", "desc").limit(MAX_SESSIONS))
    .executeTakeFirstOrThrow();
  return numDeletedRows > 0;
}

async function mintSession(queries: Queries, maker: Caller, by: "link" | "token"): Promise<Session> {
  const { org_id, holder_id, holder, role, is_platform_admin, is_whole } = await queries
    .selectFrom("tokens")
    .selectAll()
    .where("id", "=", maker.tokenId)
    .executeTakeFirstOrThrow();
  const expiresAt = Math.min(Date.now() + SESSION_LIFE_MS, maker.expiresAt ?? Infinity);
  const session = { cookie: newSecret("hfc"), proof: newSecret("hfb"), expiresAt };
  const standing = { org_id, holder_id, holder, role, is_platform_admin, is_whole };
  const grant = { ...standing, name: "browser", parent_id: maker.parentId ?? maker.tokenId, expires_at: expiresAt };
  const { id } = await mintToken(queries, grant, joinHalves(session));
  const actor = { name: maker.name, tokenId: maker.tokenId };
  await audit(queries, { orgId: org_id, actor, action: "sessions.create", target: id, detail: { by } });
  return session;
}

export async function openSession(
  { database, watches }: Gateway,
  from: { code: string } | { tokenId: string },
): Promise<Session> {
  const { session, orgId, hasEvicted } = await transact(database, async (queries) => {
    const tokenId = "code" in from ? await spendLink(queries, from.code) : from.tokenId;
    await lockOrg(queries, (await currentCaller(queries, tokenId)).org.id);
    // Again, or one could be made as its maker was being revoked or demoted.
    const maker = await currentCaller(queries, tokenId);
    requireMember(maker, "Signing a browser in");
    const session = await mintSession(queries, maker, "code" in from ? "link" : "token");
    return { session, orgId: maker.org.id, hasEvicted: await makeRoom(queries, maker.parentId ?? tokenId) };
  });
  if (hasEvicted) await watches.recheck(orgId);
  return session;
}

/** Unlike revoking it, this leaves its invites open. */
export async function endSession({ database, watches }: Gateway, caller: Caller): Promise<void> {
  const { tokenId, parentId, name, org } = caller;
  await transact(database, async (queries) => {
    await lockOrg(queries, org.id);
    if (parentId)
      await queries.updateTable("invites").set("token_id", parentId).where("token_id", "=", tokenId).execute();
    await queries.deleteFrom("tokens").where("id", "=", tokenId).execute();
    await audit(queries, { orgId: org.id, actor: { name, tokenId }, action: "sessions.end", target: tokenId });
  });
  await watches.recheck(org.id);
}

export async function forgetExpiredSignIns(queries: Queries): Promise<void> {
  const now = Date.now();
  await queries.deleteFrom("sign_ins").where("expires_at", "<=", now).execute();
  await queries.deleteFrom("tokens").where("parent_id", "is not", null).where("expires_at", "<=", now).execute();
}
