// Tokens, of which only hashes are kept, and who it is that has one.
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { HoldfastError } from "../../api/errors.ts";
import type { Role } from "../../api/operations/operation.ts";
import { nextPosition } from "../../store/pages.ts";
import { prepared } from "../../store/prepared.ts";
import type { Queries, TokenRow } from "../../store/tables.ts";
import { randomId } from "../../support/text.ts";
import { Org } from "../orgs/org.ts";
import { weaker } from "./roles.ts";

const SECRET_BYTES = 32;

/** A holder's name starts with this if it is a workspace. No member's can. */
export const WORKSPACE_HOLDER = "workspace:";

export interface Caller {
  tokenId: string;
  holderId: string;
  name: string;
  /** The token's own. */
  org: Org;
  /** Now: the weaker of the token's and its holder's. A platform admin is an owner in every org. */
  role: Role;
  isPlatformAdmin: boolean;
  expiresAt: number | null;
  /** Of a browser's session: the token that it stands in for. */
  parentId: string | null;
  /** The latest that what it makes may last to: its own expiry, or for a session that of its parent. */
  standsUntil: number | null;
}

/** For a token, an invite, a pool's token, a sign-in link, and the two halves of a browser's session. */
export function newSecret(prefix: "hf" | "hfi" | "hfp" | "hfs" | "hfc" | "hfb"): string {
  return `${prefix}_${randomBytes(SECRET_BYTES).toString("base64url")}`;
}

export function isSameSecret(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

export function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

export type Grant = Pick<TokenRow, "org_id" | "holder_id" | "holder" | "name" | "role"> & Partial<TokenRow>;

export async function mintToken(
  queries: Queries,
  grant: Grant,
  token = newSecret("hf"),
): Promise<TokenRow & { token: string }> {
  const made = { id: randomId(), position: nextPosition(), created_at: Date.now(), hash: hashOf(token) };
  const plain = { is_platform_admin: 0, is_whole: 0, sealed: null, parent_id: null, expires_at: null } as const;
  const row: TokenRow = { ...made, ...plain, ...grant };
  await queries.insertInto("tokens").values(row).execute();
  return { ...row, token };
}

function holderBy(column: "tokens.hash" | "tokens.id") {
  return prepared((queries, value: string) =>
    queries
      .selectFrom("tokens")
      .innerJoin("orgs", "orgs.id", "tokens.org_id")
      .leftJoin("members", "members.id", "tokens.holder_id")
      .leftJoin("tokens as parent", "parent.id", "tokens.parent_id")
      .select(["tokens.id", "tokens.org_id", "tokens.holder_id", "tokens.holder", "tokens.role"])
      .select(["tokens.is_platform_admin", "tokens.expires_at", "tokens.parent_id", "parent.expires_at as parent_end"])
      .select(["orgs.name as org", "orgs.created_at", "settings", "members.role as member_role"])
      .select("members.is_platform_admin as member_is_platform_admin")
      .where(column, "=", value),
  );
}

const [byHash, byId] = [holderBy("tokens.hash"), holderBy("tokens.id")];

/** Null if no such token is kept. One that has expired is still known. */
export async function findCaller(
  queries: Queries,
  credential: { token: string } | { tokenId: string },
): Promise<Caller | null> {
  const row = await ("token" in credential
    ? byHash(queries, hashOf(credential.token))
    : byId(queries, credential.tokenId));
  const holderRole = row?.holder.startsWith(WORKSPACE_HOLDER) ? row.role : row?.member_role;
  if (!row || !holderRole) return null;
  const isPlatformAdmin = !!row.is_platform_admin && !!row.member_is_platform_admin;
  return {
    tokenId: row.id,
    holderId: row.holder_id,
    name: row.holder,
    org: new Org({ id: row.org_id, name: row.org, created_at: row.created_at, settings: row.settings }),
    role: isPlatformAdmin ? "owner" : weaker(row.role, holderRole),
    isPlatformAdmin,
    expiresAt: row.expires_at,
    parentId: row.parent_id,
    standsUntil: row.parent_id === null ? row.expires_at : row.parent_end,
  };
}

export function hasExpired({ expiresAt }: Caller): boolean {
  return expiresAt !== null && expiresAt <= Date.now();
}

export function unauthenticated(why: string): HoldfastError {
  return new HoldfastError("unauthenticated", `${why} Sign in with \`holdfast login\`, or ask an admin for an invite.`);
}

/** Throws unless the token is still good. */
export async function currentCaller(queries: Queries, tokenId: string): Promise<Caller> {
  const caller = await findCaller(queries, { tokenId });
  if (!caller || hasExpired(caller)) throw unauthenticated(`The token has ${caller ? "expired" : "been revoked"}.`);
  return caller;
}

export function isMember({ name }: Caller): boolean {
  return !name.startsWith(WORKSPACE_HOLDER);
}

/** For what the untrusted code in a workspace must not do with its token. `what` starts a sentence. */
export function requireMember(caller: Caller, what: string): void {
  if (isMember(caller)) return;
  throw new HoldfastError(
    "permission_denied",
    `${what} needs a member's token, and this is a workspace's. Ask a member.`,
  );
}
