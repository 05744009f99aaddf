// What a gateway does by the clock.
import { DAY_MS, HOUR_MS } from "../support/durations.ts";
import { logged } from "../support/log.ts";
import { forgetAuditBefore } from "./audit.ts";
import { forgetExpiredSignIns } from "./browser/sessions.ts";
import type { Gateway } from "./gateway.ts";
import { prolongLeases } from "./sandboxes/leases.ts";
import { Reaper } from "./sandboxes/reaper.ts";
import { Refresher } from "./secrets/refresh.ts";

// Each round is three looks into indexes, however many boxes there are.
const ROUND_MS = 1000;
// With no round for this long, the gateway or its database was away, and no client could renew a lease.
const ABSENCE_MS = 5 * ROUND_MS;
const KEY_LIFE_MS = DAY_MS;
const TAKEOVER_LIFE_MS = 7 * DAY_MS;

async function forgetOld({ database, config }: Gateway): Promise<void> {
  await database
    .deleteFrom("idempotency")
    .where("created_at", "<", Date.now() - KEY_LIFE_MS)
    .execute();
  await database
    .deleteFrom("departures")
    .where("time", "<", Date.now() - HOUR_MS)
    .execute();
  await database
    .deleteFrom("takeovers")
    .where("time", "<", Date.now() - TAKEOVER_LIFE_MS)
    .execute();
  await forgetExpiredSignIns(database);
  await forgetAuditBefore(database, Date.now() - config.auditRetentionMs);
}

/** Resolves to what stops it, which resolves when all that it has begun is over. */
export async function beginUpkeep(gateway: Gateway): Promise<() => Promise<void>> {
  await prolongLeases(gateway);
  const [reaper, refresher] = [new Reaper(gateway), new Refresher(gateway)];
  let [lastRoundAt, lastForgottenAt] = [Date.now(), 0];
  let round: Promise<void> | undefined;
  const runRound = async () => {
    const now = Date.now();
    if (now - lastRoundAt > ABSENCE_MS) await prolongLeases(gateway);
    await reaper.round();
    lastRoundAt = now;
    await refresher.round();
    if (now - lastForgottenAt < HOUR_MS) return;
    lastForgottenAt = now;
    await forgetOld(gateway);
  };
  const timer = setInterval(() => {
    round ??= runRound()
      .catch(logged("upkeep_failed"))
      .then(() => {
        round = undefined;
      });
  }, ROUND_MS);
  return async () => {
    clearInterval(timer);
    await round;
    await reaper.settled();
  };
}
