// Which gateways may have a home and a database together.
import { existsSync } from "node:fs";
import { HoldfastError } from "../api/errors.ts";
import { ensureKeeper } from "../box/drivers/namespace/binary.ts";
import { withLock } from "../keeper/lock.ts";
import { clock } from "../store/clock.ts";
import type { Queries } from "../store/tables.ts";
import { quoted } from "../support/text.ts";
import type { GatewayConfig, StorageConfig } from "./config.ts";
import type { Gateway } from "./gateway.ts";
import type { Vault } from "./vault.ts";
import { DEFAULT_POOL, poolFolder } from "./workspaces/homes.ts";

/** Whether there may be others. SQLite cannot tell them of changes, and only one could be the supervisor. */
export function mayHavePeers({ databaseUrl, memberLeaseMs }: GatewayConfig): boolean {
  return databaseUrl !== null && memberLeaseMs !== null;
}

interface HomeLock {
  home: string;
  mode: "shared" | "exclusive";
  /** How long it waits for a gateway that is on its way out. */
  patienceMs: number;
  refusal: HoldfastError;
}

export async function withHomeLock<T>(
  { home, mode, patienceMs, refusal }: HomeLock,
  work: () => Promise<T>,
): Promise<T> {
  const signal = AbortSignal.timeout(patienceMs);
  try {
    return await withLock({ keeper: () => ensureKeeper(home), path: `${home}/gateway.lock`, mode, signal }, work);
  } catch (error) {
    throw error === signal.reason ? refusal : error;
  }
}

export function holdingHome(config: GatewayConfig, patienceMs: number, work: () => Promise<void>): Promise<void> {
  const { home } = config;
  const refusal = new HoldfastError(
    "in_use",
    `Another gateway is serving ${quoted(home)}. Stop it, or set HOLDFAST_HOME to another folder. ` +
      "To run several, give each --no-supervisor and the same --database.",
  );
  return withHomeLock({ home, mode: mayHavePeers(config) ? "shared" : "exclusive", patienceMs, refusal }, work);
}

/** With another gateway's database, every box would seem never to have started, and could be removed unseen. */
export async function checkHome({ config, database }: { config: StorageConfig; database: Queries }): Promise<void> {
  const orgs = await database.selectFrom("boxes").select("org_id").distinct().execute();
  if (orgs.length === 0 || orgs.some(({ org_id }) => existsSync(`${poolFolder(config, DEFAULT_POOL)}/${org_id}`)))
    return;
  throw new HoldfastError(
    "conflict",
    `The database has boxes that are not in ${quoted(config.home)}. ` +
      "Set HOLDFAST_HOME to the folder that has them, or use another database.",
  );
}

export function homeKey(vault: Vault): string {
  return vault.keyFor("home").toString("hex");
}

/** Gateways of two homes would each take the other's boxes for lost. */
export async function checkPeers({
  config,
  database,
  vault,
}: Pick<Gateway, "config" | "database" | "vault">): Promise<void> {
  const stranger = await database
    .selectFrom("gateways")
    .select("name")
    .where("home_key", "!=", homeKey(vault))
    .where("lease_expires_at", ">", clock(database))
    .executeTakeFirst();
  if (!stranger) return;
  throw new HoldfastError(
    "conflict",
    `The gateway at ${stranger.name} uses this database with another home than ${quoted(config.home)}. ` +
      "Give every gateway of a database the same HOLDFAST_HOME.",
  );
}
