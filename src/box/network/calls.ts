// How the keeper of a detached box calls for a supervisor.
import type { Socket } from "node:net";
import { ignore } from "../../support/async.ts";
import type { Named } from "../backend.ts";
import { isBoxName } from "../spec.ts";

const MAX_CALL_CHARACTERS = 256;

/** A call is one line: the box's id, a space and its name. */
export function hear(caller: Socket, onCall: (box: Named) => void): void {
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
