// What a gateway does at its start about whatever the last one left.

import { existsSync, readdirSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import { isUp } from "../../box/describe.ts";
import { BOXES_AT_ONCE } from "../../box/registry.ts";
import { storedIn } from "../../store/boxes.ts";
import { transact } from "../../store/database.ts";
import { cutPage, type RowPage, rowsFor } from "../../store/pages.ts";
import type { BoxRow } from "../../store/tables.ts";
import { ignore, mapLimited } from "../../support/async.ts";
import { unless } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import { audit, GATEWAY } from "../audit.ts";
import { releaseClaim } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { log, logged } from "../log.ts";
import { DEFAULT_POOL, poolFolder } from "../workspaces/homes.ts";
import { discard } from "./making.ts";

const ROWS_AT_ONCE = 500;

/** With another gateway's database, every box would seem never to have started, and could be removed unseen. */
export async function checkHome({ config, database }: Pick<Gateway, "config" | "database">): Promise<void> {
  const orgs = await database.selectFrom("boxes").select("org_id").distinct().execute();
  if (orgs.length === 0 || orgs.some(({ org_id }) => existsSync(`${poolFolder(config, DEFAULT_POOL)}/${org_id}`)))
    return;
  throw new HoldfastError(
    "conflict",
    `The database has boxes that are not in ${quoted(config.home)}. ` +
      "Set HOLDFAST_HOME to the folder that has them, or use another database.",
  );
}

/** It must be done before any call is taken, as only then is a box that is unfinished known to be abandoned. */
export async function discardUnfinished(gateway: Gateway): Promise<void> {
  const { database } = gateway;
  const undo = async (row: BoxRow) => {
    await transact(database, async (queries) => {
      await releaseClaim(queries, row.id);
      const detail = { id: row.id, reason: "its creation was interrupted" };
      await audit(queries, { orgId: row.org_id, actor: GATEWAY, action: "sandboxes.remove", target: row.name, detail });
    });
    await discard(gateway, row);
  };
  const rows = await database.selectFrom("boxes").selectAll().where("is_unfinished", "=", 1).execute();
  await mapLimited(rows, BOXES_AT_ONCE, (row) => undo(row).catch(logged("recovery_failed", { sandbox_id: row.id })));
}

/** Finishes the stops and removals that were under way, and watches again for the ends of boxes that go with those. */
async function settleBoxes({ database, tenants, closing }: Gateway, orgId: string): Promise<void> {
  const { lifecycle } = tenants.of(orgId);
  const settle = async (row: BoxRow) => {
    const stored = storedIn(row);
    const info = await lifecycle.settle(stored);
    if (info?.autoRemove && isUp(info)) lifecycle.wait(stored.record, closing).catch(ignore);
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

/** Of an org that the store does not have, every box is a stray. */
async function reportStrays({ config, tenants, metrics }: Gateway, orgIds: string[]): Promise<void> {
  const top = poolFolder(config, DEFAULT_POOL);
  const namesIn = (folder: string) => unless(["ENOENT", "ENOTDIR"], () => readdirSync(folder)) ?? [];
  for (const id of namesIn(top)) {
    const folders = orgIds.includes(id)
      ? await tenants.of(id).strays()
      : namesIn(`${top}/${id}/boxes`).map((name) => `${top}/${id}/boxes/${name}`);
    for (const folder of folders)
      log("warn", "stray_box", { folder, message: "This box has no record. It is left as it is." });
    metrics.strays.inc(folders.length);
  }
}

export async function recoverBoxes(gateway: Gateway): Promise<void> {
  const orgIds = (await gateway.database.selectFrom("orgs").select("id").execute()).map(({ id }) => id);
  // Keepers may be calling for their supervisor already.
  for (const id of orgIds) gateway.tenants.of(id);
  for (const id of orgIds) await settleBoxes(gateway, id);
  await reportStrays(gateway, orgIds);
}
