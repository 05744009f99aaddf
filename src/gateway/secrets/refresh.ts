// Reads the secrets that are references again, and brings new values to the workspaces that have them.
import { checkedValue } from "../../box/network/secrets.ts";
import { lockOrg, transact } from "../../store/database.ts";
import type { Queries, SecretRow } from "../../store/tables.ts";
import { errorMessage } from "../../support/failures.ts";
import { logged } from "../../support/log.ts";
import { audit, GATEWAY } from "../audit.ts";
import type { Gateway } from "../gateway.ts";
import { countAmendment, enforceAmendment } from "../orgs/charters.ts";
import { loadOrg, type Org } from "../orgs/org.ts";
import { refreshMs } from "../orgs/settings.ts";
import { refurnish } from "../workspaces/furnish.ts";
import { workspacesOf } from "../workspaces/record.ts";
import { hasHosts, hostsOf, readReference } from "./secrets.ts";

const AT_ONCE = 16;
// Longer than a driver may take.
const CLAIM_MS = 60_000;

export function nextPoll({ settings }: Org): number {
  return Date.now() + refreshMs(settings.secret_refresh, "secret_refresh");
}

/** A workspace that cannot be reached gets it at its next start. */
export async function spreadSecret(gateway: Gateway, orgId: string, name: string, isAmendment: boolean): Promise<void> {
  if (isAmendment) await enforceAmendment(gateway, orgId);
  const holders = (await workspacesOf(gateway.database, orgId)).filter(({ secrets }) => secrets.includes(name));
  await Promise.all(
    holders.map(({ id }) => refurnish(gateway, id).catch(logged("delivery_failed", { workspace_id: id }))),
  );
}

/** It does nothing if an admin has set the secret meanwhile. */
function update(queries: Queries, { org_id, name, version }: SecretRow, change: Partial<SecretRow>) {
  const query = queries.updateTable("secrets").set(change).where("org_id", "=", org_id).where("name", "=", name);
  return query.where("version", "=", version).executeTakeFirst();
}

/** Of several gateways, one wins. If that dies before it has read the secret, the claim runs out. */
async function claim(queries: Queries, { org_id, name, poll_at }: SecretRow): Promise<boolean> {
  const due = queries.updateTable("secrets").where("org_id", "=", org_id).where("name", "=", name);
  const claiming = due.where("poll_at", "=", poll_at).set({ poll_at: Date.now() + CLAIM_MS });
  return (await claiming.executeTakeFirst()).numUpdatedRows > 0;
}

async function poll(gateway: Gateway, row: SecretRow): Promise<void> {
  const { database, vault, closing, peers } = gateway;
  if (peers && !(await claim(database, row))) return;
  const org = await loadOrg(database, row.org_id);
  let value: string;
  try {
    value = await readReference(gateway, org, row.reference ?? "", closing);
    if (hostsOf(row).length > 0) checkedValue(value, "Its new value");
  } catch (error) {
    if (!closing.aborted) await update(database, row, { poll_at: nextPoll(org), problem: errorMessage(error) });
    return;
  }
  const polled = { poll_at: nextPoll(org), problem: null };
  if (value === (await vault.unseal(row.sealed, "It").catch(() => null)))
    return void (await update(database, row, polled));
  const renewed = {
    ...polled,
    sealed: await vault.seal(value),
    version: row.version + 1,
    updated_at: Date.now(),
    updated_by: GATEWAY.name,
  };
  await transact(database, async (queries) => {
    await lockOrg(queries, org.id);
    if (!(await update(queries, row, renewed)).numUpdatedRows) return;
    if (hasHosts(row)) await countAmendment(queries, org.id);
    await audit(queries, {
      orgId: org.id,
      actor: GATEWAY,
      action: "secrets.set",
      target: row.name,
      detail: { version: renewed.version },
    });
  });
  await spreadSecret(gateway, org.id, row.name, hasHosts(row));
}

export class Refresher {
  readonly #gateway: Gateway;
  readonly #underWay = new Set<string>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Begins on those that are due. */
  async round(): Promise<void> {
    const due = this.#gateway.database.selectFrom("secrets").selectAll().where("poll_at", "<=", Date.now());
    for (const row of await due.orderBy("poll_at").limit(AT_ONCE).execute()) {
      const key = `${row.org_id} ${row.name}`;
      if (this.#underWay.has(key) || this.#underWay.size >= AT_ONCE) continue;
      this.#underWay.add(key);
      void poll(this.#gateway, row)
        .catch(logged("refresh_failed", { secret: row.name }))
        .then(() => this.#underWay.delete(key));
    }
  }
}
