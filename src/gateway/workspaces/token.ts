// A workspace's own token. Its record has the id and the hash, and the tokens' table has it encrypted.

import { lockOrg } from "../../store/database.ts";
import type { Queries } from "../../store/tables.ts";
import { randomId } from "../../support/text.ts";
import { hashOf, mintToken, newSecret, WORKSPACE_HOLDER } from "../access/tokens.ts";
import type { Call } from "../call.ts";
import type { Vault } from "../vault.ts";
import { refurnish } from "./furnish.ts";
import { changeWorkspace, type Workspace } from "./record.ts";

export interface FreshToken {
  token: Workspace["token"];
  /** Revokes the one before, with all that were made by it. */
  issue(queries: Queries, workspace: Workspace): Promise<void>;
}

export async function revokeTokensOf(queries: Queries, workspaceId: string): Promise<void> {
  await queries.deleteFrom("tokens").where("holder_id", "=", workspaceId).execute();
}

/** Encrypting takes milliseconds, so it is best done before the transaction. */
export async function freshToken(vault: Vault): Promise<FreshToken> {
  const [id, secret] = [randomId(), newSecret("hf")];
  const sealed = await vault.seal(secret);
  return {
    token: { id, hash: hashOf(secret) },
    async issue(queries, { id: holder_id, orgId: org_id, name, tokenRole: role }) {
      await revokeTokensOf(queries, holder_id);
      await mintToken(
        queries,
        { id, org_id, holder_id, holder: WORKSPACE_HOLDER + name, name: "workspace", role, sealed },
        secret,
      );
    },
  };
}

/** Within a transaction that has locked the org. */
export async function replaceToken(queries: Queries, id: string, { token, issue }: FreshToken): Promise<void> {
  await issue(queries, await changeWorkspace(queries, id, () => ({ token, updatedAt: Date.now() })));
}

export async function rotateToken(call: Call, { id, orgId }: Workspace): Promise<void> {
  const fresh = await freshToken(call.gateway.vault);
  await call.change((queries) => lockOrg(queries, orgId).then(() => replaceToken(queries, id, fresh)));
  await call.gateway.watches.recheck(orgId);
  await refurnish(call.gateway, id);
}
