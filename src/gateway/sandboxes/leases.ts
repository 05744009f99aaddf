// A box that is not detached lives for as long as its client keeps renewing a lease.
import type { Stored } from "../../box/store.ts";
import { storedIn, withRider } from "../../store/boxes.ts";
import type { BoxRow, Queries, Tenure } from "../../store/tables.ts";
import { errorCode } from "../../support/failures.ts";
import type { Call } from "../call.ts";
import type { Gateway } from "../gateway.ts";

// Whoever held the lease is leaving, or has gone.
const GRACE_MS = 2000;

export type Leasing = Pick<Tenure, "lease" | "lease_expires_at">;

export const NO_LEASE: Leasing = { lease: null, lease_expires_at: null };

/** With its holder's id, so that nobody can renew or end another's. */
export function leaseOf({ caller, gateway }: Call, chosen: string | undefined): Leasing {
  if (chosen === undefined) return NO_LEASE;
  return { lease: `${caller.holderId} ${chosen}`, lease_expires_at: Date.now() + gateway.config.leaseMs };
}

/** No client could renew while the gateway was away, so each gets a whole lease to come back in. */
export async function prolongLeases({ database, config }: Gateway): Promise<void> {
  const query = database.updateTable("boxes").set({ lease_expires_at: Date.now() + config.leaseMs });
  await query.where("lease_expires_at", "is not", null).execute();
}

/** Does what closing a local runtime would. `note` is written with the change, if there is one. */
export async function endLease(
  gateway: Gateway,
  row: BoxRow,
  note: (queries: Queries) => Promise<void>,
): Promise<void> {
  const { lifecycle } = gateway.tenants.of(row.org_id);
  const end = async ({ record }: Stored) => {
    // Someone may have started it again since, to stay.
    if (record.intent.detach) return;
    if (record.intent.generation > 0) await lifecycle.stop(record, GRACE_MS);
    if (record.spec.autoRemove) await lifecycle.remove(record, true);
  };
  try {
    await withRider({ onSwap: { id: row.id, write: note } }, () => end(storedIn(row)));
  } catch (error) {
    if (errorCode(error) !== "not_found") throw error;
  }
  await gateway.database
    .updateTable("boxes")
    .set(NO_LEASE)
    .where("id", "=", row.id)
    .where("lease", "=", row.lease)
    .where("lease_expires_at", "=", row.lease_expires_at)
    .execute();
}
