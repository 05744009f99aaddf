// The process that supervises all the detached boxes of one home. A keeper starts it, with its socket already listening.
import { createServer } from "node:net";
import { ignore } from "../../support/async.ts";
import { errorMessage } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { localSite } from "../site.ts";
import { hear } from "./calls.ts";
import { Supervisors } from "./supervisors.ts";
import { supervise } from "./ward.ts";

const LISTENER_FD = 3;
// Long enough for a restart. A box that asks just as it leaves asks again.
const IDLE_EXIT_MS = 2000;

function log(error: unknown): void {
  const text = error instanceof Error && error.stack ? error.stack : errorMessage(error);
  process.stderr.write(`${new Date().toISOString()} ${printable(text)}\n`);
}

export function superviseHome(home: string): void {
  const site = localSite(home);
  const supervisors = new Supervisors((box) => supervise(site, box), log);
  const leaving = setTimeout(() => supervisors.isIdle && process.exit(0), IDLE_EXIT_MS);
  // One box's trouble must not cut every other's connections. Each decision is made before a byte is passed on.
  process.on("uncaughtException", log);
  process.stderr.on("error", ignore);
  createServer((caller) => hear(caller, (box) => void supervisors.answer(box).then(() => leaving.refresh()))).listen({
    fd: LISTENER_FD,
  });
}
