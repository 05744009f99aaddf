// What a gateway does about whatever another has left: its own last run, or one of several.
import { readdirSync } from "node:fs";
import { isUp } from "../../box/describe.ts";
import { BOXES_AT_ONCE } from "../../box/registry.ts";
import { openRoute } from "../../pool/routes.ts";
import { storedIn } from "../../store/boxes.ts";
import { transact } from "../../store/database.ts";
import { cutPage, type RowPage, rowsFor } from "../../store/pages.ts";
import type { BoxRow } from "../../store/tables.ts";
import { ignore, mapLimited } from "../../support/async.ts";
import { unless } from "../../support/failures.ts";
import { log, logged } from "../../support/log.ts";
import { audit, GATEWAY } from "../audit.ts";
import { releaseClaim } from "../call.ts";
import { fenced, type Gateway } from "../gateway.ts";
import { fence } from "../pool/keepers.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import { discard } from "./making.ts";

const ROWS_AT_ONCE = 500;

/** The boxes whose ends are being waited for, since a recovery can come again. */
const awaited = new Set<string>();

/** Those whose makers have gone. A lone gateway is no maker, and must do this before it takes any call. */
export async function discardUnfinished(gateway: Gateway): Promise<void> {
  const { database } = gateway;
  const makers = database.selectFrom("gateways").select("id").where("is_revoked", "=", 0);
  const undo = async (row: BoxRow) => {
    await transact(database, async (queries) => {
      await releaseClaim(queries, row.id);
      const detail = { id: row.id, reason: "its creation was interrupted" };
      await audit(queries, { orgId: row.org_id, actor: GATEWAY, action: "sandboxes.remove", target: row.name, detail });
    });
    await discard(gateway, row);
  };
  await fenced(gateway, async (maker_id) => {
    const rows = await database
      .updateTable("boxes")
      .set({ maker_id })
      .where("is_unfinished", "=", 1)
      .where((where) => where.or([where("maker_id", "is", null), where("maker_id", "not in", makers)]))
      .returningAll()
      .execute();
    await mapLimited(rows, BOXES_AT_ONCE, (row) => undo(row).catch(logged("recovery_failed", { sandbox_id: row.id })));
  });
}

/** For a gateway that supervises its boxes itself. A member of a pool that it once had may be serving them still. */
export async function dissolvePool(gateway: Gateway): Promise<void> {
  const { database } = gateway;
  const routes = await database.selectFrom("routes").selectAll().execute();
  await mapLimited(routes, BOXES_AT_ONCE, (route) =>
    fence(gateway, route, route.term).catch(logged("recovery_failed", { sandbox_id: route.box_id })),
  );
  for (const table of ["routes", "supervisors"] as const) await database.deleteFrom(table).execute();
}

/**
 * Finishes the stops, removals and changes of policy that were under way, and watches again for the ends of boxes that
 * are to go then. A box that was started with no pool gets its route.
 */
async function settleBoxes({ database, tenants, closing, pool }: Gateway, orgId: string): Promise<void> {
  const { lifecycle } = tenants.of(orgId);
  const settle = async (row: BoxRow) => {
    const stored = storedIn(row);
    const info = await lifecycle.settle(stored);
    if (!info || !isUp(info)) return;
    if (pool) {
      await openRoute(database, { box_id: row.id, org_id: orgId, generation: info.generation });
      await lifecycle.announceNetwork(stored.record, info.generation);
    }
    if (!info.autoRemove || awaited.has(row.id)) return;
    awaited.add(row.id);
    void lifecycle
      .wait(stored.record, closing)
      .catch(ignore)
      .then(() => awaited.delete(row.id));
  };
  for (let after: string | null = ""; after !== null && !closing.aborted; ) {
    const query = database.selectFrom("boxes").selectAll().where("org_id", "=", orgId);
    const { rows, next }: RowPage<BoxRow> = cutPage(await rowsFor(query, { limit: ROWS_AT_ONCE, after }), ROWS_AT_ONCE);
    await mapLimited(rows, BOXES_AT_ONCE, (row) =>
      settle(row).catch(logged("recovery_failed", { sandbox_id: row.id })),
    );
    after = next;
  }
}

async function orgIdsOf({ database }: Gateway): Promise<string[]> {
  return (await database.selectFrom("orgs").select("id").execute()).map(({ id }) => id);
}

/** Of an org that the store does not have, every box is a stray. */
export async function reportStrays(gateway: Gateway): Promise<void> {
  const { config, tenants, metrics } = gateway;
  const top = poolFolder(config, DEFAULT_POOL);
  const namesIn = (folder: string) => unless(["ENOENT", "ENOTDIR"], () => readdirSync(folder)) ?? [];
  const [present, orgIds] = [namesIn(top), await orgIdsOf(gateway)];
  for (const id of present) {
    const folders = orgIds.includes(id)
      ? await tenants.of(id).strays()
      : namesIn(`${top}/${id}/boxes`).map((name) => `${top}/${id}/boxes/${name}`);
    for (const folder of folders)
      log("warn", "stray_box", { folder, message: "This box has no record. It is left as it is." });
    metrics.strays.inc(folders.length);
  }
}

export async function recoverBoxes(gateway: Gateway): Promise<void> {
  const orgIds = await orgIdsOf(gateway);
  // Keepers may be calling for their supervisor already.
  for (const id of orgIds) gateway.tenants.of(id);
  for (const id of orgIds) await settleBoxes(gateway, id);
}
