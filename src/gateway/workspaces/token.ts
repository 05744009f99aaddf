// A workspace's own token. Its record has the id and the hash, and the tokens' table has it encrypted.
import type { Queries } from "../../store/tables.ts";
import { randomId } from "../../support/text.ts";
import { hashOf, mintToken, newSecret, WORKSPACE_HOLDER } from "../access/tokens.ts";
import type { Vault } from "../vault.ts";
import type { Workspace } from "./record.ts";

export interface FreshToken {
  token: Workspace["token"];
  /** Revokes the one before, with all that were made by it. */
  issue(queries: Queries, workspace: Workspace): Promise<void>;
}

export async function revokeTokensOf(queries: Queries, workspaceId: string): Promise<void> {
  await queries.deleteFrom("tokens").where("holder_id", "=", workspaceId).execute();
}

/** Encrypting takes milliseconds, so it is done before the transaction. */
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
