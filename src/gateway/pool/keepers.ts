// What a gateway itself asks of a route's keeper.
import type { Duplex } from "node:stream";
import { KeeperConnection, LinkLost } from "../../keeper/connection.ts";
import { Right } from "../../keeper/protocol.ts";
import type { Generation } from "../../pool/routes.ts";
import { within } from "../../support/async.ts";
import { errorCode } from "../../support/failures.ts";
import type { Gateway } from "../gateway.ts";

// One that takes longer is stopped, and carries nothing meanwhile. It reads the request first when it goes on.
const ANSWER_PATIENCE_MS = 2000;

async function dial({ tenants }: Gateway, { org_id, box_id, generation }: Generation): Promise<Duplex | null> {
  const { driver } = tenants.of(org_id).site;
  const observed = await driver.observe(box_id);
  return observed?.generation === generation && !observed.ending ? driver.dial(box_id) : null;
}

/** A member's word is not enough, since it may only be unable to reach the keeper. */
export async function isRunning(gateway: Gateway, route: Generation): Promise<boolean> {
  return !!(await dial(gateway, route))?.destroy();
}

/** Ends that term and all before it, with their connections. */
export async function fence(gateway: Gateway, route: Generation, term: number): Promise<void> {
  const stream = await dial(gateway, route);
  if (!stream) return;
  const keeper = new KeeperConnection(stream, Right.supervise);
  try {
    await within(ANSWER_PATIENCE_MS, keeper.fence(term, route.generation));
  } catch (error) {
    if (!(error instanceof LinkLost) && errorCode(error) !== "not_running") throw error;
  } finally {
    keeper.close();
  }
}
