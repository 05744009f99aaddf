// The process that supervises all the detached boxes of one home. A keeper starts it, with its socket already listening.
import { createServer, type Socket } from "node:net";
import { ignore } from "../../support/async.ts";
import { errorMessage } from "../../support/failures.ts";
import { printable } from "../../support/text.ts";
import { localSite } from "../site.ts";
import { isBoxName } from "../spec.ts";
import { Supervisors } from "./supervisors.ts";
import { supervise } from "./ward.ts";

const LISTENER_FD = 3;
// Long enough for a restart. A box that asks just as it leaves asks again.
const IDLE_EXIT_MS = 2000;
const MAX_CALL_CHARACTERS = 256;

function log(error: unknown): void {
  const text = error instanceof Error && error.stack ? error.stack : errorMessage(error);
  process.stderr.write(`${new Date().toISOString()} ${printable(text)}\n`);
}

/** A call is one line: the box's id, a space and its name. */
function hear(caller: Socket, onCall: (box: { id: string; name: string }) => void): void {
  let text = "";
  caller.on("error", ignore).on("data", (chunk: Buffer) => {
    text += chunk.toString();
    if (text.length > MAX_CALL_CHARACTERS) caller.destroy();
  });
  caller.on("end", () => {
    const [, id, name = ""] = /^([0-9a-f]{12}) (.*)\n$/.exec(text) ?? [];
    if (id && isBoxName(name)) onCall({ id, name });
  });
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
