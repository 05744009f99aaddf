// What a member is told of a box, secrets and all. Only a route's owner is.
import { unsealed } from "../../box/network/charter.ts";
import type { Brief } from "../../pool/brief.ts";
import { storedIn } from "../../store/boxes.ts";
import { prepared } from "../../store/prepared.ts";
import { errorCode, errorMessage } from "../../support/failures.ts";
import type { Gateway } from "../gateway.ts";
import { amendmentOf } from "../orgs/charters.ts";
import { Org } from "../orgs/org.ts";

const ownedBox = prepared((queries, route: string, memberId: string) =>
  queries
    .selectFrom("routes")
    .innerJoin("boxes", "boxes.id", "routes.box_id")
    .innerJoin("orgs", "orgs.id", "routes.org_id")
    .select(["boxes.id", "boxes.org_id", "boxes.name", "revision", "record", "workspace_id"])
    .select(["orgs.name as org", "orgs.created_at", "settings", "amendment"])
    .where("routes.id", "=", route)
    .where("owner_id", "=", memberId),
);

/** Null if the route is not that member's. */
export async function briefFor(gateway: Gateway, memberId: string, route: string): Promise<Brief | null> {
  const row = await ownedBox(gateway.database, route, memberId);
  if (!row) return null;
  const { home, driver } = gateway.tenants.of(row.org_id).site;
  const address = await driver.addressOf(row.id);
  // The member would ask again for ever.
  if (!address) await gateway.database.deleteFrom("routes").where("id", "=", route).execute();
  // By now it may be that of a later generation, which is another's.
  if (!address || (address.driver === "kubernetes" && address.route !== route)) return null;
  const head = { address, amendments: row.amendment };
  try {
    const org = new Org({ ...row, id: row.org_id, name: row.org });
    const own = unsealed(home, storedIn(row).record.spec.network);
    return { ...head, terms: { own, amendment: await amendmentOf(gateway, org, row.workspace_id) } };
  } catch (error) {
    // That passes, and the member asks again.
    if (errorCode(error) === "unavailable") throw error;
    return { ...head, terms: { problem: errorMessage(error) } };
  }
}
