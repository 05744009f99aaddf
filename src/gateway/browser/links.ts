// Links that sign one browser in, once.
import { HoldfastError } from "../../api/errors.ts";
import type { Output } from "../../api/operations/all.ts";
import { transact } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { isoTime, MINUTE_MS } from "../../support/durations.ts";
import { readPlainFile } from "../../support/files.ts";
import { type Caller, findCaller, hasExpired, hashOf, newSecret, requireMember } from "../access/tokens.ts";
import { audit, GATEWAY } from "../audit.ts";
import { adminTokenFile } from "../bootstrap.ts";
import type { Gateway } from "../gateway.ts";

const LINK_LIFE_MS = 15 * MINUTE_MS;
// For each token. One more ends the oldest.
const MAX_OPEN_LINKS = 32;
const MAX_TOKEN_FILE_BYTES = 4096;

export async function mintLink(queries: Queries, url: URL, maker: Caller): Promise<Output<"sessions.createLink">> {
  requireMember(maker, "Signing a browser in");
  const [code, token_id] = [newSecret("hfs"), maker.tokenId];
  const newest = queries.selectFrom("sign_ins").select("hash").where("token_id", "=", token_id);
  await queries
    .deleteFrom("sign_ins")
    .where("token_id", "=", token_id)
    .where("hash", "not in", newest.orderBy("expires_at", "desc").limit(MAX_OPEN_LINKS - 1))
    .execute();
  const expires_at = Math.min(Date.now() + LINK_LIFE_MS, maker.expiresAt ?? Infinity);
  await queries
    .insertInto("sign_ins")
    .values({ hash: hashOf(code), token_id, expires_at })
    .execute();
  // A fragment is never sent, so the code is in no server's log.
  return { link: new URL(`/#${code}`, url).href, expires_at: isoTime(expires_at) };
}

/** Resolves to the id of the token that made it. Of any who try at once, one succeeds. */
export async function spendLink(queries: Queries, code: string): Promise<string> {
  const query = queries.deleteFrom("sign_ins").where("hash", "=", hashOf(code)).where("expires_at", ">", Date.now());
  const link = await query.returning("token_id").executeTakeFirst();
  if (link) return link.token_id;
  throw new HoldfastError(
    "unauthenticated",
    "That link has been used, or has expired. Run `holdfast workbench` for another.",
  );
}

/** For whoever starts the gateway, and so can read its admin's token. Null if that is gone, or no longer good. */
export async function adminLink({ config, database, url }: Gateway): Promise<string | null> {
  const token = readPlainFile(adminTokenFile(config.home), MAX_TOKEN_FILE_BYTES)?.trim();
  const admin = token ? await findCaller(database, { token }) : null;
  if (!admin || hasExpired(admin)) return null;
  return transact(database, async (queries) => {
    await audit(queries, { orgId: admin.org.id, actor: GATEWAY, action: "sessions.createLink", target: admin.name });
    return (await mintLink(queries, url, admin)).link;
  });
}
