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
import type { Site } from "../site.ts";
import type { BoxRecord } from "../store.ts";
import { charterFrom, unsealed } from "./charter.ts";
import { JournalWriter } from "./journal.ts";

/** Resolves to null if the box has gone. */
export async function supervise(site: Site, { id, name }: Named): Promise<Supervisor | null> {
  const { home, scope, store, driver, tenancy } = site;
  const stream = await driver.dial(id);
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
  const journal = new JournalWriter(driver.journalFile(id));
  const load = async () => {
    const record = await current();
    const charter = charterFrom(unsealed(home, record.spec.network));
    return tenancy ? tenancy.amend(charter, record) : charter;
  };
  const supervisor = new Supervisor(
    { dial: () => driver.dial(id), load, record: (event) => journal.append(event), enter },
    stream,
  );
  void supervisor.ended.then(() => journal.close());
  return supervisor;
}
