// A gateway's first org and first token.
import { existsSync, renameSync } from "node:fs";
import { transact } from "../store/database.ts";
import { nextPosition } from "../store/pages.ts";
import type { Queries } from "../store/tables.ts";
import { invalid } from "../support/failures.ts";
import { replaceFile } from "../support/files.ts";
import { log } from "../support/log.ts";
import { quoted, randomId } from "../support/text.ts";
import { mintToken, newSecret } from "./access/tokens.ts";
import { audit, GATEWAY } from "./audit.ts";
import type { StorageConfig } from "./config.ts";
import type { Gateway } from "./gateway.ts";
import { addOrg, findOrg } from "./orgs/org.ts";

const FIRST_ORG = "default";
const FIRST_MEMBER = "admin";

export function adminTokenFile(home: string): string {
  return `${home}/admin-token`;
}

export function postgresMark(home: string): string {
  return `${home}/gateway.postgresql`;
}

/** A gateway that had only lost its --database would come up empty, and replace the admin's token. */
export async function checkDatabaseKind({ home, databaseUrl }: StorageConfig): Promise<void> {
  const mark = postgresMark(home);
  if (databaseUrl) return existsSync(mark) ? undefined : replaceFile(mark, '{"version":1}\n');
  if (!existsSync(mark)) return;
  throw invalid(
    `This home's gateway uses PostgreSQL. Give --database or HOLDFAST_DATABASE, or for SQLite remove ${quoted(mark)}.`,
  );
}

/**
 * Does nothing to a store that has an org, unless the operator has asked for a new token. That revokes the others of
 * its member.
 */
export async function bootstrap({ config, database }: Pick<Gateway, "config" | "database">): Promise<void> {
  if (!config.newAdminToken && (await database.selectFrom("orgs").select("id").limit(1).executeTakeFirst())) return;
  const token = newSecret("hf");
  const file = adminTokenFile(config.home);
  if (!config.newAdminToken && existsSync(file)) {
    renameSync(file, `${file}.old`);
    log("warn", "new_database", {
      message: `The database is empty. The last one's admin token is now in ${file}.old.`,
    });
  }
  // First, so that no crash leaves a store whose only token nobody has.
  await replaceFile(file, `${token}\n`);
  await installAdminToken(database, token);
}

/** It makes the first org if need be, and revokes its admin's other tokens. */
export function installAdminToken(database: Queries, token: string): Promise<void> {
  return transact(database, async (queries) => {
    const org_id = ((await findOrg(queries, FIRST_ORG)) ?? (await addOrg(queries, FIRST_ORG)))?.id ?? "";
    const standing = { role: "owner", is_platform_admin: 1 } as const;
    // Whoever has that name may be someone else by now, and their tokens must gain nothing by this.
    const old = await queries
      .selectFrom("members")
      .selectAll()
      .where("org_id", "=", org_id)
      .where("name", "=", FIRST_MEMBER)
      .executeTakeFirst();
    const id = old?.id ?? randomId();
    await queries.deleteFrom("tokens").where("holder_id", "=", id).execute();
    await queries
      .insertInto("members")
      .values({ id, org_id, name: FIRST_MEMBER, position: nextPosition(), created_at: Date.now(), ...standing })
      .onConflict((conflict) => conflict.column("id").doUpdateSet(standing))
      .execute();
    const minted = await mintToken(
      queries,
      { org_id, holder_id: id, holder: FIRST_MEMBER, name: "admin-token", is_whole: 1, ...standing },
      token,
    );
    await audit(queries, {
      orgId: org_id,
      actor: GATEWAY,
      action: "tokens.create",
      target: minted.id,
      detail: { holder: FIRST_MEMBER },
    });
  });
}
