// Makes a database an installation's own, and gives it the credentials that the chart's Secret has.
import { HoldfastError } from "../../api/errors.ts";
import type { Queries } from "../../store/tables.ts";
import { randomId } from "../../support/text.ts";
import { hashOf } from "../access/tokens.ts";
import { GATEWAY } from "../audit.ts";
import { installAdminToken } from "../bootstrap.ts";
import type { ClusterConfig } from "./config.ts";

const POOL_TOKEN_NAME = "chart";

function authorityHash({ keys }: ClusterConfig): string {
  return hashOf(keys.authority.certificate);
}

/** Elsewhere, or with other keys, every box would be taken for lost. `cluster` is null for a gateway on a machine of its own. */
export async function checkPlace(database: Queries, cluster: ClusterConfig | null): Promise<void> {
  const before = await database.selectFrom("cluster").selectAll().executeTakeFirst();
  const { namespace, instance } = cluster?.settings ?? {};
  const isSamePlace = before?.namespace === namespace && before?.instance === instance;
  if (isSamePlace && before?.authority_hash === (cluster ? authorityHash(cluster) : undefined)) return;
  if (!(await database.selectFrom("boxes").select("id").limit(1).executeTakeFirst())) {
    await database.deleteFrom("cluster").execute();
    return;
  }
  if (isSamePlace) {
    throw new HoldfastError(
      "conflict",
      "The chart's Secret is not the one that this database's boxes were made with. Restore that from a backup.",
    );
  }
  const where = before
    ? `are Pods of the release ${before.instance}, in the namespace ${before.namespace}`
    : "are on a machine, and not in a cluster";
  throw new HoldfastError("conflict", `The database's boxes ${where}. Run it there, or use another database.`);
}

/** A credential is taken once, when it is new. So one that is revoked stays so, and a changed Secret replaces it. */
export async function foundCluster(database: Queries, cluster: ClusterConfig): Promise<void> {
  const { settings, keys } = cluster;
  const before = await database.selectFrom("cluster").selectAll().executeTakeFirst();
  const [{ namespace, instance }, admin_hash, pool_hash] = [settings, hashOf(keys.adminToken), hashOf(keys.poolToken)];
  if (before?.admin_hash !== admin_hash) await installAdminToken(database, keys.adminToken);
  if (before?.pool_hash !== pool_hash) {
    await database
      .insertInto("pool_tokens")
      .values({
        id: randomId(),
        name: POOL_TOKEN_NAME,
        hash: pool_hash,
        created_at: Date.now(),
        created_by: GATEWAY.name,
      })
      .onConflict((conflict) => conflict.column("hash").doNothing())
      .execute();
  }
  const row = { namespace, instance, authority_hash: authorityHash(cluster), admin_hash, pool_hash };
  await database
    .insertInto("cluster")
    .values({ id: 1, ...row })
    .onConflict((conflict) => conflict.column("id").doUpdateSet(row))
    .execute();
}
