// Hands a local box to a supervisor.

import { Supervisor } from "../../egress/supervisor.ts";
import type { KeeperConnection } from "../../keeper/connection.ts";
import { connectThrough } from "../../keeper/dial.ts";
import { KeeperProcess, routeOver } from "../../keeper/process.ts";
import { Pacing, Program } from "../../keeper/protocol.ts";
import { randomId } from "../../support/text.ts";
import type { BoxRef } from "../backend.ts";
import { workerCommand } from "../commands.ts";
import { removedError } from "../describe.ts";
import type { Site } from "../site.ts";
import type { BoxSpec } from "../spec.ts";
import { charterOf } from "./charter.ts";
import { JournalWriter } from "./journal.ts";

/** Resolves to null if the box has gone. */
export async function supervise(site: Site, { id, name }: Pick<BoxRef, "id" | "name">): Promise<Supervisor | null> {
  const { home, scope, store, driver } = site;
  const stream = await driver.dial(id);
  if (!stream) return null;
  const currentSpec = async (): Promise<BoxSpec> => {
    const stored = await store.get(scope, name);
    if (stored?.record.id !== id) throw removedError(name);
    return stored.record.spec;
  };
  const enter = async (keeper: KeeperConnection, port: number) => {
    const command = workerCommand(await currentSpec(), Program.dial, String(port));
    return connectThrough(
      new KeeperProcess(routeOver(keeper), { id: randomId(), pacing: Pacing.paced, command }),
      port,
    );
  };
  const journal = new JournalWriter(driver.journalFile(id));
  const load = async () => charterOf(home, (await currentSpec()).network);
  const supervisor = new Supervisor(
    { dial: () => driver.dial(id), load, record: (event) => journal.append(event), enter },
    stream,
  );
  void supervisor.ended.then(() => journal.close());
  return supervisor;
}
