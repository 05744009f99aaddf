// Hands a local box to a supervisor.

import { Supervisor } from "../../egress/supervisor.ts";
import type { KeeperConnection } from "../../keeper/connection.ts";
import { connectThrough } from "../../keeper/dial.ts";
import { KeeperProcess, routeOver } from "../../keeper/process.ts";
import { Pacing, Program } from "../../keeper/protocol.ts";
import { randomId } from "../../support/text.ts";
import type { Named } from "../backend.ts";
import { workerCommand } from "../commands.ts";
import { removedError } from "../describe.ts";
import { reach } from "../drivers/namespace/address.ts";
import type { Site } from "../site.ts";
import type { BoxRecord } from "../store.ts";
import { charterFrom, unsealed } from "./charter.ts";

/** Resolves to null if the box has gone. */
export async function supervise(site: Site, { id, name }: Named): Promise<Supervisor | null> {
  const { home, scope, store, driver, tenancy } = site;
  const address = await driver.addressOf(id);
  // Any other is for a pool's members.
  if (address?.driver !== "namespace") return null;
  const { dial, record, close } = reach(address.folder);
  const stream = await dial();
  if (!stream) return null;
  const current = async (): Promise<BoxRecord> => {
    const stored = await store.get(scope, name);
    if (stored?.record.id !== id) throw removedError(name);
    return stored.record;
  };
  const enter = async (keeper: KeeperConnection, port: number) => {
    const command = workerCommand((await current()).spec, Program.dial, String(port));
    return connectThrough(
      new KeeperProcess(routeOver(keeper), { id: randomId(), pacing: Pacing.paced, command }),
      port,
    );
  };
  const load = async () => {
    const box = await current();
    const charter = charterFrom(unsealed(home, box.spec.network));
    return tenancy ? tenancy.amend(charter, box) : charter;
  };
  const supervisor = new Supervisor({ dial, load, record, enter }, stream);
  void supervisor.ended.then(close);
  return supervisor;
}
